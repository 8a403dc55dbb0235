"""The statistics, and sorting and searching, in the three generations of Paddle."""

import numpy as np

from opconform.harness.adapters.framework import Given, Row, Unsupported, one_axis
from opconform.harness.adapters.paddle_limits import WIDE_FLOATS, WIDE_NUMBERS, unless, with_dtypes
from opconform.reference.axes import as_rows

_REDUCE = "({x}, axis={axis}, keepdim={keepdims}"


def _nanquantile(further_options: str = "") -> Row:
    def choose(given: Given) -> str:
        axis = "{axis:list}" if isinstance(given.axis, tuple) else "{axis}"
        return f"paddle.nanquantile({{x}}, {{q}}, axis={axis}, keepdim={{keepdims}}{further_options})"

    return choose


def _integral(name: str) -> Row:
    return lambda given: f"paddle.{name}({{y}}, {'dx={dx}' if given.x is None else '{x}'}, axis={{axis}})"


def _never_stable(row: str) -> Row:
    def needs_stability(given: Given) -> bool:
        if not given.stable or not -given.x.ndim <= given.axis < given.x.ndim:
            return False
        ordered = np.sort(as_rows(given.x, given.axis))
        return bool(np.any((ordered[:, 1:] == ordered[:, :-1]) | np.isnan(ordered[:, :-1])))

    return unless(needs_stability, "no stable sort", row)


def _either_way(row: str) -> Row:
    """Sorted values are the same whether or not the sort is stable."""
    return unless(lambda given: not given.stable, "no option stable", row)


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
_CALLS_1: dict[str, Row] = {
    "sort": _either_way(_FLUID_SORT + "[0]"),
    "argsort": _never_stable(_FLUID_SORT + "[1]"),
    "topk": _fluid_topk,
    "argwhere": "fluid.layers.nonzero({x})",
}

# Before 3.3, nonzero's tuple may hold columns, as documented, so only its matrix is checked, as argwhere.
_CALLS_2: dict[str, Row] = {
    **{
        name: f"paddle.{name}{_REDUCE})"
        for name in ("nansum", "nanmean", "nanmedian", "count_nonzero", "mode")
    },
    "nanquantile": unless(
        lambda given: given.input_dtype == "float32", "documented to give float64", _nanquantile()
    ),
    "vector_norm": one_axis(f"paddle.linalg.norm{_REDUCE}, p={{ord}})"),
    **{name: _integral(name) for name in ("trapezoid", "cumulative_trapezoid")},
    **{name: f"paddle.{name}({{x}}, axis={{axis}})" for name in ("cummax", "cummin")},
    "diff": unless(
        lambda given: given.n == 0,
        "documented for a positive n only",
        "paddle.diff({x}, n={n}, axis={axis}, prepend={prepend}, append={append})",
    ),
    "sort": _either_way("paddle.sort({x}, axis={axis}, descending={descending})"),
    "argsort": _never_stable("paddle.argsort({x}, axis={axis}, descending={descending})"),
    "topk": "paddle.topk({x}, {k}, axis={axis}, largest={largest}, sorted={sorted})",
    "kthvalue": "paddle.kthvalue({x}, {k}, axis={axis}, keepdim={keepdims})",
    "searchsorted": _searchsorted(has_sorter=False),
    "unique": "paddle.unique({x}, return_inverse=True, return_counts=True)",
    "argwhere": "paddle.nonzero({x})",
}


_CALLS_3: dict[str, Row] = _CALLS_2 | {
    "nanquantile": _nanquantile(", interpolation={interpolation}"),
    "vector_norm": f"paddle.linalg.vector_norm{_REDUCE}, p={{ord}})",
    **{
        name: f"paddle.{name}({{x}}, axis={{axis}}, descending={{descending}}, stable={{stable}})"
        for name in ("sort", "argsort")
    },
}
_CALLS_3_3: dict[str, Row] = {
    "searchsorted": _searchsorted(has_sorter=True),
    "nonzero": "paddle.nonzero({x}, as_tuple=True)",
}

_HALVES = ("float16", "bfloat16")
_SORTABLE = (*WIDE_NUMBERS, "int16", "uint8")
_DTYPES_1: dict[str, tuple[str, ...]] = {"sort": _SORTABLE, "argsort": _SORTABLE, "topk": WIDE_FLOATS}
_DTYPES_2: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("nansum", "kthvalue"), (*WIDE_NUMBERS, "float16")),
    "nanmean": (*WIDE_FLOATS, *_HALVES),
    "nanmedian": (*WIDE_NUMBERS, *_HALVES),
    **dict.fromkeys(("nanquantile", "topk", "mode", "searchsorted", "unique"), WIDE_NUMBERS),
    **dict.fromkeys(("count_nonzero", "diff"), (*WIDE_NUMBERS, "float16", "bool")),
    "vector_norm": WIDE_FLOATS,
    **dict.fromkeys(("trapezoid", "cumulative_trapezoid"), (*WIDE_FLOATS, "float16")),
    "sort": _SORTABLE,
    "argsort": (*_SORTABLE, *_HALVES),
}
_DTYPES_3 = _DTYPES_2 | dict.fromkeys(("nansum", "searchsorted"), (*WIDE_NUMBERS, *_HALVES))

CALLS: dict[str, dict[str, Row]] = {
    "paddle1": with_dtypes(_CALLS_1, _DTYPES_1),
    "paddle2": with_dtypes(_CALLS_2, _DTYPES_2),
    "paddle3": with_dtypes(_CALLS_3, _DTYPES_3),
    "paddle3.3": with_dtypes(_CALLS_3_3, _DTYPES_3),
}
