"""Gives expressions their types."""
