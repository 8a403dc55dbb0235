"""The families of losses with one term per element or per row, and those that compare plain values."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from opconform.ops import arguments
from opconform.ops.autograd import Gradients, Operator, apply
from opconform.ops.dtypes import floating_only
from opconform.ops.families import Kernel
from opconform.ops.shapes import Shape, broadcast_shape, unbroadcast

REDUCTIONS = ("none", "sum", "mean")


def _divisor(shape: Shape, reduction: str) -> int:
    return math.prod(shape[:1] if reduction == "batchmean" else shape)


def reduced(losses: Tensor, reduction: str) -> Tensor:
    if reduction == "none":
        return losses
    total = losses.reshape(-1).sum(0)
    return total if reduction == "sum" else total / _divisor(losses.shape, reduction)


def spread(grad: Tensor, shape: Shape, reduction: str) -> Tensor:
    """The gradient of `reduced`, for losses of this shape."""
    grad = grad.expand(shape)
    return grad if reduction in ("none", "sum") else grad / _divisor(shape, reduction)


def rowwise_loss(
    name: str,
    terms_shape: Callable[..., Shape],
    terms: Kernel,
    gradients: Callable[..., Gradients],
    *,
    optional: tuple[str, ...] = (),
    indices: tuple[str, ...] = (),
) -> Operator:
    """terms(*inputs) is the unreduced loss; gradients(grad, *inputs) gets a last axis of 1 in `grad`."""

    def backward(
        grad: Tensor, wanted: Sequence[bool], *inputs: Tensor | None, reduction: str, **options: Any
    ) -> Gradients:
        grad = spread(grad, terms_shape(*[None if x is None else tuple(x.shape) for x in inputs]), reduction)
        return gradients(grad.unsqueeze(-1), *inputs, **options)

    return _loss(name, terms_shape, terms, backward, optional=optional, indices=indices)


def _loss(
    name: str,
    terms_shape: Callable[..., Shape],
    terms: Kernel,
    backward: Callable[..., Gradients],
    **facts: Any,
) -> Operator:
    def shape_rule(*shapes: Shape | None, reduction: str, **options: Any) -> Shape:
        shape = terms_shape(*shapes)
        return shape if reduction == "none" else ()

    def forward(*inputs: Tensor | None, reduction: str, **options: Any) -> Tensor:
        return reduced(terms(*inputs, **options), reduction)

    return Operator(name, shape_rule, forward, backward, floating_only, **facts)


def elementwise_loss(
    name: str,
    terms: Kernel,
    slopes: Sequence[Kernel],
    *,
    terms_shape: Callable[..., Shape] = broadcast_shape,
    optional: tuple[str, ...] = (),
    twice_differentiable: bool = False,
) -> Operator:
    """terms(*inputs) is the unreduced loss; slopes[i](*inputs) is its derivative by input i."""

    def backward(
        grad: Tensor, wanted: Sequence[bool], *inputs: Tensor | None, reduction: str, **options: Any
    ) -> Gradients:
        grad = spread(grad, terms_shape(*[None if x is None else tuple(x.shape) for x in inputs]), reduction)
        return [
            unbroadcast(grad * slope(*inputs, **options), x.shape) if is_wanted and x is not None else None
            for x, slope, is_wanted in zip(inputs, slopes, wanted, strict=True)
        ]

    return _loss(
        name, terms_shape, terms, backward, optional=optional, twice_differentiable=twice_differentiable
    )


def apply_loss(
    operator: Operator, inputs: dict[str, Tensor | None], reduction: str, **options: Any
) -> Tensor:
    arguments.choice(operator.name, "reduction", reduction, REDUCTIONS)
    return apply(operator, inputs, reduction=reduction, **options)


def _shortfall(first: Tensor, second: Tensor, target: Tensor, *, margin: float) -> Tensor:
    return margin - target * (first - second)


def _hinge_slope(slope: Kernel) -> Kernel:
    return lambda *inputs, margin: torch.where(_shortfall(*inputs, margin=margin) >= 0, slope(*inputs), 0)


_L1 = elementwise_loss(
    "l1_loss", lambda x, y: (x - y).abs(), [lambda x, y: (x - y).sign(), lambda x, y: (y - x).sign()]
)
_MSE = elementwise_loss(
    "mse_loss",
    lambda x, y: (x - y).square(),
    [lambda x, y: 2 * (x - y), lambda x, y: 2 * (y - x)],
    twice_differentiable=True,
)
_MARGIN_RANKING = elementwise_loss(
    "margin_ranking_loss",
    lambda *inputs, margin: _shortfall(*inputs, margin=margin).clamp_min(0),
    [
        _hinge_slope(lambda first, second, target: -target),
        _hinge_slope(lambda first, second, target: target),
        _hinge_slope(lambda first, second, target: second - first),
    ],
)


def l1_loss(input: Tensor, target: Tensor, reduction: str = "mean") -> Tensor:
    """|input - target|. The operands broadcast."""
    return apply_loss(_L1, {"input": input, "target": target}, reduction)


def mse_loss(input: Tensor, target: Tensor, reduction: str = "mean") -> Tensor:
    """(input - target) ** 2. The operands broadcast."""
    return apply_loss(_MSE, {"input": input, "target": target}, reduction)


def margin_ranking_loss(
    input1: Tensor, input2: Tensor, target: Tensor, margin: float = 0.0, reduction: str = "mean"
) -> Tensor:
    """max(0, margin - target * (input1 - input2)). The operands broadcast."""
    margin = arguments.number("margin_ranking_loss", "margin", margin)
    return apply_loss(
        _MARGIN_RANKING, {"input1": input1, "input2": input2, "target": target}, reduction, margin=margin
    )
