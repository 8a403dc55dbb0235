"""References for the robust, hinge and divergence losses."""

from typing import Any

import numpy as np

from opconform.reference.dtypes import Array, FloatFormat
from opconform.reference.layers.parts import (
    as_passed,
    blur,
    is_rounding,
    p_norm,
    p_norm_kinks,
    require,
    torch_p_norm,
    unless_overflowed,
    with_gradient,
    within_rounding,
)
from opconform.reference.lazy import torch
from opconform.reference.losses import class_axis, classes_last, reduced, weighted
from opconform.reference.record import Arguments, Reference
from opconform.reference.scans import log_softmax, torch_log_softmax

_GUARD = 1e-12  # added to each squared norm in cosine_embedding_loss
_LARGEST_GUARD = 1e-11


def _huber(input: Array, target: Array, reduction: str = "mean", delta: float = 1.0) -> Any:
    size = np.abs(input - target)
    return reduced(np.where(size < delta, size**2 / 2, delta * (size - delta / 2)), reduction)


def _torch_huber(input: Any, target: Any, reduction: str, delta: float) -> Any:
    gap = input - target
    inside = gap.abs() < delta
    losses = torch.where(inside, torch.where(inside, gap, 0.0) ** 2 / 2, delta * (gap.abs() - delta / 2))
    if is_rounding():  # written with a minimum, the backward pass adds delta and takes it off again
        losses = losses + with_gradient(blur(torch.full_like(gap, delta)), torch.where(inside, gap, 0.0))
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


def _soft_cross_entropy(
    input: Array, target: Array, weight: Any = None, label_smoothing: float = 0.0, reduction: str = "mean"
) -> Any:
    logs = log_softmax(classes_last(input))
    require(input.shape == target.shape, "a target of the input's shape")
    require(weight is None or weight.shape == logs.shape[-1:], "a weight for each class")
    shares = (1 - label_smoothing) * classes_last(target) + label_smoothing / logs.shape[-1]
    return reduced(-np.sum(weighted(shares, weight) * logs, -1), reduction)


def _torch_soft_cross_entropy(
    input: Any, target: Any, weight: Any, label_smoothing: float, reduction: str
) -> Any:
    logits, shares = (x.movedim(min(input.ndim - 1, 1), -1) for x in (input, target))
    shares = (1 - label_smoothing) * shares + label_smoothing / logits.shape[-1]
    return reduced(-(weighted(shares, weight) * torch_log_softmax(logits)).sum(-1), reduction)


def _labelled_scores(input: Array, target: Array) -> tuple[Array, Array]:
    """Each row's score of its label, and a mask of the other classes."""
    require(input.shape[:-1] == target.shape, "a label for each row")
    require(np.all((target >= 0) & (target < input.shape[-1])), "labels among the classes")
    return np.take_along_axis(input, target[..., None], -1), np.arange(input.shape[-1]) != target[..., None]


def _multi_margin(
    input: Array, target: Array, p: int = 1, margin: float = 1.0, weight: Any = None, reduction: str = "mean"
) -> Any:
    require(weight is None or weight.shape == input.shape[-1:], "a weight for each class")
    score, others = _labelled_scores(input, target)
    losses = np.where(others, np.maximum(margin - (score - input), 0) ** p, 0).mean(-1)
    return reduced(losses if weight is None else losses * weight[target], reduction)


def _torch_multi_margin(input: Any, target: Any, p: int, margin: float, weight: Any, reduction: str) -> Any:
    labels = target[..., None]
    terms = (margin - input.gather(-1, labels) + input).clamp(min=0) ** p
    if is_rounding():  # some sum over every class, and take the label's term off again
        total = terms.sum(-1) - margin**p
    else:
        total = torch.where(torch.arange(input.shape[-1]) != labels, terms, 0.0).sum(-1)
    losses = total / input.shape[-1]
    return reduced(losses if weight is None else losses * weight[target], reduction)


def _multi_margin_kinks(arguments: Arguments, precision: FloatFormat) -> dict[str, Array]:
    input, margin = arguments["input"], arguments["margin"]
    score, others = _labelled_scores(input, arguments["target"])
    near = others & within_rounding(margin - (score - input), np.abs(score) + abs(margin), 0, precision)
    return {"input": np.where(others, near, near.any(-1, keepdims=True))} if arguments["p"] == 1 else {}


def _cosines(input1: Array, input2: Array, guard: float = _GUARD) -> Any:
    return np.vecdot(input1, input2) / np.sqrt(
        (np.vecdot(input1, input1) + guard) * (np.vecdot(input2, input2) + guard)
    )


def _cosine_embedding(
    input1: Array, input2: Array, target: Array, margin: float = 0.0, reduction: str = "mean"
) -> Any:
    require(input1.shape[:-1] == target.shape, "a label for each row")
    cosines = _cosines(input1, input2)
    return reduced(np.where(target == 1, 1 - cosines, np.maximum(cosines - margin, 0)), reduction)


