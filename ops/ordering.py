"""Sorting, picking by order, and searching.

NaN sorts above every number. Of equal elements the first is picked first, and the gradient goes to the
element whose index is returned. The searches have no gradient. The shapes of `unique`, `nonzero` and
`argwhere` depend on the data, so they read a count from the device.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from opconform.ops import arguments
from opconform.ops.autograd import Gradients, Operator, apply, apply_several
from opconform.ops.rows import Kernel, order_of
from opconform.ops.shapes import Axes, Shape, extent, fold, reduced_shape, refold


class Picked(NamedTuple):
    """The elements that an op picked along an axis, and where they came from."""

    values: Tensor
    indices: Tensor


class Unique(NamedTuple):
    """The result of `unique`: `values[inverse]` is the input."""

    values: Tensor
    inverse: Tensor
    counts: Tensor


def order_picker(name: str, locate: Kernel, count: Callable[..., int] | None = None) -> Operator:
    """locate(rows) gives the positions picked. count(length) says how many if not all, or refuses."""

    def kept_shape(shape: Shape, axes: Axes, options: dict[str, Any]) -> Shape:
        picked = extent(shape, axes) if count is None else count(extent(shape, axes), **options)
        if not axes and picked != 1:
            raise ValueError(f"a 0-D result cannot hold {picked} elements")
        return tuple([picked if axis in axes else length for axis, length in enumerate(shape)])

    def shape_rule(shape: Shape, *, axes: Axes, keepdims: bool, **options: Any) -> list[Shape]:
        kept = kept_shape(shape, axes, options)
        return [kept if keepdims else reduced_shape(kept, axes)] * 2

    def forward(x: Tensor, *, axes: Axes, keepdims: bool, **options: Any) -> list[Tensor]:
        shape = shape_rule(x.shape, axes=axes, keepdims=keepdims, **options)[0]
        if x.numel() == 0:
            return [x.new_empty(shape), x.new_empty(shape, dtype=torch.int64)]
        rows = fold(x, axes)
        positions = locate(rows, **options)
        results = (rows.gather(-1, positions), positions)
        return [refold(each, x.shape, axes).reshape(shape).contiguous() for each in results]

    def backward(
        grads: Sequence[Tensor], wanted: object, x: Tensor, *, axes: Axes, keepdims: bool, **options: Any
    ) -> Gradients:
        if x.numel() == 0:
            return [torch.zeros_like(x)]
        rows, grad = fold(x, axes), fold(grads[0].reshape(kept_shape(x.shape, axes, options)), axes)
        return [
            refold(rows.new_zeros(rows.shape).scatter_add(-1, locate(rows, **options), grad), x.shape, axes)
        ]

    return Operator(name, shape_rule, forward, backward)


def pick_in_order(operator: Operator, x: Tensor, axis: int, keepdims: bool = True, **options: Any) -> Picked:
    axes = arguments.single_axis(operator.name, x, axis)
    keepdims = arguments.flag(operator.name, "keepdims", keepdims)
    return Picked(*apply_several(operator, {"x": x}, axes=axes, keepdims=keepdims, **options))


def run_starts(rows: Tensor) -> Tensor:
    """Where each run of equal elements starts. Every NaN is a run of its own."""
    first = torch.ones_like(rows[..., :1], dtype=torch.bool)
    return torch.cat([first, rows[..., 1:] != rows[..., :-1]], -1)


def latest_marked(marked: Tensor) -> Tensor:
    """At each position, the last marked one up to it."""
    return torch.where(marked, torch.arange(marked.shape[-1], device=marked.device), 0).cummax(-1).values


def _most_frequent(rows: Tensor) -> Tensor:
    order = order_of(rows)
    starts = latest_marked(run_starts(rows.gather(-1, order)))
    repeats = torch.arange(rows.shape[-1], device=rows.device) - starts
    longest = torch.where(repeats == repeats.amax(-1, keepdim=True), starts, rows.shape[-1] - 1)
    return order.gather(-1, longest.amin(-1, keepdim=True))


def _k_of(length: int, k: int, largest: bool) -> int:
    if not 0 <= k <= length:
        raise ValueError(f"k must be between 0 and the axis's length, {length}, got {k}")
    return k


def _kth_of(length: int, k: int) -> int:
    if not 1 <= k <= length:
        raise ValueError(f"k must be between 1 and the axis's length, {length}, got {k}")
    return 1


def _one_of(length: int) -> int:
    if length == 0:
        raise ValueError("cannot pick from an axis of length 0")
    return 1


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


_SORT = order_picker("sort", order_of)
_ARGSORT = order_picker("argsort", order_of)
_TOPK = order_picker("topk", lambda rows, k, largest: order_of(rows, largest)[..., :k], _k_of)
_KTHVALUE = order_picker("kthvalue", lambda rows, k: order_of(rows)[..., k - 1 : k], _kth_of)
_MODE = order_picker("mode", _most_frequent, _one_of)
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


def _sort(operator: Operator, x: Tensor, axis: int, descending: bool, stable: bool) -> Picked:
    arguments.flag(operator.name, "stable", stable)
    return pick_in_order(
        operator, x, axis, descending=arguments.flag(operator.name, "descending", descending)
    )


def sort(x: Tensor, axis: int = -1, descending: bool = False, stable: bool = True) -> Tensor:
    """The elements in order, with NaN above every number."""
    return _sort(_SORT, x, axis, descending, stable).values


def argsort(x: Tensor, axis: int = -1, descending: bool = False, stable: bool = True) -> Tensor:
    """The int64 indices that sort x. Equal elements keep their order in either direction."""
    return _sort(_ARGSORT, x, axis, descending, stable).indices


def topk(x: Tensor, k: int, axis: int = -1, largest: bool = True, sorted: bool = True) -> Picked:
    """The k largest or smallest elements, the most extreme first, and their indices."""
    arguments.flag("topk", "sorted", sorted)
    k, largest = arguments.integer("topk", "k", k), arguments.flag("topk", "largest", largest)
    return pick_in_order(_TOPK, x, axis, k=k, largest=largest)


def kthvalue(x: Tensor, k: int, axis: int = -1, keepdims: bool = False) -> Picked:
    """The k-th smallest element, counting from 1, and its index."""
    return pick_in_order(_KTHVALUE, x, axis, keepdims, k=arguments.integer("kthvalue", "k", k))


def mode(x: Tensor, axis: int = -1, keepdims: bool = False) -> Picked:
    """The smallest of the most frequent elements, and its first index."""
    return pick_in_order(_MODE, x, axis, keepdims)


def searchsorted(x1: Tensor, x2: Tensor, side: str = "left", sorter: Tensor | None = None) -> Tensor:
    """Where each of x2 would go in the sorted x1, as int64. Above rank 1, x1 has a row for each row of x2."""
    side = arguments.choice("searchsorted", "side", side, ("left", "right"))
    return apply(_SEARCHSORTED, {"x1": x1, "x2": x2, "sorter": sorter}, side=side)


def unique(x: Tensor) -> Unique:
    """The distinct values in order, each element's index among them, and their counts. NaNs all differ."""
    flat = arguments.tensor("unique", "x", x).detach().reshape(-1)
    order = order_of(flat)
    ordered = flat.gather(0, order)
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
