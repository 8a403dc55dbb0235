"""The functions of two or three numbers, and the logical and bitwise ops."""

import math
from typing import Any

import numpy as np

from opconform.cases.builders import ternary
from opconform.cases.builders.binary import INFINITIES, NANS
from opconform.cases.builders.elements import KINDS
from opconform.cases.catalogue.elementwise.unary import REALS
from opconform.cases.declare import NUMBERS, OFF_OR_ON, declare, family
from opconform.cases.op import Op
from opconform.cases.values import Domain
from opconform.reference.allowances import elementwise as allow
from opconform.reference.conventions.clipping import FINITE_DEFAULTS
from opconform.reference.conventions.elementwise import INTEGER_QUOTIENT, STEP_OF_NAN
from opconform.reference.dtypes import ALL_DTYPES, FORMATS, INTEGERS, Array
from opconform.reference.formulas.elementwise import binary, unary


def _divisible(x: Array, y: Array, dtype: str, kind: str) -> tuple[Array, Array]:
    """Dividing an integer by 0 is undefined."""
    return x, y if "f" in (x.dtype.kind, y.dtype.kind) and dtype in FORMATS else np.where(y == 0, 3, y)


def _power(x: Array, y: Array, dtype: str, kind: str) -> tuple[Array, Array]:
    """Integer powers stay in range, and a negative base mostly gets a whole exponent."""
    if dtype not in FORMATS and "f" not in (x.dtype.kind, y.dtype.kind):
        if kind in ("saturated", "large"):  # the exponent is what is large
            return np.fmod(x, 3), np.abs(y) % (np.iinfo(dtype).bits - 1)
        return np.fmod(x, int(np.iinfo(dtype).max ** (1 / 3))), np.abs(y) % 4
    y = np.where(np.isfinite(y), np.fmod(y, 8), y)
    if kind in ("negative", "ties"):
        return x, np.rint(y) if y.ndim else y
    return np.abs(x) if x.ndim or kind == "positive" else x, y


def _small_factors(x: Array, y: Array, dtype: str, kind: str) -> tuple[Array, Array]:
    if kind in ("saturated", "large"):  # the product overflows, and the multiple does not
        common = np.iinfo(dtype).max // 127
        return np.fmod(x, 12) * common, np.fmod(y, 12) * common
    limit = math.isqrt(np.iinfo(dtype).max)
    return np.fmod(x, limit), np.fmod(y, limit)


def _shift(x: Array, y: Array, dtype: str, kind: str) -> tuple[Array, Array]:
    """A negative count, or one of the width or more, is undefined."""
    return x, np.abs(y) % np.iinfo(dtype).bits


def _of(first: str = "", second: str = "") -> dict[str, str]:
    return {"x1": f"(*) {first}", "x2": f"(*) {second}"}


_ANY, _DIVISOR, _EXPONENTS = _of(), _of(second="divisors"), _of("exponents", "exponents")
_BITS = (*INTEGERS, "bool")
_ORDERED = (*KINDS, "offset")
_OF_FLOATS: dict[str, Any] = {"mixes": ("another width",)}
_INTEGRAL: dict[str, Any] = _OF_FLOATS | {
    "scalars": (2, -3, 0, 1),
    "lacking": ("tiny", "moderate", *NANS, *INFINITIES),
}
_SHIFT: dict[str, Any] = _INTEGRAL | {
    "dtypes": INTEGERS,
    "second": Domain((1, 2, 0), landmarks=(0, 1, 7)),
    "restrict": _shift,
}
_QUOTIENT: dict[str, Any] = {"dtypes": NUMBERS, "restrict": _divisible}
_REMAINDER: dict[str, Any] = _QUOTIENT | {"lacking": ("all scales",)}  # jumps too dense for a slope
_LOGICAL: dict[str, Any] = {"dtypes": ("bool", *NUMBERS), "kinds": ("ties", "plain", "tiny", "large")}

