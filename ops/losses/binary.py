"""Losses for yes-or-no targets. In the formulas, x is a logit, p a probability and y the target."""

import math
from collections.abc import Callable

import torch
from torch import Tensor

from opconform.ops import arguments
from opconform.ops.elementwise.activations import expit, log1p_exp
from opconform.ops.elementwise.pointwise import differentiable
from opconform.ops.losses.terms import apply_loss, elementwise_loss, weighted
from opconform.ops.shapes import Shape, broadcasts_to
from opconform.ops.structure.views import squeeze

_LOG_FLOOR = -100.0


def _input_shape(*factor_names: str) -> Callable[..., Shape]:
    """The target has the input's shape, and each factor broadcasts to it."""

    def rule(input: Shape, target: Shape, *factors: Shape | None) -> Shape:
        if target != input:
            raise ValueError(f"target has shape {list(target)}, but input has shape {list(input)}")
        for name, factor in zip(factor_names, factors, strict=True):
            if factor is not None and not broadcasts_to(factor, input):
                raise ValueError(f"{name} of shape {list(factor)} does not broadcast to shape {list(input)}")
        return input

    return rule


def _divisors(p: Tensor) -> tuple[Tensor, Tensor]:
    """p and 1 - p, but inf where the logarithm is on its floor and has no slope."""
    log_yes, log_no = _floored_logs(p)
    return p.masked_fill(log_yes == _LOG_FLOOR, math.inf), (1 - p).masked_fill(log_no == _LOG_FLOOR, math.inf)


_log_yes = differentiable(lambda p: p.log().clamp_min(_LOG_FLOOR), lambda p: 1 / _divisors(p)[0])
_log_no = differentiable(lambda p: (-p).log1p().clamp_min(_LOG_FLOOR), lambda p: -1 / _divisors(p)[1])


def _floored_logs(p: Tensor) -> tuple[Tensor, Tensor]:
    return _log_yes(p), _log_no(p)


def _entropy(p: Tensor, y: Tensor) -> Tensor:
    log_yes, log_no = _floored_logs(p)
    return (y - 1) * log_no - y * log_yes


def _checked_entropy(p: Tensor, y: Tensor, weight: Tensor | None) -> Tensor:
    for name, values in (("input", p), ("target", y)):
        message = f"binary_cross_entropy: {name} must be in [0, 1]"
        arguments.refuse_elements((values < 0) | (values > 1), values, message)
    return weighted(_entropy(p, y), weight)


def _entropy_slope(p: Tensor, y: Tensor) -> Tensor:
    log_yes, log_no = _floored_logs(p)
    # A logarithm on its floor is constant, so only the other one has a slope.
    slope = torch.where(log_no == _LOG_FLOOR, -y / p, (p - y) / (p * (1 - p)))
    return torch.where(log_yes == _LOG_FLOOR, (1 - y) / (1 - p), slope)


def _entropy_curvature(p: Tensor, y: Tensor) -> Tensor:
    yes, no = _divisors(p)
    return y / yes / yes + (1 - y) / no / no


_entropy_by_input = differentiable(
    _entropy_slope, _entropy_curvature, lambda p, y: -sum(1 / divisor for divisor in _divisors(p))
)


def _entropy_by_target(p: Tensor, y: Tensor, weight: Tensor | None) -> Tensor:
    log_yes, log_no = _floored_logs(p)
    return weighted(log_no - log_yes, weight)


def _logit_entropy(x: Tensor, y: Tensor, pos_weight: Tensor | None = None) -> Tensor:
    # Both terms are non-negative, so nothing cancels however saturated x is.
    return (1 - y) * log1p_exp(x) + weighted(y, pos_weight) * log1p_exp(-x)


def _logit_entropy_by_input(x: Tensor, y: Tensor, pos_weight: Tensor | None = None) -> Tensor:
    return (1 - y) * expit(x) - weighted(y, pos_weight) * expit(-x)


def _logit_entropy_by_target(x: Tensor, pos_weight: Tensor | None) -> Tensor:
    return -x if pos_weight is None else pos_weight * log1p_exp(-x) - log1p_exp(x)


def _focal_parts(x: Tensor, y: Tensor, gamma: float) -> tuple[Tensor, Tensor, Tensor]:
    """With miss = 1 - p_t: the cross entropy, miss ** gamma, and gamma * entropy / miss."""
    entropy = _logit_entropy(x, y)
    miss = y * expit(-x) + (1 - y) * expit(x)
    # Only a confident, right answer underflows, and there miss = entropy = exp(-|x|).
    underflowed = miss.abs() < torch.finfo(x.dtype).tiny
    miss = miss.masked_fill(underflowed, 1)
    focus = torch.where(underflowed, (-gamma * x.abs()).exp(), miss.pow(gamma))
    return entropy, focus, gamma * (entropy / miss).masked_fill(underflowed, 1)


