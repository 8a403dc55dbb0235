"""The conventions of the elementwise ops: mostly the promotion of mixed dtypes."""

import math

import numpy as np

from opconform.reference.allowances.elementwise import NEAR_ZERO
from opconform.reference.conventions.record import (
    AS_IS,
    Applies,
    Convention,
    Conventions,
    Outcome,
    always,
    documented,
    dtypes,
    refusable,
)
from opconform.reference.dtypes import FORMATS
from opconform.reference.formulas.elementwise.promotion import (
    OPERANDS,
    boolean,
    floating,
    has_float_scalar,
    operand_dtypes,
    promote,
    promoted,
)
from opconform.reference.record import Arguments

# torch lets the N-D operand decide within a kind. Each pair is a 0-D dtype and an N-D one.
_OUTRANKED = (
    *(("float64", "float32"), ("float32", "float16"), ("float32", "bfloat16")),
    *(("int64", "int32"), ("uint8", "int8"), ("int8", "uint8")),
)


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


def _has_default_infinity(arguments: Arguments) -> bool:
    ends = (("posinf", np.inf), ("neginf", -np.inf))
    return any(arguments[name] is None and np.any(arguments["x"] == end) for name, end in ends)


def _of_integers(name: str, with_scalar: bool = False, may_truncate: bool = False) -> Convention:
    def applies(arguments: Arguments, dtype: str) -> bool:
        has_scalar = any(isinstance(arguments.get(each), int) for each in OPERANDS)
        is_integral = set(operand_dtypes(arguments)) == {name} and not has_float_scalar(arguments)
        return is_integral and has_scalar == with_scalar

    outcomes = dtypes("float64", "float32")
    if may_truncate:  # as in C, and in Paddle before 3
        outcomes[f"{name}, which drops fractions"] = Outcome(dtype=name)
    return Convention(
        f"result dtype for {name}" + " with a Python int" * with_scalar, applies, outcomes, True
    )


def _with_a_python_float(arguments: Arguments, dtype: str) -> bool:
    return dtype not in FORMATS and has_float_scalar(arguments)


def _largest_of(name: str) -> Convention:
    """One outcome only: this is how the references, which see every float as float64, learn the dtype."""
    return Convention(
        f"an infinity in {name}",
        lambda arguments, dtype: dtype == name and _has_default_infinity(arguments),
        {"the largest finite number": Outcome({"largest": FORMATS[name].largest})},
    )


_MIXES = tuple(
    refusable(f"{kinds}{ranks}", _mixes(floats, count), "promoted")
    for floats, kinds in enumerate(("two integer dtypes", "an integer and a float dtype", "two float dtypes"))
    for count, ranks in enumerate(("", ", one operand 0-D", ", both operands 0-D"))
)
_PROMOTING = (
    *_MIXES,
    *(
        Convention(
            f"result dtype for 0-D {scalar} with N-D {array}",
            _beside(scalar, array),
            dtypes(promote(scalar, array), array),
        )
        for scalar, array in _OUTRANKED
    ),
    Convention(
        "result dtype for int32 with float32",
        lambda arguments, _: set(operand_dtypes(arguments)) == {"int32", "float32"},
        dtypes("float32", "float64"),
    ),
    Convention(
        "result dtype for an integer tensor with a Python float",
        _with_a_python_float,
        dtypes("float64", "float32"),
        True,
    ),
)
# By the rule that gives an op's result dtype.
OF_DTYPES: dict[object, Conventions] = {
    promoted: _PROMOTING,
    floating: (*_PROMOTING, _of_integers("int64"), _of_integers("int32")),
    boolean: (*_MIXES, refusable("an integer tensor with a Python float", _with_a_python_float, "promoted")),
}
INTEGER_QUOTIENT = tuple(
    _of_integers(name, with_scalar, may_truncate=True)
    for with_scalar in (False, True)
    for name in ("int64", "int32")
)
ERROR_NEAR_ZERO = Convention(
    "error near 0",
    lambda arguments, _: bool(np.any(np.abs(arguments["x"]) < 0.5)),
    {"relative": AS_IS, "absolute": Outcome(allow=(NEAR_ZERO,))},
)
HALVES = Convention(
    "halfway between two whole numbers",
    lambda arguments, _: bool(np.any(np.abs(np.modf(arguments["x"])[0]) == 0.5)),
    {"to the even one": AS_IS, "away from 0": Outcome({"halves": "away"})},
)
STEP_OF_NAN = Convention(
    "NaN",
    lambda arguments, _: bool(np.any(np.isnan(arguments.get("x", arguments.get("x1"))))),
    {"nan": AS_IS, "0": Outcome({"of_nan": 0.0})},
)
DEFAULT_THRESHOLD = Convention(
    "above the default threshold",
    lambda given, _: given["threshold"] == 20 and bool(np.any(given["beta"] * given["x"] > 20)),
    {"x itself": AS_IS, "no threshold": Outcome({"threshold": math.inf})},
)
HARD_SLOPE = documented(
    "the default slope", always, {str(each): Outcome({"slope": each}) for each in (0.1666667, 0.2)}, "1/6"
)
SELU_CONSTANTS = documented(
    "the constants", always, {"1.67326 and 1.0507": Outcome({"alpha": 1.67326, "scale": 1.0507})}, "exact"
)
STEEP_LEAK = documented(
    "a negative_slope above 1",
    lambda given, _: given["negative_slope"] > 1,
    {"the larger of x and its multiple": Outcome({"takes_larger": True})},
    "the multiple below 0",
)
LARGEST_NUMBER = tuple(map(_largest_of, FORMATS))
