"""Ops that pick elements of each row by their order, and say where they came from.

NaN sorts above every number. Of equal elements the first is picked first, and the gradient goes to the
element whose index is returned.
"""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from opconform.ops import arguments
from opconform.ops.autograd import Gradients, Operator, apply_several
from opconform.ops.families import Kernel
from opconform.ops.shapes import Axes, Shape, extent, fold, reduced_shape, unfold


class Picked(NamedTuple):
    values: Tensor
    indices: Tensor


def _picking(name: str, locate: Kernel, count: Callable[..., int] | None = None) -> Operator:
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
        return [unfold(each, x.shape, axes).reshape(shape).contiguous() for each in results]

    def backward(
        grads: Sequence[Tensor], wanted: object, x: Tensor, *, axes: Axes, keepdims: bool, **options: Any
    ) -> Gradients:
        if x.numel() == 0:
            return [torch.zeros_like(x)]
        rows, grad = fold(x, axes), fold(grads[0].reshape(kept_shape(x.shape, axes, options)), axes)
        return [
            unfold(rows.new_zeros(rows.shape).scatter_add(-1, locate(rows, **options), grad), x.shape, axes)
        ]

    return Operator(name, shape_rule, forward, backward)


def _pick(operator: Operator, x: Tensor, axis: int, keepdims: bool = True, **options: Any) -> Picked:
    axes = arguments.axes(operator.name, x, arguments.integer(operator.name, "axis", axis))
    keepdims = arguments.flag(operator.name, "keepdims", keepdims)
    return Picked(*apply_several(operator, {"x": x}, axes=axes, keepdims=keepdims, **options))


def _order(rows: Tensor, descending: bool = False) -> Tensor:
    return rows.sort(dim=-1, descending=descending, stable=True).indices


def run_starts(rows: Tensor) -> Tensor:
    """Where each run of equal elements starts. Every NaN is a run of its own."""
    first = torch.ones_like(rows[..., :1], dtype=torch.bool)
    return torch.cat([first, rows[..., 1:] != rows[..., :-1]], -1)


def _latest(marked: Tensor) -> Tensor:
    """At each position, the last marked one up to it."""
    return torch.where(marked, torch.arange(marked.shape[-1], device=marked.device), 0).cummax(-1).values


def _record_holders(extremes: Tensor) -> Tensor:
    missing = extremes.isnan()
    return _latest(run_starts(extremes) & (missing.cumsum(-1) <= 1))


def _most_frequent(rows: Tensor) -> Tensor:
    order = _order(rows)
    starts = _latest(run_starts(rows.gather(-1, order)))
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


_SORT = _picking("sort", _order)
_ARGSORT = _picking("argsort", _order)
_TOPK = _picking("topk", lambda rows, k, largest: _order(rows, largest)[..., :k], _k_of)
_KTHVALUE = _picking("kthvalue", lambda rows, k: _order(rows)[..., k - 1 : k], _kth_of)
_MODE = _picking("mode", _most_frequent, _one_of)
_CUMMAX = _picking("cummax", lambda rows: _record_holders(rows.cummax(-1).values))
_CUMMIN = _picking("cummin", lambda rows: _record_holders(rows.cummin(-1).values))


def _sort(operator: Operator, x: Tensor, axis: int, descending: bool, stable: bool) -> Picked:
    arguments.flag(operator.name, "stable", stable)
    return _pick(operator, x, axis, descending=arguments.flag(operator.name, "descending", descending))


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
    return _pick(_TOPK, x, axis, k=k, largest=largest)


def kthvalue(x: Tensor, k: int, axis: int = -1, keepdims: bool = False) -> Picked:
    """The k-th smallest element, counting from 1, and its index."""
    return _pick(_KTHVALUE, x, axis, keepdims, k=arguments.integer("kthvalue", "k", k))


def mode(x: Tensor, axis: int = -1, keepdims: bool = False) -> Picked:
    """The smallest of the most frequent elements, and its first index."""
    return _pick(_MODE, x, axis, keepdims)


def cummax(x: Tensor, axis: int = -1) -> Picked:
    """Running maxima, and the index at which each first appeared. NaN is carried forward."""
    return _pick(_CUMMAX, x, axis)


def cummin(x: Tensor, axis: int = -1) -> Picked:
    """Running minima, and the index at which each first appeared. NaN is carried forward."""
    return _pick(_CUMMIN, x, axis)
