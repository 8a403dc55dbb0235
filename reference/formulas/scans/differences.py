"""Formulas for differences and for the trapezoidal rule."""

from typing import Any

import numpy as np

from opconform.reference.axes import reduced_axes
from opconform.reference.dtypes import Array
from opconform.reference.formula import Formula
from opconform.reference.lazy import torch


def _diff(
    x: Array, axis: int = -1, n: int = 1, prepend: Array | None = None, append: Array | None = None
) -> Any:
    joined = np.concatenate([part for part in (prepend, x, append) if part is not None], axis) if n else x
    return np.diff(joined.astype(np.int64) if x.dtype.kind in "iu" else joined, n, axis)


def _torch_diff(x: Any, axis: int, n: int, prepend: Any, append: Any) -> Any:
    joined = torch.cat([part for part in (prepend, x, append) if part is not None], axis) if n else x
    return torch.diff(joined if x.is_floating_point() or x.dtype == torch.bool else joined.long(), n, axis)


def _areas(y: Any, x: Any, dx: float, axis: int) -> Any:
    """Of an array or a tensor, with the axis swapped to the end."""
    reduced_axes(axis, y.ndim)
    rows = (y if y.ndim else y[None]).swapaxes(axis, -1)
    if x is None:
        return (rows[..., 1:] + rows[..., :-1]) * dx / 2
    if x.shape not in (y.shape, rows.shape[-1:]):
        raise ValueError(f"x of shape {x.shape} does not fit y of shape {y.shape}")
    points = x.swapaxes(axis, -1) if x.ndim > 1 else x.reshape(-1)
    return (rows[..., 1:] + rows[..., :-1]) * (points[..., 1:] - points[..., :-1]) / 2


def _trapezoid(y: Array, x: Array | None = None, dx: float = 1.0, axis: int = -1) -> Any:
    return _total(_areas(y, x, dx, axis), axis)


def _total(areas: Any, axis: int) -> Any:
    return areas.sum(-1)[..., None].swapaxes(axis, -1).squeeze(axis)


def _cumulative_trapezoid(y: Array, x: Array | None = None, dx: float = 1.0, axis: int = -1) -> Any:
    if y.ndim == 0:
        raise ValueError("a 0-D input has no axis to shorten")
    return _areas(y, x, dx, axis).cumsum(-1).swapaxes(axis, -1)


def _torch_cumulative_trapezoid(y: Any, x: Any, dx: float, axis: int) -> Any:
    if y.shape[axis] == 0:  # torch's own refuses it
        return y.clone()
    return (
        torch.cumulative_trapezoid(y, dx=dx, dim=axis)
        if x is None
        else torch.cumulative_trapezoid(y, x, dim=axis)
    )


def _torch_trapezoid(y: Any, x: Any, dx: float, axis: int) -> Any:
    """Spelled out, since torch's own subtracts the ends from the sum, and gives NaN if one is infinite."""
    return _total(_areas(y, x, dx, axis), axis)


DIFF = Formula(_diff, _torch_diff, differentiable=("x", "prepend", "append"))
TRAPEZOID = Formula(_trapezoid, _torch_trapezoid, differentiable=("y", "x"))
CUMULATIVE_TRAPEZOID = Formula(_cumulative_trapezoid, _torch_cumulative_trapezoid, differentiable=("y", "x"))
