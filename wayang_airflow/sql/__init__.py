"""Plans and expressions as SQL, for each dialect."""
