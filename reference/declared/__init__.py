"""Judging by a reference that a user wrote, in NumPy or torch."""
