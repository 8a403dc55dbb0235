"""Formulas for the elementwise ops."""
