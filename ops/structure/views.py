"""Ops that give the same elements under another shape or order of axes, as a view where strides allow."""

import math
from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor

from opconform.ops import arguments
from opconform.ops.arguments import Axis, distinct_axes, integers, one_axis, rank_of
from opconform.ops.autograd import Operator, apply, mover
from opconform.ops.dtypes import for_summing
from opconform.ops.shapes import Axes, Shape, broadcasts_to, reduced_shape, spliced, unbroadcast


def _reshaping(name: str, shape_rule: Callable[..., Shape]) -> Operator:
    def forward(x: Tensor, **options: Any) -> Tensor:
        return x.reshape(shape_rule(tuple(x.shape), **options))

    return mover(name, shape_rule, forward, lambda grad, wanted, x, **options: [grad.reshape(x.shape)])


def _permuting(name: str) -> Operator:
    return mover(
        name,
        lambda shape, order: tuple([shape[axis] for axis in order]),
        lambda x, order: x.permute(order),
        lambda grad, wanted, x, order: [grad.permute([order.index(axis) for axis in range(len(order))])],
    )


def _reshaped(shape: Shape, lengths: Shape) -> Shape:
    size, known = math.prod(shape), math.prod([length for length in lengths if length != -1])
    if lengths.count(-1) > 1 or any(length < -1 for length in lengths):
        raise ValueError(f"shape {list(lengths)} may have one -1, and no other negative length")
    if -1 in lengths and known == 0:
        raise ValueError(f"the -1 in shape {list(lengths)} could be any length")
    if size % known != 0 if -1 in lengths else size != known:
        raise ValueError(f"the elements of shape {list(shape)} do not fill shape {list(lengths)}")
    return tuple([size // known if length == -1 else length for length in lengths])


def _with_new_axes(shape: Shape, axes: Axes) -> Shape:
    for axis in sorted(axes):
        shape = spliced(shape, axis, (1,), span=0)
    return shape


def _squeezed_shape(shape: Shape, axes: Axes) -> Shape:
    for axis in axes:
        if shape[axis] != 1:
            raise ValueError(f"axis {axis} of shape {list(shape)} has length {shape[axis]}, not 1")
    return reduced_shape(shape, axes)


def _broadcast(shape: Shape, lengths: Shape) -> Shape:
    if not broadcasts_to(shape, lengths):
        raise ValueError(f"shape {list(shape)} does not broadcast to {list(lengths)}")
    return lengths


_RESHAPE = _reshaping("reshape", _reshaped)
_FLATTEN = _reshaping(
    "flatten", lambda shape, start, stop: spliced(shape, start, (math.prod(shape[start:stop]),), stop - start)
)
_EXPAND_DIMS = _reshaping("expand_dims", _with_new_axes)
_ATLEAST_1D = _reshaping("atleast_1d", lambda shape: shape if len(shape) else (1,))
_SQUEEZE = _reshaping("squeeze", _squeezed_shape)
_PERMUTE_DIMS = _permuting("permute_dims")
_MOVEAXIS = _permuting("moveaxis")
_BROADCAST_TO = mover(
    "broadcast_to",
    _broadcast,
    lambda x, lengths: x.expand(lengths),
    lambda grad, wanted, x, lengths: [unbroadcast(for_summing(grad), x.shape)],
)


def reshape(x: Tensor, shape: Sequence[int]) -> Tensor:
    """x's elements, in row-major order, under another shape; one length may be -1."""
    return apply(_RESHAPE, {"x": x}, lengths=integers("reshape", "each length in shape", shape))


def flatten(x: Tensor, start_axis: int = 0, end_axis: int = -1) -> Tensor:
    """Merges the axes from `start_axis` to `end_axis` into one. A 0-D input gives shape [1]."""
    rank = max(rank_of("flatten", x), 1)
    start = one_axis("flatten", "start_axis", start_axis, rank)
    end = one_axis("flatten", "end_axis", end_axis, rank)
    if start > end:
        raise ValueError(f"flatten: start_axis {start_axis} comes after end_axis {end_axis}")
    return apply(_FLATTEN, {"x": x}, start=start, stop=end + 1)


def expand_dims(x: Tensor, axis: int | Sequence[int] = 0) -> Tensor:
    """Inserts axes of length 1 at the given places of the result."""
    rank = rank_of("expand_dims", x) + len(integers("expand_dims", "axis", axis))
    return apply(_EXPAND_DIMS, {"x": x}, axes=distinct_axes("expand_dims", "axis", axis, rank))


def squeeze(x: Tensor, axis: Axis = None) -> Tensor:
    """A view of x without the given axes of length 1, or without all of them."""
    axes = arguments.axes("squeeze", x, axis)
    if axis is None:
        axes = tuple([index for index in axes if x.shape[index] == 1])
    return apply(_SQUEEZE, {"x": x}, axes=axes)


def atleast_1d(x: Tensor) -> Tensor:
    """Gives a 0-D input shape [1], and leaves any other as it is."""
    return apply(_ATLEAST_1D, {"x": x})


def broadcast_to(x: Tensor, shape: Sequence[int]) -> Tensor:
    """A view of x with axes added in front, and axes of length 1 stretched."""
    return apply(_BROADCAST_TO, {"x": x}, lengths=arguments.lengths("broadcast_to", "shape", shape))


def permute_dims(x: Tensor, axes: Sequence[int]) -> Tensor:
    """A view of x with its axes in the given order."""
    order = distinct_axes("permute_dims", "axes", axes, rank_of("permute_dims", x))
    if len(order) != x.ndim:
        raise ValueError(f"permute_dims: axes {axes} must name all {x.ndim} axes")
    return apply(_PERMUTE_DIMS, {"x": x}, order=order)


def moveaxis(x: Tensor, source: int | Sequence[int], destination: int | Sequence[int]) -> Tensor:
    """A view of x with some axes moved to new places, and the others in their old order."""
    sources = distinct_axes("moveaxis", "source", source, rank_of("moveaxis", x))
    places = distinct_axes("moveaxis", "destination", destination, x.ndim)
    if len(sources) != len(places):
        raise ValueError(f"moveaxis: source {source} and destination {destination} differ in length")
    order = [axis for axis in range(x.ndim) if axis not in sources]
    for place in sorted(places):
        order.insert(place, sources[places.index(place)])
    return apply(_MOVEAXIS, {"x": x}, order=tuple(order))
