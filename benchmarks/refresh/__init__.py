"""A refresh beside a rebuild, and beside an incremental job written by hand."""
