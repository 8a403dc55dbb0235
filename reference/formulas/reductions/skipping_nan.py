"""Formulas for the reductions that leave out NaN."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from opconform.reference.axes import Axis, as_rows, reduced_shape
from opconform.reference.dtypes import Array
from opconform.reference.formula import Formula
from opconform.reference.formulas.reductions.plain import by_rows, floating, widened
from opconform.reference.formulas.reductions.quantiles import neighbours
from opconform.reference.lazy import torch


def over_axes(of_rows: Callable[[Array], Any]) -> Callable[..., Any]:
    """`by_rows`, with the signature of a reduction that has no further options."""

    def reduce(x: Array, axis: Axis = None, keepdims: bool = False) -> Any:
        return by_rows(of_rows)(x, axis, keepdims)

    return reduce


def _nansum(rows: Array) -> Any:
    return np.nansum(rows, 1, None if rows.dtype.kind == "f" else np.int64)


def _nanmean(rows: Array) -> Any:
    return np.nansum(rows, 1, np.float64) / np.sum(~np.isnan(rows), 1)


def _torch_nansum(rows: Any) -> Any:
    return rows.masked_fill(rows.isnan(), 0).sum(1)


def _torch_nanmean(rows: Any) -> Any:
    return _torch_nansum(rows.double()) / (~rows.isnan()).sum(1)


def _extreme(pick: Any, name: str, never_picked: float) -> Formula:
    def of_rows(rows: Any) -> Any:
        if not rows.is_floating_point():
            return getattr(rows, name)(1).values
        best = getattr(rows.masked_fill(rows.isnan(), never_picked), name)(1).values
        return best.masked_fill(rows.isnan().all(1), math.nan)

    numpy = over_axes(lambda rows: pick.reduce(rows, 1))
    return Formula(numpy, by_rows(of_rows), selects=True, skips_nan=True)


def _neighbours(q: float, counts: Array, interpolation: str, halfway: str) -> tuple[Array, Array, Array]:
    """As columns, for rows that have these numbers of elements left."""
    lengths, kinds = np.unique(np.maximum(counts, 1), return_inverse=True)
    table = np.reshape(
        [neighbours(q, length, interpolation, halfway) for length in lengths.tolist()], (-1, 3)
    )
    below, above, weight = table[kinds].T[..., None]
    return below.astype(np.int64), above.astype(np.int64), weight.astype(np.float64)


def _nanquantile(
    x: Array,
    q: float | list[float],
    axis: Axis = None,
    keepdims: bool = False,
    interpolation: str = "linear",
    *,
    halfway: str = "even",
) -> Any:
    rows = as_rows(x.astype(np.float64), axis)
    rows = np.sort(np.pad(rows, ((0, 0), (0, 1)), constant_values=np.nan))  # so that no row is empty
    results = []
    for each in np.atleast_1d(q):
        below, above, weight = _neighbours(each, np.sum(~np.isnan(rows), 1), interpolation, halfway)
        low, high = np.take_along_axis(rows, below, 1), np.take_along_axis(rows, above, 1)
        results.append(np.where(low == high, low, (1 - weight) * low + weight * high))
    return np.reshape(results, np.shape(q) + reduced_shape(x.shape, axis, keepdims))


def _torch_nanquantile(
    x: Any, q: float | list[float], axis: Axis, keepdims: bool, interpolation: str, halfway: str = "even"
) -> Any:
    rows = torch.nn.functional.pad(as_rows(x.double(), axis), (0, 1), value=math.nan).sort(1).values
    counts = (~rows.isnan()).sum(1).numpy()
    results = []
    for each in q if isinstance(q, list) else [q]:
        below, above, weight = map(torch.from_numpy, _neighbours(each, counts, interpolation, halfway))
        low, high = rows.gather(1, below), rows.gather(1, above)
        between = torch.where((high - low).isfinite(), low + weight * (high - low), low + high)
        results.append(torch.where(below == above, low, between))
    return torch.stack(results).reshape(np.shape(q) + reduced_shape(x.shape, axis, keepdims))


def _nanmedian(x: Array, axis: Axis = None, keepdims: bool = False, *, middle: str = "midpoint") -> Any:
    return _nanquantile(x, 0.5, axis, keepdims, middle)


def _torch_nanmedian(x: Any, axis: Axis, keepdims: bool, middle: str = "midpoint") -> Any:
    return _torch_nanquantile(x, 0.5, axis, keepdims, middle)


NANSUM = Formula(over_axes(_nansum), by_rows(_torch_nansum), result_dtype=widened, skips_nan=True)
NANMEAN = Formula(over_axes(_nanmean), by_rows(_torch_nanmean), result_dtype=floating, skips_nan=True)
NANMIN = _extreme(np.fmin, "min", math.inf)
NANMAX = _extreme(np.fmax, "max", -math.inf)
NANMEDIAN = Formula(_nanmedian, _torch_nanmedian, result_dtype=floating, selects=True, skips_nan=True)
NANQUANTILE = Formula(_nanquantile, _torch_nanquantile, result_dtype=floating, selects=True, skips_nan=True)
