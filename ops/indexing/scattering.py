"""Ops that read or write single elements, at a place along one axis that an index gives for each."""

from torch import Tensor

from opconform.ops.autograd import Gradients, Operator, apply
from opconform.ops.indexing.common import filling, for_summing, mover, one_axis, positions, rank_of
from opconform.ops.shapes import Shape


def _gathered_shape(shape: Shape, index: Shape, axis: int) -> Shape:
    if len(index) != len(shape):
        raise ValueError(f"index of shape {list(index)} and x of shape {list(shape)} differ in rank")
    if any(index[other] > shape[other] for other in range(len(shape)) if other != axis):
        raise ValueError(f"index of shape {list(index)} may exceed shape {list(shape)} on axis {axis} only")
    return index


def _scattered_shape(shape: Shape, index: Shape, src: Shape, axis: int) -> Shape:
    _gathered_shape(shape, index, axis)
    return shape


def _gather_backward(grad: Tensor, wanted: object, x: Tensor, index: Tensor, axis: int) -> Gradients:
    terms = for_summing(grad)
    return [terms.new_zeros(x.shape).scatter_add(axis, index, terms), None]


def _scatter_backward(
    grad: Tensor, wanted: object, x: Tensor, index: Tensor, src: Tensor, axis: int
) -> Gradients:
    return [grad.scatter(axis, index, 0), None, grad.gather(axis, index)]


_GATHER = mover(
    "gather", _gathered_shape, lambda x, index, axis: x.gather(axis, index), _gather_backward, ("index",)
)
_SCATTER = mover(
    "scatter",
    _scattered_shape,
    lambda x, index, src, axis: x.scatter(axis, index, src),
    _scatter_backward,
    ("index",),
)
_SCATTER_ADD = Operator(
    "scatter_add",
    _scattered_shape,
    lambda x, index, src, axis: x.scatter_add(axis, index, src),
    lambda grad, wanted, x, index, src, axis: [grad, None, grad.gather(axis, index)],
    indices=("index",),
    linear=True,
)


def _located(op: str, x: Tensor, axis: int, index: Tensor) -> tuple[int, Tensor]:
    """A 0-D x is one element, at place 0 of axis 0 or -1."""
    axis = one_axis(op, "axis", axis, max(rank_of(op, x), 1))
    return axis, positions(op, "index", index, x.shape[axis] if x.ndim else 1)


def _write(operator: Operator, x: Tensor, axis: int, index: Tensor, src: Tensor | float) -> Tensor:
    axis, places = _located(operator.name, x, axis, index)
    source = filling(operator.name, "src", src, x, places.shape)
    return apply(operator, {"x": x, "index": places, "src": source}, axis=axis)


def gather(x: Tensor, axis: int, index: Tensor) -> Tensor:
    """For each element of `index`, the element of x in the same row at that place along `axis`."""
    axis, places = _located("gather", x, axis, index)
    return apply(_GATHER, {"x": x, "index": places}, axis=axis)


def scatter(x: Tensor, axis: int, index: Tensor, src: Tensor | float) -> Tensor:
    """A copy of x with `src` written where `gather` would read. At a repeated place, any one value stays."""
    return _write(_SCATTER, x, axis, index, src)


def scatter_add(x: Tensor, axis: int, index: Tensor, src: Tensor) -> Tensor:
    """A copy of x with `src` added where `gather` would read. Repeated places add up."""
    return _write(_SCATTER_ADD, x, axis, index, src)
