"""Finding elements. None of these has a gradient.

The shapes of `unique`, `nonzero` and `argwhere` depend on the data, so they read a count from the device.
"""

from typing import NamedTuple

import torch
from torch import Tensor

from opconform.ops import arguments
from opconform.ops.autograd import Operator, apply, apply_several
from opconform.ops.shapes import Shape
from opconform.ops.statistics.ordering import run_starts


class Unique(NamedTuple):
    values: Tensor
    inverse: Tensor
    counts: Tensor


def _searchsorted_shape(x1: Shape, x2: Shape, sorter: Shape | None, *, side: str) -> Shape:
    if not x1:
        raise ValueError("x1 must have rank 1 or more")
    if len(x1) > 1 and (len(x2) != len(x1) or x1[:-1] != x2[:-1]):
        raise ValueError(f"x1 of shape {list(x1)} has other leading axes than x2 of shape {list(x2)}")
    if sorter is not None and sorter != x1:
        raise ValueError(f"sorter has shape {list(sorter)}, and x1 has {list(x1)}")
    return x2


def _precedes(element: Tensor, value: Tensor, side: str) -> Tensor:
    if side == "right":
        return (element <= value) | value.isnan()
    return (element < value) | (value.isnan() & ~element.isnan())


def _searchsorted(x1: Tensor, x2: Tensor, sorter: Tensor | None, *, side: str) -> Tensor:
    length = x1.shape[-1]
    if sorter is not None and x2.numel():
        outside = (sorter < 0) | (sorter >= length)
        arguments.refuse_elements(outside, sorter, "searchsorted: sorter must hold indices into x1")
        x1 = x1.gather(-1, sorter)
    values = x2.reshape(-1) if x1.ndim == 1 else x2
    # Bisection, from the highest bit down, of how many elements precede each value.
    found = values.new_zeros(values.shape, dtype=torch.int64)
    step = 1
    while step <= length:
        step *= 2
    while step > 1:
        step //= 2
        tried = (found + step).clamp(max=length)
        found = torch.where(_precedes(x1.gather(-1, tried - 1), values, side), tried, found)
    return found.reshape(x2.shape)


def _marked_positions(marked: Tensor, count: int) -> Tensor:
    """The positions of a vector's `count` true elements. The others are scattered to a spare place."""
    places = torch.where(marked, marked.cumsum(0) - 1, count)
    positions = torch.arange(marked.shape[0], device=marked.device)
    return places.new_zeros(count + 1).scatter(0, places, positions)[:count]


def _unique(ordered: Tensor, order: Tensor, *, shape: Shape, count: int) -> list[Tensor]:
    is_start = run_starts(ordered)
    starts = _marked_positions(is_start, count)
    ends = torch.cat([starts, starts.new_full((1,), ordered.shape[0])])[1:]
    inverse = torch.zeros_like(order).scatter(0, order, is_start.cumsum(0) - 1)
    return [ordered.gather(0, starts), inverse.reshape(shape), ends - starts]


def _coordinates(marked: Tensor, *, count: int) -> list[Tensor]:
    remaining, found = _marked_positions(marked.reshape(-1), count), []
    for length in reversed(marked.shape):
        found.append(remaining % max(length, 1))
        remaining = remaining // max(length, 1)
    return found[::-1]


def _coordinate_rows(marked: Tensor, *, count: int) -> Tensor:
    if marked.ndim == 0:
        return marked.new_empty((count, 0), dtype=torch.int64)
    return torch.stack(_coordinates(marked, count=count), -1)


_SEARCHSORTED = Operator(
    "searchsorted", _searchsorted_shape, _searchsorted, None, optional=("sorter",), indices=("sorter",)
)
_UNIQUE = Operator(
    "unique",
    lambda ordered, order, shape, count: [(count,), shape, (count,)],
    _unique,
    None,
    indices=("order",),
)
_NONZERO = Operator("nonzero", lambda shape, count: [(count,)] * len(shape), _coordinates, None)
_ARGWHERE = Operator("argwhere", lambda shape, count: (count, len(shape)), _coordinate_rows, None)


def searchsorted(x1: Tensor, x2: Tensor, side: str = "left", sorter: Tensor | None = None) -> Tensor:
    """Where each of x2 would go in the sorted x1, as int64. Above rank 1, x1 has a row for each row of x2."""
    side = arguments.choice("searchsorted", "side", side, ("left", "right"))
    return apply(_SEARCHSORTED, {"x1": x1, "x2": x2, "sorter": sorter}, side=side)


def unique(x: Tensor) -> Unique:
    """The distinct values in order, each element's index among them, and their counts. NaNs all differ."""
    ordered, order = arguments.tensor("unique", "x", x).detach().reshape(-1).sort(stable=True)
    count = int(run_starts(ordered).sum())
    inputs: dict[str, Tensor | None] = {"ordered": ordered, "order": order}
    return Unique(*apply_several(_UNIQUE, inputs, shape=tuple(x.shape), count=count))


def nonzero(x: Tensor) -> tuple[Tensor, ...]:
    """For each axis, the int64 indices of the nonzero elements in row-major order. 0-D counts as a vector."""
    marked = (arguments.tensor("nonzero", "x", x) != 0).reshape(x.shape or (1,))
    return apply_several(_NONZERO, {"x": marked}, count=int(marked.sum()))


def argwhere(x: Tensor) -> Tensor:
    """A row of int64 indices for each nonzero element, in row-major order: shape [count, rank]."""
    marked = arguments.tensor("argwhere", "x", x) != 0
    return apply(_ARGWHERE, {"x": marked}, count=int(marked.sum()))
