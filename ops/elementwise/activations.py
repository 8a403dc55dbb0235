"""Activations. NaN propagates, and the infinities give each function's limits."""

import math
from functools import partial

import torch
from torch import Tensor

from opconform.ops import arguments
from opconform.ops.autograd import Operator, apply
from opconform.ops.dtypes import floating_only
from opconform.ops.elementwise.mathematics import tanh_slope
from opconform.ops.elementwise.pointwise import Formula, Slope, differentiable, pointwise, unary

_SELU_ALPHA, _SELU_SCALE = 1.6732632423543772, 1.0507009873554805
_GELU_SCALE, _GELU_CUBIC = 2 * math.sqrt(2 / math.pi), 0.044715


def _logistic(x: Tensor) -> Tensor:
    decay = (-x.abs()).exp()
    return torch.where(x < 0, decay, 1) / (1 + decay)


def _logistic_slope(x: Tensor) -> Tensor:
    return tanh_slope(x / 2) / 4


logistic = differentiable(_logistic, _logistic_slope)
expit = differentiable(torch.sigmoid, _logistic_slope)  # faster; torch's own slope cancels for large x
log1p_exp = differentiable(lambda x: x.clamp(min=0) + (-x.abs()).exp().log1p(), logistic)


def _gated(x: Tensor, gate: Tensor) -> Tensor:
    """x times a gate that closes faster than x grows."""
    return torch.where(gate == 0, 0, x) * gate


def _elu(x: Tensor, alpha: float, width: float = 1) -> Tensor:
    return torch.where(x > 0, x, alpha * (x / width).expm1())


def _elu_slope(x: Tensor, alpha: float, width: float = 1) -> Tensor:
    return torch.where(x > 0, 1, alpha / width * (x.clamp(max=0) / width).exp())


def _gelu_gate(x: Tensor, approximate: str) -> Tensor:
    """In forms that do not cancel for negative x, as 1 + erf and 1 + tanh would."""
    if approximate == "tanh":
        return logistic(_GELU_SCALE * x * (1 + _GELU_CUBIC * x * x))
    return (-x / math.sqrt(2)).erfc() / 2


def _gelu_slope(x: Tensor, approximate: str) -> Tensor:
    x = x.clamp(-40, 40)  # the slope is exactly 0 or 1 beyond, where the powers could overflow
    if approximate == "tanh":
        inner = _GELU_SCALE * x * (1 + _GELU_CUBIC * x * x)
        density = _GELU_SCALE * (1 + 3 * _GELU_CUBIC * x * x) * _logistic_slope(inner)
    else:
        density = (-x * x / 2).exp() / math.sqrt(2 * math.pi)
    return _gelu_gate(x, approximate) + x * density


def _mish_slope(x: Tensor) -> Tensor:
    inner = log1p_exp(x)
    return inner.tanh() + _gated(x, tanh_slope(inner) * logistic(x))


def _hard_gate(x: Tensor) -> Tensor:
    return (x + 3).clamp(0, 6) / 6


def _between(x: Tensor, low: float, high: float) -> Tensor:
    return (x > low) & (x < high)


def _tanhshrink(x: Tensor) -> Tensor:
    """Lambert's continued fraction gives tanh x = x / (1 + q), and so x - tanh x without cancellation."""
    fraction = torch.zeros_like(x)
    for odd in range(19, 1, -2):
        fraction = x * x / (odd + fraction)
    return torch.where(x.abs() < 1, x * fraction / (1 + fraction), x - x.tanh())


_plain = partial(unary, dtype_rule=floating_only)

relu = _plain("relu", "max(x, 0).", lambda x: x.clamp(min=0), lambda x: x > 0)
relu6 = _plain("relu6", "x clipped to [0, 6].", lambda x: x.clamp(0, 6), lambda x: _between(x, 0, 6))
sigmoid = _plain("sigmoid", "1 / (1 + exp(-x)).", logistic, _logistic_slope)
logsigmoid = _plain("logsigmoid", "log(sigmoid(x)).", lambda x: -log1p_exp(-x), lambda x: logistic(-x))
silu = _plain(
    "silu",
    "x sigmoid(x).",
    lambda x: _gated(x, logistic(x)),
    lambda x: logistic(x) + _gated(x, _logistic_slope(x)),
)
mish = _plain("mish", "x tanh(softplus(x)).", lambda x: _gated(x, log1p_exp(x).tanh()), _mish_slope)
selu = _plain(
    "selu",
    "elu with the constants that keep a mean of 0 and a variance of 1.",
    lambda x: _SELU_SCALE * _elu(x, _SELU_ALPHA),
    lambda x: _SELU_SCALE * _elu_slope(x, _SELU_ALPHA),
)
softsign = _plain(
    "softsign",
    "x / (1 + abs(x)).",
    lambda x: torch.where(x.abs() == math.inf, x.sign(), x / (1 + x.abs())),
    lambda x: (1 + x.abs()).reciprocal().square(),
)
hardsigmoid = _plain(
    "hardsigmoid",
    "x / 6 + 1 / 2, clipped to [0, 1].",
    _hard_gate,
    lambda x: _between(x, -3, 3).to(x.dtype) / 6,
)
hardswish = _plain(
    "hardswish",
    "x hardsigmoid(x).",
    lambda x: _gated(x, _hard_gate(x)),
    lambda x: torch.where(_between(x, -3, 3), x / 3 + 0.5, _hard_gate(x)),
)
tanhshrink = _plain("tanhshrink", "x - tanh(x).", _tanhshrink, lambda x: x.tanh().square())


