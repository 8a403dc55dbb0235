"""Losses, each with a `reduction` of its terms."""
