"""The write contract: what each mode does, what is refused, and what a rerun may remove."""
