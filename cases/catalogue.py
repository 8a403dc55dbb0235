"""Every op that can be checked."""

from opconform.cases.families import collectives, core, elementwise, indexing, layers, statistics

_OPS = [op for group in (core, statistics, elementwise, indexing, layers, collectives) for op in group.OPS]
FAMILIES = tuple(dict.fromkeys(op.family for op in _OPS))
CATALOGUE = {op.name: op for op in sorted(_OPS, key=lambda op: FAMILIES.index(op.family))}
