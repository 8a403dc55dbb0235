"""Formulas for searchsorted, and for the ops whose result's shape depends on the data."""

from typing import Any

import numpy as np

from opconform.reference.axes import as_rows
from opconform.reference.dtypes import Array
from opconform.reference.formula import Formula
from opconform.reference.formulas.ordering.picking import values_or_indices
from opconform.reference.lazy import torch
from opconform.reference.record import Arguments

UNIQUE_OUTPUTS = ("values", "inverse", "counts")


def _searchsorted(x1: Array, x2: Array, side: Any = "left", sorter: Array | None = None) -> Any:
    if x1.ndim == 0 or (x1.ndim > 1 and x1.shape[:-1] != x2.shape[:-1]):
        raise ValueError(f"x1 of shape {x1.shape} does not fit x2 of shape {x2.shape}")
    if sorter is not None:
        if sorter.shape != x1.shape:
            raise ValueError(f"sorter of shape {sorter.shape} does not fit x1 of shape {x1.shape}")
        x1 = np.take_along_axis(x1, sorter, -1)
    if x1.ndim == 1:
        return np.searchsorted(x1, x2, side)
    pairs = zip(as_rows(x1, -1), as_rows(x2, -1), strict=True)
    return np.array([row.searchsorted(values, side) for row, values in pairs], np.int64).reshape(x2.shape)


def _torch_searchsorted(x1: Any, x2: Any, side: str, sorter: Any) -> Any:
    return torch.searchsorted(x1, x2, side=side, sorter=sorter)


def _unique(x: Array, *, output: str = "values", equal_nan: bool = False, flat: bool = False) -> Any:
    values, _, inverse, counts = np.unique(x.ravel(), True, True, True, equal_nan=equal_nan)
    return (values, inverse if flat else inverse.reshape(x.shape), counts)[UNIQUE_OUTPUTS.index(output)]


def _torch_unique(x: Any, output: str, equal_nan: bool = False, flat: bool = False) -> Any:
    """By sorting, since NaN upsets torch's own."""
    ordered, order = x.reshape(-1).sort(stable=True)
    first = torch.ones_like(ordered, dtype=torch.bool)
    first[1:] = (ordered[1:] != ordered[:-1]) & ~(ordered[:-1].isnan() & equal_nan)
    ranks = first.cumsum(0) - 1
    inverse = ranks[order.argsort()]
    results = (ordered[first], inverse if flat else inverse.reshape(x.shape), ranks.bincount())
    return results[UNIQUE_OUTPUTS.index(output)]


def _numbers_nans_otherwise(arguments: Arguments, observed: Array) -> bool:
    """NaNs that count as distinct may be numbered in any order."""
    if arguments["output"] != "inverse":
        return False
    missing, expected = np.isnan(arguments["x"]).ravel(), np.ravel(_unique(**arguments))
    found = observed.flatten()
    found[missing] = np.sort(found[missing])
    return np.array_equal(found, expected)


def _nonzero(x: Array, *, output: int = 0) -> Any:
    return np.nonzero(np.atleast_1d(x))[output]


def _torch_nonzero(x: Any, output: int) -> Any:
    return x.nonzero(as_tuple=True)[output]


def _argwhere(x: Array) -> Any:
    return np.argwhere(x)


def _indices(dtype: str, arguments: Arguments) -> str:
    return "int64"


SEARCHSORTED = Formula(
    _searchsorted, _torch_searchsorted, differentiable=(), result_dtype=_indices, along=lambda _: -1
)
UNIQUE = Formula(
    _unique,
    _torch_unique,
    differentiable=(),
    result_dtype=values_or_indices,
    outputs=lambda _: UNIQUE_OUTPUTS,
    also_right=_numbers_nans_otherwise,
    exact=True,
)
NONZERO = Formula(
    _nonzero,
    _torch_nonzero,
    differentiable=(),
    result_dtype=_indices,
    outputs=lambda arguments: range(max(arguments["x"].ndim, 1)),
    plain_indices=True,
)
ARGWHERE = Formula(
    _argwhere, lambda x: x.argwhere(), differentiable=(), result_dtype=_indices, plain_indices=True
)
