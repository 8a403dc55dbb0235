"""The conventions of the statistics, and of sorting and searching."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace

import numpy as np

from opconform.reference.axes import as_rows, reduced_length
from opconform.reference.conventions import core
from opconform.reference.conventions.record import AS_IS, Convention, Outcome
from opconform.reference.dtypes import Array
from opconform.reference.record import Arguments
from opconform.reference.statistics.ordering import has_several_modes

_Applies = Callable[[Arguments, str], bool]
_SCALAR = "axis 0 or -1 of a 0-D input"


def _like(
    model: str, ops: tuple[str, ...], only: str = "", changed: dict[str, _Applies] | None = None
) -> Iterator[Convention]:
    """The conventions of `model` whose topic starts with `only`. `changed` gives some a new condition."""
    for each in core.CONVENTIONS:
        if model in each.ops and each.topic.startswith(only):
            yield replace(each, ops=ops, applies=(changed or {}).get(each.topic, each.applies))


def _counts(arguments: Arguments) -> Array:
    """Of the elements that are not NaN, in each row. `axis=()` has two readings."""
    present, axis = ~np.isnan(arguments["x"]), arguments["axis"]
    counts = np.asarray(as_rows(present, axis).sum(1))
    return np.append(counts, present.sum()) if axis == () else counts


def _has_even_count(arguments: Arguments, dtype: str) -> bool:
    return bool(np.any(_counts(arguments) % 2 == 0))


def _is_halfway(arguments: Arguments, dtype: str) -> bool:
    if arguments["interpolation"] != "nearest":
        return False
    return bool(np.any(np.multiply.outer(arguments["q"], _counts(arguments) - 1) % 1 == 0.5))


def _norm_of_nothing(orders: str, is_among: Callable[[float], bool], result: str) -> Convention:
    def applies(arguments: Arguments, dtype: str) -> bool:
        x, axis = arguments["x"], arguments["axis"]
        return is_among(arguments["ord"]) and reduced_length(x.shape, None if axis == () else axis) == 0

    return Convention(
        f"norm of nothing, {orders}", ("vector_norm",), applies, {result: AS_IS}, may_raise=True
    )


def _interpolating_if_empty(convention: Convention) -> Convention:
    """The NaN of an empty input needs a float, even where the interpolation only picks an integer."""

    def applies(arguments: Arguments, dtype: str) -> bool:
        changed = {} if arguments["x"].size else {"interpolation": "linear"}
        return convention.applies({**arguments, **changed}, dtype)

    return replace(convention, applies=applies) if convention.topic.startswith("result dtype") else convention


def _nan_count(arguments: Arguments) -> int:
    return int(np.isnan(arguments["x"]).sum())


def _index_dtypes(ops: tuple[str, ...], output: str | None = None) -> Convention:
    return Convention(
        f"dtype of the {output}" if output else "result dtype",
        ops,
        lambda arguments, _: arguments.get("output") == output,
        {name: Outcome(dtype=name) for name in ("int64", "int32", "uint32")},
    )


CONVENTIONS = (
    *_like("sum", ("nansum",)),
    *_like("mean", ("nanmean",)),
    *_like("median", ("nanmedian",), changed={"an even number of elements": _has_even_count}),
    *map(
        _interpolating_if_empty,
        _like("quantile", ("nanquantile",), changed={"nearest, halfway between two elements": _is_halfway}),
    ),
    *_like("sum", ("nanmin", "nanmax", "ptp", "count_nonzero", "vector_norm"), only="axis"),
    *_like("sum", ("sort", "topk", "kthvalue", "mode"), only=_SCALAR),
    *_like("sum", ("trapezoid",), _SCALAR, {_SCALAR: lambda arguments, _: arguments["y"].ndim == 0}),
    *_like("cumsum", ("cummax", "cummin", "argsort"), only=_SCALAR),
    _norm_of_nothing("order inf", lambda order: order == math.inf, "0"),
    _norm_of_nothing("order -inf", lambda order: order == -math.inf, "inf"),
    _norm_of_nothing("a finite negative order", lambda order: -math.inf < order < 0, "inf"),
    Convention(
        "NaN in descending order",
        ("sort", "argsort"),
        lambda arguments, _: arguments["descending"] and _nan_count(arguments) > 0,
        {"first": AS_IS, "last": Outcome({"nan_last": True})},
    ),
    Convention("k=0", ("topk",), lambda arguments, _: arguments["k"] == 0, {"empty result": AS_IS}, True),
    Convention(
        "several values are the most frequent",
        ("mode",),
        lambda arguments, _: has_several_modes(arguments["x"], arguments["axis"]),
        {"the smallest": AS_IS, "the largest": Outcome({"largest": True})},
    ),
    Convention(
        "several NaNs",
        ("unique",),
        lambda arguments, _: _nan_count(arguments) > 1,
        {"distinct": AS_IS, "merged": Outcome({"equal_nan": True})},
    ),
    Convention(
        "shape of the inverse",
        ("unique",),
        lambda arguments, _: arguments["output"] == "inverse" and arguments["x"].ndim != 1,
        {"the input's": AS_IS, "flat": Outcome({"flat": True})},
    ),
    Convention(
        "a 0-D input",
        ("nonzero",),
        lambda arguments, _: arguments["x"].ndim == 0,
        {"as a vector": AS_IS},
        True,
    ),
    _index_dtypes(("count_nonzero", "searchsorted")),
    _index_dtypes(("cummax", "cummin", "topk", "kthvalue", "mode"), "indices"),
    _index_dtypes(("unique",), "inverse"),
    _index_dtypes(("unique",), "counts"),
)
