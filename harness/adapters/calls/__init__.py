"""Each group of families in every framework's own calls."""

from opconform.harness.adapters.calls import elementwise, indexing, layers, statistics
from opconform.harness.adapters.framework import Row


def calls_of(framework: str) -> dict[str, Row]:
    """`framework` is torch, numpy, jax, mlx, tinygrad, array-api, paddle1, paddle2 or paddle3."""
    groups = (statistics, elementwise, indexing, layers)
    return {op: row for group in groups for op, row in group.CALLS.get(framework, {}).items()}
