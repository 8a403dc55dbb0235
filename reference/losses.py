"""References for the losses."""

import math
from typing import Any

import numpy as np

from opconform.reference.dtypes import Array
from opconform.reference.lazy import torch
from opconform.reference.record import Arguments, Reference
from opconform.reference.scans import log_softmax, torch_log_softmax


def reduced(losses: Any, reduction: str, total_weight: Any = None, mean_of_nothing: Any = None) -> Any:
    if reduction == "none":
        return losses
    if reduction == "sum":
        return losses.sum()
    if reduction != "mean":
        raise ValueError(f"unknown reduction {reduction!r}")
    if mean_of_nothing is not None:
        return losses.sum() + mean_of_nothing
    return losses.sum() / (math.prod(losses.shape) if total_weight is None else total_weight)


def weighted(losses: Any, weight: Any) -> Any:
    return losses if weight is None else losses * weight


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


def class_axis(arguments: Arguments) -> int:
    return min(int(arguments["input"].ndim) - 1, 1)


def classes_last(input: Array) -> Array:
    return np.moveaxis(input, min(input.ndim - 1, 1), -1)


def _label_loss(
    logs: Array, target: Array, weight: Any, ignore_index: int, smoothing: float, reduction: str, nothing: Any
) -> Any:
    classes, counted = logs.shape[-1], target != ignore_index
    labels = np.where(counted, target, 0)
    if logs.shape[:-1] != target.shape or np.any((labels < 0) | (labels >= classes)):
        raise ValueError("the labels do not fit the input")
    weight = np.ones(classes) if weight is None else weight.reshape(classes)
    losses = -np.take_along_axis(logs, labels[..., None], -1)[..., 0] * weight[labels]
    if smoothing:
        losses = (1 - smoothing) * losses - smoothing * (logs * weight).mean(-1)
    return reduced(np.where(counted, losses, 0), reduction, np.sum(weight[labels] * counted), nothing)


def _nll_loss(
    input: Array,
    target: Array,
    weight: Any = None,
    ignore_index: int = -100,
    reduction: str = "mean",
    *,
    mean_of_nothing: Any = None,
) -> Any:
    return _label_loss(classes_last(input), target, weight, ignore_index, 0, reduction, mean_of_nothing)


def _cross_entropy(
    input: Array,
    target: Array,
    weight: Any = None,
    ignore_index: int = -100,
    label_smoothing: float = 0.0,
    reduction: str = "mean",
    *,
    mean_of_nothing: Any = None,
) -> Any:
    logs = log_softmax(classes_last(input))
    return _label_loss(logs, target, weight, ignore_index, label_smoothing, reduction, mean_of_nothing)


def _torch_nll_loss(
    input: Any,
    target: Any,
    weight: Any,
    ignore_index: int,
    reduction: str,
    label_smoothing: float = 0.0,
    mean_of_nothing: Any = None,
) -> Any:
    logs, counted = input.movedim(min(input.ndim - 1, 1), -1), target != ignore_index
    labels = torch.where(counted, target, 0)[..., None]
    weight = logs.new_ones(logs.shape[-1]) if weight is None else weight
    losses = -(logs * weight).gather(-1, labels)[..., 0]
    if label_smoothing:
        losses = (1 - label_smoothing) * losses - label_smoothing * (logs * weight).sum(-1) / logs.shape[-1]
    total_weight = torch.where(counted, weight[labels][..., 0], 0.0).sum()
    return reduced(torch.where(counted, losses, 0.0), reduction, total_weight, mean_of_nothing)


def _torch_cross_entropy(input: Any, **options: Any) -> Any:
    axis = min(input.ndim - 1, 1)
    return _torch_nll_loss(torch_log_softmax(input.movedim(axis, -1)).movedim(-1, axis), **options)


REFERENCES = {
    "l1_loss": Reference(
        _l1_loss,
        lambda input, target, reduction: reduced((input - target).abs(), reduction),
        ("input", "target"),
        kinks=True,
    ),
    "mse_loss": Reference(
        _mse_loss,
        lambda input, target, reduction: reduced((input - target) ** 2, reduction),
        ("input", "target"),
    ),
    "binary_cross_entropy": Reference(_bce, _torch_bce, ("input",)),
    "binary_cross_entropy_with_logits": Reference(_bce_with_logits, _torch_bce_with_logits, ("input",)),
    "margin_ranking_loss": Reference(
        _margin_ranking_loss, _torch_margin_ranking_loss, ("input1", "input2"), kinks=True
    ),
    "nll_loss": Reference(_nll_loss, _torch_nll_loss, ("input",), along=class_axis, masks=True),
    "cross_entropy": Reference(
        _cross_entropy, _torch_cross_entropy, ("input",), along=class_axis, masks=True
    ),
    "sigmoid_focal_loss": Reference(_focal_loss, _torch_focal_loss, ("input",)),
}
