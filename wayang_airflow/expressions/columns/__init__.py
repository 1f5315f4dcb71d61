"""Column expressions as users write them."""
