"""The ops that run along an axis and keep it."""

import math
from typing import Any

from opconform.cases import values
from opconform.cases.builders import differences as difference_forms
from opconform.cases.catalogue.ordering import KEEPS_SHAPE
from opconform.cases.declare import declare, family
from opconform.cases.op import Op
from opconform.cases.recipe import Named
from opconform.reference.allowances.reductions import ANY_ORDER_OF_FACTORS
from opconform.reference.allowances.scans import LOG_SOFTMAX_BACKWARD, SOFTMAX_SHIFT
from opconform.reference.conventions.ordering import DTYPE_OF_INDICES
from opconform.reference.conventions.reductions import PRODUCT_DTYPES, SCALAR_AXIS, SUM_DTYPES
from opconform.reference.conventions.scans import SCALAR_OR_VECTOR, masked_row
from opconform.reference.dtypes import ALL_DTYPES
from opconform.reference.formulas.ordering import picking
from opconform.reference.formulas.scans import differences, running

_X = {"x": "(...)"}
_SCAN: dict[str, Any] = {"options": {"axis": "one axis"}, "named": (Named("one element stays 1-D", (1,)),)}
_SOFTMAX: dict[str, Any] = _SCAN | {
    "specials": values.specials_without("+inf")
}  # at +inf the formula is inf / inf
_EXTREME: dict[str, Any] = {
    "inputs": {"x": "(...) repeats"},
    "options": {"axis": "one axis"},
    "dtypes": ALL_DTYPES,
    "results": picking.PAIR,
    "conventions": [SCALAR_OR_VECTOR, DTYPE_OF_INDICES],
    "named": KEEPS_SHAPE,
    "depth": 0.5,
}

OPS = family(
    "scan",
    declare(
        "softmax",
        running.SOFTMAX,
        _X,
        allow=[SOFTMAX_SHIFT],
        conventions=[SCALAR_AXIS, masked_row(0.0)],
        **_SOFTMAX,
    ),
    declare(
        "log_softmax",
        running.LOG_SOFTMAX,
        _X,
        allow=[LOG_SOFTMAX_BACKWARD],
        conventions=[SCALAR_AXIS, masked_row(-math.inf)],
        **_SOFTMAX,
    ),
    declare(
        "cumsum", running.CUMSUM, _X, dtypes=ALL_DTYPES, conventions=[SCALAR_OR_VECTOR, *SUM_DTYPES], **_SCAN
    ),
    declare(
        "cumprod",
        running.CUMPROD,
        {"x": "(...) factors"},
        dtypes=ALL_DTYPES,
        allow=ANY_ORDER_OF_FACTORS,
        conventions=[SCALAR_OR_VECTOR, *PRODUCT_DTYPES],
        **_SCAN,
    ),
    declare("logcumsumexp", running.LOGCUMSUMEXP, _X, conventions=[SCALAR_OR_VECTOR], **_SCAN),
    declare("cummax", picking.CUMMAX, **_EXTREME),
    declare("cummin", picking.CUMMIN, **_EXTREME),
    Op("cumulative_trapezoid", differences.CUMULATIVE_TRAPEZOID, difference_forms.integral(running=True)),
    Op("diff", differences.DIFF, difference_forms.DIFF, ALL_DTYPES),
)
