"""Losses that measure how far each element is from its target. The operands broadcast."""

import torch
from torch import Tensor

from opconform.ops import arguments
from opconform.ops.autograd import Operator, apply
from opconform.ops.losses.terms import REDUCTIONS, apply_loss, elementwise_loss
from opconform.ops.rows import Kernel


def _of_difference(name: str, terms: Kernel, slope: Kernel) -> Operator:
    """terms(|x - y|) is the unreduced loss, and slope(x - y) its derivative by x."""
    slopes: list[Kernel] = [lambda x, y, **own: slope(x - y, **own), lambda x, y, **own: slope(y - x, **own)]
    return elementwise_loss(name, lambda x, y, **own: terms((x - y).abs(), **own), slopes)


def _smooth_l1(size: Tensor, beta: float) -> Tensor:
    return torch.where(size < beta, size * (size / beta) / 2, size - beta / 2)


def _huber(size: Tensor, delta: float) -> Tensor:
    return torch.where(size < delta, size * size / 2, delta * (size - delta / 2))


def _kl(x: Tensor, y: Tensor, log_target: bool) -> Tensor:
    share, log_share = (y.exp(), y) if log_target else (y, y.log())
    return share * (log_share - x).masked_fill(share == 0, 0)


def _kl_by_target(x: Tensor, y: Tensor, log_target: bool) -> Tensor:
    return _kl(x, y, log_target) + y.exp() if log_target else y.log() + 1 - x


_L1 = _of_difference("l1_loss", lambda size: size, torch.sign)
_MSE = _of_difference("mse_loss", torch.square, lambda gap: 2 * gap)
_SMOOTH_L1 = _of_difference(
    "smooth_l1_loss", _smooth_l1, lambda gap, beta: (gap / beta).clamp(-1, 1) if beta else gap.sign()
)
_HUBER = _of_difference("huber_loss", _huber, lambda gap, delta: gap.clamp(-delta, delta))
_KL = elementwise_loss(
    "kl_div", _kl, [lambda x, y, log_target: -(y.exp() if log_target else y), _kl_by_target]
)


def l1_loss(input: Tensor, target: Tensor, reduction: str = "mean") -> Tensor:
    """|input - target|. The operands broadcast."""
    return apply_loss(_L1, {"input": input, "target": target}, reduction)


def mse_loss(input: Tensor, target: Tensor, reduction: str = "mean") -> Tensor:
    """(input - target) ** 2. The operands broadcast."""
    return apply_loss(_MSE, {"input": input, "target": target}, reduction)


def smooth_l1_loss(input: Tensor, target: Tensor, reduction: str = "mean", beta: float = 1.0) -> Tensor:
    """With d = |input - target|: d ** 2 / (2 beta) below beta, else d - beta / 2."""
    beta = arguments.number("smooth_l1_loss", "beta", beta, 0)
    return apply_loss(_SMOOTH_L1, {"input": input, "target": target}, reduction, beta=beta)


def huber_loss(input: Tensor, target: Tensor, reduction: str = "mean", delta: float = 1.0) -> Tensor:
    """With d = |input - target|: d ** 2 / 2 below delta, else delta (d - delta / 2)."""
    if arguments.number("huber_loss", "delta", delta) <= 0:
        raise ValueError(f"huber_loss: delta must be positive, got {delta!r}")
    return apply_loss(_HUBER, {"input": input, "target": target}, reduction, delta=float(delta))


def kl_div(input: Tensor, target: Tensor, reduction: str = "mean", log_target: bool = False) -> Tensor:
    """target (log(target) - input), or 0 where target is 0. "batchmean" is the sum over the batch size."""
    arguments.choice("kl_div", "reduction", reduction, (*REDUCTIONS, "batchmean"))
    log_target = arguments.flag("kl_div", "log_target", log_target)
    return apply(_KL, {"input": input, "target": target}, reduction=reduction, log_target=log_target)
