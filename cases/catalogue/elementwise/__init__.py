"""The elementwise ops. The conventions on mixed dtypes follow from each one's rule for its result dtype."""

from dataclasses import replace

from opconform.cases.catalogue.elementwise import activations, binary, unary
from opconform.cases.op import Op
from opconform.reference.conventions.elementwise import OF_DTYPES


def _with_dtype_conventions(op: Op) -> Op:
    """One of its own takes the place of one with the same topic."""
    both = (*OF_DTYPES.get(op.reference.result_dtype, ()), *op.conventions)
    return replace(op, conventions=tuple({each.topic: each for each in both}.values()))


OPS = [_with_dtype_conventions(op) for file in (unary, activations, binary) for op in file.OPS]
