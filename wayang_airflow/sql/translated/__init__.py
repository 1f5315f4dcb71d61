"""Operators whose Python functions were translated, as SQL."""
