"""Formulas for the losses."""
