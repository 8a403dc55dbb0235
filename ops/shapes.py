"""Shape arithmetic, and the layout changes that let a kernel work along its last axis only."""

import math
from typing import Any

from torch import Tensor

Shape = tuple[int, ...]
Axes = tuple[int, ...]


def same_shape(shape: Shape, **options: Any) -> Shape:
    return shape


def spliced(shape: Shape, axis: int, lengths: Shape, span: int = 1) -> Shape:
    """`shape` with other lengths in place of `span` axes from `axis` on."""
    return (*shape[:axis], *lengths, *shape[axis + span :])


def reduced_shape(shape: Shape, axes: Axes, keepdims: bool = False) -> Shape:
    if keepdims:
        return tuple([1 if axis in axes else length for axis, length in enumerate(shape)])
    return tuple([length for axis, length in enumerate(shape) if axis not in axes])


def extent(shape: Shape, axes: Axes) -> int:
    return math.prod([shape[axis] for axis in axes])


def broadcast_shape(*shapes: Shape) -> Shape:
    result = [1] * max([len(shape) for shape in shapes])
    for shape in shapes:
        for axis, length in enumerate(shape, len(result) - len(shape)):
            if result[axis] == 1:
                result[axis] = length
            elif length != 1 and length != result[axis]:
                raise ValueError(f"shapes {' and '.join([str(list(s)) for s in shapes])} do not broadcast")
    return tuple(result)


def broadcasts_to(shape: Shape, target: Shape) -> bool:
    added = len(target) - len(shape)
    return added >= 0 and all(n == 1 or n == target[added + axis] for axis, n in enumerate(shape))


def unbroadcast(grad: Tensor, shape: Shape) -> Tensor:
    """Sum a gradient over the axes that broadcasting added to an operand, or stretched."""
    while grad.ndim > len(shape):
        grad = grad.sum(0)
    for axis, length in enumerate(shape):
        if length == 1 and grad.shape[axis] != 1:
            grad = grad.sum(axis, keepdim=True)
    return grad


def fold(x: Tensor, axes: Axes) -> Tensor:
    """x as rows: the other axes in order, then `axes` merged into one (of length 1 if there are none)."""
    if len(axes) == 1:
        return x if axes[0] == x.ndim - 1 else x.movedim(axes[0], -1)
    if len(axes) == x.ndim:
        return x.reshape(-1)
    shape = x.shape
    moved = x.movedim(axes, tuple(range(-len(axes), 0)))
    return moved.reshape(*reduced_shape(shape, axes), extent(shape, axes))


def refold(rows: Tensor, shape: Shape, axes: Axes) -> Tensor:
    """The inverse of `fold`, for an x of this shape."""
    if len(axes) == 1:
        return rows if axes[0] == rows.ndim - 1 else rows.movedim(-1, axes[0])
    split = rows.reshape((*rows.shape[:-1], *[shape[axis] for axis in axes]))
    return split if len(axes) == len(shape) else split.movedim(tuple(range(-len(axes), 0)), axes)
