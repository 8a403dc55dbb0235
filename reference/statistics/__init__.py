"""References for the statistics, the running extremes, and sorting and searching."""

from opconform.reference.statistics import differences, magnitudes, ordering, searching, skipping_nan

REFERENCES = {
    name: reference
    for module in (skipping_nan, magnitudes, differences, ordering, searching)
    for name, reference in module.REFERENCES.items()
}
