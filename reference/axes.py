"""Axis arithmetic shared by the references."""

import functools
import math
from typing import Any

Shape = tuple[int, ...]
Axes = int | tuple[int, ...]
Axis = int | tuple[int, ...] | None


@functools.cache
def reduced_axes(axis: Axis, rank: int) -> tuple[int, ...]:
    """Non-negative axes. A 0-D array takes axis 0 or -1 and has nothing to reduce."""
    if axis is None:
        return tuple(range(rank))
    axes = (axis,) if isinstance(axis, int) else axis
    span = max(rank, 1)
    if any(not -span <= each < span for each in axes) or len({each % span for each in axes}) < len(axes):
        raise ValueError(f"axis {axis} does not fit rank {rank}")
    return tuple(sorted(each % span for each in axes)) if rank else ()


def reduced_length(shape: tuple[int, ...], axis: Axis) -> int:
    return math.prod(shape[each] for each in reduced_axes(axis, len(shape)))


@functools.lru_cache(4096)
def reduced_shape(shape: tuple[int, ...], axis: Axis, keepdims: bool) -> tuple[int, ...]:
    axes = reduced_axes(axis, len(shape))
    return tuple(1 if i in axes else length for i, length in enumerate(shape) if keepdims or i not in axes)


@functools.lru_cache(4096)
def _folding(shape: tuple[int, ...], axis: Axis) -> tuple[tuple[int, ...], tuple[int, int]]:
    axes = reduced_axes(axis, len(shape))
    kept = tuple(i for i in range(len(shape)) if i not in axes)
    order = kept + axes if kept and axes and kept[-1] > axes[0] else ()
    return order, (math.prod(shape[i] for i in kept), math.prod(shape[i] for i in axes))


def as_rows(x: Any, axis: Axis) -> Any:
    """An array or tensor as a matrix with one row for each result."""
    order, folded = _folding(x.shape, axis)
    if order:
        x = x.permute(order) if hasattr(x, "permute") else x.transpose(order)
    return x if x.shape == folded else x.reshape(folded)


def as_tuple(value: Axes) -> tuple[int, ...]:
    return (value,) if isinstance(value, int) else value


def checked_axis(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise ValueError(f"axis {axis} does not fit rank {rank}")
    return axis % rank
