"""Functions of two numbers. The operands broadcast, and either may be a Python scalar."""

import math
from collections.abc import Callable
from functools import partial

import torch
from torch import Tensor

from opconform.ops import arguments
from opconform.ops.dtypes import integers_only, integers_to_float64, numbers_only
from opconform.ops.elementwise.activations import logistic
from opconform.ops.elementwise.pointwise import Binary, Formula, binary, differentiable


def _fmod(op: str, x: Tensor, y: Tensor) -> Tensor:
    if x.numel() and not y.is_floating_point():
        arguments.refuse_elements(y == 0, y, f"{op}: an integer divisor must not be 0")
    return x.fmod(y)


def _overshoots(rest: Tensor, y: Tensor) -> Tensor:
    """Whether the quotient rounded towards 0 is above the one rounded down."""
    return (rest != 0) & ((rest < 0) != (y < 0))


def _remainder(x: Tensor, y: Tensor) -> Tensor:
    rest = _fmod("remainder", x, y)
    return torch.where(_overshoots(rest, y), rest + y, rest)


def _whole_times(x: Tensor, y: Tensor, rest: Tensor) -> Tensor:
    """From the exact remainder, since x / y may round up to a whole number."""
    return ((x - rest) / y).round() if x.is_floating_point() else x.div(y, rounding_mode="trunc")


def _floor_divide(x: Tensor, y: Tensor) -> Tensor:
    rest = _fmod("floor_divide", x, y)
    quotient = _whole_times(x, y, rest) - _overshoots(rest, y).to(x.dtype)
    return torch.where(rest != rest, x / y, quotient) if x.is_floating_point() else quotient


def _pow(x: Tensor, y: Tensor) -> Tensor:
    if x.numel() and not y.is_floating_point():
        arguments.refuse_elements(y < 0, y, "pow: the exponent of an integer must not be negative")
    return x.pow(y)


def _pow_by_both(x: Tensor, y: Tensor) -> Tensor:
    return x.pow(y - 1) + y * _pow_by_exponent(x, y - 1)


_pow_by_base: Formula = differentiable(
    lambda x, y: torch.where(y == 0, 0, y * x.pow(y - 1)),
    lambda x, y: torch.where(y == 0, 0, y * _pow_by_base(x, y - 1)),
    _pow_by_both,
)
_pow_by_exponent: Formula = differentiable(
    lambda x, y: torch.where((x == 0) & (y >= 0), 0, x.pow(y) * x.log()),
    _pow_by_both,
    lambda x, y: _pow_by_exponent(x, y) * x.masked_fill((x == 0) & (y >= 0), 1).log(),
)


def _extreme(name: str, doc: str, beats: Callable[[Tensor, Tensor], Tensor]) -> Binary:
    """Where neither operand beats the other, they share the gradient evenly."""

    def share(x: Tensor, y: Tensor) -> Tensor:
        return (1 + beats(x, y).to(x.dtype) - beats(y, x).to(x.dtype)) / 2

    return binary(name, doc, lambda x, y: torch.where(beats(y, x), y, x), share, lambda x, y: share(y, x))


def _hypot(x: Tensor, y: Tensor) -> Tensor:
    long, short = torch.maximum(x.abs(), y.abs()), torch.minimum(x.abs(), y.abs())
    length = long * (1 + (short / long.masked_fill(long == 0, 1)).square()).sqrt()
    return length.masked_fill(x.isinf() | y.isinf(), math.inf)  # even beside NaN


def _over_hypot(x: Tensor, y: Tensor, squared: bool) -> Tensor:
    """x over the hypotenuse or its square, without overflow, and 0 at the origin."""
    length = _hypot(x, y)
    length = length.masked_fill(length == 0, 1)
    return x / length / length if squared else x / length


_cosine: Formula = differentiable(
    lambda x, y: _over_hypot(x, y, squared=False),
    lambda x, y: _cosine(y, x) * _turning(y, x),
    lambda x, y: -_cosine(x, y) * _turning(y, x),
)
_turning: Formula = differentiable(
    lambda x, y: _over_hypot(x, y, squared=True),
    lambda x, y: (_turning(y, x) - _turning(x, y)) * (_turning(y, x) + _turning(x, y)),
    lambda x, y: -2 * _turning(x, y) * _turning(y, x),
)
# x - y, which is 0 for equal infinities too.
_lead = differentiable(lambda x, y: (x - y).masked_fill(x == y, 0), lambda x, y: 1, lambda x, y: -1)


def _logaddexp(name: str, doc: str, log_of_base: float) -> Binary:
    def formula(x: Tensor, y: Tensor) -> Tensor:
        return torch.maximum(x, y) + (-log_of_base * _lead(x, y).abs()).exp().log1p() / log_of_base

    def share(x: Tensor, y: Tensor) -> Tensor:
        return logistic(log_of_base * _lead(x, y))

    return _real(name, doc, formula, share, lambda x, y: share(y, x))


