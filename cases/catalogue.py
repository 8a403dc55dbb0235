"""Every op that can be checked."""

import contextlib
from collections.abc import Iterator
from contextvars import ContextVar

from opconform.cases.families import collectives, core, elementwise, indexing, layers, statistics
from opconform.cases.op import Op

_declared: ContextVar[Op | None] = ContextVar("declared", default=None)  # one for each thread


class _Catalogue(dict[str, Op]):
    """Looking a name up also finds the user's own op that is being checked. Nothing else shows it."""

    def __missing__(self, name: str) -> Op:
        op = _declared.get()
        if op is None or op.name != name:
            raise KeyError(name)
        return op


@contextlib.contextmanager
def including(op: Op) -> Iterator[None]:
    token = _declared.set(op)
    try:
        yield
    finally:
        _declared.reset(token)


_OPS = [op for group in (core, statistics, elementwise, indexing, layers, collectives) for op in group.OPS]
FAMILIES = tuple(dict.fromkeys(op.family for op in _OPS))
CATALOGUE = _Catalogue({op.name: op for op in sorted(_OPS, key=lambda op: FAMILIES.index(op.family))})
