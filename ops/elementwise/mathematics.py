"""Functions of one number."""

import math
from functools import partial

import torch
from torch import Tensor

from opconform.ops import arguments
from opconform.ops.autograd import apply
from opconform.ops.dtypes import integers_to_float64, numbers_only, unchanged
from opconform.ops.elementwise.pointwise import Formula, differentiable, pointwise, unary

_ERF_SLOPE = 2 / math.sqrt(math.pi)
# The series of (cos t - sin t / t) / t^2 in t^2, highest power first. It reaches float64 for |t| < 1.
_SINC_SERIES = tuple((-1) ** n * 2 * n / math.factorial(2 * n + 1) for n in range(9, 0, -1))


def _one_minus_square(x: Tensor) -> Tensor:
    return (1 - x) * (1 + x)


def _sinc(x: Tensor) -> Tensor:
    return torch.where(x == 0, 1, (math.pi * x).sin() / (math.pi * x))


def _sinc_slope(x: Tensor) -> Tensor:
    # Each branch gets harmless values where it is unused, or its derivative would be NaN there.
    small = (math.pi * x).abs() < 1
    angle, far = math.pi * x.where(small, 0), x.masked_fill(small, 1)
    series, square = torch.zeros_like(x), angle.square()
    for coefficient in _SINC_SERIES:
        series = series * square + coefficient
    return torch.where(small, math.pi * angle * series, ((math.pi * far).cos() - _sinc(far)) / far)


def _tanh_slope(x: Tensor) -> Tensor:
    """1 - tanh^2 would cancel."""
    decay = (-2 * x.abs()).exp()
    return 4 * decay / (1 + decay).square()


tanh_slope: Formula = differentiable(_tanh_slope, lambda x: -2 * x.tanh() * tanh_slope(x))


def _logit(x: Tensor, eps: float | None) -> Tensor:
    chance = x if eps is None else x.clamp(eps, 1 - eps)
    # The quotient is near 1 in the middle, where its logarithm would lose digits.
    middle = ((2 * chance - 1) / (1 - chance)).log1p()
    return torch.where(chance < 0.25, (chance / (1 - chance)).log(), middle)


def _logit_slope(x: Tensor, eps: float | None) -> Tensor:
    slope = 1 / (x * (1 - x))
    return slope if eps is None else slope.masked_fill((x < eps) | (x > 1 - eps), 0)


def _nan_to_num(x: Tensor, nan: float, posinf: float, neginf: float) -> Tensor:
    if not x.is_floating_point():
        return x.clone()
    for found, stand_in in ((x != x, nan), (x == math.inf, posinf), (x == -math.inf, neginf)):
        x = torch.where(found, x.new_full((), stand_in, dtype=torch.float64).to(x.dtype), x)
    return x


def _is_finite(x: Tensor) -> Tensor:
    return (x > -math.inf) & (x < math.inf)


_exact = partial(unary, dtype_rule=numbers_only)
_step = partial(_exact, slope=lambda x: 0)
_test = partial(unary, dtype_rule=unchanged)

abs = _exact("abs", "The absolute value. Its gradient at 0 is 0.", torch.abs, torch.sign)
negative = _exact("negative", "-x.", torch.neg, lambda x: -1)
positive = _exact("positive", "+x, as a copy.", torch.clone, lambda x: 1)
square = _exact("square", "x times x.", lambda x: x * x, lambda x: 2 * x)
sign = _step("sign", "-1, 0 or 1, and NaN for NaN.", lambda x: torch.where(x != x, x, x.sign()))
floor = _step("floor", "The greatest whole number that is not above x.", torch.floor)
ceil = _step("ceil", "The least whole number that is not below x.", torch.ceil)
trunc = _step("trunc", "The nearest whole number towards 0.", torch.trunc)
round = _step("round", "The nearest whole number; halves go to the even one.", torch.round)
frac = _exact("frac", "x - trunc(x), which has the sign of x.", lambda x: x - x.trunc(), lambda x: 1)

sqrt = unary("sqrt", "The square root.", torch.sqrt, lambda x: 0.5 / x.sqrt())
rsqrt = unary("rsqrt", "1 / sqrt(x).", torch.rsqrt, lambda x: -0.5 * x.rsqrt() / x)
reciprocal = unary("reciprocal", "1 / x.", torch.reciprocal, lambda x: -x.reciprocal().square())
exp = unary("exp", "e to the power x.", torch.exp, torch.exp)
exp2 = unary("exp2", "2 to the power x.", torch.exp2, lambda x: math.log(2) * x.exp2())
expm1 = unary("expm1", "exp(x) - 1, accurate near 0.", torch.expm1, torch.exp)
log = unary("log", "The natural logarithm.", torch.log, torch.reciprocal)
log2 = unary("log2", "The logarithm to base 2.", torch.log2, lambda x: 1 / math.log(2) / x)
log10 = unary("log10", "The logarithm to base 10.", torch.log10, lambda x: 1 / math.log(10) / x)
log1p = unary("log1p", "log(1 + x), accurate near 0.", torch.log1p, lambda x: 1 / (1 + x))

