"""Paddle's sorting and searching."""

import numpy as np

from opconform.harness.adapters import rows
from opconform.harness.adapters.framework import Given, Row, Unsupported
from opconform.harness.adapters.paddle.releases import WIDE_FLOATS, WIDE_NUMBERS, CallsSince, DtypesSince
from opconform.harness.adapters.rows import named, unless
from opconform.reference.axes import as_rows

_SORTABLE = (*WIDE_NUMBERS, "int16", "uint8")


def _never_stable(row: str) -> Row:
    def needs_stability(given: Given) -> bool:
        if not given.stable or not rows.has_axis(given):
            return False
        ordered = np.sort(as_rows(given.x, given.axis))
        return bool(np.any((ordered[:, 1:] == ordered[:, :-1]) | np.isnan(ordered[:, :-1])))

    return unless(needs_stability, "no stable sort", row)


def _searchsorted(has_sorter: bool) -> Row:
    def choose(given: Given) -> str:
        if np.any(given.x2 == np.inf):
            raise Unsupported("documented to give the length for inf")
        sorter = ", sorter={sorter}" if has_sorter and given.sorter is not None else ""
        return f"paddle.searchsorted({{x1}}, {{x2}}, right={given.side == 'right'}{sorter})"

    return choose


def _fluid_topk(given: Given) -> str:
    if given.axis not in (-1, given.x.ndim - 1):
        raise Unsupported("no option axis")
    return "fluid.layers.topk({x}, {k})"


_FLUID_SORT = "fluid.layers.argsort({x}, axis={axis}, descending={descending})"

CALLS: CallsSince = {
    (1, 8): {
        "sort": rows.always_stable(_FLUID_SORT + "[0]"),
        "argsort": _never_stable(_FLUID_SORT + "[1]"),
        "topk": _fluid_topk,
        "argwhere": "fluid.layers.nonzero({x})",
    },
    (2, 6): {
        # Sorted values are the same whether or not the sort is stable.
        "sort": rows.always_stable("paddle.sort({x}, axis={axis}, descending={descending})"),
        "mode": "paddle.mode({x}, axis={axis}, keepdim={keepdims})",
        "argsort": _never_stable("paddle.argsort({x}, axis={axis}, descending={descending})"),
        "topk": "paddle.topk({x}, {k}, axis={axis}, largest={largest}, sorted={sorted})",
        "kthvalue": "paddle.kthvalue({x}, {k}, axis={axis}, keepdim={keepdims})",
        "searchsorted": _searchsorted(has_sorter=False),
        "unique": "paddle.unique({x}, return_inverse=True, return_counts=True)",
        "argwhere": "paddle.nonzero({x})",
    },
    (3, 0): named("paddle.$({x}, axis={axis}, descending={descending}, stable={stable})", "sort argsort"),
    (3, 3): {
        "searchsorted": _searchsorted(has_sorter=True),
        # Earlier, its tuple may hold columns, as documented, so only its matrix is checked, as argwhere.
        "nonzero": "paddle.nonzero({x}, as_tuple=True)",
    },
}
DTYPES: DtypesSince = {
    (1, 8): {"sort argsort": _SORTABLE, "topk": WIDE_FLOATS},
    (2, 6): {
        "topk mode searchsorted unique": WIDE_NUMBERS,
        "kthvalue": (*WIDE_NUMBERS, "float16"),
        "sort": _SORTABLE,
        "argsort": (*_SORTABLE, *rows.HALVES),
    },
    (3, 0): {"searchsorted": (*WIDE_NUMBERS, *rows.HALVES)},
}
