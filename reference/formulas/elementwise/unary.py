"""Formulas for the functions of one number."""

import math
from typing import Any

import numpy as np

from opconform.reference.dtypes import FORMATS, Array
from opconform.reference.formula import Formula, Function
from opconform.reference.formulas.elementwise import special
from opconform.reference.formulas.elementwise.promotion import boolean, floating, wide_arrays, wide_tensors
from opconform.reference.lazy import torch

_LARGEST = FORMATS["float64"].largest


def unary(numpy: Function, second: Function | str, as_floats: bool = False, **traits: Any) -> Formula:
    """`second` is the torch witness, or the name of a tensor's method."""

    def numpy_witness(x: Array) -> Any:
        return numpy(*wide_arrays(x, as_floats=as_floats))

    def torch_witness(x: Any) -> Any:
        (wide,) = wide_tensors(x, as_floats=as_floats)
        return getattr(wide, second)() if isinstance(second, str) else second(wide)

    return Formula(numpy_witness, torch_witness, **traits)


def _real(numpy: Function, second: Function | str, **traits: Any) -> Formula:
    return unary(numpy, second, as_floats=True, result_dtype=floating, **traits)


def _piecewise(numpy: Function, second: Function | str) -> Formula:
    return unary(numpy, second, exact=True, exact_inputs=True, kinks=True)


def _test(numpy: Function, second: Function | str) -> Formula:
    return unary(numpy, second, differentiable=(), result_dtype=boolean)


def _round(x: Array, *, halves: str = "even") -> Array:
    (x,) = wide_arrays(x)
    if x.dtype.kind != "f":
        return x
    return np.where((np.abs(x) % 1 == 0.5) & (halves == "away"), np.trunc(x) + np.sign(x), np.rint(x))


def _torch_round(x: Any, *, halves: str = "even") -> Any:
    (x,) = wide_tensors(x)
    if halves == "even" or not x.is_floating_point():
        return x.round()
    return torch.where(x.frac().abs() == 0.5, x.trunc() + x.sign(), x.round())


def _sign(x: Array, *, of_nan: float = math.nan) -> Array:
    (x,) = wide_arrays(x)
    return np.asarray(np.where(np.isnan(x), of_nan, np.sign(x)) if x.dtype.kind == "f" else np.sign(x))


def _torch_sign(x: Any, *, of_nan: float = math.nan) -> Any:
    (x,) = wide_tensors(x)
    return x.sign().masked_fill(x.isnan(), of_nan) if x.is_floating_point() else x.sign()


def _logit(x: Array, eps: float | None = None) -> Any:
    chance = x if eps is None else np.clip(x, eps, 1 - eps)
    return np.where(chance < 0.25, np.log(chance / (1 - chance)), np.log1p((2 * chance - 1) / (1 - chance)))


def _torch_logit(x: Any, eps: float | None = None) -> Any:
    chance = x if eps is None else x.clamp(eps, 1 - eps)
    return chance.log() - (1 - chance).log()


def _nan_to_num(
    x: Array,
    nan: float = 0.0,
    posinf: float | None = None,
    neginf: float | None = None,
    *,
    largest: float = _LARGEST,
) -> Array:
    high, low = largest if posinf is None else posinf, -largest if neginf is None else neginf
    return np.select([np.isnan(x), x == np.inf, x == -np.inf], [nan, high, low], x)


def _torch_nan_to_num(
    x: Any, nan: float, posinf: float | None, neginf: float | None, *, largest: float = _LARGEST
) -> Any:
    return x.nan_to_num(nan, largest if posinf is None else posinf, -largest if neginf is None else neginf)


def _torch_sinc(x: Any) -> Any:
    angle = math.pi * x.masked_fill(x == 0, 1)
    return (angle.sin() / angle).masked_fill(x == 0, 1)


def _area(name: str, x: Any) -> Any:
    """torch's slope of asinh and acosh is 0 where x * x overflows float64, so there it is that of log(x)."""
    far = x.isfinite() & (x.detach().abs() > _LARGEST**0.5 / 2) & ((x > 0) | (name == "asinh"))
    if not far.any():
        return getattr(x, name)()
    logarithm = x.detach().sign() * (torch.where(far, x, 1).abs().log() + math.log(2))
    return torch.where(far, logarithm, getattr(torch.where(far, 2, x), name)())


def _torch_sinh(x: Any) -> Any:
    """Like cosh, it may overflow as soon as exp does."""
    return (x.expm1() - (-x).expm1()) / 2


ABS = _piecewise(np.abs, "abs")
NEGATIVE = unary(np.negative, "neg", exact=True)
POSITIVE = unary(np.positive, "clone", exact=True)
SIGN = Formula(_sign, _torch_sign, exact=True, exact_inputs=True, kinks=True)
SQUARE = unary(np.square, "square")
SQRT = _real(np.sqrt, "sqrt")
RSQRT = _real(lambda x: 1 / np.sqrt(x), "rsqrt")
RECIPROCAL = _real(np.reciprocal, "reciprocal", exact_inputs=True)
EXP = _real(np.exp, "exp")
EXP2 = _real(np.exp2, "exp2")
EXPM1 = _real(np.expm1, "expm1")
LOG = _real(np.log, "log")
LOG2 = _real(np.log2, "log2")
LOG10 = _real(np.log10, "log10")
LOG1P = _real(np.log1p, "log1p")
SIN = _real(np.sin, "sin")
COS = _real(np.cos, "cos")
TAN = _real(np.tan, "tan")
ASIN = _real(np.arcsin, "asin")
ACOS = _real(np.arccos, "acos")
ATAN = _real(np.arctan, "atan")
SINH = _real(np.sinh, _torch_sinh)
COSH = _real(np.cosh, lambda x: (x.exp() + (-x).exp()) / 2)
TANH = _real(np.tanh, "tanh")
ASINH = _real(np.arcsinh, lambda x: _area("asinh", x))
ACOSH = _real(np.arccosh, lambda x: _area("acosh", x))
ATANH = _real(np.arctanh, "atanh")
ERF = _real(special.erf, "erf")
ERFC = _real(special.erfc, "erfc")
ERFINV = _real(special.erfinv, "erfinv")
LGAMMA = _real(special.lgamma, "lgamma")
LOGIT = Formula(_logit, _torch_logit, kinks=True)
SINC = _real(np.sinc, _torch_sinc)
DEG2RAD = _real(np.deg2rad, "deg2rad")
RAD2DEG = _real(np.rad2deg, "rad2deg")
FLOOR = _piecewise(np.floor, "floor")
CEIL = _piecewise(np.ceil, "ceil")
TRUNC = _piecewise(np.trunc, "trunc")
ROUND = Formula(_round, _torch_round, exact=True, exact_inputs=True, kinks=True)
FRAC = _piecewise(lambda x: x - np.trunc(x), "frac")
ISNAN = _test(np.isnan, "isnan")
ISINF = _test(np.isinf, "isinf")
ISPOSINF = _test(np.isposinf, "isposinf")
ISNEGINF = _test(np.isneginf, "isneginf")
ISFINITE = _test(np.isfinite, "isfinite")
SIGNBIT = _test(np.signbit, "signbit")
NAN_TO_NUM = Formula(_nan_to_num, _torch_nan_to_num, exact=True)
LOGICAL_NOT = _test(np.logical_not, "logical_not")
BITWISE_INVERT = unary(np.invert, "bitwise_not", differentiable=())
