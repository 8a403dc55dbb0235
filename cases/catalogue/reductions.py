"""The reductions, the indices of extremes, and the statistics."""

import math
from typing import Any

import numpy as np

from opconform.cases.builders import differences as difference_forms
from opconform.cases.builders.one_shape import REDUCES
from opconform.cases.case import Case
from opconform.cases.declare import NUMBERS, OFF_OR_ON, declare, family
from opconform.cases.op import Op
from opconform.cases.recipe import Named
from opconform.reference.allowances import reductions as allow
from opconform.reference.axes import as_rows
from opconform.reference.conventions.reductions import (
    INDEX_DTYPE,
    MEAN_DTYPES,
    OF_A_MOMENT,
    OF_A_NORM,
    OF_A_TEST,
    OF_AXES,
    OF_MEDIAN,
    OF_NANMEDIAN,
    OF_NANQUANTILE,
    OF_QUANTILE,
    PRODUCT_DTYPES,
    SCALAR_AXIS,
    SUM_DTYPES,
    tie_gradients,
)
from opconform.reference.dtypes import ALL_DTYPES
from opconform.reference.formula import Formula
from opconform.reference.formulas.reductions import magnitudes, plain, quantiles, skipping_nan
from opconform.reference.formulas.scans import differences

_X, _NONEMPTY = {"x": "(...)"}, {"x": "(...) nonempty"}
_AXES = {"axis": "any axes", "keepdims": OFF_OR_ON}
_MOMENT = _AXES | {"correction": [0, 1, 2]}
_QUANTILE: dict[str, Any] = {
    "options": _AXES
    # Binary fractions, so that every library finds the same positions however it rounds q * (n - 1).
    | {"q": [0.5, 0.3125, 0.0, 1.0, 0.875, (0.25,), (0.75, 0.125, 0.5)]}
    | {"interpolation": ["linear", "lower", "higher", "midpoint", "nearest"]},
    "weights": {"interpolation": {"linear": 2}},
    "list_options": ("q",),
    "dtypes": NUMBERS,
}
_INDEX: dict[str, Any] = {
    "options": {"axis": "one axis or None", "keepdims": OFF_OR_ON, "dtype": ["int64", "int32"]},
    "dtypes": NUMBERS,
    "conventions": [SCALAR_AXIS],
    "named": (
        Named("a 0-D input gives a 0-D int64 zero", (), {"index dtype": "int64"}),
        Named("a 0-D input gives a 0-D int32 zero", (), {"index dtype": "int32"}),
        Named("all axes give 0-D", (2, 3)),
    ),
}


def _nan_features(case: Case) -> dict[str, bool]:
    missing = np.isnan(as_rows(case.first.values, case.options["axis"]))
    return {"a row of NaN": bool(missing.size and missing.all(1).any())}


def _skipping_nan(name: str, formula: Formula, words: str = "", **further: Any) -> Op:
    named = (*REDUCES, Named("a 0-D NaN gives 0-D", (), {"special": "nan first"}))
    usual: dict[str, Any] = {"options": _AXES, "dtypes": NUMBERS, "named": named, "depth": 0.5}
    return declare(name, formula, {"x": f"(...) nans {words}"}, features=_nan_features, **usual | further)


OPS = [
    *family(
        "reduction",
        declare("sum", plain.SUM, _X, _AXES, dtypes=ALL_DTYPES, conventions=OF_AXES + SUM_DTYPES),
        declare("mean", plain.MEAN, _X, _AXES, dtypes=NUMBERS, conventions=OF_AXES + MEAN_DTYPES),
        declare(
            "prod",
            plain.PROD,
            {"x": "(...) factors"},
            _AXES,
            dtypes=ALL_DTYPES,
            allow=allow.ANY_ORDER_OF_FACTORS,
            conventions=OF_AXES + PRODUCT_DTYPES,
        ),
        declare(
            "min", plain.MIN, _NONEMPTY, _AXES, dtypes=ALL_DTYPES, conventions=tie_gradients(np.min, True)
        ),
        declare(
            "max", plain.MAX, _NONEMPTY, _AXES, dtypes=ALL_DTYPES, conventions=tie_gradients(np.max, True)
        ),
        declare("amin", plain.AMIN, _NONEMPTY, _AXES, dtypes=ALL_DTYPES, conventions=tie_gradients(np.min)),
        declare("amax", plain.AMAX, _NONEMPTY, _AXES, dtypes=ALL_DTYPES, conventions=tie_gradients(np.max)),
        declare("all", plain.ALL, _X, _AXES, dtypes=ALL_DTYPES, conventions=OF_A_TEST),
        declare("any", plain.ANY, _X, _AXES, dtypes=ALL_DTYPES, conventions=OF_A_TEST),
        declare(
            "logsumexp", plain.LOGSUMEXP, _X, _AXES, allow=[allow.LOGSUMEXP_BACKWARD], conventions=OF_AXES
        ),
        declare(
            "var", plain.VAR, _X, _MOMENT, dtypes=NUMBERS, allow=[allow.VAR_SHIFT], conventions=OF_A_MOMENT
        ),
        declare(
            "std", plain.STD, _X, _MOMENT, dtypes=NUMBERS, allow=[allow.STD_SHIFT], conventions=OF_A_MOMENT
        ),
        declare("median", quantiles.MEDIAN, _X, _AXES, dtypes=NUMBERS, conventions=OF_MEDIAN),
        declare("quantile", quantiles.QUANTILE, _X, conventions=OF_QUANTILE, **_QUANTILE),
    ),
    *family(
        "search",
        declare("argmin", plain.ARGMIN, _NONEMPTY, **_INDEX),
        declare("argmax", plain.ARGMAX, _NONEMPTY, **_INDEX),
    ),
    *family(
        "statistics",
        _skipping_nan("nansum", skipping_nan.NANSUM, dtypes=ALL_DTYPES, conventions=OF_AXES + SUM_DTYPES),
        _skipping_nan("nanmean", skipping_nan.NANMEAN, conventions=OF_AXES + MEAN_DTYPES),
        _skipping_nan("nanmin", skipping_nan.NANMIN, "nonempty", conventions=OF_AXES),
        _skipping_nan("nanmax", skipping_nan.NANMAX, "nonempty", conventions=OF_AXES),
        _skipping_nan("nanmedian", skipping_nan.NANMEDIAN, conventions=OF_NANMEDIAN),
        _skipping_nan("nanquantile", skipping_nan.NANQUANTILE, conventions=OF_NANQUANTILE, **_QUANTILE),
        declare(
            "count_nonzero",
            magnitudes.COUNT_NONZERO,
            {"x": "(...) zeros"},
            _AXES,
            dtypes=ALL_DTYPES,
            conventions=[*OF_AXES, INDEX_DTYPE],
            depth=0.5,
        ),
        declare(
            "vector_norm",
            magnitudes.VECTOR_NORM,
            _X,
            _AXES | {"ord": [2, 1, math.inf, -math.inf, 0, 3, 0.5, -1]},
            conventions=OF_A_NORM,
            weights={"ord": {2: 2, 0: 0.5}},
            named=(*REDUCES, Named("a 0-D input along axis -1 gives 0-D", (), {"axis": "-1"})),
        ),
        declare("ptp", magnitudes.PTP, _NONEMPTY, _AXES, dtypes=NUMBERS, conventions=OF_AXES, depth=0.5),
        Op(
            "trapezoid",
            differences.TRAPEZOID,
            difference_forms.integral(running=False),
            conventions=[SCALAR_AXIS],
        ),
    ),
]
