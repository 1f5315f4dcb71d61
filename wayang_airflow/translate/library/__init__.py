"""What Python's operators, built-ins and standard library do to symbolic values."""