def _balance(y: Tensor, alpha: float) -> Tensor:
    return alpha * y + (1 - alpha) * (1 - y)


def _normalized(value: Tensor, normalizer: Tensor | None) -> Tensor:
    return value if normalizer is None else value / normalizer


def _focal(x: Tensor, y: Tensor, normalizer: Tensor | None, alpha: float, gamma: float) -> Tensor:
    entropy, focus, _ = _focal_parts(x, y, gamma)
    return _normalized(_balance(y, alpha) * focus * entropy, normalizer)


def _focal_by_input(x: Tensor, y: Tensor, normalizer: Tensor | None, alpha: float, gamma: float) -> Tensor:
    _, focus, gain = _focal_parts(x, y, gamma)
    miss_slope = (1 - 2 * y) * expit(x) * expit(-x)
    slope = _balance(y, alpha) * focus * (_logit_entropy_by_input(x, y) + gain * miss_slope)
    return _normalized(slope, normalizer)


def _focal_by_target(x: Tensor, y: Tensor, normalizer: Tensor | None, alpha: float, gamma: float) -> Tensor:
    entropy, focus, gain = _focal_parts(x, y, gamma)
    slope = focus * ((2 * alpha - 1) * entropy - _balance(y, alpha) * (x + gain * (x / 2).tanh()))
    return _normalized(slope, normalizer)


_ENTROPY = elementwise_loss(
    "binary_cross_entropy",
    _checked_entropy,
    [
        lambda p, y, weight: weighted(_entropy_by_input(p, y), weight),
        _entropy_by_target,
        lambda p, y, weight: _entropy(p, y),
    ],
    terms_shape=_input_shape("weight"),
    optional=("weight",),
)
_LOGIT_ENTROPY = elementwise_loss(
    "binary_cross_entropy_with_logits",
    lambda x, y, weight, pos_weight: weighted(_logit_entropy(x, y, pos_weight), weight),
    [
        lambda x, y, weight, pos_weight: weighted(_logit_entropy_by_input(x, y, pos_weight), weight),
        lambda x, y, weight, pos_weight: weighted(_logit_entropy_by_target(x, pos_weight), weight),
        lambda x, y, weight, pos_weight: _logit_entropy(x, y, pos_weight),
        lambda x, y, weight, pos_weight: weighted(y * log1p_exp(-x), weight),
    ],
    terms_shape=_input_shape("weight", "pos_weight"),
    optional=("weight", "pos_weight"),
)
_FOCAL = elementwise_loss(
    "sigmoid_focal_loss",
    _focal,
    [
        _focal_by_input,
        _focal_by_target,
        lambda x, y, normalizer, alpha, gamma: -_focal(x, y, normalizer, alpha, gamma) / normalizer,
    ],
    terms_shape=_input_shape("normalizer"),
    optional=("normalizer",),
)


def binary_cross_entropy(
    input: Tensor, target: Tensor, weight: Tensor | None = None, reduction: str = "mean"
) -> Tensor:
    """The cross entropy of probabilities, with each logarithm clamped at -100."""
    return apply_loss(_ENTROPY, {"input": input, "target": target, "weight": weight}, reduction)


def binary_cross_entropy_with_logits(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    pos_weight: Tensor | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The cross entropy of sigmoid(input). `pos_weight` scales the term of the positive class."""
    return apply_loss(
        _LOGIT_ENTROPY,
        {"input": input, "target": target, "weight": weight, "pos_weight": pos_weight},
        reduction,
    )


def sigmoid_focal_loss(
    input: Tensor,
    target: Tensor,
    normalizer: Tensor | None = None,
    alpha: float = 0.25,
    gamma: float = 2.0,
    reduction: str = "sum",
) -> Tensor:
    """(alpha y + (1 - alpha)(1 - y)) (1 - p_t) ** gamma times the cross entropy, over `normalizer`."""
    if normalizer is not None and arguments.tensor(_FOCAL.name, "normalizer", normalizer).shape == (1,):
        normalizer = squeeze(normalizer)  # the customary shape of a count, which must suit a 0-D input too
    return apply_loss(
        _FOCAL,
        {"input": input, "target": target, "normalizer": normalizer},
        reduction,
        alpha=arguments.number(_FOCAL.name, "alpha", alpha, 0, 1),
        gamma=arguments.number(_FOCAL.name, "gamma", gamma, 0),
    )
