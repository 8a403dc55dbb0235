"""Finds code that breaks when a [1] result becomes 0-D. Needs only the standard library."""
