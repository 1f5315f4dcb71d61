"""Jobs that we write as Python functions, and the peers as their own expressions."""
