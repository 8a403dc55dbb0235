"""Extremes and norms. A NaN wins unless it is left out, and tied elements share the gradient evenly."""

import math

import torch
from torch import Tensor

from opconform.ops import arguments
from opconform.ops.arguments import Axis
from opconform.ops.autograd import Operator
from opconform.ops.dtypes import floating_only
from opconform.ops.reductions.reducing import Reducer, reduce, reducer, reduction
from opconform.ops.rows import Kernel, norm, norm_slope

_INDEX_DTYPES = {"int64": torch.int64, "int32": torch.int32}


def _holders(rows: Tensor, value: Tensor) -> Tensor:
    # A row with a NaN has NaN for every statistic, so its NaNs are the holders.
    return (rows == value) | rows.isnan()


def split_among(grad: Tensor, holders: Tensor) -> Tensor:
    return torch.where(holders, grad / holders.sum(-1, keepdim=True).clamp(min=1), 0)


def shared(grad: Tensor, rows: Tensor, value: Tensor) -> Tensor:
    """The gradient of a statistic that equals `value`."""
    return split_among(grad, _holders(rows, value))


def _extreme(name: str, doc: str, pick: Kernel) -> Reducer:
    def gradient(grad: Tensor, rows: Tensor) -> Tensor:
        return shared(grad, rows, pick(rows, -1, keepdim=True))

    return reducer(name, doc, lambda rows: pick(rows, -1), gradient, of_nothing=None)


def _extreme_without_nan(name: str, doc: str, pick: Kernel, never_picked: float) -> Reducer:
    def kernel(rows: Tensor) -> Tensor:
        if not rows.is_floating_point():
            return pick(rows, -1)
        missing = rows.isnan()
        return pick(rows.masked_fill(missing, never_picked), -1).masked_fill(missing.all(-1), math.nan)

    def gradient(grad: Tensor, rows: Tensor) -> Tensor:
        return split_among(grad, rows == kernel(rows).unsqueeze(-1))

    return reducer(name, doc, kernel, gradient, of_nothing=None)


def _first_extreme(name: str, pick: Kernel) -> Operator:
    def kernel(rows: Tensor, dtype: torch.dtype) -> Tensor:
        count = rows.shape[-1]
        if count - 1 > torch.iinfo(dtype).max:
            raise ValueError(f"{name}: dtype {dtype} cannot index {count} elements")
        positions = torch.arange(count, dtype=dtype, device=rows.device)
        return torch.where(_holders(rows, pick(rows, -1, keepdim=True)), positions, count - 1).amin(-1)

    return reduction(name, kernel, of_nothing=None)


def _index_dtype(op: str, dtype: str) -> torch.dtype:
    return _INDEX_DTYPES[arguments.choice(op, "dtype", dtype, tuple(_INDEX_DTYPES))]


def _subtractable(dtype: torch.dtype) -> torch.dtype:
    if dtype == torch.bool:
        raise TypeError("needs numbers, got torch.bool")
    return dtype


def _ptp_gradient(grad: Tensor, rows: Tensor) -> Tensor:
    return shared(grad, rows, rows.amax(-1, keepdim=True)) - shared(grad, rows, rows.amin(-1, keepdim=True))


def _norm(rows: Tensor, ord: float) -> Tensor:
    return (rows != 0).sum(-1).to(rows.dtype) if ord == 0 else norm(rows, ord).squeeze(-1)


def _norm_gradient(grad: Tensor, rows: Tensor, ord: float) -> Tensor:
    if ord == 0:
        return torch.zeros_like(rows)
    if ord == 1:
        return rows.sign() * grad
    dominant = norm(rows.detach(), math.inf if ord > 0 else -math.inf)
    if abs(ord) == math.inf:
        return rows.sign() * shared(grad, rows.abs(), dominant)
    # In units of the size that dominates the norm, which could overflow. The slope is the same in any unit.
    scaled = rows / dominant.masked_fill((dominant == 0) | dominant.isinf(), 1)
    return grad.masked_fill(dominant == 0, 0) * norm_slope(scaled, norm(scaled, ord, scaled=True), ord)


min = _extreme("min", "The smallest element, or NaN if there is one.", torch.amin)
max = _extreme("max", "The largest element, or NaN if there is one.", torch.amax)
amin = _extreme("amin", "The same as `min`.", torch.amin)
amax = _extreme("amax", "The same as `max`.", torch.amax)
nanmin = _extreme_without_nan(
    "nanmin", "The smallest element that is not NaN, or NaN if there is none.", torch.amin, math.inf
)
nanmax = _extreme_without_nan(
    "nanmax", "The largest element that is not NaN, or NaN if there is none.", torch.amax, -math.inf
)
ptp = reducer(
    "ptp",
    "The largest element less the smallest. Integers wrap.",
    lambda rows: rows.amax(-1) - rows.amin(-1),
    _ptp_gradient,
    of_nothing=None,
    dtype_rule=_subtractable,
)

_ARGMIN = _first_extreme("argmin", torch.amin)
_ARGMAX = _first_extreme("argmax", torch.amax)
_NORM = reduction("vector_norm", _norm, _norm_gradient, of_nothing=0, dtype_rule=floating_only)
_NORM_OF_NEGATIVE_ORDER = reduction(
    "vector_norm", _norm, _norm_gradient, of_nothing=math.inf, dtype_rule=floating_only
)


def argmin(x: Tensor, axis: Axis = None, keepdims: bool = False, dtype: str = "int64") -> Tensor:
    """The row-major position, within the reduced axes, of the first NaN or else the first minimum."""
    return reduce(_ARGMIN, x, axis, keepdims, dtype=_index_dtype("argmin", dtype))


def argmax(x: Tensor, axis: Axis = None, keepdims: bool = False, dtype: str = "int64") -> Tensor:
    """The row-major position, within the reduced axes, of the first NaN or else the first maximum."""
    return reduce(_ARGMAX, x, axis, keepdims, dtype=_index_dtype("argmax", dtype))


def vector_norm(x: Tensor, axis: Axis = None, keepdims: bool = False, ord: float = 2) -> Tensor:
    """sum(|x|^ord)^(1/ord); for 0 the count of nonzeros, and for inf and -inf the extremes of |x|."""
    order = arguments.number("vector_norm", "ord", ord)
    return reduce(_NORM_OF_NEGATIVE_ORDER if order < 0 else _NORM, x, axis, keepdims, ord=order)
