"""Formulas for the losses over class scores."""

from typing import Any

import numpy as np

from opconform.reference.dtypes import Array, FloatFormat
from opconform.reference.formula import Formula, Function
from opconform.reference.formulas.parts import reduced, require, weighted, within_rounding
from opconform.reference.formulas.scans.running import log_softmax, torch_log_softmax
from opconform.reference.lazy import torch
from opconform.reference.record import Arguments


def class_axis(arguments: Arguments) -> int:
    return min(int(arguments["input"].ndim) - 1, 1)


def classes_last(input: Array) -> Array:
    return np.moveaxis(input, min(input.ndim - 1, 1), -1)


def _label_loss(
    logs: Array,
    target: Array,
    weight: Any,
    ignore_index: int,
    smoothing: float,
    reduction: str,
    nothing: Any,
    weighs_rows: bool = False,
) -> Any:
    classes, counted = logs.shape[-1], target != ignore_index
    labels = np.where(counted, target, 0)
    if logs.shape[:-1] != target.shape or np.any((labels < 0) | (labels >= classes)):
        raise ValueError("the labels do not fit the input")
    weight = np.ones(classes) if weight is None else weight.reshape(classes)
    terms, of_rows = logs if weighs_rows else logs * weight, weight[labels]
    losses = -np.take_along_axis(terms, labels[..., None], -1)[..., 0]
    if smoothing:
        losses = (1 - smoothing) * losses - smoothing * terms.mean(-1)
    if weighs_rows:
        of_rows = (1 - smoothing) * of_rows + smoothing * weight.mean()
        losses = losses * of_rows
    return reduced(np.where(counted, losses, 0), reduction, np.sum(of_rows * counted), nothing)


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
    weighs_rows: bool = False,
) -> Any:
    logs = log_softmax(classes_last(input))
    return _label_loss(
        logs, target, weight, ignore_index, label_smoothing, reduction, mean_of_nothing, weighs_rows
    )


def _torch_nll_loss(
    input: Any,
    target: Any,
    weight: Any,
    ignore_index: int,
    reduction: str,
    label_smoothing: float = 0.0,
    mean_of_nothing: Any = None,
    weighs_rows: bool = False,
) -> Any:
    logs, counted = input.movedim(min(input.ndim - 1, 1), -1), target != ignore_index
    labels = torch.where(counted, target, 0)[..., None]
    weight = logs.new_ones(logs.shape[-1]) if weight is None else weight
    terms, of_rows = logs if weighs_rows else logs * weight, weight[labels][..., 0]
    losses = -terms.gather(-1, labels)[..., 0]
    if label_smoothing:
        losses = (1 - label_smoothing) * losses - label_smoothing * terms.sum(-1) / logs.shape[-1]
    if weighs_rows:
        of_rows = (1 - label_smoothing) * of_rows + label_smoothing * weight.mean()
        losses = losses * of_rows
    total_weight = torch.where(counted, of_rows, 0.0).sum()
    return reduced(torch.where(counted, losses, 0.0), reduction, total_weight, mean_of_nothing)


def _torch_cross_entropy(input: Any, logs: Function = torch_log_softmax, **options: Any) -> Any:
    axis = min(input.ndim - 1, 1)
    return _torch_nll_loss(logs(input.movedim(axis, -1)).movedim(-1, axis), **options)


def _soft_cross_entropy(
    input: Array, target: Array, weight: Any = None, label_smoothing: float = 0.0, reduction: str = "mean"
) -> Any:
    logs = log_softmax(classes_last(input))
    require(input.shape == target.shape, "a target of the input's shape")
    require(weight is None or weight.shape == logs.shape[-1:], "a weight for each class")
    shares = (1 - label_smoothing) * classes_last(target) + label_smoothing / logs.shape[-1]
    return reduced(-np.sum(weighted(shares, weight) * logs, -1), reduction)


def _torch_soft_cross_entropy(
    input: Any,
    target: Any,
    weight: Any,
    label_smoothing: float,
    reduction: str,
    logs: Function = torch_log_softmax,
) -> Any:
    logits, shares = (x.movedim(min(input.ndim - 1, 1), -1) for x in (input, target))
    shares = (1 - label_smoothing) * shares + label_smoothing / logits.shape[-1]
    return reduced(-(weighted(shares, weight) * logs(logits)).sum(-1), reduction)


def _labelled_scores(input: Array, target: Array) -> tuple[Array, Array]:
    """Each row's score of its label, and a mask of the other classes."""
    require(input.shape[:-1] == target.shape, "a label for each row")
    require(np.all((target >= 0) & (target < input.shape[-1])), "labels among the classes")
    return np.take_along_axis(input, target[..., None], -1), np.arange(input.shape[-1]) != target[..., None]


def by_label(losses: Any, weight: Any, target: Any, power: int) -> Any:
    """Each row's loss times the weight of its label, to a `power` unless that is 0."""
    return losses if weight is None else losses * (weight**power if power else weight)[target]


def _multi_margin(
    input: Array,
    target: Array,
    p: int = 1,
    margin: float = 1.0,
    weight: Any = None,
    reduction: str = "mean",
    *,
    weight_inside: bool = False,
) -> Any:
    require(weight is None or weight.shape == input.shape[-1:], "a weight for each class")
    score, others = _labelled_scores(input, target)
    losses = np.where(others, np.maximum(margin - (score - input), 0) ** p, 0).mean(-1)
    return reduced(by_label(losses, weight, target, p * weight_inside), reduction)


def _torch_multi_margin(
    input: Any, target: Any, p: int, margin: float, weight: Any, reduction: str, weight_inside: bool = False
) -> Any:
    labels = target[..., None]
    terms = (margin - input.gather(-1, labels) + input).clamp(min=0) ** p
    total = torch.where(torch.arange(input.shape[-1]) != labels, terms, 0.0).sum(-1)
    return reduced(by_label(total / input.shape[-1], weight, target, p * weight_inside), reduction)


def _multi_margin_kinks(arguments: Arguments, precision: FloatFormat) -> dict[str, Array]:
    input, margin = arguments["input"], arguments["margin"]
    score, others = _labelled_scores(input, arguments["target"])
    near = others & within_rounding(margin - (score - input), np.abs(score) + abs(margin), 0, precision)
    return {"input": np.where(others, near, near.any(-1, keepdims=True))} if arguments["p"] == 1 else {}


_WEIGHTED: dict[str, Any] = {
    "differentiable": ("input",),
    "also_differentiable": ("target", "weight"),  # a target only if it holds probabilities
    "along": class_axis,
}
NLL_LOSS = Formula(_nll_loss, _torch_nll_loss, **_WEIGHTED, masks=True)
CROSS_ENTROPY = Formula(_cross_entropy, _torch_cross_entropy, **_WEIGHTED, masks=True)
SOFT_CROSS_ENTROPY = Formula(_soft_cross_entropy, _torch_soft_cross_entropy, **_WEIGHTED)
MULTI_MARGIN_LOSS = Formula(
    _multi_margin,
    _torch_multi_margin,
    **_WEIGHTED,
    near_kink=_multi_margin_kinks,
)
