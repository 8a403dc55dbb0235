"""Checks of what the caller passed. Every message names the op and the argument."""

import math
import operator
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

import torch
from torch import Tensor

from opconform.ops.dtypes import SUPPORTED, cast
from opconform.ops.shapes import Axes, Shape

Axis = int | Sequence[int] | None


def tensor(op: str, name: str, value: object) -> Tensor:
    if not isinstance(value, Tensor):
        raise TypeError(f"{op}: {name} must be a torch.Tensor, got {type(value).__name__}")
    if value.dtype not in SUPPORTED:
        raise TypeError(f"{op}: {name} has the unsupported dtype {value.dtype}")
    return value


def integer(op: str, name: str, value: Any) -> int:
    if isinstance(value, bool) or not isinstance(value, (int, Integral)):
        raise TypeError(f"{op}: {name} must be an integer, got {value!r}")
    # Unlike int(), this makes torch.compile specialize on the value; it mishandles a symbolic axis.
    return operator.index(value)


def integers(op: str, name: str, value: object) -> tuple[int, ...]:
    given = value if isinstance(value, (tuple, list)) else (value,)
    return tuple([integer(op, name, each) for each in given])


def number(op: str, name: str, value: Any, low: float = -math.inf, high: float = math.inf) -> float:
    if isinstance(value, bool) or not isinstance(value, (float, int, Real)):
        raise TypeError(f"{op}: {name} must be a number, got {value!r}")
    real = float(value)
    if not low <= real <= high:
        raise ValueError(f"{op}: {name} must be in [{low:g}, {high:g}], got {value!r}")
    return real


def flag(op: str, name: str, value: object) -> bool:
    if value not in (False, True):
        raise TypeError(f"{op}: {name} must be True or False, got {value!r}")
    return bool(value)


def choice(op: str, name: str, value: str, allowed: tuple[str, ...]) -> str:
    if value not in allowed:
        raise ValueError(f"{op}: {name} must be one of {', '.join(map(repr, allowed))}, got {value!r}")
    return value


def lengths(op: str, name: str, value: object) -> Shape:
    if not isinstance(value, (tuple, list)):
        raise TypeError(f"{op}: {name} must be a tuple or list of lengths, got {value!r}")
    shape = tuple([integer(op, f"each length in {name}", length) for length in value])
    if any(length < 0 for length in shape):
        raise ValueError(f"{op}: {name} has a negative length: {list(shape)}")
    return shape


def rank_of(op: str, x: object) -> int:
    return tensor(op, "x", x).ndim


def axes(op: str, x: object, axis: Axis) -> Axes:
    """The named axes of x, non-negative and ascending. A 0-D x takes 0 and -1, which name nothing."""
    rank = tensor(op, "x", x).ndim
    if axis is None:
        return tuple(range(rank))
    span = max(rank, 1)
    found: list[int] = []
    for given in axis if isinstance(axis, (tuple, list)) else (axis,):
        index = integer(op, "axis", given)
        if not -span <= index < span:
            raise ValueError(f"{op}: axis {index} is out of range for an input of rank {rank}")
        if index % span in found:
            raise ValueError(f"{op}: axis {axis} names axis {index % span} twice")
        found.append(index % span)
    return tuple([index for index in range(rank) if index in found])


def single_axis(op: str, x: object, axis: object) -> Axes:
    """As `axes`, for an op that takes one integer."""
    return axes(op, x, integer(op, "axis", axis))


def one_axis(op: str, name: str, value: object, rank: int) -> int:
    axis = integer(op, name, value)
    if not -rank <= axis < rank:
        raise ValueError(f"{op}: {name} {axis} is out of range for {rank} axes")
    return axis % rank


def distinct_axes(op: str, name: str, value: object, rank: int) -> Axes:
    """Non-negative, in the order given."""
    axes = tuple([one_axis(op, name, each, rank) for each in integers(op, name, value)])
    if len(set(axes)) < len(axes):
        raise ValueError(f"{op}: {name} {value} names an axis twice")
    return axes


def refuse_elements(invalid: Tensor, values: Tensor, message: str) -> None:
    """Raise if any element is invalid. This is the one place where an op reads from the device."""
    if torch.compiler.is_compiling():
        torch._assert_async(~invalid.any(), message)
    # Eager code waits, because a failed device-side assertion leaves the CUDA context unusable.
    elif not invalid.is_meta and invalid.any():
        raise ValueError(f"{message}, got {values[invalid][0].item()}")


def whole_numbers(op: str, name: str, value: object) -> Tensor:
    """A tensor of any signed integer dtype, as int64. torch reads uint8 as a mask, so that is refused."""
    index = tensor(op, name, value)
    if index.is_floating_point() or index.dtype in (torch.uint8, torch.bool):
        raise TypeError(f"{op}: {name} must hold signed integers, got {index.dtype}")
    return cast(index, torch.int64)


def positions(op: str, name: str, value: object, length: int) -> Tensor:
    """Indices into an axis of this length, as non-negative int64."""
    index = whole_numbers(op, name, value)
    outside = (index < -length) | (index >= length)
    refuse_elements(outside, index, f"{op}: {name} is out of range for the length of its axis")
    return torch.where(index < 0, index + length, index)


def boolean(op: str, name: str, value: object) -> Tensor:
    mask = tensor(op, name, value)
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
