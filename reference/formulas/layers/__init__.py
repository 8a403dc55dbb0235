"""Formulas for the layers."""
