"""Formulas for linear algebra."""
