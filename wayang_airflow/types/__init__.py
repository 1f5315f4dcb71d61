"""Elements and their types, as Python objects and as Arrow columns."""
