"""Ops that run along an axis and keep it: running totals, softmax and differences."""