def _with_options(name: str, formula: Formula, slope: Slope) -> Operator:
    return pointwise(name, formula, [slope], floating_only)


_LEAKY_RELU = _with_options(
    "leaky_relu",
    lambda x, slope: torch.where(x > 0, x, slope * x),
    lambda x, slope: torch.full_like(x, slope).masked_fill(x > 0, 1),
)
_ELU = _with_options("elu", _elu, _elu_slope)
_CELU = _with_options("celu", _elu, _elu_slope)
_GELU = _with_options("gelu", lambda x, approximate: _gated(x, _gelu_gate(x, approximate)), _gelu_slope)
_SOFTPLUS = _with_options(
    "softplus",
    lambda x, beta, limit: torch.where(beta * x > limit, x, log1p_exp(beta * x) / beta),
    lambda x, beta, limit: torch.where(beta * x > limit, 1, logistic(beta * x)),
)
_HARDTANH = _with_options("hardtanh", lambda x, low, high: x.clamp(low, high), _between)
_HARDSHRINK = _with_options(
    "hardshrink",
    lambda x, lambd: x.masked_fill(x.abs() <= lambd, 0),
    lambda x, lambd: x.abs() > lambd,
)
_SOFTSHRINK = _with_options(
    "softshrink", lambda x, lambd: x - x.clamp(-lambd, lambd), lambda x, lambd: x.abs() > lambd
)
_THRESHOLD = _with_options(
    "threshold",
    lambda x, limit, value: x.masked_fill(x <= limit, value),
    lambda x, limit, value: x > limit,
)


def _nonzero(op: str, name: str, value: float) -> float:
    number = arguments.number(op, name, value)
    if number == 0:
        raise ValueError(f"{op}: {name} must not be 0")
    return number


def leaky_relu(x: Tensor, negative_slope: float = 0.01) -> Tensor:
    """x where it is positive, else negative_slope times x."""
    slope = arguments.number("leaky_relu", "negative_slope", negative_slope)
    return apply(_LEAKY_RELU, {"x": x}, slope=slope)


def elu(x: Tensor, alpha: float = 1.0) -> Tensor:
    """x where it is positive, else alpha (exp(x) - 1)."""
    return apply(_ELU, {"x": x}, alpha=arguments.number("elu", "alpha", alpha))


def celu(x: Tensor, alpha: float = 1.0) -> Tensor:
    """x where it is positive, else alpha (exp(x / alpha) - 1)."""
    alpha = _nonzero("celu", "alpha", alpha)
    return apply(_CELU, {"x": x}, alpha=alpha, width=alpha)


def gelu(x: Tensor, approximate: str = "none") -> Tensor:
    """x times the normal distribution function of x, or with approximate="tanh" its usual approximation."""
    approximate = arguments.choice("gelu", "approximate", approximate, ("none", "tanh"))
    return apply(_GELU, {"x": x}, approximate=approximate)


def softplus(x: Tensor, beta: float = 1.0, threshold: float = 20.0) -> Tensor:
    """log(1 + exp(beta x)) / beta, and x itself where beta x is above the threshold."""
    limit = arguments.number("softplus", "threshold", threshold)
    return apply(_SOFTPLUS, {"x": x}, beta=_nonzero("softplus", "beta", beta), limit=limit)


def hardtanh(x: Tensor, min_val: float = -1.0, max_val: float = 1.0) -> Tensor:
    """x clipped to [min_val, max_val]."""
    low = arguments.number("hardtanh", "min_val", min_val)
    return apply(_HARDTANH, {"x": x}, low=low, high=arguments.number("hardtanh", "max_val", max_val, low))


def hardshrink(x: Tensor, lambd: float = 0.5) -> Tensor:
    """0 where abs(x) is at most lambd, else x."""
    return apply(_HARDSHRINK, {"x": x}, lambd=arguments.number("hardshrink", "lambd", lambd, 0))


def softshrink(x: Tensor, lambd: float = 0.5) -> Tensor:
    """x moved towards 0 by lambd, and no further than 0."""
    return apply(_SOFTSHRINK, {"x": x}, lambd=arguments.number("softshrink", "lambd", lambd, 0))


def threshold(x: Tensor, threshold: float, value: float) -> Tensor:
    """`value` where x is at most the threshold, else x."""
    limit = arguments.number("threshold", "threshold", threshold)
    return apply(_THRESHOLD, {"x": x}, limit=limit, value=arguments.number("threshold", "value", value))
