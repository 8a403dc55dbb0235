"""Formulas for the ops that run along an axis."""
