"""A folder and a single file as the targets of a write."""
