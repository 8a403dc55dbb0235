"""Ops that read or write at indices, or under a mask."""
