"""A change feed merged into a large table."""
