"""Linear algebra: products, determinants and norms."""