sin = unary("sin", "The sine.", torch.sin, torch.cos)
cos = unary("cos", "The cosine.", torch.cos, lambda x: -x.sin())
tan = unary("tan", "The tangent.", torch.tan, lambda x: 1 + x.tan().square())
asin = unary("asin", "The inverse sine.", torch.asin, lambda x: _one_minus_square(x).rsqrt())
acos = unary("acos", "The inverse cosine.", torch.acos, lambda x: -_one_minus_square(x).rsqrt())
atan = unary("atan", "The inverse tangent.", torch.atan, lambda x: 1 / (1 + x * x))
sinh = unary("sinh", "The hyperbolic sine.", torch.sinh, torch.cosh)
cosh = unary("cosh", "The hyperbolic cosine.", torch.cosh, torch.sinh)
tanh = unary("tanh", "The hyperbolic tangent.", torch.tanh, tanh_slope)
asinh = unary("asinh", "The inverse hyperbolic sine.", torch.asinh, lambda x: 1 / x.hypot(x.new_ones(())))
acosh = unary(
    "acosh", "The inverse hyperbolic cosine.", torch.acosh, lambda x: (x - 1).rsqrt() * (x + 1).rsqrt()
)
atanh = unary("atanh", "The inverse hyperbolic tangent.", torch.atanh, lambda x: 1 / _one_minus_square(x))
deg2rad = unary("deg2rad", "Degrees as radians.", lambda x: x * (math.pi / 180), lambda x: math.pi / 180)
rad2deg = unary("rad2deg", "Radians as degrees.", lambda x: x * (180 / math.pi), lambda x: 180 / math.pi)

erf = unary("erf", "The error function.", torch.erf, lambda x: _ERF_SLOPE * (-x * x).exp())
erfc = unary("erfc", "1 - erf(x), accurate for large x.", torch.erfc, lambda x: -_ERF_SLOPE * (-x * x).exp())
erfinv = unary(
    "erfinv", "The inverse of erf.", torch.erfinv, lambda x: x.erfinv().square().exp() / _ERF_SLOPE
)
lgamma = unary("lgamma", "The logarithm of the gamma function's magnitude.", torch.lgamma, torch.digamma)
sinc = unary("sinc", "sin(pi x) / (pi x), and 1 at 0.", _sinc, _sinc_slope)

isnan = _test("isnan", "Whether x is NaN.", lambda x: x != x)
isinf = _test("isinf", "Whether x is +inf or -inf.", lambda x: (x == math.inf) | (x == -math.inf))
isposinf = _test("isposinf", "Whether x is +inf.", lambda x: x == math.inf)
isneginf = _test("isneginf", "Whether x is -inf.", lambda x: x == -math.inf)
isfinite = _test("isfinite", "Whether x is neither NaN nor infinite.", _is_finite)
signbit = _test("signbit", "Whether the sign bit is set, as it is for -0.0.", torch.signbit)

_LOGIT_SLOPE: Formula = differentiable(
    _logit_slope, lambda x, eps: (2 * x - 1) * _LOGIT_SLOPE(x, eps=eps).square()
)
_LOGIT = pointwise("logit", _logit, [_LOGIT_SLOPE], integers_to_float64)
_NAN_TO_NUM = pointwise("nan_to_num", _nan_to_num, [lambda x, **_: _is_finite(x)], unchanged)


def logit(x: Tensor, eps: float | None = None) -> Tensor:
    """log(x / (1 - x)), of x clipped to [eps, 1 - eps] if eps is given."""
    return apply(_LOGIT, {"x": x}, eps=None if eps is None else arguments.number("logit", "eps", eps, 0, 0.5))


def nan_to_num(
    x: Tensor, nan: float = 0.0, posinf: float | None = None, neginf: float | None = None
) -> Tensor:
    """Replaces NaN and the infinities, the latter by default with the dtype's extremes."""
    largest = torch.finfo(x.dtype).max if arguments.tensor("nan_to_num", "x", x).is_floating_point() else 0
    return apply(
        _NAN_TO_NUM,
        {"x": x},
        nan=arguments.number("nan_to_num", "nan", nan),
        posinf=largest if posinf is None else arguments.number("nan_to_num", "posinf", posinf),
        neginf=-largest if neginf is None else arguments.number("nan_to_num", "neginf", neginf),
    )
