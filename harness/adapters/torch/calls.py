"""torch's rows."""

from opconform.harness.adapters.collectives import collective_rows
from opconform.harness.adapters.torch import (
    elementwise,
    indexing,
    layers,
    linalg,
    losses,
    reductions,
    resampling,
    structure,
    windows,
)

_FAMILIES = (reductions, elementwise, linalg, losses, layers, windows, resampling, structure, indexing)

CALLS = {name: row for family in _FAMILIES for name, row in family.CALLS.items()}
CALLS |= collective_rows("LIKE.new_zeros(LIKE.shape)", "PRODUCT", "all_to_all")
