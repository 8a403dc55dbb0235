"""Losses for class labels: a weighted sum of each row's log-probabilities."""

from collections.abc import Sequence
from functools import partial

import torch
from torch import Tensor

from opconform.ops import arguments
from opconform.ops.autograd import Gradients, Operator
from opconform.ops.dtypes import floating_only
from opconform.ops.elementwise.pointwise import differentiable
from opconform.ops.losses.terms import apply_loss, reduced, reduced_shape_rule, rowwise_loss, weighted
from opconform.ops.scans.exponentials import log_softmax_gradient, log_softmax_rows
from opconform.ops.shapes import Axes, Shape, fold, reduced_shape, refold, unbroadcast


def _class_axis(shape: Shape) -> Axes:
    return (0,) if len(shape) == 1 else (1,)


def class_terms_shape(input: Shape, target: Shape, weight: Shape | None, soft: bool = False) -> Shape:
    if not input:
        raise ValueError("input needs a class axis, got a 0-D tensor")
    axes = _class_axis(input)
    expected = input if soft else reduced_shape(input, axes)
    if target != expected:
        raise ValueError(f"target has shape {list(target)}, input {list(input)} needs {list(expected)}")
    if weight is not None and weight != (input[axes[0]],):
        raise ValueError(f"weight has shape {list(weight)}, there are {input[axes[0]]} classes")
    return reduced_shape(input, axes)


def _labelled(rows: Tensor, target: Tensor, ignore_index: int) -> tuple[Tensor, Tensor]:
    """Masks of the rows that count, and of the labelled class in each of those."""
    labels = target.unsqueeze(-1)
    counted = labels != ignore_index
    return counted, counted & (labels == torch.arange(rows.shape[-1], device=rows.device))


def _smoothed(values: Tensor, counted: Tensor, chosen: Tensor, smoothing: float) -> Tensor:
    """`values` times the target distribution. It selects, because 0 * -inf would be NaN."""
    picked = torch.where(chosen, values, 0)
    if smoothing == 0:
        return picked
    spread = torch.where(counted, values, 0) * (smoothing / max(chosen.shape[-1], 1))
    return spread if smoothing == 1 else spread + picked * (1 - smoothing)


def _class_totals(chosen: Tensor, dtype: torch.dtype, weight: Tensor | None) -> tuple[Tensor, Tensor]:
    """How often each class is the label, and the labels' total weight."""
    counts = unbroadcast(chosen, chosen.shape[-1:]).to(dtype)
    return counts, (counts if weight is None else torch.where(counts > 0, counts * weight, 0)).sum(0)


def _surprisals(rows: Tensor, from_logits: bool = True) -> Tensor:
    return -(log_softmax_rows(rows) if from_logits and rows.numel() else rows)


def _class_loss(name: str, *, from_logits: bool) -> Operator:
    def forward(
        input: Tensor,
        target: Tensor,
        weight: Tensor | None,
        *,
        reduction: str,
        ignore_index: int,
        smoothing: float,
    ) -> Tensor:
        rows = fold(input, _class_axis(input.shape))
        invalid = ((target < 0) | (target >= rows.shape[-1])) & (target != ignore_index)
        arguments.refuse_elements(invalid, target, f"{name}: target must be a class index or ignore_index")
        counted, chosen = _labelled(rows, target, ignore_index)
        costs = weighted(_surprisals(rows, from_logits), weight)
        losses = _smoothed(costs, counted, chosen, smoothing).sum(-1)
        if reduction == "mean":
            return reduced(losses, "sum") / _class_totals(chosen, rows.dtype, weight)[1]
        return reduced(losses, reduction)

    def backward(
        grad: Tensor,
        wanted: Sequence[bool],
        input: Tensor,
        target: Tensor,
        weight: Tensor | None,
        *,
        reduction: str,
        ignore_index: int,
        smoothing: float,
    ) -> Gradients:
        axes = _class_axis(input.shape)
        rows = fold(input, axes)
        counted, chosen = _labelled(rows, target, ignore_index)
        rows = rows.where(counted, 0) if from_logits else rows  # an ignored row may hold NaN
        grad = grad.unsqueeze(-1)
        if reduction == "mean":
            counts, total_weight = _class_totals(chosen, rows.dtype, weight)
            grad = grad.where(counted, 0) / total_weight  # the mask keeps 0 / 0 out of second derivatives
        input_gradient = weight_gradient = None
        if wanted[0]:
            by_rows = _smoothed(weighted(-grad, weight), counted, chosen, smoothing)
            if from_logits and rows.numel():
                by_rows = log_softmax_gradient(by_rows, rows)
            input_gradient = refold(by_rows, input.shape, axes)
        if wanted[2] and weight is not None:
            surprisals = _surprisals(rows, from_logits).where(counted if smoothing else chosen, 0)
            terms = _smoothed(grad * surprisals, counted, chosen, smoothing)
            weight_gradient = unbroadcast(terms, weight.shape)
            if reduction == "mean":  # the weights are in the denominator too
                weight_gradient = weight_gradient - counts * (weight_gradient * weight).sum(0) / total_weight
        return input_gradient, None, weight_gradient

    shape_rule = reduced_shape_rule(class_terms_shape)
    return Operator(
        name, shape_rule, forward, backward, floating_only, optional=("weight",), indices=("target",)
    )


