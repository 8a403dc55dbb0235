"""The conventions of the elementwise ops: mostly the promotion of mixed dtypes."""

import math
from collections.abc import Callable

import numpy as np

from opconform.reference.conventions.record import AS_IS, Convention, Outcome
from opconform.reference.dtypes import FORMATS
from opconform.reference.elementwise import REFERENCES
from opconform.reference.elementwise.promotion import (
    OPERANDS,
    boolean,
    floating,
    has_float_scalar,
    operand_dtypes,
    promote,
    promoted,
)
from opconform.reference.record import Arguments

Applies = Callable[[Arguments, str], bool]

_FLOATING = tuple(name for name, each in REFERENCES.items() if each.result_dtype is floating)
_REAL_VALUED = tuple(name for name in _FLOATING if name != "divide")
_PROMOTING = _FLOATING + tuple(name for name, each in REFERENCES.items() if each.result_dtype is promoted)
_TESTS = tuple(name for name, each in REFERENCES.items() if each.result_dtype is boolean)
_THROUGH_ZERO = ("asin", "atan", "sinh", "tanh", "asinh", "atanh", "erf", "erfinv")
# torch lets the N-D operand decide within a kind. Each pair is a 0-D dtype and an N-D one.
_OUTRANKED = (
    *(("float64", "float32"), ("float32", "float16"), ("float32", "bfloat16")),
    *(("int64", "int32"), ("uint8", "int8"), ("int8", "uint8")),
)


def _dtypes(*names: str) -> dict[str, Outcome]:
    return {name: Outcome(dtype=name) for name in names}


def _zero_dimensional(arguments: Arguments) -> list[bool]:
    return [np.ndim(arguments[name]) == 0 for name in OPERANDS]


def _mixes(floats: int, zero_dimensional: int) -> Applies:
    def applies(arguments: Arguments, dtype: str) -> bool:
        dtypes = set(operand_dtypes(arguments))
        if len(dtypes) < 2 or sum(each in FORMATS for each in dtypes) != floats:
            return False
        return sum(_zero_dimensional(arguments)) == zero_dimensional

    return applies


def _beside(scalar: str, array: str) -> Applies:
    def applies(arguments: Arguments, dtype: str) -> bool:
        dtypes = arguments["dtypes"]
        if set(operand_dtypes(arguments)) != {scalar, array}:
            return False
        return all((arguments[name].ndim == 0) == (dtypes[name] == scalar) for name in OPERANDS)

    return applies


def _of_integers(name: str, ops: tuple[str, ...], with_scalar: bool = False) -> Convention:
    def applies(arguments: Arguments, dtype: str) -> bool:
        has_scalar = any(isinstance(arguments.get(each), int) for each in OPERANDS)
        is_integral = set(operand_dtypes(arguments)) == {name} and not has_float_scalar(arguments)
        return is_integral and has_scalar == with_scalar

    outcomes = _dtypes("float64", "float32")
    if ops == ("divide",):  # as in C, and in Paddle before 3
        outcomes[f"{name}, which drops fractions"] = Outcome(dtype=name)
    topic = f"result dtype for {name}" + " with a Python int" * with_scalar
    return Convention(topic, ops, applies, outcomes, may_raise=True)


def _of_dtype(name: str, applies: Callable[[Arguments], bool]) -> Applies:
    return lambda arguments, dtype: dtype == name and applies(arguments)


def _has_default_infinity(arguments: Arguments) -> bool:
    ends = (("posinf", np.inf), ("neginf", -np.inf))
    return any(arguments[name] is None and np.any(arguments["x"] == end) for name, end in ends)


CONVENTIONS = (
    *(
        Convention(f"{kinds}{ranks}", _PROMOTING + _TESTS, _mixes(floats, count), {"promoted": AS_IS}, True)
        for floats, kinds in enumerate(
            ("two integer dtypes", "an integer and a float dtype", "two float dtypes")
        )
        for count, ranks in enumerate(("", ", one operand 0-D", ", both operands 0-D"))
    ),
    *(
        Convention(
            f"result dtype for 0-D {scalar} with N-D {array}",
            _PROMOTING,
            _beside(scalar, array),
            _dtypes(promote(scalar, array), array),
        )
        for scalar, array in _OUTRANKED
    ),
    Convention(
        "result dtype for int32 with float32",
        _PROMOTING,
        lambda arguments, _: set(operand_dtypes(arguments)) == {"int32", "float32"},
        _dtypes("float32", "float64"),
    ),
    Convention(
        "result dtype for an integer tensor with a Python float",
        _PROMOTING,
        lambda arguments, dtype: dtype not in FORMATS and has_float_scalar(arguments),
        _dtypes("float64", "float32"),
        may_raise=True,
    ),
    Convention(
        "an integer tensor with a Python float",
        _TESTS,
        lambda arguments, dtype: dtype not in FORMATS and has_float_scalar(arguments),
        {"promoted": AS_IS},
        may_raise=True,
    ),
    *(_of_integers(name, ops) for name in ("int64", "int32") for ops in (_REAL_VALUED, ("divide",))),
    *(_of_integers(name, ("divide",), with_scalar=True) for name in ("int64", "int32")),
    Convention(
        "error near 0",
        _THROUGH_ZERO,
        lambda arguments, _: bool(np.any(np.abs(arguments["x"]) < 0.5)),
        {"relative": AS_IS, "absolute": Outcome({"cancels": True})},
    ),
    Convention(
        "halfway between two whole numbers",
        ("round",),
        lambda arguments, _: bool(np.any(np.abs(np.modf(arguments["x"])[0]) == 0.5)),
        {"to the even one": AS_IS, "away from 0": Outcome({"halves": "away"})},
    ),
    Convention(
        "NaN",
        ("sign", "heaviside"),
        lambda arguments, _: bool(np.any(np.isnan(arguments.get("x", arguments.get("x1"))))),
        {"nan": AS_IS, "0": Outcome({"of_nan": 0.0})},
    ),
    Convention(
        "above the default threshold",
        ("softplus",),
        lambda given, _: given["threshold"] == 20 and bool(np.any(given["beta"] * given["x"] > 20)),
        {"x itself": AS_IS, "no threshold": Outcome({"threshold": math.inf})},
    ),
    # One outcome only: this is how the references, which see every float as float64, learn the dtype.
    *(
        Convention(
            f"an infinity in {name}",
            ("nan_to_num",),
            _of_dtype(name, _has_default_infinity),
            {"the largest finite number": Outcome({"largest": each.largest})},
        )
        for name, each in FORMATS.items()
    ),
)
