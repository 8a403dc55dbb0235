"""Formulas for norms, the range and the count of nonzero elements."""

import math
from typing import Any

import numpy as np

from opconform.reference.axes import Axis, as_rows, reduced_shape
from opconform.reference.dtypes import Array
from opconform.reference.formula import Formula
from opconform.reference.formulas.reductions.plain import by_rows
from opconform.reference.formulas.reductions.skipping_nan import over_axes
from opconform.reference.ties import check_norm


def _vector_norm(x: Array, axis: Axis = None, keepdims: bool = False, ord: float = 2) -> Any:
    sizes = np.abs(as_rows(x, axis))
    if ord == 0:
        norms = np.sum(sizes != 0, 1, np.float64)
    elif math.isinf(ord):
        norms = np.max(sizes, 1, initial=0) if ord > 0 else np.min(sizes, 1, initial=np.inf)
    else:
        norms = np.sum(sizes**ord, 1) ** (1 / ord)
    return norms.reshape(reduced_shape(x.shape, axis, keepdims))


def _torch_vector_norm(rows: Any, ord: float) -> Any:
    sizes = rows.abs()
    if ord == 0:
        return (sizes != 0).double().sum(1)
    if not math.isinf(ord):
        # Unless it is a power of 2, the root's exponent is rounded too, which a large sum magnifies.
        is_exact = abs(math.frexp(ord)[0]) == 0.5
        return sizes.pow(ord).sum(1).pow(1 / (ord if is_exact else sizes.new_tensor(ord)))
    if rows.shape[1] == 0:
        return sizes.sum(1) + (0 if ord > 0 else math.inf)
    return sizes.amax(1) if ord > 0 else sizes.amin(1)


def _ptp(rows: Array) -> Any:
    return np.ptp(rows if rows.dtype.kind == "f" else rows.astype(np.int64), 1)


def _torch_ptp(rows: Any) -> Any:
    rows = rows if rows.is_floating_point() else rows.long()
    # The first maximum and the last minimum, so that a constant row has its full range of subgradients.
    return rows.max(1).values - rows.flip(1).min(1).values


VECTOR_NORM = Formula(
    _vector_norm,
    by_rows(_torch_vector_norm),
    at_ties=check_norm,
    is_flat=lambda arguments: arguments["ord"] == 0,
)
PTP = Formula(over_axes(_ptp), by_rows(_torch_ptp), selects=True)
COUNT_NONZERO = Formula(
    over_axes(lambda rows: np.count_nonzero(rows, 1)),
    by_rows(lambda rows: (rows != 0).sum(1)),
    differentiable=(),
    result_dtype=lambda *_: "int64",
)
