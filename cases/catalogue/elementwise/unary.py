"""The functions of one number."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from opconform.cases.builders.unary import INFINITIES, NEGATIVE_INFINITY
from opconform.cases.declare import NUMBERS, declare, family
from opconform.cases.domains import DOMAINS
from opconform.cases.values import Domain
from opconform.reference.allowances import elementwise as allow
from opconform.reference.conventions.elementwise import ERROR_NEAR_ZERO, HALVES, LARGEST_NUMBER, STEP_OF_NAN
from opconform.reference.dtypes import FLOATS
from opconform.reference.formulas.elementwise import unary

REALS = (*FLOATS, "int64")  # one integer dtype shows what becomes of them
_BOUNDED = ("large", "all scales")  # beyond these an exponential or a period shows nothing new

_X, _HUGE, _WHOLE, _ANGLES = ({"x": f"(*) {words}"} for words in ("", "huge", "whole huge", "angles"))
_EXPONENTS, _NONNEGATIVE = {"x": "(*) exponents"}, {"x": "(*) nonnegative huge"}
_LOGARITHM: dict[str, Any] = {"dtypes": REALS, "lacking": ("negative",)}
_MODERATE: dict[str, Any] = {"dtypes": REALS, "lacking": _BOUNDED}
_THROUGH_ZERO: dict[str, Any] = {"dtypes": REALS, "conventions": [ERROR_NEAR_ZERO]}
_STEP: dict[str, Any] = {"dtypes": NUMBERS, "kinks": (0, 1, -1, 2, -2, 3)}
_TEST: dict[str, Any] = {"dtypes": NUMBERS, "kinds": ("plain", "ties", "huge", "tiny")}

OPS = family(
    "unary",
    declare("abs", unary.ABS, _HUGE, dtypes=NUMBERS, kinks=[0]),
    declare("negative", unary.NEGATIVE, _X, dtypes=NUMBERS),
    declare("positive", unary.POSITIVE, _X, dtypes=NUMBERS),
    declare("sign", unary.SIGN, _HUGE, dtypes=NUMBERS, kinks=[0], conventions=[STEP_OF_NAN]),
    declare("square", unary.SQUARE, _X, dtypes=NUMBERS),
    declare(
        "sqrt",
        unary.SQRT,
        _HUGE,
        domain=replace(DOMAINS["nonnegative"], landmarks=(0, 1, 4), beyond=(-1,)),
        **_LOGARITHM,
    ),
    declare("rsqrt", unary.RSQRT, _NONNEGATIVE, **_LOGARITHM),
    declare(
        "reciprocal",
        unary.RECIPROCAL,
        {"x": "(*) divisors"},
        allow=allow.slope_over_a_square(lambda x: x, "x"),
    ),
    declare("exp", unary.EXP, _EXPONENTS, allow=[allow.early_overflow(np.exp)], **_MODERATE),
    declare("exp2", unary.EXP2, _EXPONENTS, allow=[allow.early_overflow(np.exp2)], **_MODERATE),
    declare("expm1", unary.EXPM1, _EXPONENTS, dtypes=REALS, lacking=("large",)),
    declare("log", unary.LOG, _NONNEGATIVE, **_LOGARITHM),
    declare("log2", unary.LOG2, _NONNEGATIVE, **_LOGARITHM),
    declare("log10", unary.LOG10, _NONNEGATIVE, **_LOGARITHM),
    declare("log1p", unary.LOG1P, {"x": "(*) above_minus_one huge"}, dtypes=REALS),
    declare("sin", unary.SIN, _ANGLES, dtypes=REALS),
    declare("cos", unary.COS, _ANGLES, dtypes=REALS, allow=[allow.SHIFTED_SINE]),
    declare(
        "tan", unary.TAN, _X, domain=Domain(landmarks=(0, 1, -1, math.pi / 4, math.pi, 1.5)), lacking=_BOUNDED
    ),
    declare("asin", unary.ASIN, {"x": "(*) unit"}, **_MODERATE | _THROUGH_ZERO),
    declare("acos", unary.ACOS, {"x": "(*) unit"}, allow=[allow.SHIFTED_ARCSINE], **_MODERATE),
    declare("atan", unary.ATAN, _HUGE, **_THROUGH_ZERO),
    declare("sinh", unary.SINH, _EXPONENTS, **_MODERATE | _THROUGH_ZERO),
    declare("cosh", unary.COSH, _EXPONENTS, **_MODERATE),
    declare("tanh", unary.TANH, _EXPONENTS, **_THROUGH_ZERO),
    declare(
        "asinh",
        unary.ASINH,
        _HUGE,
        allow=allow.slope_over_a_square(lambda x: 1 + abs(x), "x")[:1],
        **_THROUGH_ZERO,
    ),
    declare(
        "acosh",
        unary.ACOSH,
        _HUGE,
        dtypes=REALS,
        allow=allow.slope_over_a_square(lambda x: x, "x")[:1],
        domain=Domain((2, 3, 1), lambda x, _: 1 + np.abs(x), landmarks=(1, 2), beyond=(0.5, 0, -1, -2)),
        lacking=("negative", "tiny", "all scales"),
    ),
    declare("atanh", unary.ATANH, {"x": "(*) open_unit"}, **_MODERATE | _THROUGH_ZERO),
    declare("erf", unary.ERF, _X, allow=[allow.FITTED_SLOPE], **_THROUGH_ZERO),
    declare("erfc", unary.ERFC, _X, dtypes=REALS),
    declare("erfinv", unary.ERFINV, {"x": "(*) open_unit"}, conventions=[ERROR_NEAR_ZERO], lacking=_BOUNDED),
    declare(
        "lgamma",
        unary.LGAMMA,
        _X,
        allow=[allow.REFLECTION],
        domain=Domain(landmarks=(1, 2, 3, 0.5, -0.5), beyond=(0, -1, -2)),
        lacking=("tiny", *NEGATIVE_INFINITY),
    ),
    declare(
        "logit",
        unary.LOGIT,
        _X,
        {"eps": [None, 0.125]},
        domain=Domain(
            (0.5, 0.25, 0.75),
            lambda x, _: 0.5 + x / (2 + 2 * np.abs(x)),
            landmarks=(0.5, 0.25, 0.75),
            beyond=(0, 1, -1, 2),
        ),
        kinks=lambda eps: (eps, 1 - eps) if eps else (0.5,),
        lacking=_BOUNDED,
    ),
    declare(
        "sinc",
        unary.SINC,
        _X,
        allow=allow.quotient_rule(lambda x: math.pi * x),
        lacking=_BOUNDED + INFINITIES,
    ),
    declare("deg2rad", unary.DEG2RAD, _X, dtypes=REALS, domain=Domain(landmarks=(0, 90, -180, 360))),
    declare("rad2deg", unary.RAD2DEG, _ANGLES, dtypes=REALS),
    declare("floor", unary.FLOOR, _WHOLE, **_STEP),
    declare("ceil", unary.CEIL, _WHOLE, **_STEP),
    declare("trunc", unary.TRUNC, _WHOLE, **_STEP),
    declare(
        "round",
        unary.ROUND,
        _WHOLE,
        dtypes=NUMBERS,
        kinks=(0.5, -0.5, 1.5, -1.5, 2.5, -2.5),
        conventions=[HALVES],
    ),
    declare("frac", unary.FRAC, _WHOLE, kinks=(1, -1, 2, -2), lacking=INFINITIES),
    declare("isnan", unary.ISNAN, _X, **_TEST),
    declare("isinf", unary.ISINF, _X, **_TEST),
    declare("isposinf", unary.ISPOSINF, _X, **_TEST),
    declare("isneginf", unary.ISNEGINF, _X, **_TEST),
    declare("isfinite", unary.ISFINITE, _X, **_TEST),
    # Casts need not keep a NaN's sign.
    declare("signbit", unary.SIGNBIT, {"x": "(*) signed_zeros"}, dtypes=NUMBERS, lacking=("nan last",)),
    declare(
        "nan_to_num",
        unary.NAN_TO_NUM,
        _X,
        {"nan": [0.0, -1.5], "posinf": [None, 2.0, 0.0], "neginf": [None, -4.0, 0.0]},
        conventions=LARGEST_NUMBER,
        kinds=("plain", "huge"),
    ),
)
