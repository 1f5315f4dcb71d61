"""Expressions: their nodes, the columns that users write, and what each function means."""
