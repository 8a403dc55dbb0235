"""Formulas for the losses that compare their inputs element by element."""

from typing import Any

import numpy as np

from opconform.reference.dtypes import Array
from opconform.reference.formula import Formula
from opconform.reference.formulas.parts import reduced, weighted
from opconform.reference.lazy import torch


def _l1_loss(input: Array, target: Array, reduction: str = "mean") -> Any:
    return reduced(np.abs(input - target), reduction)


def _mse_loss(input: Array, target: Array, reduction: str = "mean") -> Any:
    return reduced(np.square(input - target), reduction)


def _bce(
    input: Array,
    target: Array,
    weight: Any = None,
    reduction: str = "mean",
    *,
    log_floor: float = -100,
    least_variance: float = 0,
) -> Any:
    def term(share: Array, log: Array) -> Any:
        return np.where(share == 0, 0, share * np.maximum(log, log_floor))

    losses = -term(target, np.log(input)) - term(1 - target, np.log1p(-input))
    return reduced(weighted(losses, weight), reduction)


def _torch_bce(
    input: Any, target: Any, weight: Any, reduction: str, log_floor: float = -100, least_variance: float = 0
) -> Any:
    if least_variance:  # the gradient is (p - y) / max(p (1 - p), least_variance)
        fixed = input.detach()
        input = fixed + (input - fixed) * (fixed * (1 - fixed) / least_variance).clamp(max=1)

    def term(share: Any, log: Any) -> Any:
        return torch.where(share == 0, 0.0, share * log.clamp(min=log_floor))

    losses = -term(target, input.log()) - term(1 - target, (1 - input).log())
    return reduced(weighted(losses, weight), reduction)


def _bce_with_logits(
    input: Array, target: Array, weight: Any = None, pos_weight: Any = None, reduction: str = "mean"
) -> Any:
    losses = weighted(target * np.logaddexp(0, -input), pos_weight) + (1 - target) * np.logaddexp(0, input)
    return reduced(weighted(losses, weight), reduction)


def _torch_bce_with_logits(input: Any, target: Any, weight: Any, pos_weight: Any, reduction: str) -> Any:
    # One test picks every branch: abs and clamp each have a kink at 0, where the loss has none.
    positive = input > 0
    tail = (1 + torch.where(positive, -input, input).exp()).log()
    share = weighted(target, pos_weight)
    scale = 1 - target + share
    # The two usual formulas cancel at opposite ends, and either is sound.
    one = (1 - target) * input + scale * (torch.where(positive, 0.0, -input) + tail)
    other = scale * (torch.where(positive, input, 0.0) + tail) - share * input
    return reduced(weighted(one / 2 + other / 2, weight), reduction)


def _margin_ranking_loss(
    input1: Array, input2: Array, target: Array, margin: float = 0.0, reduction: str = "mean"
) -> Any:
    return reduced(np.maximum(margin - target * (input1 - input2), 0), reduction)


def _torch_margin_ranking_loss(input1: Any, input2: Any, target: Any, margin: float, reduction: str) -> Any:
    return reduced((margin - target * (input1 - input2)).clamp(min=0), reduction)


def _focal_loss(
    input: Array,
    target: Array,
    normalizer: Any = None,
    alpha: float = 0.25,
    gamma: float = 2.0,
    reduction: str = "sum",
) -> Any:
    miss = target * np.exp(-np.logaddexp(0, input)) + (1 - target) * np.exp(-np.logaddexp(0, -input))
    balance = alpha * target + (1 - alpha) * (1 - target)
    losses = balance * miss**gamma * _bce_with_logits(input, target, reduction="none")
    return reduced(losses if normalizer is None else losses / normalizer, reduction)


def _torch_focal_loss(
    input: Any, target: Any, normalizer: Any, alpha: float, gamma: float, reduction: str
) -> Any:
    p = input.sigmoid()
    miss = (1 - (p * target + (1 - p) * (1 - target))).abs()
    balance = alpha * target + (1 - alpha) * (1 - target)
    losses = balance * miss**gamma * _torch_bce_with_logits(input, target, None, None, "none")
    return reduced(losses if normalizer is None else losses / normalizer, reduction)


