"""The elementwise ops: one row each, which names its domain and where its kinks are."""

import math
from dataclasses import replace

import numpy as np

from opconform.cases.forms import binary as binary_forms
from opconform.cases.forms import ternary
from opconform.cases.forms.binary import Pair, binary
from opconform.cases.forms.elements import ANY, KINDS, Range, without
from opconform.cases.forms.unary import INFINITIES, NEGATIVE_INFINITY, unary
from opconform.cases.op import Op
from opconform.cases.recipe import Factor, Form
from opconform.reference.dtypes import ALL_DTYPES, FLOATS, FORMATS, INTEGERS, Array
from opconform.reference.elementwise import REFERENCES

_NUMBERS = FLOATS + INTEGERS
_REALS = (*FLOATS, "int64")  # one integer dtype shows what becomes of them
_BITS = (*INTEGERS, "bool")
_WITH_HUGE = (*KINDS, "huge")
_BOUNDED = without(KINDS, "large", "all scales")  # beyond these an exponential or a period shows nothing new
_ONE_SIDED = without(KINDS, "negative")

_POSITIVE = Range((1, 2, 4, 10, 0.5), (0, -1, -0.5), np.abs, (1, 2, 4))
_ABOVE_MINUS_ONE = Range(
    (0, 1, -0.5), (-1, -2), lambda x: np.where(x < 0, x / (1.01 - 1.01 * x), x), (1, 2, 0)
)
_UNIT = Range((0, 1, -1, 0.5, -0.5), (2, -2, 1.125), lambda x: x / (1 + np.abs(x)), (0.5, 0, -0.5))
_OPEN_UNIT = replace(_UNIT, landmarks=(0, 0.5, -0.5, 0.9921875), beyond=(1, -1, 2, -2))
_CHANCES = Range((0.5, 0.25, 0.75), (0, 1, -1, 2), lambda x: 0.5 + x / (2 + 2 * np.abs(x)), (0.5, 0.25, 0.75))
_ANGLES = Range(tuple(math.pi / 2 * quarter for quarter in (0, 1, -1, 2, 4, 0.5)))
# Near where exp overflows and underflows in each dtype.
_EXPONENTS = Range((0, 1, -1, 11, -11, 88, -87, -100, 709, -708))
_SIGNED_ZEROS = Range((0, -0.0, 1, -1))
_DIVISORS = Range((1, -1, 2), (0, -0.0))
# Odd numbers at which adding 0.5 rounds up.
_WHOLE = Range((0, 1, -1, 129, 1025, 2**23 + 1, 2**52 + 1))

_STEP = unary(_WHOLE, kinks=lambda: (0, 1, -1, 2, -2, 3), kinds=_WITH_HUGE)
_AT_ZERO = unary(kinks=lambda: (0,), kinds=_WITH_HUGE)
_LOGARITHM = unary(_POSITIVE, kinds=(*_ONE_SIDED, "huge"))
_EXPONENTIAL = unary(_EXPONENTS, kinds=_BOUNDED)
_PERIODIC = unary(_ANGLES)
_SATURATING = unary(_EXPONENTS)
_GATED = unary(_EXPONENTS, lacking=NEGATIVE_INFINITY)  # the usual formula is -inf times 0
_CLASSIFYING = unary(kinds=("plain", "ties", "huge", "tiny"))
_ALPHA = Factor("alpha", (1.0, 0.5, 2.0))
_LAMBDA = unary(ANY, Factor("lambd", (0.5, 0.0, 2.0)), kinks=lambda lambd: (lambd, -lambd))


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


