"""Ops that read or write single elements, where an index along one axis or a mask says."""

import torch
from torch import Tensor

from opconform.ops import arguments
from opconform.ops.arguments import boolean, filling, one_axis, positions, rank_of, whole_numbers
from opconform.ops.autograd import Gradients, Operator, apply, mover
from opconform.ops.dtypes import for_summing
from opconform.ops.shapes import Shape, broadcast_shape, unbroadcast


def _gathered_shape(shape: Shape, index: Shape, axis: int) -> Shape:
    if len(index) != len(shape):
        raise ValueError(f"index of shape {list(index)} and x of shape {list(shape)} differ in rank")
    if any(index[other] > shape[other] for other in range(len(shape)) if other != axis):
        raise ValueError(f"index of shape {list(index)} may exceed shape {list(shape)} on axis {axis} only")
    return index


def scattered_shape(shape: Shape, index: Shape, src: Shape, axis: int) -> Shape:
    _gathered_shape(shape, index, axis)
    return shape


def _gather_backward(grad: Tensor, wanted: object, x: Tensor, index: Tensor, axis: int) -> Gradients:
    terms = for_summing(grad)
    return [terms.new_zeros(x.shape).scatter_add(axis, index, terms), None]


def _scatter_backward(
    grad: Tensor, wanted: object, x: Tensor, index: Tensor, src: Tensor, axis: int
) -> Gradients:
    return [grad.scatter(axis, index, 0), None, grad.gather(axis, index)]


def _masked_fill_backward(grad: Tensor, wanted: object, x: Tensor, mask: Tensor, value: Tensor) -> Gradients:
    terms, filled = for_summing(grad), mask != 0
    return [unbroadcast(terms.where(~filled, 0), x.shape), None, terms.where(filled, 0).reshape(-1).sum(0)]


_GATHER = mover(
    "gather",
    _gathered_shape,
    lambda x, index, axis: x.gather(axis, index),
    _gather_backward,
    indices=("index",),
)
_SCATTER = mover(
    "scatter",
    scattered_shape,
    lambda x, index, src, axis: x.scatter(axis, index, src),
    _scatter_backward,
    indices=("index",),
)
_SCATTER_ADD = Operator(
    "scatter_add",
    scattered_shape,
    lambda x, index, src, axis: x.scatter_add(axis, index, src),
    lambda grad, wanted, x, index, src, axis: [grad, None, grad.gather(axis, index)],
    indices=("index",),
    linear=True,
)
_MASKED_FILL = mover(
    "masked_fill",
    lambda shape, mask, value: broadcast_shape(shape, mask),
    lambda x, mask, value: torch.where(mask != 0, value, x),
    _masked_fill_backward,
    indices=("mask",),
)
_ONE_HOT = Operator(
    "one_hot",
    lambda shape, classes: (*shape, classes),
    lambda x, classes: (x.unsqueeze(-1) == torch.arange(classes, device=x.device)).to(torch.int64),
    None,
    structural=True,
)


def located(op: str, x: Tensor, axis: int, index: Tensor) -> tuple[int, Tensor]:
    """A 0-D x is one element, at place 0 of axis 0 or -1."""
    axis = one_axis(op, "axis", axis, max(rank_of(op, x), 1))
    return axis, positions(op, "index", index, x.shape[axis] if x.ndim else 1)


def _write(operator: Operator, x: Tensor, axis: int, index: Tensor, src: Tensor | float) -> Tensor:
    axis, places = located(operator.name, x, axis, index)
    source = filling(operator.name, "src", src, x, places.shape)
    return apply(operator, {"x": x, "index": places, "src": source}, axis=axis)


def gather(x: Tensor, axis: int, index: Tensor) -> Tensor:
    """For each element of `index`, the element of x in the same row at that place along `axis`."""
    axis, places = located("gather", x, axis, index)
    return apply(_GATHER, {"x": x, "index": places}, axis=axis)


def scatter(x: Tensor, axis: int, index: Tensor, src: Tensor | float) -> Tensor:
    """A copy of x with `src` written where `gather` would read. At a repeated place, any one value stays."""
    return _write(_SCATTER, x, axis, index, src)


def scatter_add(x: Tensor, axis: int, index: Tensor, src: Tensor) -> Tensor:
    """A copy of x with `src` added where `gather` would read. Repeated places add up."""
    return _write(_SCATTER_ADD, x, axis, index, src)


def masked_fill(x: Tensor, mask: Tensor, value: Tensor | float) -> Tensor:
    """A copy of x with a number, or a 0-D tensor, where the mask is true. x and the mask broadcast."""
    op = "masked_fill"
    filler = filling(op, "value", value, arguments.tensor(op, "x", x), ())
    # As indices, so that the mask is not promoted to x's dtype.
    return apply(_MASKED_FILL, {"x": x, "mask": boolean(op, "mask", mask).to(torch.int64), "value": filler})


def one_hot(x: Tensor, num_classes: int = -1) -> Tensor:
    """For each label, an int64 row with a 1 at that place. With -1, the highest label sets the length."""
    labels = whole_numbers("one_hot", "x", x)
    classes = arguments.integer("one_hot", "num_classes", num_classes)
    if classes == -1:
        if labels.numel() == 0:
            raise ValueError("one_hot: num_classes cannot be inferred from no labels")
        classes = int(labels.max()) + 1
    elif classes < 1:
        raise ValueError(f"one_hot: num_classes must be positive or -1, got {classes}")
    outside = (labels < 0) | (labels >= classes)
    arguments.refuse_elements(outside, labels, "one_hot: each label must be in [0, num_classes)")
    return apply(_ONE_HOT, {"x": labels}, classes=classes)
