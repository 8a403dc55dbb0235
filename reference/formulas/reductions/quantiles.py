"""Formulas for median and quantile. NumPy's and torch's own mishandle infinities and narrow integers."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from opconform.reference.axes import Axis, as_rows, reduced_shape
from opconform.reference.dtypes import Array
from opconform.reference.formula import Formula
from opconform.reference.formulas.reductions.plain import floating
from opconform.reference.lazy import torch

_HALFWAY: dict[str, Callable[[float], int]] = {
    "even": round,
    "down": lambda position: math.ceil(position - 0.5),
    "up": lambda position: math.floor(position + 0.5),
}


def neighbours(q: float, length: int, interpolation: str, halfway: str) -> tuple[int, int, float]:
    """The two sorted positions that a quantile lies between, and the weight of the upper."""
    if not 0 <= q <= 1:
        raise ValueError(f"q={q} is outside [0, 1]")
    position = q * (length - 1)
    below, above = math.floor(position), math.ceil(position)
    if interpolation in ("linear", "midpoint"):
        return below, above, position - below if interpolation == "linear" else 0.5
    picked = {"lower": below, "higher": above, "nearest": _HALFWAY[halfway](position)}[interpolation]
    return picked, picked, 0.0


def _quantile(
    x: Array,
    q: float | list[float],
    axis: Axis = None,
    keepdims: bool = False,
    interpolation: str = "linear",
    *,
    halfway: str = "even",
) -> Any:
    rows = np.sort(as_rows(x.astype(np.float64), axis))
    results = []
    for each in np.atleast_1d(q):
        below, above, weight = neighbours(each, rows.shape[1], interpolation, halfway)
        if rows.shape[1] == 0:
            results.append(np.full(len(rows), np.nan))
            continue
        low, high = rows[:, below], rows[:, above]
        between = np.where(low == high, low, (1 - weight) * low + weight * high)
        results.append(np.where(np.isnan(rows[:, -1]), np.nan, between))
    return np.reshape(results, np.shape(q) + reduced_shape(x.shape, axis, keepdims))


def _torch_quantile(
    x: Any, q: float | list[float], axis: Axis, keepdims: bool, interpolation: str, halfway: str = "even"
) -> Any:
    rows = as_rows(x.double(), axis).sort(1).values
    results = []
    for each in q if isinstance(q, list) else [q]:
        below, above, weight = neighbours(each, rows.shape[1], interpolation, halfway)
        if rows.shape[1] == 0:
            results.append(rows.sum(1) + math.nan)
            continue
        low, high = rows[:, below], rows[:, above]
        if below != above:
            low = torch.where((high - low).isfinite(), low + weight * (high - low), low + high)
        results.append(torch.where(rows.isnan().any(1), math.nan, low))
    return torch.stack(results).reshape(np.shape(q) + reduced_shape(x.shape, axis, keepdims))


def _median(x: Array, axis: Axis = None, keepdims: bool = False, *, middle: str = "midpoint") -> Any:
    return _quantile(x, 0.5, axis, keepdims, middle)


def _torch_median(x: Any, axis: Axis, keepdims: bool, middle: str = "midpoint") -> Any:
    return _torch_quantile(x, 0.5, axis, keepdims, middle)


MEDIAN = Formula(_median, _torch_median, result_dtype=floating, selects=True)
QUANTILE = Formula(_quantile, _torch_quantile, result_dtype=floating, selects=True)
