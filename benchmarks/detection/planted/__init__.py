"""Faults planted in sound ops, written without sight of how opconform searches or judges."""

from planted import in_arguments, in_conduct, in_precision, in_shapes, in_tiling, in_values

FAULTS = [
    fault
    for module in (in_shapes, in_tiling, in_arguments, in_values, in_precision, in_conduct)
    for fault in module.FAULTS
]
