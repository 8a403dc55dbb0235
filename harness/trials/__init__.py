"""Puts cases to a target in its own process, and survives whatever it does."""
