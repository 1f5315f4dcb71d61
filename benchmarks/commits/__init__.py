"""Many small commits, with upkeep."""
