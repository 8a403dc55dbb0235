"""Losses that ask for a margin, with one term per element (their operands broadcast) or per row."""

from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from opconform.ops import arguments
from opconform.ops.autograd import Gradients
from opconform.ops.elementwise.activations import expit, log1p_exp
from opconform.ops.losses.classes import class_terms_shape
from opconform.ops.losses.terms import apply_loss, elementwise_loss, rowwise_loss
from opconform.ops.rows import Kernel, inner_products, norm, norm_slope
from opconform.ops.shapes import Shape, broadcast_shape, unbroadcast

_GUARD = 1e-6  # its square is added to each squared norm, so that a zero vector has a cosine


def _shortfall(first: Tensor, second: Tensor, target: Tensor, *, margin: float) -> Tensor:
    return margin - target * (first - second)


def _hinge_slope(slope: Kernel) -> Kernel:
    return lambda *inputs, margin: torch.where(_shortfall(*inputs, margin=margin) >= 0, slope(*inputs), 0)


def _hinge_embedding(x: Tensor, y: Tensor, margin: float) -> Tensor:
    return torch.where(y != -1, x, 0) + torch.where(y != 1, (margin - x).clamp_min(0), 0)


def _hinge_embedding_by_input(x: Tensor, y: Tensor, margin: float) -> Tensor:
    return (y != -1).to(x.dtype) - ((y != 1) & (x <= margin)).to(x.dtype)


def _one_per_row(input: Shape, target: Shape, weight: Shape | None = None) -> Shape:
    if len(input) not in (1, 2):
        raise ValueError(f"input must be a row or a batch of rows, got shape {list(input)}")
    return class_terms_shape(input, target, weight)


def _shortfalls(
    x: Tensor, target: Tensor, weight: Tensor | None, margin: float
) -> tuple[Tensor, Tensor, Tensor]:
    """A mask of the labels, each other class's shortfall, and each row's weight."""
    chosen = target.unsqueeze(-1) == torch.arange(x.shape[-1], device=x.device)
    score = torch.where(chosen, x, 0).sum(-1, keepdim=True)
    scale = torch.ones_like(score) if weight is None else torch.where(chosen, weight, 0).sum(-1, keepdim=True)
    return chosen, (margin - (score - x)).clamp_min(0).masked_fill(chosen, 0), scale


def _multi_margin(x: Tensor, target: Tensor, weight: Tensor | None, *, p: int, margin: float) -> Tensor:
    invalid = (target < 0) | (target >= x.shape[-1])
    arguments.refuse_elements(invalid, target, "multi_margin_loss: target must be a class index")
    _, shortfalls, scale = _shortfalls(x, target, weight, margin)
    return (shortfalls.pow(p) * scale).sum(-1) / x.shape[-1]


def _multi_margin_gradients(
    grad: Tensor, x: Tensor, target: Tensor, weight: Tensor | None, *, p: int, margin: float
) -> Gradients:
    chosen, shortfalls, scale = _shortfalls(x, target, weight, margin)
    grad = grad / x.shape[-1]
    pushes = grad * scale * (shortfalls.sign() if p == 1 else 2 * shortfalls)
    by_weight = torch.where(chosen, grad * shortfalls.pow(p).sum(-1, keepdim=True), 0)
    return (
        torch.where(chosen, -pushes.sum(-1, keepdim=True), pushes),
        None,
        unbroadcast(by_weight, x.shape[-1:]),
    )


def _cosine_embedding_shape(input1: Shape, input2: Shape, target: Shape) -> Shape:
    if input1 != input2:
        raise ValueError(f"input2 has shape {list(input2)}, but input1 has shape {list(input1)}")
    return _one_per_row(input1, target)


def _direction(x: Tensor) -> tuple[Tensor, Tensor]:
    length = norm(x)
    length = torch.hypot(length, torch.full_like(length, _GUARD))
    return x / length, length


def _cosine_embedding(x1: Tensor, x2: Tensor, target: Tensor, *, margin: float) -> Tensor:
    cosine = (_direction(x1)[0] * _direction(x2)[0]).sum(-1)
    return torch.where(target == 1, 1 - cosine, torch.where(target == -1, (cosine - margin).clamp_min(0), 0))


def _cosine_embedding_gradients(
    grad: Tensor, x1: Tensor, x2: Tensor, target: Tensor, *, margin: float
) -> Gradients:
    (unit1, length1), (unit2, length2) = _direction(x1), _direction(x2)
    cosine, label = inner_products(unit1, unit2), target.unsqueeze(-1)
    pull = torch.where(label == 1, -grad, torch.where((label == -1) & (cosine >= margin), grad, 0))
    return (
        pull * (unit2 - cosine * unit1) / length1,
        pull * (unit1 - cosine * unit2) / length2,
        torch.zeros_like(target),
    )


def _triplet_shape(*shapes: Shape) -> Shape:
    if not shapes[0] or any(len(shape) != len(shapes[0]) for shape in shapes):
        raise ValueError(
            f"inputs need one rank, of at least 1, got shapes {[list(shape) for shape in shapes]}"
        )
    return broadcast_shape(*shapes)[:-1]


def _triplet_sides(
    inputs: Sequence[Tensor], p: float, eps: float, swap: bool
) -> tuple[Tensor, Tensor, Tensor]:
    """The vectors to the positive and to the negative, and where the latter starts from the positive."""
    shape = broadcast_shape(*[tuple(x.shape) for x in inputs])
    anchor, positive, negative = [x.expand(shape) for x in inputs]
    near, far = anchor - positive + eps, anchor - negative + eps
    if not swap:
        return near, far, far.new_zeros((), dtype=torch.bool)
    other = positive - negative + eps
    swapped = norm(other, p) < norm(far, p)
    return near, torch.where(swapped, other, far), swapped


