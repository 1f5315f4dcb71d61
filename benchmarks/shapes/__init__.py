"""The operators that reshape tables, or hand them to a function."""