def _torch_cosine_embedding(input1: Any, input2: Any, target: Any, margin: float, reduction: str) -> Any:
    def length(x: Any) -> Any:
        zero = (x == 0).all(-1)
        squares = torch.where(zero, 1.0, (x * x).sum(-1))
        # No library documents its guard against a zero vector, so the bound spans those from none up.
        guarded = squares / (1 + _LARGEST_GUARD / squares) if is_rounding() else squares + _GUARD
        return torch.where(zero, _GUARD**0.5, guarded.sqrt())

    cosines = (input1 * input2).sum(-1) / unless_overflowed(length(input1) * length(input2))
    return reduced(torch.where(target == 1, 1 - cosines, (cosines - margin).clamp(min=0)), reduction)


def _clear_of_the_guard(arguments: Arguments, precision: FloatFormat) -> bool:
    squares = np.array([np.vecdot(arguments[name], arguments[name]) for name in ("input1", "input2")])
    return not np.any((squares > 0) & (squares < 10 * _LARGEST_GUARD))


def _cosine_embedding_kinks(arguments: Arguments, precision: FloatFormat) -> dict[str, Array]:
    first, second = arguments["input1"], arguments["input2"]
    guarded, plain = (_cosines(first, second, guard) - arguments["margin"] for guard in (_LARGEST_GUARD, 0))
    near = within_rounding(guarded, np.ones(()), first.shape[-1], precision) | (guarded * plain < 0)
    near = (near & (arguments["target"] == -1)) | np.isnan(plain)
    return dict.fromkeys(("input1", "input2"), near[..., None])


def _distance(x: Any, y: Any, p: float, eps: float, eps_in_sum: bool) -> Any:
    norm: Any = p_norm if isinstance(x, np.ndarray) else torch_p_norm
    distance = ((abs(x - y) ** p).sum(-1) + eps) ** (1 / p) if eps_in_sum else norm(x - y + eps, p)
    return distance if isinstance(x, np.ndarray) else unless_overflowed(distance)


def _triplet(
    anchor: Array,
    positive: Array,
    negative: Array,
    margin: float = 1.0,
    p: float = 2.0,
    eps: float = 1e-6,
    swap: bool = False,
    reduction: str = "mean",
    *,
    eps_in_sum: bool = False,
) -> Any:
    near, far = (_distance(anchor, other, p, eps, eps_in_sum) for other in (positive, negative))
    if swap:
        far = np.minimum(far, _distance(positive, negative, p, eps, eps_in_sum))
    return reduced(np.maximum(margin + (near - far), 0), reduction)


def _torch_triplet(
    anchor: Any,
    positive: Any,
    negative: Any,
    margin: float,
    swap: bool,
    reduction: str,
    p: float,
    eps: float,
    eps_in_sum: bool = False,
) -> Any:
    eps = as_passed(eps)
    near, far = (_distance(anchor, other, p, eps, eps_in_sum) for other in (positive, negative))
    if swap:
        far = torch.minimum(far, _distance(positive, negative, p, eps, eps_in_sum))
    return reduced((margin + near - far).clamp(min=0), reduction)


def _triplet_kinks(arguments: Arguments, precision: FloatFormat) -> dict[str, Array]:
    names, p, eps = ("anchor", "positive", "negative"), arguments["p"], arguments["eps"]
    in_sum, swap = arguments.get("eps_in_sum", False), arguments["swap"]
    pairs = [
        (arguments[names[i]], arguments[names[j]]) for i, j in ((0, 1), (0, 2), (1, 2) if swap else (0, 2))
    ]
    near, far, other = (_distance(x, y, p, eps, in_sum) for x, y in pairs)
    size, terms = near + far + arguments["margin"], pairs[0][0].shape[-1]
    rows = within_rounding(arguments["margin"] + near - np.minimum(far, other), size, terms, precision)
    rows = rows | (swap & within_rounding(far - other, far + other, terms, precision))
    elements = [p_norm_kinks(x - y + (0 if in_sum else eps), p, precision) for x, y in pairs]
    return dict.fromkeys(names, rows[..., None] | np.any(elements, 0))


_PAIR = ("input", "target")
REFERENCES = {
    "smooth_l1_loss": Reference(_smooth_l1, _torch_smooth_l1, _PAIR, kinks=True),
    "huber_loss": Reference(_huber, _torch_huber, _PAIR),
    "kl_div": Reference(_kl_div, _torch_kl_div, ("input",)),
    "hinge_embedding_loss": Reference(_hinge_embedding, _torch_hinge_embedding, ("input",), kinks=True),
    "soft_margin_loss": Reference(_soft_margin, _torch_soft_margin, ("input",)),
    "soft_cross_entropy": Reference(
        _soft_cross_entropy, _torch_soft_cross_entropy, ("input",), along=class_axis
    ),
    "multi_margin_loss": Reference(
        _multi_margin, _torch_multi_margin, ("input",), along=class_axis, near_kink=_multi_margin_kinks
    ),
    "cosine_embedding_loss": Reference(
        _cosine_embedding,
        _torch_cosine_embedding,
        ("input1", "input2"),
        along=lambda _: -1,
        near_kink=_cosine_embedding_kinks,
        in_range=_clear_of_the_guard,
    ),
    "triplet_margin_loss": Reference(
        _triplet,
        _torch_triplet,
        ("anchor", "positive", "negative"),
        along=lambda _: -1,
        near_kink=_triplet_kinks,
    ),
}
