"""Checks of what the caller passed. Every message names the op and the argument."""

import math
import operator
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any

import torch
from torch import Tensor

from opconform.ops.dtypes import SUPPORTED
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


def refuse_elements(invalid: Tensor, values: Tensor, message: str) -> None:
    """Raise if any element is invalid. This is the one place where an op reads from the device."""
    if torch.compiler.is_compiling():
        torch._assert_async(~invalid.any(), message)
    # Eager code waits, because a failed device-side assertion leaves the CUDA context unusable.
    elif not invalid.is_meta and invalid.any():
        raise ValueError(f"{message}, got {values[invalid][0].item()}")
