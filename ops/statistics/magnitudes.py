"""How large a vector is: its norms, its range and its count of nonzero elements."""

import math

import torch
from torch import Tensor

from opconform.ops import arguments
from opconform.ops.arguments import Axis
from opconform.ops.dtypes import floating_only, integers_to_int64
from opconform.ops.families import reduce, reduction
from opconform.ops.order_statistics import shared


def _dominant(sizes: Tensor, ord: float) -> Tensor:
    return sizes.amax(-1, keepdim=True) if ord > 0 else sizes.amin(-1, keepdim=True)


def _scaled_norm(sizes: Tensor, ord: float) -> tuple[Tensor, Tensor]:
    """The norm in units of the size that dominates it, so that no power overflows, and that unit."""
    unit = _dominant(sizes, ord)
    unit = unit.masked_fill((unit == 0) | unit.isinf(), 1)
    return (sizes / unit).pow(ord).sum(-1, keepdim=True).pow(1 / ord), unit


def _norm(rows: Tensor, ord: float) -> Tensor:
    sizes = rows.abs()
    if ord == 0:
        return (rows != 0).sum(-1).to(rows.dtype)
    if ord == 1:
        return sizes.sum(-1)
    if abs(ord) == math.inf:
        return _dominant(sizes, ord).squeeze(-1)
    norm, unit = _scaled_norm(sizes, ord)
    return (norm * unit).squeeze(-1)


def _norm_gradient(grad: Tensor, rows: Tensor, ord: float) -> Tensor:
    sizes = rows.abs()
    if ord == 0:
        return torch.zeros_like(rows)
    if ord == 1:
        return rows.sign() * grad
    if abs(ord) == math.inf:
        return rows.sign() * shared(grad, sizes, _dominant(sizes, ord))
    norm, unit = _scaled_norm(sizes, ord)
    return (rows.sign() * grad * (sizes / unit / norm).pow(ord - 1)).masked_fill(rows == 0, 0)


def _subtractable(dtype: torch.dtype) -> torch.dtype:
    if dtype == torch.bool:
        raise TypeError("needs numbers, got torch.bool")
    return dtype


def _ptp_gradient(grad: Tensor, rows: Tensor) -> Tensor:
    return shared(grad, rows, rows.amax(-1, keepdim=True)) - shared(grad, rows, rows.amin(-1, keepdim=True))


_NORM = reduction("vector_norm", _norm, _norm_gradient, of_nothing=0, dtype_rule=floating_only)
_NORM_OF_NEGATIVE_ORDER = reduction(
    "vector_norm", _norm, _norm_gradient, of_nothing=math.inf, dtype_rule=floating_only
)
_PTP = reduction(
    "ptp",
    lambda rows: rows.amax(-1) - rows.amin(-1),
    _ptp_gradient,
    of_nothing=None,
    dtype_rule=_subtractable,
)
_COUNT = reduction("count_nonzero", lambda rows: rows.sum(-1), of_nothing=0, dtype_rule=integers_to_int64)


def vector_norm(x: Tensor, axis: Axis = None, keepdims: bool = False, ord: float = 2) -> Tensor:
    """sum(|x|^ord)^(1/ord); for 0 the count of nonzeros, and for inf and -inf the extremes of |x|."""
    order = arguments.number("vector_norm", "ord", ord)
    return reduce(_NORM_OF_NEGATIVE_ORDER if order < 0 else _NORM, x, axis, keepdims, ord=order)


def ptp(x: Tensor, axis: Axis = None, keepdims: bool = False) -> Tensor:
    """The largest element less the smallest. Integers wrap."""
    return reduce(_PTP, x, axis, keepdims)


def count_nonzero(x: Tensor, axis: Axis = None, keepdims: bool = False) -> Tensor:
    """How many elements are not zero, as int64. NaN counts."""
    return reduce(_COUNT, arguments.tensor("count_nonzero", "x", x) != 0, axis, keepdims)