def _soft_parts(input: Tensor, target: Tensor, smoothing: float) -> tuple[Tensor, Tensor, Tensor]:
    """As rows: the logits, their surprisals and the smoothed target."""
    rows, shares = [fold(x, _class_axis(input.shape)) for x in (input, target)]
    return rows, _surprisals(rows), shares * (1 - smoothing) + smoothing / max(rows.shape[-1], 1)


# A share of 0 costs nothing, even where the surprisal is infinite.
_cost = differentiable(
    lambda share, surprisal: torch.where(share == 0, 0, share * surprisal),
    lambda share, surprisal: surprisal,
    lambda share, surprisal: share,
)


def _soft_terms(input: Tensor, target: Tensor, weight: Tensor | None, *, smoothing: float) -> Tensor:
    _, surprisals, shares = _soft_parts(input, target, smoothing)
    return weighted(_cost(shares, surprisals), weight).sum(-1)


def _soft_gradients(
    grad: Tensor, input: Tensor, target: Tensor, weight: Tensor | None, *, smoothing: float
) -> Gradients:
    axes = _class_axis(input.shape)
    rows, surprisals, shares = _soft_parts(input, target, smoothing)
    by_class = weighted(grad, weight)
    by_rows = log_softmax_gradient(-by_class * shares, rows) if rows.numel() else torch.zeros_like(rows)
    return (
        refold(by_rows, input.shape, axes),
        refold(by_class * surprisals * (1 - smoothing), input.shape, axes),
        None if weight is None else unbroadcast(grad * _cost(shares, surprisals), weight.shape),
    )


_SOFT = rowwise_loss(
    "soft_cross_entropy",
    partial(class_terms_shape, soft=True),
    _soft_terms,
    _soft_gradients,
    optional=("weight",),
)
_NLL = _class_loss("nll_loss", from_logits=False)
_CROSS_ENTROPY = _class_loss("cross_entropy", from_logits=True)


def nll_loss(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    ignore_index: int = -100,
    reduction: str = "mean",
) -> Tensor:
    """Minus each label's log-probability. `input` is (C), (N, C) or (N, C, d1, ...); the mean is weighted."""
    return apply_loss(
        _NLL,
        {"input": input, "target": target, "weight": weight},
        reduction,
        ignore_index=arguments.integer("nll_loss", "ignore_index", ignore_index),
        smoothing=0.0,
    )


def cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    ignore_index: int = -100,
    label_smoothing: float = 0.0,
    reduction: str = "mean",
) -> Tensor:
    """`nll_loss` of log_softmax(input), with `label_smoothing` of each label spread over all classes."""
    floating = isinstance(target, Tensor) and target.is_floating_point()
    if floating and isinstance(input, Tensor) and target.shape == input.shape:
        if ignore_index != -100:
            raise ValueError("cross_entropy: ignore_index does not apply to a target of probabilities")
        return soft_cross_entropy(input, target, weight, label_smoothing, reduction)
    return apply_loss(
        _CROSS_ENTROPY,
        {"input": input, "target": target, "weight": weight},
        reduction,
        ignore_index=arguments.integer("cross_entropy", "ignore_index", ignore_index),
        smoothing=arguments.number("cross_entropy", "label_smoothing", label_smoothing, 0, 1),
    )


def soft_cross_entropy(
    input: Tensor,
    target: Tensor,
    weight: Tensor | None = None,
    label_smoothing: float = 0.0,
    reduction: str = "mean",
) -> Tensor:
    """`cross_entropy` with a probability for each class as its target. The mean is not weighted."""
    smoothing = arguments.number("soft_cross_entropy", "label_smoothing", label_smoothing, 0, 1)
    return apply_loss(
        _SOFT, {"input": input, "target": target, "weight": weight}, reduction, smoothing=smoothing
    )
