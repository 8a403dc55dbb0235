"""Formulas for the reductions and statistics."""
