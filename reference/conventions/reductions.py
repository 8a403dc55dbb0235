"""The conventions of the reductions and statistics, and of an `axis` in general."""

import math
from collections.abc import Callable, Iterable
from dataclasses import replace

import numpy as np

from opconform.reference.axes import as_rows, reduced_length
from opconform.reference.conventions.record import (
    AS_IS,
    Applies,
    Convention,
    Conventions,
    Outcome,
    always,
    arrays,
    dtypes,
    refusable,
)
from opconform.reference.dtypes import FORMATS, INTEGERS, Array
from opconform.reference.record import Arguments


def _length(arguments: Arguments) -> int:
    return reduced_length(arguments["x"].shape, arguments["axis"])


def _lengths(arguments: Arguments) -> set[int]:
    """`axis=()` has two readings."""
    return {_length(arguments)} | ({arguments["x"].size} if arguments["axis"] == () else set())


def _counts(arguments: Arguments) -> Array:
    """Of the elements that are not NaN, in each row. `axis=()` has two readings."""
    present, axis = ~np.isnan(arguments["x"]), arguments["axis"]
    counts = np.asarray(as_rows(present, axis).sum(1))
    return np.append(counts, present.sum()) if axis == () else counts


def _result_dtypes(dtype: str, results: tuple[str, ...], loss: str, may_raise: bool = False) -> Convention:
    """`loss` is what becomes of a result in a narrow integer dtype."""
    return Convention(
        f"result dtype for {dtype}",
        lambda _, actual: actual == dtype,
        {
            name if name in (*FORMATS, "bool") or name.endswith("64") else f"{name}, which {loss}": Outcome(
                dtype=name
            )
            for name in results
        },
        may_raise,
    )


def _of_order_statistics(
    lengths: Callable[[Arguments], Iterable[int]], skips_nan: bool
) -> tuple[Conventions, Conventions]:
    """Those of a median and those of a quantile, given the numbers of elements that count in each row."""

    def of_nothing(whole: bool) -> Applies:
        return lambda given, _: 0 in _lengths(given) and (given["axis"] is None) == whole

    def is_halfway(given: Arguments, dtype: str) -> bool:
        if given["interpolation"] != "nearest":
            return False
        return bool(np.any(np.multiply.outer(given["q"], np.array([*lengths(given)]) - 1) % 1 == 0.5))

    def picks(given: Arguments) -> bool:
        # The NaN of an empty input needs a float, even where the interpolation only picks an integer.
        return given["interpolation"] in ("lower", "higher", "nearest") and (
            given["x"].size > 0 or not skips_nan
        )

    def only_if(convention: Convention, picking: bool) -> Convention:
        return replace(
            convention,
            topic=convention.topic + " without interpolation" * picking,
            applies=lambda given, dtype: convention.applies(given, dtype) and picks(given) == picking,
        )

    shared = (
        *OF_AXES,
        refusable("quantile of nothing, without an axis", of_nothing(whole=True), "nan"),
        refusable("quantile of nothing, along an axis", of_nothing(whole=False), "nan"),
        refusable(
            "a batch without rows", lambda given, _: given["x"].size == 0 < _length(given), "empty result"
        ),
    )
    even = Convention(
        "an even number of elements",
        lambda given, _: any(length % 2 == 0 for length in lengths(given)),
        {"mean of the middle two": AS_IS, "lower of the middle two": Outcome({"middle": "lower"})},
    )
    ways = {f"rounds {way}": Outcome({"halfway": way}) for way in ("even", "down", "up")}
    picked = (_result_dtypes(name, ("float64", "float32", name), "wraps", True) for name in INTEGERS)
    return (*shared, even, *MEAN_DTYPES), (
        *shared,
        Convention("nearest, halfway between two elements", is_halfway, ways),
        *(only_if(each, picking=False) for each in MEAN_DTYPES),
        *(only_if(each, picking=True) for each in picked),
    )


