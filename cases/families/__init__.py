"""The rows of the catalogue: each op's name, family, reference, form and dtypes."""
