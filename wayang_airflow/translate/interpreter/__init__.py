"""Reads a function's source with symbolic arguments: its calls, statements and expressions."""