def _huber(input: Array, target: Array, reduction: str = "mean", delta: float = 1.0) -> Any:
    size = np.abs(input - target)
    return reduced(np.where(size < delta, size**2 / 2, delta * (size - delta / 2)), reduction)


def _torch_huber(input: Any, target: Any, reduction: str, delta: float) -> Any:
    gap = input - target
    inside = gap.abs() < delta
    losses = torch.where(inside, torch.where(inside, gap, 0.0) ** 2 / 2, delta * (gap.abs() - delta / 2))
    return reduced(losses, reduction)


def _smooth_l1(input: Array, target: Array, reduction: str = "mean", beta: float = 1.0) -> Any:
    return (
        _huber(input, target, reduction, beta) / beta if beta else reduced(np.abs(input - target), reduction)
    )


def _torch_smooth_l1(input: Any, target: Any, reduction: str, beta: float) -> Any:
    return reduced(
        _torch_huber(input, target, "none", beta) / beta if beta else (input - target).abs(), reduction
    )


def _per_batch(losses: Any, reduction: str) -> Any:
    if reduction == "batchmean":
        return reduced(losses, "mean", losses.shape[0] if losses.ndim else 1)
    return reduced(losses, reduction)


def _kl_div(input: Array, target: Array, reduction: str = "mean", log_target: bool = False) -> Any:
    share, log = (np.exp(target), target) if log_target else (target, np.log(target))
    return _per_batch(np.where(share == 0, 0, share * (log - input)), reduction)


def _torch_kl_div(input: Any, target: Any, reduction: str, log_target: bool) -> Any:
    share, log = (target.exp(), target) if log_target else (target, target.log())
    return _per_batch(torch.where(share == 0, 0.0, share * log - share * input), reduction)


def _hinge_embedding(input: Array, target: Array, margin: float = 1.0, reduction: str = "mean") -> Any:
    return reduced(np.where(target == 1, input, np.maximum(margin - input, 0)), reduction)


def _torch_hinge_embedding(input: Any, target: Any, margin: float, reduction: str) -> Any:
    return reduced(torch.where(target == 1, input, (margin - input).clamp(min=0)), reduction)


def _soft_margin(input: Array, target: Array, reduction: str = "mean") -> Any:
    return reduced(np.logaddexp(0, -target * input), reduction)


def _torch_soft_margin(input: Any, target: Any, reduction: str) -> Any:
    miss = -target * input
    wrong = miss > 0
    return reduced(
        torch.where(wrong, miss, 0.0) + (1 + torch.where(wrong, -miss, miss).exp()).log(), reduction
    )


_PAIR = ("input", "target")
L1_LOSS = Formula(
    _l1_loss,
    lambda input, target, reduction: reduced((input - target).abs(), reduction),
    differentiable=_PAIR,
    kinks=True,
)
MSE_LOSS = Formula(
    _mse_loss,
    lambda input, target, reduction: reduced((input - target) ** 2, reduction),
    differentiable=_PAIR,
)
BINARY_CROSS_ENTROPY = Formula(
    _bce, _torch_bce, differentiable=("input",), also_differentiable=("target", "weight")
)
BINARY_CROSS_ENTROPY_WITH_LOGITS = Formula(
    _bce_with_logits,
    _torch_bce_with_logits,
    differentiable=("input",),
    also_differentiable=("target", "weight", "pos_weight"),
)
MARGIN_RANKING_LOSS = Formula(
    _margin_ranking_loss, _torch_margin_ranking_loss, differentiable=("input1", "input2"), kinks=True
)
SIGMOID_FOCAL_LOSS = Formula(
    _focal_loss, _torch_focal_loss, differentiable=("input",), also_differentiable=("target", "normalizer")
)
SMOOTH_L1_LOSS = Formula(_smooth_l1, _torch_smooth_l1, differentiable=_PAIR, kinks=True)
HUBER_LOSS = Formula(_huber, _torch_huber, differentiable=_PAIR)
KL_DIV = Formula(_kl_div, _torch_kl_div, differentiable=("input",), also_differentiable=("target",))
HINGE_EMBEDDING_LOSS = Formula(
    _hinge_embedding, _torch_hinge_embedding, differentiable=("input",), kinks=True
)
SOFT_MARGIN_LOSS = Formula(_soft_margin, _torch_soft_margin, differentiable=("input",))
