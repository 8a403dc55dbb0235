"""Plans and runs an op's cases, and accounts for each."""