def tie_gradients(extreme: Callable[..., Array], may_be_full: bool = False) -> Conventions:
    """Paddle up to 2.6 documents the full gradient for min and max, and the even split for amin and amax."""

    def has_tie(axis_type: type) -> Applies:
        def applies(given: Arguments, dtype: str) -> bool:
            x, axis = given["x"], given["axis"]
            if dtype not in FORMATS or type(given["axis"]) is not axis_type or x.size == 0:
                return False
            rows = as_rows(x, None if axis == () else axis)  # () may mean all axes
            return bool(np.any(np.sum(rows == extreme(rows, 1, keepdims=True), 1) > 1))

        return applies

    valid = {"split evenly": "even", "to the first": "first", "to the last": "last"}
    outcomes = {label: Outcome({"ties": rule}, only_if_followed=True) for label, rule in valid.items()}
    outcomes["some valid subgradient"] = AS_IS
    outcomes |= {"in full to each": Outcome({"ties": "full"})} if may_be_full else {}
    places = {"over all axes": type(None), "along an axis": int, "over several axes": tuple}
    return (
        *OF_AXES,
        *(Convention(f"gradient at ties {where}", has_tie(kind), outcomes) for where, kind in places.items()),
    )


def _norm_of_nothing(orders: str, is_among: Callable[[float], bool], result: str) -> Convention:
    def applies(given: Arguments, dtype: str) -> bool:
        x, axis = given["x"], given["axis"]
        return is_among(given["ord"]) and reduced_length(x.shape, None if axis == () else axis) == 0

    return refusable(f"norm of nothing, {orders}", applies, result)


_ACCUMULATORS = {name: ("int64", "int32", name) for name in INTEGERS} | {
    "uint8": ("int64", "uint64", "int32", "uint32", "uint8"),
    "bool": ("int64", "int32"),
}

SCALAR_AXIS = refusable(
    "axis 0 or -1 of a 0-D input",
    lambda given, _: arrays(given)[0].ndim == 0 and isinstance(given["axis"], int),
    "0-D",
)
NO_AXIS = refusable("axis=()", lambda given, _: given["axis"] == (), "no axis")
OF_AXES = (SCALAR_AXIS, replace(NO_AXIS, outcomes={**NO_AXIS.outcomes, "all axes": Outcome({"axis": None})}))

SUM_DTYPES = tuple(_result_dtypes(name, results, "wraps") for name, results in _ACCUMULATORS.items())
PRODUCT_DTYPES = tuple(
    _result_dtypes(name, (*results, name), "wraps") for name, results in _ACCUMULATORS.items()
)
MEAN_DTYPES = tuple(
    _result_dtypes(name, ("float64", "float32", name), "drops fractions", True) for name in INTEGERS
)
INDEX_DTYPE = Convention("result dtype", always, dtypes("int64", "int32", "uint32"))

OF_A_TEST = (*OF_AXES, _result_dtypes("uint8", ("bool", "uint8"), "wraps", may_raise=True))
OF_A_MOMENT = (
    *OF_AXES,
    Convention(
        "correction of at least the length",
        lambda given, _: 0 < _length(given) <= given["correction"] and given["axis"] != (),
        {"divides by zero": AS_IS, "nan": Outcome({"no_freedom": math.nan})},
        may_raise=True,
    ),
    *MEAN_DTYPES,
)
OF_A_NORM = (
    *OF_AXES,
    _norm_of_nothing("order inf", lambda order: order == math.inf, "0"),
    _norm_of_nothing("order -inf", lambda order: order == -math.inf, "inf"),
    _norm_of_nothing("a finite negative order", lambda order: -math.inf < order < 0, "inf"),
)
OF_MEDIAN, OF_QUANTILE = _of_order_statistics(_lengths, skips_nan=False)
OF_NANMEDIAN, OF_NANQUANTILE = _of_order_statistics(_counts, skips_nan=True)
