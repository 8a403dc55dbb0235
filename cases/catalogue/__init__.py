"""Every op that can be checked without a declaration: one record each, filed by family."""

from opconform.cases.catalogue import (
    collectives,
    elementwise,
    indexing,
    layers,
    linalg,
    losses,
    ordering,
    reductions,
    resampling,
    scans,
    structure,
    windows,
)
from opconform.cases.op import Op

_FILES = (
    *(reductions, scans, linalg, structure, losses, ordering, elementwise, indexing, layers),
    *(windows, resampling, collectives),
)
# In the order of reports and of shards.
FAMILIES = (
    *("reduction", "search", "scan", "linalg", "structure", "loss", "statistics", "order", "unary"),
    *("activation", "binary", "comparison", "logical", "bitwise", "ternary", "indexing", "layer"),
    *("convolution", "pooling", "resampling", "creation", "collective"),
)
CATALOGUE: dict[str, Op] = {
    op.name: op
    for op in sorted((op for file in _FILES for op in file.OPS), key=lambda op: FAMILIES.index(op.family))
}
