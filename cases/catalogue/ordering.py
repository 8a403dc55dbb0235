"""The ops that sort, pick by order and search."""

from typing import Any

from opconform.cases import values
from opconform.cases.builders.ordering import SEARCHSORTED, counted_from
from opconform.cases.case import OUTPUT
from opconform.cases.declare import NUMBERS, OFF_OR_ON, declare, family
from opconform.cases.op import Op
from opconform.cases.recipe import Factor, Named
from opconform.reference.conventions.ordering import (
    DESCENDING_NAN,
    DTYPE_OF_INDICES,
    NONE_OF_THE_TOP,
    OF_UNIQUE,
    SCALAR_AS_VECTOR,
    SEVERAL_MODES,
)
from opconform.reference.conventions.reductions import INDEX_DTYPE, SCALAR_AXIS
from opconform.reference.conventions.scans import SCALAR_OR_VECTOR
from opconform.reference.dtypes import ALL_DTYPES
from opconform.reference.formulas.ordering import picking, searching

KEEPS_SHAPE = (Named("a 0-D input gives 0-D", ()), Named("one element stays 1-D", (1,)))
_DROPS_AXIS = (
    Named("a vector gives a 0-D value", (3,)),
    Named("a vector gives a 0-D index", (3,), {OUTPUT: "indices"}),
    Named("a 0-D input gives 0-D", ()),
)
_X, _AXIS = {"x": "(...) repeats"}, {"axis": "one axis"}
_WHOLE: dict[str, Any] = {"dtypes": ALL_DTYPES, "depth": 0.5}
_SORT: dict[str, Any] = _WHOLE | {
    "options": _AXIS | {"descending": OFF_OR_ON, "stable": [True, False]},
    "named": KEEPS_SHAPE,
}
_PICKS: dict[str, Any] = {"dtypes": NUMBERS, "results": picking.PAIR, "depth": 0.5}
(_ANY_K, _FROM_0), (_POSITIVE_K, _FROM_1) = counted_from(0), counted_from(1)

OPS = family(
    "order",
    declare("sort", picking.SORT, _X, conventions=[SCALAR_AXIS, DESCENDING_NAN], **_SORT),
    declare("argsort", picking.ARGSORT, _X, conventions=[SCALAR_OR_VECTOR, DESCENDING_NAN], **_SORT),
    declare(
        "topk",
        picking.TOPK,
        _X,
        _AXIS | {"k": _ANY_K, "largest": [True, False], "sorted": [True, False]},
        conventions=[SCALAR_AXIS, NONE_OF_THE_TOP, DTYPE_OF_INDICES],
        weights={"k": {"0": 0.3}, "sorted": {True: 2}},
        named=(KEEPS_SHAPE[0], Named("the top one of a vector is [1]", (3,))),
        **_PICKS | _FROM_0,
    ),
    declare(
        "kthvalue",
        picking.KTHVALUE,
        _X,
        _AXIS | {"k": _POSITIVE_K, "keepdims": OFF_OR_ON},
        conventions=[SCALAR_AXIS, DTYPE_OF_INDICES],
        named=_DROPS_AXIS,
        **_PICKS | _FROM_1,
    ),
    declare(
        "mode",
        picking.MODE,
        {"x": "(...) repeats nonempty"},
        _AXIS | {"keepdims": OFF_OR_ON},
        conventions=[SCALAR_AXIS, SEVERAL_MODES, DTYPE_OF_INDICES],
        named=_DROPS_AXIS,
        of_nothing="a mode of nothing",
        specials=values.specials_without("nan"),  # no library says whether NaNs count as one value
        **_PICKS,
    ),
    Op("searchsorted", searching.SEARCHSORTED, SEARCHSORTED, NUMBERS, conventions=[INDEX_DTYPE]),
    declare(
        "unique",
        searching.UNIQUE,
        _X,
        results=searching.UNIQUE_OUTPUTS,
        conventions=OF_UNIQUE,
        named=(
            Named("a 0-D input gives [1]", ()),
            Named("a 0-D input gives counts of [1]", (), {OUTPUT: "counts"}),
        ),
        **_WHOLE,
    ),
    declare(
        "nonzero",
        searching.NONZERO,
        {"x": "(...) zeros"},
        output=Factor(OUTPUT, tuple(range(6)), {axis: axis + 1 for axis in range(1, 6)}),
        conventions=[SCALAR_AS_VECTOR],
        named=(Named("one element gives [1]", (1,)),),
        **_WHOLE,
    ),
    declare(
        "argwhere",
        searching.ARGWHERE,
        {"x": "(...) zeros"},
        named=(
            Named("a 0-D input gives [1, 0]", ()),
            Named("a 0-D zero gives [0, 0]", (), {"special": "a zero"}),
        ),
        **_WHOLE,
    ),
)