def _times_log(name: str, doc: str, log: Callable[[Tensor], Tensor], offset: float) -> Binary:
    def by_both(x: Tensor, y: Tensor) -> Tensor:
        return 1 / (offset + y).masked_fill((x == 0) & (y <= -offset), math.inf)

    by_x = differentiable(
        lambda x, y: log(y).masked_fill((x == 0) & (y <= -offset), 0), lambda x, y: 0, by_both
    )
    by_y: Formula = differentiable(
        lambda x, y: (x / (offset + y)).masked_fill(x == 0, 0),
        by_both,
        lambda x, y: -by_y(x, y) * by_both(x, y),
    )
    return _real(name, doc, lambda x, y: (x * log(y)).masked_fill((x == 0) & (y == y), 0), by_x, by_y)


def _copysign(x: Tensor, y: Tensor) -> Tensor:
    return torch.where(y.signbit(), -x.abs(), x.abs())


def _heaviside(x: Tensor, y: Tensor) -> Tensor:
    return torch.where(x == 0, y, torch.where(x != x, x, (x > 0).to(x.dtype)))


def _lcm(x: Tensor, y: Tensor) -> Tensor:
    return (x.div(x.gcd(y).clamp(min=1), rounding_mode="trunc") * y).abs()


_numeric = partial(binary, dtype_rule=numbers_only)
_real = partial(binary, dtype_rule=integers_to_float64)

add = _numeric("add", "x1 + x2.", torch.add, lambda x, y: 1, lambda x, y: 1)
subtract = _numeric("subtract", "x1 - x2.", torch.sub, lambda x, y: 1, lambda x, y: -1)
multiply = _numeric("multiply", "x1 times x2.", torch.mul, lambda x, y: y, lambda x, y: x)
divide = _real(
    "divide",
    "x1 / x2. Integers give float64.",
    torch.div,
    lambda x, y: 1 / y,
    lambda x, y: -x / y / y,
)
floor_divide = _numeric("floor_divide", "x1 / x2, rounded down. It has no gradient.", _floor_divide)
remainder = _numeric(
    "remainder",
    "What floor_divide leaves over; it has the sign of x2.",
    _remainder,
    lambda x, y: 1,
    lambda x, y: -_floor_divide(x, y).detach(),
)
fmod = _numeric(
    "fmod",
    "What division towards 0 leaves over; it has the sign of x1.",
    partial(_fmod, "fmod"),
    lambda x, y: 1,
    lambda x, y: -_whole_times(x, y, x.fmod(y)).detach(),
)
pow = _numeric("pow", "x1 to the power x2.", _pow, _pow_by_base, _pow_by_exponent)
maximum = _extreme("maximum", "The greater operand. NaN propagates.", lambda x, y: (x > y) | (x != x))
minimum = _extreme("minimum", "The lesser operand. NaN propagates.", lambda x, y: (x < y) | (x != x))
fmax = _extreme("fmax", "The greater operand, or the one that is not NaN.", lambda x, y: (x > y) | (y != y))
fmin = _extreme("fmin", "The lesser operand, or the one that is not NaN.", lambda x, y: (x < y) | (y != y))
atan2 = _real(
    "atan2",
    "The angle of the point (x2, x1), in [-pi, pi].",
    torch.atan2,
    lambda y, x: _turning(x, y),
    lambda y, x: -_turning(y, x),
)
hypot = _real("hypot", "sqrt(x1^2 + x2^2), without overflow.", _hypot, _cosine, lambda x, y: _cosine(y, x))
logaddexp = _logaddexp("logaddexp", "log(exp(x1) + exp(x2)), without overflow.", 1)
logaddexp2 = _logaddexp("logaddexp2", "log2(2^x1 + 2^x2), without overflow.", math.log(2))
xlogy = _times_log("xlogy", "x1 log(x2), and 0 where x1 is 0.", torch.log, 0)
xlog1py = _times_log("xlog1py", "x1 log(1 + x2), and 0 where x1 is 0.", torch.log1p, 1)
copysign = _real(
    "copysign",
    "The magnitude of x1 with the sign bit of x2.",
    _copysign,
    lambda x, y: torch.where(y.signbit(), -x.sign(), x.sign()),
    lambda x, y: 0,
)
heaviside = _numeric("heaviside", "0 below 0, 1 above, and x2 where x1 is 0. It has no gradient.", _heaviside)
gcd = binary("gcd", "The greatest common divisor, never negative.", torch.gcd, dtype_rule=integers_only)
lcm = binary("lcm", "The least common multiple, never negative.", _lcm, dtype_rule=integers_only)
