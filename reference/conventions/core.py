"""The conventions of the reductions, scans and first losses."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from opconform.reference.axes import as_rows, reduced_axes, reduced_length
from opconform.reference.conventions.record import AS_IS, Convention, Outcome
from opconform.reference.dtypes import FORMATS, INTEGERS
from opconform.reference.record import Arguments

_LEAST_VARIANCE = 1e-12
_EXTREMES = ("min", "max", "amin", "amax")
_MOMENTS = ("mean", "var", "std")
_QUANTILES = ("median", "quantile")
_REDUCTIONS = ("sum", "prod", "all", "any", "logsumexp", *_EXTREMES, *_MOMENTS, *_QUANTILES)
_SCANS = ("cumsum", "cumprod", "logcumsumexp")
_PAIR_LOSSES = ("l1_loss", "mse_loss", "margin_ranking_loss")


def _length(arguments: Arguments) -> int:
    return reduced_length(arguments["x"].shape, arguments["axis"])


def _lengths(arguments: Arguments) -> set[int]:
    """`axis=()` has two readings."""
    return {_length(arguments)} | ({arguments["x"].size} if arguments["axis"] == () else set())


def _axis_of_scalar(arguments: Arguments, dtype: str) -> bool:
    return bool(arguments["x"].ndim == 0 and isinstance(arguments["axis"], int))


def _squeezes_long_axis(arguments: Arguments, dtype: str) -> bool:
    shape, axis = arguments["x"].shape, arguments["axis"]
    return axis is not None and any(shape[each] != 1 for each in reduced_axes(axis, len(shape)))


def _of_nothing(whole: bool) -> Callable[[Arguments, str], bool]:
    return lambda arguments, _: 0 in _lengths(arguments) and (arguments["axis"] is None) == whole


def _is_nearly_certain(arguments: Arguments, dtype: str) -> bool:
    variance = arguments["input"] * (1 - arguments["input"])
    return bool(np.any((variance > 0) & (variance < _LEAST_VARIANCE)))


def _has_masked_row(arguments: Arguments, dtype: str) -> bool:
    rows = as_rows(arguments["x"], arguments["axis"])
    return bool(rows.size and np.all(rows == -np.inf, 1).any())


def _is_halfway(arguments: Arguments, dtype: str) -> bool:
    positions = np.multiply.outer(arguments["q"], [length - 1 for length in _lengths(arguments)])
    return arguments["interpolation"] == "nearest" and bool(np.any(positions % 1 == 0.5))


def _operands(arguments: Arguments, attribute: str) -> int:
    return len({getattr(each, attribute) for each in arguments.values() if isinstance(each, np.ndarray)})


def _picks(arguments: Arguments) -> bool:
    return arguments.get("interpolation") in ("lower", "higher", "nearest")


def _result_dtypes(
    dtype: str, ops: tuple[str, ...], results: tuple[str, ...], may_raise: bool = False, picks: bool = False
) -> Convention:
    def label(result: str) -> str:
        if result in FORMATS or result == "bool" or result.endswith("64"):
            return result
        return f"{result}, which drops fractions" if ops[0] in _MOMENTS else f"{result}, which wraps"

    return Convention(
        f"result dtype for {dtype}" + (" without interpolation" if picks else ""),
        ops,
        lambda arguments, actual: actual == dtype and _picks(arguments) == picks,
        {label(result): Outcome(dtype=result) for result in results},
        may_raise,
    )


def _tie_gradients(op: str, where: str, axis_type: type) -> Convention:
    def applies(arguments: Arguments, dtype: str) -> bool:
        if dtype not in FORMATS or type(arguments["axis"]) is not axis_type or arguments["x"].size == 0:
            return False
        axis: Any = arguments["axis"]
        rows = as_rows(arguments["x"], None if axis == () else axis)  # () may mean all axes
        best = (np.min if op.endswith("min") else np.max)(rows, 1, keepdims=True)
        return bool(np.any(np.sum(rows == best, 1) > 1))

    valid = {"split evenly": "even", "to the first": "first", "to the last": "last"}
    outcomes = {label: Outcome({"ties": rule}, only_if_followed=True) for label, rule in valid.items()}
    outcomes["some valid subgradient"] = AS_IS
    if op in ("min", "max"):  # Paddle up to 2.6 documents this, and the even split for amin and amax
        outcomes["in full to each"] = Outcome({"ties": "full"})
    return Convention(f"gradient at ties {where}", (op,), applies, outcomes)


_TIE_PLACES = {"over all axes": type(None), "along an axis": int, "over several axes": tuple}
_ACCUMULATORS = {name: ("int64", "int32", name) for name in INTEGERS} | {
    "uint8": ("int64", "uint64", "int32", "uint32", "uint8"),
    "bool": ("int64", "int32"),
}

CONVENTIONS = (
    Convention(
        "axis 0 or -1 of a 0-D input",
        (*_REDUCTIONS, "argmin", "argmax", "squeeze", "softmax", "log_softmax"),
        _axis_of_scalar,
        {"0-D": AS_IS},
        may_raise=True,
    ),
    Convention(
        "axis 0 or -1 of a 0-D input",
        _SCANS,
        _axis_of_scalar,
        {"0-D": AS_IS, "[1]": Outcome({"as_vector": True})},
        may_raise=True,
    ),
    Convention(
        "axis=()",
        (*_REDUCTIONS, "squeeze"),
        lambda arguments, _: arguments["axis"] == (),
        {"no axis": AS_IS, "all axes": Outcome({"axis": None})},
        may_raise=True,
    ),
    Convention("an axis whose length is not 1", ("squeeze",), _squeezes_long_axis, {"kept": AS_IS}, True),
    *(
        Convention(f"quantile of nothing, {where}", _QUANTILES, _of_nothing(whole), {"nan": AS_IS}, True)
        for where, whole in (("without an axis", True), ("along an axis", False))
    ),
    Convention(
        "a batch without rows",
        _QUANTILES,
        lambda arguments, _: arguments["x"].size == 0 and _length(arguments) > 0,
        {"empty result": AS_IS},
        may_raise=True,
    ),
    Convention(
        "an even number of elements",
        ("median",),
        lambda arguments, _: any(length % 2 == 0 for length in _lengths(arguments)),
        {"mean of the middle two": AS_IS, "lower of the middle two": Outcome({"middle": "lower"})},
    ),
    Convention(
        "nearest, halfway between two elements",
        ("quantile",),
        _is_halfway,
        {f"rounds {way}": Outcome({"halfway": way}) for way in ("even", "down", "up")},
    ),
    Convention(
        "correction of at least the length",
        ("var", "std"),
        lambda arguments, _: 0 < _length(arguments) <= arguments["correction"] and arguments["axis"] != (),
        {"divides by zero": AS_IS, "nan": Outcome({"no_freedom": math.nan})},
        may_raise=True,
    ),
    *(
        Convention(
            "a row of -inf", (op,), _has_masked_row, {"nan": AS_IS, str(fill): Outcome({"masked_row": fill})}
        )
        for op, fill in (("softmax", 0.0), ("log_softmax", -math.inf))
    ),
    Convention(
        "mean with no label counted",
        ("nll_loss", "cross_entropy"),
        lambda given, _: (
            given["reduction"] == "mean" and not (given["target"] != given["ignore_index"]).any()
        ),
        {"nan": AS_IS, "0": Outcome({"mean_of_nothing": 0.0})},
    ),
    Convention(
        "log of a probability of 0",
        ("binary_cross_entropy",),
        lambda arguments, _: bool(np.any((arguments["input"] == 0) | (arguments["input"] == 1))),
        {"clamped at -100": AS_IS, "-inf": Outcome({"log_floor": -math.inf})},
    ),
    Convention(
        "gradient within 1e-12 of a probability of 0 or 1",
        ("binary_cross_entropy",),
        _is_nearly_certain,
        {"exact": AS_IS, "capped": Outcome({"least_variance": _LEAST_VARIANCE})},
    ),
    Convention(
        "operands of different shapes",
        _PAIR_LOSSES,
        lambda arguments, _: _operands(arguments, "shape") > _operands(arguments, "ndim") == 1,
        {"broadcast": AS_IS},
        may_raise=True,
    ),
    Convention(
        "operands of different ranks",
        _PAIR_LOSSES,
        lambda arguments, _: _operands(arguments, "ndim") > 1,
        {"broadcast": AS_IS},
        may_raise=True,
    ),
    Convention(
        "result dtype",
        ("shape", "numel"),
        lambda *_: True,
        {name: Outcome(dtype=name) for name in ("int64", "int32")},
    ),
    _result_dtypes("uint8", ("all", "any"), ("bool", "uint8"), may_raise=True),
    *(_result_dtypes(name, ("sum", "cumsum"), results) for name, results in _ACCUMULATORS.items()),
    *(_result_dtypes(name, ("prod", "cumprod"), (*results, name)) for name, results in _ACCUMULATORS.items()),
    *(_result_dtypes(name, _MOMENTS + _QUANTILES, ("float64", "float32", name), True) for name in INTEGERS),
    *(_result_dtypes(name, ("quantile",), ("float64", "float32", name), True, True) for name in INTEGERS),
    *(_tie_gradients(op, *place) for op in _EXTREMES for place in _TIE_PLACES.items()),
)
