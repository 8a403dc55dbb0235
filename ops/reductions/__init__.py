"""Ops that reduce axes to one value: sums, extremes and their positions, norms and quantiles."""
