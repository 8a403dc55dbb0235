"""Further losses with one term per element. Their operands broadcast."""

import torch
from torch import Tensor

from opconform.ops import arguments
from opconform.ops.autograd import Operator, apply
from opconform.ops.binary_losses import softplus
from opconform.ops.families import Kernel
from opconform.ops.losses import REDUCTIONS, apply_loss, elementwise_loss


def _of_difference(name: str, terms: Kernel, slope: Kernel) -> Operator:
    return elementwise_loss(
        name,
        lambda x, y, width: terms((x - y).abs(), width),
        [lambda x, y, width: slope(x - y, width), lambda x, y, width: slope(y - x, width)],
    )


def _smooth_l1(size: Tensor, beta: float) -> Tensor:
    return torch.where(size < beta, size * (size / beta) / 2, size - beta / 2)


def _huber(size: Tensor, delta: float) -> Tensor:
    return torch.where(size < delta, size * size / 2, delta * (size - delta / 2))


def _kl(x: Tensor, y: Tensor, log_target: bool) -> Tensor:
    share, log_share = (y.exp(), y) if log_target else (y, y.log())
    return torch.where(share == 0, 0, share * (log_share - x))


def _kl_by_target(x: Tensor, y: Tensor, log_target: bool) -> Tensor:
    return _kl(x, y, log_target) + y.exp() if log_target else y.log() + 1 - x


def _hinge_embedding(x: Tensor, y: Tensor, margin: float) -> Tensor:
    return torch.where(y != -1, x, 0) + torch.where(y != 1, (margin - x).clamp_min(0), 0)


def _hinge_embedding_by_input(x: Tensor, y: Tensor, margin: float) -> Tensor:
    return (y != -1).to(x.dtype) - ((y != 1) & (x <= margin)).to(x.dtype)


_SMOOTH_L1 = _of_difference(
    "smooth_l1_loss", _smooth_l1, lambda gap, beta: (gap / beta).clamp(-1, 1) if beta else gap.sign()
)
_HUBER = _of_difference("huber_loss", _huber, lambda gap, delta: gap.clamp(-delta, delta))
_KL = elementwise_loss(
    "kl_div", _kl, [lambda x, y, log_target: -(y.exp() if log_target else y), _kl_by_target]
)
_HINGE_EMBEDDING = elementwise_loss(
    "hinge_embedding_loss",
    _hinge_embedding,
    [_hinge_embedding_by_input, lambda x, y, margin: torch.zeros_like(y)],
)
_SOFT_MARGIN = elementwise_loss(
    "soft_margin_loss",
    lambda x, y: softplus(-y * x),
    [lambda x, y: -y * (-y * x).sigmoid(), lambda x, y: -x * (-y * x).sigmoid()],
)


def smooth_l1_loss(input: Tensor, target: Tensor, reduction: str = "mean", beta: float = 1.0) -> Tensor:
    """With d = |input - target|: d ** 2 / (2 beta) below beta, else d - beta / 2."""
    beta = arguments.number("smooth_l1_loss", "beta", beta, 0)
    return apply_loss(_SMOOTH_L1, {"input": input, "target": target}, reduction, width=beta)


def huber_loss(input: Tensor, target: Tensor, reduction: str = "mean", delta: float = 1.0) -> Tensor:
    """With d = |input - target|: d ** 2 / 2 below delta, else delta (d - delta / 2)."""
    if arguments.number("huber_loss", "delta", delta) <= 0:
        raise ValueError(f"huber_loss: delta must be positive, got {delta!r}")
    return apply_loss(_HUBER, {"input": input, "target": target}, reduction, width=float(delta))


def kl_div(input: Tensor, target: Tensor, reduction: str = "mean", log_target: bool = False) -> Tensor:
    """target (log(target) - input), or 0 where target is 0. "batchmean" is the sum over the batch size."""
    arguments.choice("kl_div", "reduction", reduction, (*REDUCTIONS, "batchmean"))
    log_target = arguments.flag("kl_div", "log_target", log_target)
    return apply(_KL, {"input": input, "target": target}, reduction=reduction, log_target=log_target)


def hinge_embedding_loss(
    input: Tensor, target: Tensor, margin: float = 1.0, reduction: str = "mean"
) -> Tensor:
    """input where target is 1, and max(0, margin - input) where it is -1."""
    margin = arguments.number("hinge_embedding_loss", "margin", margin)
    return apply_loss(_HINGE_EMBEDDING, {"input": input, "target": target}, reduction, margin=margin)


def soft_margin_loss(input: Tensor, target: Tensor, reduction: str = "mean") -> Tensor:
    """log(1 + exp(-target * input)), without overflow."""
    return apply_loss(_SOFT_MARGIN, {"input": input, "target": target}, reduction)
