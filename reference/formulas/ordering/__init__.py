"""Formulas for sorting, picking by order, and searching."""