_ARITHMETIC = binary(Pair())
_ORDERED = binary(Pair(kinds=(*KINDS, "offset")))
_INTEGRAL = Pair(scalars=(2, -3, 0, 1), mixes=("another width",), kinds=without(KINDS, "tiny", "moderate"))
_INTEGRAL = replace(_INTEGRAL, lacking=binary_forms.NANS + binary_forms.INFINITIES)
_REAL_PAIR = Pair(mixes=("another width",))
_QUOTIENT = Pair(second=replace(_DIVISORS, simple=(1, 2, -1)), restrict=_divisible)
_REMAINDER = binary(replace(_QUOTIENT, kinds=without(KINDS, "all scales")))  # jumps too dense for a slope
_SHIFT = binary(replace(_INTEGRAL, second=Range((0, 1, 7), simple=(1, 2, 0)), restrict=_shift))

_FAMILIES: dict[str, list[tuple[str, Form, tuple[str, ...]]]] = {
    "unary": [
        ("abs", _AT_ZERO, _NUMBERS),
        ("negative", unary(), _NUMBERS),
        ("positive", unary(), _NUMBERS),
        ("sign", _AT_ZERO, _NUMBERS),
        ("square", unary(), _NUMBERS),
        (
            "sqrt",
            unary(replace(_POSITIVE, landmarks=(0, 1, 4), beyond=(-1,)), kinds=(*_ONE_SIDED, "huge")),
            _REALS,
        ),
        ("rsqrt", _LOGARITHM, _REALS),
        ("reciprocal", unary(replace(_DIVISORS, simple=(1, 2, -1))), FLOATS),
        ("exp", _EXPONENTIAL, _REALS),
        ("exp2", _EXPONENTIAL, _REALS),
        ("expm1", unary(_EXPONENTS, kinds=without(KINDS, "large")), _REALS),
        ("log", _LOGARITHM, _REALS),
        ("log2", _LOGARITHM, _REALS),
        ("log10", _LOGARITHM, _REALS),
        ("log1p", unary(_ABOVE_MINUS_ONE, kinds=_WITH_HUGE), _REALS),
        ("sin", _PERIODIC, _REALS),
        ("cos", _PERIODIC, _REALS),
        ("tan", unary(Range((0, 1, -1, math.pi / 4, math.pi, 1.5)), kinds=_BOUNDED), FLOATS),
        ("asin", unary(_UNIT, kinds=_BOUNDED), _REALS),
        ("acos", unary(_UNIT, kinds=_BOUNDED), _REALS),
        ("atan", unary(kinds=_WITH_HUGE), _REALS),
        ("sinh", _EXPONENTIAL, _REALS),
        ("cosh", _EXPONENTIAL, _REALS),
        ("tanh", _SATURATING, _REALS),
        ("asinh", unary(kinds=_WITH_HUGE), _REALS),
        (
            "acosh",
            unary(
                Range((1, 2), (0.5, 0, -1, -2), lambda x: 1 + np.abs(x), (2, 3, 1)),
                kinds=without(_WITH_HUGE, "negative", "tiny", "all scales"),
            ),
            _REALS,
        ),
        ("atanh", unary(_OPEN_UNIT, kinds=_BOUNDED), _REALS),
        ("erf", unary(), _REALS),
        ("erfc", unary(), _REALS),
        ("erfinv", unary(_OPEN_UNIT, kinds=_BOUNDED), FLOATS),
        (
            "lgamma",
            unary(
                Range((1, 2, 3, 0.5, -0.5), (0, -1, -2)),
                kinds=without(KINDS, "tiny"),
                lacking=NEGATIVE_INFINITY,
            ),
            FLOATS,
        ),
        (
            "logit",
            unary(
                _CHANCES,
                Factor("eps", (None, 0.125)),
                kinks=lambda eps: (eps, 1 - eps) if eps else (0.5,),
                kinds=_BOUNDED,
            ),
            FLOATS,
        ),
        ("sinc", unary(kinds=_BOUNDED, lacking=INFINITIES), FLOATS),
        ("deg2rad", unary(Range((0, 90, -180, 360))), _REALS),
        ("rad2deg", _PERIODIC, _REALS),
        ("floor", _STEP, _NUMBERS),
        ("ceil", _STEP, _NUMBERS),
        ("trunc", _STEP, _NUMBERS),
        ("round", unary(_WHOLE, kinks=lambda: (0.5, -0.5, 1.5, -1.5, 2.5, -2.5), kinds=_WITH_HUGE), _NUMBERS),
        ("frac", unary(_WHOLE, kinks=lambda: (1, -1, 2, -2), lacking=INFINITIES, kinds=_WITH_HUGE), FLOATS),
        ("isnan", _CLASSIFYING, _NUMBERS),
        ("isinf", _CLASSIFYING, _NUMBERS),
        ("isposinf", _CLASSIFYING, _NUMBERS),
        ("isneginf", _CLASSIFYING, _NUMBERS),
        ("isfinite", _CLASSIFYING, _NUMBERS),
        (
            "signbit",
            unary(_SIGNED_ZEROS, lacking=("nan last",)),
            _NUMBERS,
        ),  # casts need not keep a NaN's sign
        (
            "nan_to_num",
            unary(
                ANY,
                Factor("nan", (0.0, -1.5)),
                Factor("posinf", (None, 2.0, 0.0)),
                Factor("neginf", (None, -4.0, 0.0)),
                kinds=("plain", "huge"),
            ),
            FLOATS,
        ),
    ],
    "activation": [
        ("relu", _AT_ZERO, FLOATS),
        ("relu6", unary(kinks=lambda: (0, 6)), FLOATS),
        (
            "leaky_relu",
            unary(ANY, Factor("negative_slope", (0.01, 0.25, 2.0)), kinks=lambda **_: (0,)),
            FLOATS,
        ),
        ("elu", unary(_EXPONENTS, _ALPHA, kinks=lambda **_: (0,)), FLOATS),
        ("celu", unary(_EXPONENTS, _ALPHA), FLOATS),
        ("selu", unary(_EXPONENTS, kinks=lambda: (0,)), FLOATS),
        ("gelu", unary(ANY, Factor("approximate", ("none", "tanh")), lacking=NEGATIVE_INFINITY), FLOATS),
        ("silu", _GATED, FLOATS),
        ("mish", _GATED, FLOATS),
        ("sigmoid", _SATURATING, FLOATS),
        ("logsigmoid", _SATURATING, FLOATS),
        (
            "softplus",
            unary(_EXPONENTS, Factor("beta", (1.0, 2.0, 0.5)), Factor("threshold", (20.0, 4.0))),
            FLOATS,
        ),
        ("softsign", unary(lacking=INFINITIES), FLOATS),
        (
            "hardtanh",
            unary(
                ANY,
                Factor("min_val", (-1.0, 0.0, -2.5)),
                Factor("max_val", (1.0, 0.5, 6.0)),
                kinks=lambda min_val, max_val: (min_val, max_val),
            ),
            FLOATS,
        ),
        ("hardsigmoid", unary(kinks=lambda: (-3, 3)), FLOATS),
        ("hardswish", unary(kinks=lambda: (-3, 3), lacking=NEGATIVE_INFINITY), FLOATS),
        ("hardshrink", _LAMBDA, FLOATS),
        ("softshrink", _LAMBDA, FLOATS),
        ("tanhshrink", unary(kinds=without(KINDS, "tiny")), FLOATS),
        (
            "threshold",
            unary(
                ANY,
                Factor("threshold", (1.0, 0.0, -0.5)),
                Factor("value", (0.0, 2.0, -1.5)),
                kinks=lambda threshold, value: (threshold,),
            ),
            FLOATS,
        ),
    ],
    "binary": [
        ("add", _ARITHMETIC, _NUMBERS),
        ("subtract", _ARITHMETIC, _NUMBERS),
        ("multiply", _ARITHMETIC, _NUMBERS),
        ("divide", binary(replace(_QUOTIENT, mixed_integers=False)), (*_REALS, "int32")),
        # The array API lets a library choose what an infinite operand gives.
        ("floor_divide", binary(replace(_QUOTIENT, lacking=binary_forms.INFINITIES)), _NUMBERS),
        ("remainder", _REMAINDER, _NUMBERS),
        ("fmod", _REMAINDER, _NUMBERS),
        (
            "pow",
            binary(
                Pair(
                    Range((0, 1, 2)),
                    Range((0, 1, 2, 3, 0.5), (-1, -0.5), simple=(2, 1, 0)),
                    _power,
                    (2, 0.5, -1, 0, 1, 3, -0.5, 0.1),
                    lacking=("+inf and -inf",),
                )
            ),
            _NUMBERS,
        ),
        ("maximum", _ORDERED, ALL_DTYPES),
        ("minimum", _ORDERED, ALL_DTYPES),
        ("fmax", _ORDERED, _NUMBERS),
        ("fmin", _ORDERED, _NUMBERS),
        ("atan2", binary(replace(_REAL_PAIR, first=_SIGNED_ZEROS, second=_SIGNED_ZEROS)), FLOATS),
        ("hypot", binary(replace(_REAL_PAIR, kinds=_WITH_HUGE)), FLOATS),
        ("logaddexp", binary(replace(_REAL_PAIR, first=_EXPONENTS, second=_EXPONENTS)), FLOATS),
        ("logaddexp2", binary(replace(_REAL_PAIR, first=_EXPONENTS, second=_EXPONENTS)), FLOATS),
        (
            "copysign",
            binary(replace(_REAL_PAIR, second=_SIGNED_ZEROS, lacking=("nan last", "nan middle"))),
            FLOATS,
        ),
        ("xlogy", binary(replace(_REAL_PAIR, second=_POSITIVE)), FLOATS),
        ("xlog1py", binary(replace(_REAL_PAIR, second=_ABOVE_MINUS_ONE)), FLOATS),
        ("heaviside", binary(_REAL_PAIR), FLOATS),
        ("gcd", binary(_INTEGRAL), INTEGERS),
        ("lcm", binary(replace(_INTEGRAL, restrict=_small_factors)), INTEGERS),
    ],
    "comparison": [
        *((name, _ORDERED, ALL_DTYPES) for name in ("equal", "not_equal")),
        *((name, _ORDERED, _NUMBERS) for name in ("less", "less_equal", "greater", "greater_equal")),
        (
            "isclose",
            binary(
                _REAL_PAIR,
                Factor("rtol", (1e-05, 0.0, 0.5)),
                Factor("atol", (1e-08, 0.0, 0.5)),
                Factor("equal_nan", (False, True)),
            ),
            FLOATS,
        ),
    ],
    "logical": [
        ("logical_not", unary(kinds=("ties", "plain", "tiny", "large")), ("bool", *_NUMBERS)),
        *(
            (name, binary(Pair(scalars=(), kinds=("ties", "plain", "tiny", "large"))), ("bool", *_NUMBERS))
            for name in ("logical_and", "logical_or", "logical_xor")
        ),
    ],
    "bitwise": [
        ("bitwise_invert", unary(kinds=_INTEGRAL.kinds, lacking=("nan last", *INFINITIES)), _BITS),
        *((name, binary(_INTEGRAL), _BITS) for name in ("bitwise_and", "bitwise_or", "bitwise_xor")),
        ("bitwise_left_shift", _SHIFT, INTEGERS),
        ("bitwise_right_shift", _SHIFT, INTEGERS),
    ],
    "ternary": [
        ("where", ternary.WHERE, ALL_DTYPES),
        ("clip", ternary.CLIP, _NUMBERS),
        ("lerp", ternary.LERP, FLOATS),
    ],
}

OPS = [
    Op(name, family, REFERENCES[name], form, dtypes)
    for family, rows in _FAMILIES.items()
    for name, form, dtypes in rows
]