def _triplet(*inputs: Tensor, margin: float, p: float, **options: Any) -> Tensor:
    near, far, _ = _triplet_sides(inputs, p, **options)
    return (margin + (norm(near, p) - norm(far, p))).clamp_min(0).squeeze(-1)


def _triplet_gradients(grad: Tensor, *inputs: Tensor, margin: float, p: float, **options: Any) -> Gradients:
    near, far, swapped = _triplet_sides(inputs, p, **options)
    near_length, far_length = norm(near, p), norm(far, p)
    grad = torch.where(margin + (near_length - far_length) >= 0, grad, 0)
    pull, push = grad * norm_slope(near, near_length, p), grad * norm_slope(far, far_length, p)
    gradients = (pull - torch.where(swapped, 0, push), -pull - torch.where(swapped, push, 0), push)
    return [unbroadcast(gradient, x.shape) for gradient, x in zip(gradients, inputs, strict=True)]


_MARGIN_RANKING = elementwise_loss(
    "margin_ranking_loss",
    lambda *inputs, margin: _shortfall(*inputs, margin=margin).clamp_min(0),
    [
        _hinge_slope(lambda first, second, target: -target),
        _hinge_slope(lambda first, second, target: target),
        _hinge_slope(lambda first, second, target: second - first),
    ],
)
_HINGE_EMBEDDING = elementwise_loss(
    "hinge_embedding_loss",
    _hinge_embedding,
    [_hinge_embedding_by_input, lambda x, y, margin: torch.zeros_like(y)],
)
_SOFT_MARGIN = elementwise_loss(
    "soft_margin_loss",
    lambda x, y: log1p_exp(-y * x),
    [lambda x, y: -y * expit(-y * x), lambda x, y: -x * expit(-y * x)],
)
_MULTI_MARGIN = rowwise_loss(
    "multi_margin_loss",
    _one_per_row,
    _multi_margin,
    _multi_margin_gradients,
    optional=("weight",),
    indices=("target",),
)
_COSINE_EMBEDDING = rowwise_loss(
    "cosine_embedding_loss", _cosine_embedding_shape, _cosine_embedding, _cosine_embedding_gradients
)
_TRIPLET = rowwise_loss("triplet_margin_loss", _triplet_shape, _triplet, _triplet_gradients)


def margin_ranking_loss(
    input1: Tensor, input2: Tensor, target: Tensor, margin: float = 0.0, reduction: str = "mean"
) -> Tensor:
    """max(0, margin - target * (input1 - input2)). The operands broadcast."""
    margin = arguments.number("margin_ranking_loss", "margin", margin)
    return apply_loss(
        _MARGIN_RANKING, {"input1": input1, "input2": input2, "target": target}, reduction, margin=margin
    )


def hinge_embedding_loss(
    input: Tensor, target: Tensor, margin: float = 1.0, reduction: str = "mean"
) -> Tensor:
    """input where target is 1, and max(0, margin - input) where it is -1."""
    margin = arguments.number("hinge_embedding_loss", "margin", margin)
    return apply_loss(_HINGE_EMBEDDING, {"input": input, "target": target}, reduction, margin=margin)


def soft_margin_loss(input: Tensor, target: Tensor, reduction: str = "mean") -> Tensor:
    """log(1 + exp(-target * input)), without overflow."""
    return apply_loss(_SOFT_MARGIN, {"input": input, "target": target}, reduction)


def multi_margin_loss(
    input: Tensor,
    target: Tensor,
    p: int = 1,
    margin: float = 1.0,
    weight: Tensor | None = None,
    reduction: str = "mean",
) -> Tensor:
    """The sum of max(0, margin - input[target] + input[other]) ** p, times weight[target], over C."""
    name = _MULTI_MARGIN.name
    if arguments.integer(name, "p", p) not in (1, 2):
        raise ValueError(f"{name}: p must be 1 or 2, got {p}")
    inputs = {"input": input, "target": target, "weight": weight}
    return apply_loss(_MULTI_MARGIN, inputs, reduction, p=p, margin=arguments.number(name, "margin", margin))


def cosine_embedding_loss(
    input1: Tensor, input2: Tensor, target: Tensor, margin: float = 0.0, reduction: str = "mean"
) -> Tensor:
    """1 - cosine where target is 1, and max(0, cosine - margin) where it is -1."""
    margin = arguments.number(_COSINE_EMBEDDING.name, "margin", margin)
    return apply_loss(
        _COSINE_EMBEDDING, {"input1": input1, "input2": input2, "target": target}, reduction, margin=margin
    )


def triplet_margin_loss(
    anchor: Tensor,
    positive: Tensor,
    negative: Tensor,
    margin: float = 1.0,
    p: float = 2.0,
    eps: float = 1e-6,
    swap: bool = False,
    reduction: str = "mean",
) -> Tensor:
    """max(0, margin + d(anchor, positive) - d(anchor, negative)), with d the p-norm of x - y + eps."""
    name = _TRIPLET.name
    return apply_loss(
        _TRIPLET,
        {"anchor": anchor, "positive": positive, "negative": negative},
        reduction,
        margin=arguments.number(name, "margin", margin),
        p=arguments.number(name, "p", p, 0),
        eps=arguments.number(name, "eps", eps),
        swap=arguments.flag(name, "swap", swap),
    )
