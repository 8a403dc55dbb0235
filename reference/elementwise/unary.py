"""References for the functions of one number."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from opconform.reference.dtypes import FORMATS, Array
from opconform.reference.elementwise import special
from opconform.reference.elementwise.promotion import boolean, floating, wide_arrays, wide_tensors
from opconform.reference.elementwise.slack import over_a_square, rounding_in_slope, rounding_of
from opconform.reference.lazy import torch
from opconform.reference.record import Reference

Witness = Callable[..., Any]
_LARGEST = FORMATS["float64"].largest


def unary(numpy: Witness, second: Witness | str, as_floats: bool = False, **traits: Any) -> Reference:
    """`second` is the torch witness, or the name of a tensor's method."""

    def numpy_witness(x: Array) -> Any:
        return numpy(*wide_arrays(x, as_floats=as_floats))

    def torch_witness(x: Any) -> Any:
        (wide,) = wide_tensors(x, as_floats=as_floats)
        return getattr(wide, second)() if isinstance(second, str) else second(wide)

    return Reference(numpy_witness, torch_witness, **traits)


def _real(numpy: Witness, second: Witness | str, **traits: Any) -> Reference:
    return unary(numpy, second, as_floats=True, result_dtype=floating, **traits)


def _through_zero(numpy: Witness, second: Witness) -> Reference:
    """For a function that is about x near 0, and whose textbook formula `cancels` there."""

    def numpy_witness(x: Array, *, cancels: bool = False) -> Any:
        return numpy(*wide_arrays(x, as_floats=True))

    def torch_witness(x: Any, *, cancels: bool = False) -> Any:
        (wide,) = wide_tensors(x, as_floats=True)
        return second(wide) + rounding_of(torch.ones_like(wide)) if cancels else second(wide)

    return Reference(numpy_witness, torch_witness, result_dtype=floating)


def _piecewise(numpy: Witness, second: Witness | str) -> Reference:
    return unary(numpy, second, exact=True, exact_inputs=True, kinks=True)


def _test(numpy: Witness, second: Witness | str) -> Reference:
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


def _torch_lgamma(x: Any) -> Any:
    """Series and the reflection formula leave an absolute error at the zeros of it and of its slope."""
    size = 4 + (1 + x.detach().abs()).lgamma().abs()
    return x.lgamma() + rounding_of(size) + rounding_in_slope(x, 4 + x.detach().abs().log1p())


def _scaled_exponential(name: str) -> Witness:
    """Kernels may overflow about one power of 2 before the result does, as with a cut at 88."""
    return lambda x: getattr(x, name)() * 2.125 / 2.125


def _torch_erf(x: Any) -> Any:
    """Autodiff of a polynomial fit gives the slope an absolute error."""
    return x.erf() + rounding_in_slope(x, torch.full_like(x, 4))


def _torch_sinc(x: Any) -> Any:
    angle = math.pi * x.masked_fill(x == 0, 1)
    return (angle.sin() / over_a_square(angle, angle)).masked_fill(x == 0, 1)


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


REFERENCES = {
    "abs": _piecewise(np.abs, "abs"),
    "negative": unary(np.negative, "neg", exact=True),
    "positive": unary(np.positive, "clone", exact=True),
    "sign": Reference(_sign, _torch_sign, exact=True, exact_inputs=True, kinks=True),
    "square": unary(np.square, "square"),
    "sqrt": _real(np.sqrt, "sqrt"),
    "rsqrt": _real(lambda x: 1 / np.sqrt(x), "rsqrt"),
    "reciprocal": _real(np.reciprocal, lambda x: over_a_square(x, x).reciprocal(), exact_inputs=True),
    "exp": _real(np.exp, _scaled_exponential("exp")),
    "exp2": _real(np.exp2, _scaled_exponential("exp2")),
    "expm1": _real(np.expm1, "expm1"),
    "log": _real(np.log, "log"),
    "log2": _real(np.log2, "log2"),
    "log10": _real(np.log10, "log10"),
    "log1p": _real(np.log1p, "log1p"),
    "sin": _real(np.sin, "sin"),
    "cos": _real(np.cos, lambda x: x.cos() + rounding_in_slope(x, torch.ones_like(x))),  # sin(pi / 2 - x)
    "tan": _real(np.tan, "tan"),
    "asin": _through_zero(np.arcsin, lambda x: x.asin()),
    "acos": _real(np.arccos, lambda x: x.acos() + rounding_of(torch.ones_like(x))),  # pi / 2 - asin
    "atan": _through_zero(np.arctan, lambda x: x.atan()),
    "sinh": _through_zero(np.sinh, _torch_sinh),
    "cosh": _real(np.cosh, lambda x: (x.exp() + (-x).exp()) / 2),
    "tanh": _through_zero(np.tanh, lambda x: x.tanh()),
    "asinh": _through_zero(np.arcsinh, lambda x: _area("asinh", over_a_square(x, 1 + x.abs()))),
    "acosh": _real(np.arccosh, lambda x: _area("acosh", over_a_square(x, x))),
    "atanh": _through_zero(np.arctanh, lambda x: x.atanh()),
    "erf": _through_zero(special.erf, _torch_erf),
    "erfc": _real(special.erfc, "erfc"),
    "erfinv": _through_zero(special.erfinv, lambda x: x.erfinv()),
    "lgamma": _real(special.lgamma, _torch_lgamma),
    "logit": Reference(_logit, _torch_logit, kinks=True),
    "sinc": _real(np.sinc, _torch_sinc),
    "deg2rad": _real(np.deg2rad, "deg2rad"),
    "rad2deg": _real(np.rad2deg, "rad2deg"),
    "floor": _piecewise(np.floor, "floor"),
    "ceil": _piecewise(np.ceil, "ceil"),
    "trunc": _piecewise(np.trunc, "trunc"),
    "round": Reference(_round, _torch_round, exact=True, exact_inputs=True, kinks=True),
    "frac": _piecewise(lambda x: x - np.trunc(x), "frac"),
    "isnan": _test(np.isnan, "isnan"),
    "isinf": _test(np.isinf, "isinf"),
    "isposinf": _test(np.isposinf, "isposinf"),
    "isneginf": _test(np.isneginf, "isneginf"),
    "isfinite": _test(np.isfinite, "isfinite"),
    "signbit": _test(np.signbit, "signbit"),
    "nan_to_num": Reference(_nan_to_num, _torch_nan_to_num, exact=True),
    "logical_not": _test(np.logical_not, "logical_not"),
    "bitwise_invert": unary(np.invert, "bitwise_not", differentiable=()),
}
