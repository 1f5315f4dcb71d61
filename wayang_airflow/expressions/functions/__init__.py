"""One entry for each function, by subject. `entry.Function` says what an entry holds."""
