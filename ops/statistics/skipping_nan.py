"""Reductions that leave out NaN. A NaN gets a gradient of zero, even in a row that holds nothing else."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from opconform.ops.arguments import Axis
from opconform.ops.autograd import Operator
from opconform.ops.dtypes import integers_to_float64, integers_to_int64
from opconform.ops.families import Kernel, reduce, reduction
from opconform.ops.order_statistics import quantiles, split_among, take_quantile

# Where each interpolation moves a fractional position, which differs from row to row.
_POSITIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "linear": lambda position: position,
    "lower": lambda position: position.floor(),
    "higher": lambda position: position.ceil(),
    "midpoint": lambda position: (position.floor() + position.ceil()) / 2,
    "nearest": lambda position: position.round(),
}


def _nansum(rows: Tensor) -> Tensor:
    return rows.masked_fill(rows.isnan(), 0).sum(-1)


def _extreme(name: str, pick: Kernel, never_picked: float) -> Operator:
    def kernel(rows: Tensor) -> Tensor:
        if not rows.is_floating_point():
            return pick(rows, -1)
        missing = rows.isnan()
        return pick(rows.masked_fill(missing, never_picked), -1).masked_fill(missing.all(-1), math.nan)

    return reduction(
        name,
        kernel,
        lambda grad, rows: split_among(grad, rows == kernel(rows).unsqueeze(-1)),
        of_nothing=None,
    )


def _neighbours(
    rows: Tensor, q: float | tuple[float, ...], interpolation: str
) -> list[tuple[Tensor, Tensor, Tensor]]:
    """For each level, as columns: the order statistics below and above it, and the weight of the upper."""
    ordered = rows.sort(-1).values  # NaN last
    last = ((~rows.isnan()).sum(-1, keepdim=True) - 1).clamp(min=0).double()
    positions = [_POSITIONS[interpolation](level * last) for level in (q if isinstance(q, tuple) else (q,))]
    return [
        (ordered.gather(-1, at.floor().long()), ordered.gather(-1, at.ceil().long()), at - at.floor())
        for at in positions
    ]


def _nanquantile(rows: Tensor, q: float | tuple[float, ...], interpolation: str) -> Tensor:
    # Unlike low + (high - low) * weight, this survives infinities and cannot overflow.
    results = [
        torch.where(low == high, low, (low * (1 - weight) + high * weight).to(rows.dtype)).squeeze(-1)
        for low, high, weight in _neighbours(rows, q, interpolation)
    ]
    if not isinstance(q, tuple):
        return results[0]
    return torch.stack(results) if results else rows.new_empty((0, *rows.shape[:-1]))


def _nanquantile_gradient(
    grad: Tensor, rows: Tensor, q: float | tuple[float, ...], interpolation: str
) -> Tensor:
    grads = grad if isinstance(q, tuple) else grad.unsqueeze(0)
    total = torch.zeros_like(rows)
    for index, (low, high, weight) in enumerate(_neighbours(rows, q, interpolation)):
        for value, share in ((low, 1 - weight), (high, weight)):
            total = total + split_among(grads[index] * share.to(rows.dtype), rows == value)
    return total


_NANSUM = reduction(
    "nansum",
    _nansum,
    lambda grad, rows: torch.where(rows.isnan(), 0, grad),
    of_nothing=0,
    dtype_rule=integers_to_int64,
)
_NANMEAN = reduction(
    "nanmean",
    lambda rows: _nansum(rows) / (~rows.isnan()).sum(-1),
    lambda grad, rows: split_among(grad, ~rows.isnan()),
    of_nothing=math.nan,
    dtype_rule=integers_to_float64,
)
_NANMIN = _extreme("nanmin", torch.amin, math.inf)
_NANMAX = _extreme("nanmax", torch.amax, -math.inf)
_NANMEDIAN = quantiles("nanmedian", _nanquantile, _nanquantile_gradient)
_NANQUANTILE = quantiles("nanquantile", _nanquantile, _nanquantile_gradient)


def nansum(x: Tensor, axis: Axis = None, keepdims: bool = False) -> Tensor:
    """The sum of the elements that are not NaN. Integers and bool give int64."""
    return reduce(_NANSUM, x, axis, keepdims)


def nanmean(x: Tensor, axis: Axis = None, keepdims: bool = False) -> Tensor:
    """The mean of the elements that are not NaN. Integers and bool give float64."""
    return reduce(_NANMEAN, x, axis, keepdims)


def nanmin(x: Tensor, axis: Axis = None, keepdims: bool = False) -> Tensor:
    """The smallest element that is not NaN, or NaN if there is none."""
    return reduce(_NANMIN, x, axis, keepdims)


def nanmax(x: Tensor, axis: Axis = None, keepdims: bool = False) -> Tensor:
    """The largest element that is not NaN, or NaN if there is none."""
    return reduce(_NANMAX, x, axis, keepdims)


def nanmedian(x: Tensor, axis: Axis = None, keepdims: bool = False) -> Tensor:
    """The `median` of the elements that are not NaN."""
    return take_quantile(_NANMEDIAN, x, 0.5, axis, keepdims, "linear")


def nanquantile(
    x: Tensor,
    q: float | Sequence[float],
    axis: Axis = None,
    keepdims: bool = False,
    interpolation: str = "linear",
) -> Tensor:
    """The `quantile` of the elements that are not NaN."""
    return take_quantile(_NANQUANTILE, x, q, axis, keepdims, interpolation)
