"""Medians and quantiles. A NaN wins unless it is left out, and tied elements share the gradient evenly."""

import math
from collections.abc import Callable, Sequence

import torch
from torch import Tensor

from opconform.ops import arguments
from opconform.ops.arguments import Axis
from opconform.ops.autograd import Operator
from opconform.ops.dtypes import integers_to_float64
from opconform.ops.reductions.extremes import shared, split_among
from opconform.ops.reductions.reducing import reduce, reduction
from opconform.ops.rows import order_of

Levels = float | tuple[float, ...]

# Where each interpolation moves a fractional position, which differs from row to row.
_POSITIONS: dict[str, Callable[[Tensor], Tensor]] = {
    "linear": lambda position: position,
    "lower": lambda position: position.floor(),
    "higher": lambda position: position.ceil(),
    "midpoint": lambda position: (position.floor() + position.ceil()) / 2,
    "nearest": lambda position: position.round(),
}


def _quantiles(name: str, *, skip_nan: bool) -> Operator:
    def neighbours(rows: Tensor, q: Levels, interpolation: str) -> list[tuple[Tensor, Tensor, Tensor]]:
        """For each level, as columns: the order statistics below and above it, and the upper's weight."""
        ordered = rows.gather(-1, order_of(rows))  # NaN last
        if skip_nan:
            last = ((~rows.isnan()).sum(-1, keepdim=True) - 1).clamp(min=0).double()
        else:
            ordered = ordered.masked_fill(ordered[..., -1:].isnan(), math.nan)
            last = rows.new_full((*rows.shape[:-1], 1), rows.shape[-1] - 1, dtype=torch.float64)
        places = [_POSITIONS[interpolation](level * last) for level in (q if isinstance(q, tuple) else (q,))]
        return [
            (ordered.gather(-1, at.floor().long()), ordered.gather(-1, at.ceil().long()), at - at.floor())
            for at in places
        ]

    def kernel(rows: Tensor, q: Levels, interpolation: str) -> Tensor:
        # Unlike low + (high - low) * weight, this survives infinities and cannot overflow.
        results = [
            torch.where(low == high, low, (low * (1 - weight) + high * weight).to(rows.dtype)).squeeze(-1)
            for low, high, weight in neighbours(rows, q, interpolation)
        ]
        if not isinstance(q, tuple):
            return results[0]
        return torch.stack(results) if results else rows.new_empty((0, *rows.shape[:-1]))

    def gradient(grad: Tensor, rows: Tensor, q: Levels, interpolation: str) -> Tensor:
        grads = grad if isinstance(q, tuple) else grad.unsqueeze(0)
        total = torch.zeros_like(rows)
        for index, (low, high, weight) in enumerate(neighbours(rows, q, interpolation)):
            for value, share in ((low, 1 - weight), (high, weight)):
                part = grads[index] * share.to(rows.dtype)
                if skip_nan:
                    total = total + split_among(part, rows == value)
                else:
                    total = total + shared(part.masked_fill(share == 0, 0), rows, value)
        return total

    return reduction(
        name,
        kernel,
        gradient,
        of_nothing=math.nan,
        dtype_rule=integers_to_float64,
        leading_shape=lambda q, interpolation: (len(q),) if isinstance(q, tuple) else (),
    )


_MEDIAN = _quantiles("median", skip_nan=False)
_QUANTILE = _quantiles("quantile", skip_nan=False)
_NANMEDIAN = _quantiles("nanmedian", skip_nan=True)
_NANQUANTILE = _quantiles("nanquantile", skip_nan=True)


def _take(
    operator: Operator, x: Tensor, q: float | Sequence[float], axis: Axis, keepdims: bool, interpolation: str
) -> Tensor:
    levels = (
        tuple([arguments.number(operator.name, "q", level, 0, 1) for level in q])
        if isinstance(q, (tuple, list))
        else arguments.number(operator.name, "q", q, 0, 1)
    )
    arguments.choice(operator.name, "interpolation", interpolation, tuple(_POSITIONS))
    return reduce(operator, x, axis, keepdims, q=levels, interpolation=interpolation)


def median(x: Tensor, axis: Axis = None, keepdims: bool = False) -> Tensor:
    """The middle element, or the mean of the two middle ones. Integers and bool give float64."""
    return _take(_MEDIAN, x, 0.5, axis, keepdims, "linear")


def nanmedian(x: Tensor, axis: Axis = None, keepdims: bool = False) -> Tensor:
    """The `median` of the elements that are not NaN."""
    return _take(_NANMEDIAN, x, 0.5, axis, keepdims, "linear")


def quantile(
    x: Tensor,
    q: float | Sequence[float],
    axis: Axis = None,
    keepdims: bool = False,
    interpolation: str = "linear",
) -> Tensor:
    """The q-th quantile. A list of q adds a leading axis. Integers and bool give float64."""
    return _take(_QUANTILE, x, q, axis, keepdims, interpolation)


def nanquantile(
    x: Tensor,
    q: float | Sequence[float],
    axis: Axis = None,
    keepdims: bool = False,
    interpolation: str = "linear",
) -> Tensor:
    """The `quantile` of the elements that are not NaN."""
    return _take(_NANQUANTILE, x, q, axis, keepdims, interpolation)
