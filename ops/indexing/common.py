"""What these ops share: their kind of operator, and checks of axes, indices, masks and fill values."""

import math
from collections.abc import Callable, Sequence
from numbers import Real
from typing import Any

import torch
from torch import Tensor

from opconform.ops import arguments
from opconform.ops.autograd import Gradients, Operator
from opconform.ops.dtypes import cast, widened
from opconform.ops.shapes import Axes, Shape


def mover(
    name: str,
    shape_rule: Callable[..., Shape | list[Shape]],
    forward: Callable[..., Tensor | Sequence[Tensor]],
    backward: Callable[..., Gradients],
    indices: tuple[str, ...] = (),
) -> Operator:
    return Operator(name, shape_rule, forward, backward, indices=indices, structural=True, linear=True)


def same_shape(shape: Shape, **options: Any) -> Shape:
    return shape


def spliced(shape: Shape, axis: int, lengths: Shape, span: int = 1) -> Shape:
    """`shape` with other lengths in place of `span` axes from `axis` on."""
    return (*shape[:axis], *lengths, *shape[axis + span :])


def for_summing(grad: Tensor) -> Tensor:
    """Moving keeps a half a half, but the gradients of an element's copies are added in float32."""
    return cast(grad, widened(grad.dtype))


def rank_of(op: str, x: object) -> int:
    return arguments.tensor(op, "x", x).ndim


def integers(op: str, name: str, value: object) -> tuple[int, ...]:
    given = value if isinstance(value, (tuple, list)) else (value,)
    return tuple([arguments.integer(op, name, each) for each in given])


def one_axis(op: str, name: str, value: object, rank: int) -> int:
    axis = arguments.integer(op, name, value)
    if not -rank <= axis < rank:
        raise ValueError(f"{op}: {name} {axis} is out of range for {rank} axes")
    return axis % rank


def distinct_axes(op: str, name: str, value: object, rank: int) -> Axes:
    """Non-negative, in the order given."""
    axes = tuple([one_axis(op, name, each, rank) for each in integers(op, name, value)])
    if len(set(axes)) < len(axes):
        raise ValueError(f"{op}: {name} {value} names an axis twice")
    return axes


def whole_numbers(op: str, name: str, value: object) -> Tensor:
    """A tensor of any signed integer dtype, as int64. torch reads uint8 as a mask, so that is refused."""
    index = arguments.tensor(op, name, value)
    if index.is_floating_point() or index.dtype in (torch.uint8, torch.bool):
        raise TypeError(f"{op}: {name} must hold signed integers, got {index.dtype}")
    return cast(index, torch.int64)


def positions(op: str, name: str, value: object, length: int) -> Tensor:
    """Indices into an axis of this length, as non-negative int64."""
    index = whole_numbers(op, name, value)
    outside = (index < -length) | (index >= length)
    arguments.refuse_elements(outside, index, f"{op}: {name} is out of range for the length of its axis")
    return torch.where(index < 0, index + length, index)


def boolean(op: str, name: str, value: object) -> Tensor:
    mask = arguments.tensor(op, name, value)
    if mask.dtype != torch.bool:
        raise TypeError(f"{op}: {name} must be a bool tensor, got {mask.dtype}")
    return mask


def fill_value(op: str, name: str, value: object, dtype: torch.dtype) -> float:
    """A Python number that `dtype` holds. An integer never passes through a float."""
    if not isinstance(value, (int, float, Real)):
        raise TypeError(f"{op}: {name} must be a number, got {value!r}")
    number: Any = value
    if dtype.is_floating_point:
        if not math.inf > abs(number) > torch.finfo(dtype).max:
            return float(number)
    else:
        low, high = (0, 1) if dtype == torch.bool else (torch.iinfo(dtype).min, torch.iinfo(dtype).max)
        if low <= number <= high and number == int(number):
            return int(number)
    raise ValueError(f"{op}: {name} {value!r} does not fit {dtype}")


def filling(op: str, name: str, value: object, x: Tensor, shape: Shape) -> Tensor:
    """What is written into x: a number, or a tensor of this shape and x's dtype."""
    if not isinstance(value, Tensor):
        return x.new_full((), fill_value(op, name, value, x.dtype)).expand(shape)
    if value.dtype != x.dtype:
        raise TypeError(f"{op}: {name} is {value.dtype}, but x is {x.dtype}")
    if value.shape != shape:
        raise ValueError(f"{op}: {name} must have shape {list(shape)}, got {list(value.shape)}")
    return value
