"""Extremes and quantiles. A NaN wins every comparison, and tied elements share the gradient evenly."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from opconform.ops import arguments
from opconform.ops.arguments import Axis
from opconform.ops.autograd import Operator
from opconform.ops.dtypes import integers_to_float64
from opconform.ops.families import Kernel, reduce, reduction

_INDEX_DTYPES = {"int64": torch.int64, "int32": torch.int32}

# Where each interpolation moves a fractional position in the sorted row.
_POSITIONS: dict[str, Callable[[float], float]] = {
    "linear": lambda position: position,
    "lower": math.floor,
    "higher": math.ceil,
    "midpoint": lambda position: (math.floor(position) + math.ceil(position)) / 2,
    "nearest": round,
}


def _holders(rows: Tensor, value: Tensor) -> Tensor:
    # A row with a NaN has NaN for every statistic, so its NaNs are the holders.
    return (rows == value) | rows.isnan()


def split_among(grad: Tensor, holders: Tensor) -> Tensor:
    return torch.where(holders, grad / holders.sum(-1, keepdim=True), 0)


def shared(grad: Tensor, rows: Tensor, value: Tensor) -> Tensor:
    """The gradient of a statistic that equals `value`."""
    return split_among(grad, _holders(rows, value))


def _extreme(name: str, pick: Kernel) -> Operator:
    return reduction(
        name,
        lambda rows: pick(rows, -1),
        lambda grad, rows: shared(grad, rows, pick(rows, -1, keepdim=True)),
        of_nothing=None,
    )


def _first_extreme(name: str, pick: Kernel) -> Operator:
    def kernel(rows: Tensor, dtype: torch.dtype) -> Tensor:
        count = rows.shape[-1]
        if count - 1 > torch.iinfo(dtype).max:
            raise ValueError(f"{name}: dtype {dtype} cannot index {count} elements")
        positions = torch.arange(count, dtype=dtype, device=rows.device)
        return torch.where(_holders(rows, pick(rows, -1, keepdim=True)), positions, count - 1).amin(-1)

    return reduction(name, kernel, of_nothing=None)


def _sorted(rows: Tensor) -> Tensor:
    ordered = rows.sort(-1).values
    return ordered.masked_fill(ordered[..., -1:].isnan(), math.nan)  # sorting puts NaN last


def _neighbours(ordered: Tensor, q: float, interpolation: str) -> list[tuple[Tensor, float]]:
    """The one or two order statistics that make up a quantile, with their weights."""
    position = _POSITIONS[interpolation](q * (ordered.shape[-1] - 1))
    below = math.floor(position)
    fraction = position - below
    if fraction == 0:  # a neighbour of weight 0 must be left out: it may be infinite
        return [(ordered[..., below], 1.0)]
    return [(ordered[..., below], 1 - fraction), (ordered[..., below + 1], fraction)]


def _blend(neighbours: list[tuple[Tensor, float]]) -> Tensor:
    if len(neighbours) == 1:
        return neighbours[0][0].clone()
    (low, low_weight), (high, high_weight) = neighbours
    # Unlike low + (high - low) * weight, this survives infinities and cannot overflow.
    blended = low.double() * low_weight + high.double() * high_weight
    return torch.where(low == high, low, blended.to(low.dtype))


def _quantile(rows: Tensor, q: float | tuple[float, ...], interpolation: str) -> Tensor:
    ordered = _sorted(rows)
    if not isinstance(q, tuple):
        return _blend(_neighbours(ordered, q, interpolation))
    results = [_blend(_neighbours(ordered, level, interpolation)) for level in q]
    return torch.stack(results) if results else rows.new_empty((0, *rows.shape[:-1]))


def _quantile_gradient(
    grad: Tensor, rows: Tensor, q: float | tuple[float, ...], interpolation: str
) -> Tensor:
    ordered = _sorted(rows)
    levels, grads = (q, grad) if isinstance(q, tuple) else ((q,), grad.unsqueeze(0))
    total = torch.zeros_like(rows)
    for index, level in enumerate(levels):
        for value, weight in _neighbours(ordered, level, interpolation):
            total = total + shared(grads[index] * weight, rows, value.unsqueeze(-1))
    return total


def quantiles(name: str, kernel: Kernel = _quantile, gradient: Kernel = _quantile_gradient) -> Operator:
    return reduction(
        name,
        kernel,
        gradient,
        of_nothing=math.nan,
        dtype_rule=integers_to_float64,
        leading_shape=lambda q, interpolation: (len(q),) if isinstance(q, tuple) else (),
    )


_MIN = _extreme("min", torch.amin)
_MAX = _extreme("max", torch.amax)
_AMIN = _extreme("amin", torch.amin)
_AMAX = _extreme("amax", torch.amax)
_ARGMIN = _first_extreme("argmin", torch.amin)
_ARGMAX = _first_extreme("argmax", torch.amax)
_MEDIAN = quantiles("median")
_QUANTILE = quantiles("quantile")


def _index_dtype(op: str, dtype: str) -> torch.dtype:
    return _INDEX_DTYPES[arguments.choice(op, "dtype", dtype, tuple(_INDEX_DTYPES))]


def take_quantile(
    operator: Operator, x: Tensor, q: float | Sequence[float], axis: Axis, keepdims: bool, interpolation: str
) -> Tensor:
    levels = (
        tuple([arguments.number(operator.name, "q", level, 0, 1) for level in q])
        if isinstance(q, (tuple, list))
        else arguments.number(operator.name, "q", q, 0, 1)
    )
    arguments.choice(operator.name, "interpolation", interpolation, tuple(_POSITIONS))
    return reduce(operator, x, axis, keepdims, q=levels, interpolation=interpolation)


def min(x: Tensor, axis: Axis = None, keepdims: bool = False) -> Tensor:
    """The smallest element, or NaN if there is one."""
    return reduce(_MIN, x, axis, keepdims)


def max(x: Tensor, axis: Axis = None, keepdims: bool = False) -> Tensor:
    """The largest element, or NaN if there is one."""
    return reduce(_MAX, x, axis, keepdims)


def amin(x: Tensor, axis: Axis = None, keepdims: bool = False) -> Tensor:
    """The same as `min`."""
    return reduce(_AMIN, x, axis, keepdims)


def amax(x: Tensor, axis: Axis = None, keepdims: bool = False) -> Tensor:
    """The same as `max`."""
    return reduce(_AMAX, x, axis, keepdims)


def argmin(x: Tensor, axis: Axis = None, keepdims: bool = False, dtype: str = "int64") -> Tensor:
    """The row-major position, within the reduced axes, of the first NaN or else the first minimum."""
    return reduce(_ARGMIN, x, axis, keepdims, dtype=_index_dtype("argmin", dtype))


def argmax(x: Tensor, axis: Axis = None, keepdims: bool = False, dtype: str = "int64") -> Tensor:
    """The row-major position, within the reduced axes, of the first NaN or else the first maximum."""
    return reduce(_ARGMAX, x, axis, keepdims, dtype=_index_dtype("argmax", dtype))


def median(x: Tensor, axis: Axis = None, keepdims: bool = False) -> Tensor:
    """The middle element, or the mean of the two middle ones. Integers and bool give float64."""
    return reduce(_MEDIAN, x, axis, keepdims, q=0.5, interpolation="linear")


def quantile(
    x: Tensor,
    q: float | Sequence[float],
    axis: Axis = None,
    keepdims: bool = False,
    interpolation: str = "linear",
) -> Tensor:
    """The q-th quantile. A list of q adds a leading axis. Integers and bool give float64."""
    return take_quantile(_QUANTILE, x, q, axis, keepdims, interpolation)
