"""Columns of text, and the typed values that they spell."""