OPS = [
    *family(
        "binary",
        declare("add", binary.ADD, _ANY, dtypes=NUMBERS),
        declare("subtract", binary.SUBTRACT, _ANY, dtypes=NUMBERS),
        declare("multiply", binary.MULTIPLY, _ANY, dtypes=NUMBERS),
        declare(
            "divide",
            binary.DIVIDE,
            _DIVISOR,
            dtypes=(*REALS, "int32"),
            allow=[*allow.slope_over_a_square(lambda x1, x2: x2, "x2"), allow.COTANGENT_TIMES_DIVIDEND],
            conventions=INTEGER_QUOTIENT,
            restrict=_divisible,
            mixed_integers=False,
        ),
        # The array API lets a library choose what an infinite operand gives.
        declare("floor_divide", binary.FLOOR_DIVIDE, _DIVISOR, lacking=INFINITIES, **_QUOTIENT),
        declare("remainder", binary.REMAINDER, _DIVISOR, **_REMAINDER),
        declare("fmod", binary.FMOD, _DIVISOR, **_REMAINDER),
        declare(
            "pow",
            binary.POW,
            _ANY,
            dtypes=NUMBERS,
            allow=[allow.EXP_OF_A_PRODUCT, allow.SLOPE_FROM_THE_POWER],
            first=Domain(landmarks=(0, 1, 2)),
            second=Domain((2, 1, 0), landmarks=(0, 1, 2, 3, 0.5), beyond=(-1, -0.5)),
            restrict=_power,
            scalars=(2, 0.5, -1, 0, 1, 3, -0.5, 0.1),
            lacking=("+inf and -inf",),
        ),
        declare("maximum", binary.MAXIMUM, _ANY, dtypes=ALL_DTYPES, kinds=_ORDERED),
        declare("minimum", binary.MINIMUM, _ANY, dtypes=ALL_DTYPES, kinds=_ORDERED),
        declare("fmax", binary.FMAX, _ANY, dtypes=NUMBERS, kinds=_ORDERED),
        declare("fmin", binary.FMIN, _ANY, dtypes=NUMBERS, kinds=_ORDERED),
        declare(
            "atan2",
            binary.ATAN2,
            _of("signed_zeros", "signed_zeros"),
            allow=allow.OVER_THE_RADIUS,
            **_OF_FLOATS,
        ),
        declare("hypot", binary.HYPOT, _of("huge", "huge"), **_OF_FLOATS),
        declare("logaddexp", binary.LOGADDEXP, _EXPONENTS, allow=[allow.LOG_OF_A_SUM], **_OF_FLOATS),
        declare("logaddexp2", binary.LOGADDEXP2, _EXPONENTS, allow=[allow.LOG_OF_A_SUM], **_OF_FLOATS),
        declare(
            "copysign",
            binary.COPYSIGN,
            _of(second="signed_zeros"),
            lacking=("nan last", "nan middle"),
            **_OF_FLOATS,
        ),
        declare("xlogy", binary.XLOGY, _of(second="nonnegative"), **_OF_FLOATS),
        declare("xlog1py", binary.XLOG1PY, _of(second="above_minus_one"), **_OF_FLOATS),
        declare("heaviside", binary.HEAVISIDE, _ANY, conventions=[STEP_OF_NAN], **_OF_FLOATS),
        declare("gcd", binary.GCD, _ANY, dtypes=INTEGERS, **_INTEGRAL),
        declare("lcm", binary.LCM, _ANY, dtypes=INTEGERS, restrict=_small_factors, **_INTEGRAL),
    ),
    *family(
        "comparison",
        declare("equal", binary.EQUAL, _ANY, dtypes=ALL_DTYPES, kinds=_ORDERED),
        declare("not_equal", binary.NOT_EQUAL, _ANY, dtypes=ALL_DTYPES, kinds=_ORDERED),
        declare("less", binary.LESS, _ANY, dtypes=NUMBERS, kinds=_ORDERED),
        declare("less_equal", binary.LESS_EQUAL, _ANY, dtypes=NUMBERS, kinds=_ORDERED),
        declare("greater", binary.GREATER, _ANY, dtypes=NUMBERS, kinds=_ORDERED),
        declare("greater_equal", binary.GREATER_EQUAL, _ANY, dtypes=NUMBERS, kinds=_ORDERED),
        declare(
            "isclose",
            binary.ISCLOSE,
            _ANY,
            {"rtol": [1e-05, 0.0, 0.5], "atol": [1e-08, 0.0, 0.5], "equal_nan": OFF_OR_ON},
            **_OF_FLOATS,
        ),
    ),
    *family(
        "logical",
        declare("logical_not", unary.LOGICAL_NOT, {"x": "(*)"}, **_LOGICAL),
        declare("logical_and", binary.LOGICAL_AND, _ANY, scalars=(), **_LOGICAL),
        declare("logical_or", binary.LOGICAL_OR, _ANY, scalars=(), **_LOGICAL),
        declare("logical_xor", binary.LOGICAL_XOR, _ANY, scalars=(), **_LOGICAL),
    ),
    *family(
        "bitwise",
        declare(
            "bitwise_invert",
            unary.BITWISE_INVERT,
            {"x": "(*)"},
            dtypes=_BITS,
            lacking=(*_INTEGRAL["lacking"], "-inf last"),
        ),
        declare("bitwise_and", binary.BITWISE_AND, _ANY, dtypes=_BITS, **_INTEGRAL),
        declare("bitwise_or", binary.BITWISE_OR, _ANY, dtypes=_BITS, **_INTEGRAL),
        declare("bitwise_xor", binary.BITWISE_XOR, _ANY, dtypes=_BITS, **_INTEGRAL),
        declare("bitwise_left_shift", binary.BITWISE_LEFT_SHIFT, _ANY, **_SHIFT),
        declare("bitwise_right_shift", binary.BITWISE_RIGHT_SHIFT, _ANY, **_SHIFT),
    ),
    *family(
        "ternary",
        Op("where", binary.WHERE, ternary.WHERE, ALL_DTYPES),
        Op("clip", binary.CLIP, ternary.CLIP, NUMBERS, conventions=FINITE_DEFAULTS),
        Op("lerp", binary.LERP, ternary.LERP, allow=[allow.FROM_EITHER_END]),
    ),
]
