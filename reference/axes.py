"""Axis arithmetic shared by the references."""

import functools
import math
from typing import Any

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


def reduced_shape(shape: tuple[int, ...], axis: Axis, keepdims: bool) -> tuple[int, ...]:
    axes = reduced_axes(axis, len(shape))
    return tuple(1 if i in axes else length for i, length in enumerate(shape) if keepdims or i not in axes)


def as_rows(x: Any, axis: Axis) -> Any:
    """An array or tensor as a matrix with one row for each result."""
    axes = reduced_axes(axis, x.ndim)
    shape, kept = x.shape, tuple(i for i in range(x.ndim) if i not in axes)
    if kept and axes and kept[-1] > axes[0]:
        x = x.permute(kept + axes) if hasattr(x, "permute") else x.transpose(kept + axes)
    return x.reshape(math.prod(shape[i] for i in kept), math.prod(shape[i] for i in axes))
