"""Turn the terms of a loss, one per element or per row, into an op with a `reduction`.

`facts` are further fields of the `Operator`.
"""

import math
from collections.abc import Callable, Sequence
from typing import Any

from torch import Tensor

from opconform.ops import arguments
from opconform.ops.autograd import Gradients, Operator, apply
from opconform.ops.dtypes import floating_only
from opconform.ops.rows import Kernel
from opconform.ops.shapes import Shape, broadcast_shape, unbroadcast

REDUCTIONS = ("none", "sum", "mean")


def weighted(value: Tensor, weight: Tensor | None) -> Tensor:
    return value if weight is None else value * weight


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


def reduced_shape_rule(terms_shape: Callable[..., Shape]) -> Callable[..., Shape]:
    def shape_rule(*shapes: Shape | None, reduction: str, **options: Any) -> Shape:
        shape = terms_shape(*shapes)
        return shape if reduction == "none" else ()

    return shape_rule


def _loss(
    name: str,
    terms_shape: Callable[..., Shape],
    terms: Kernel,
    gradients: Callable[..., Gradients],
    **facts: Any,
) -> Operator:
    def forward(*inputs: Tensor | None, reduction: str, **options: Any) -> Tensor:
        return reduced(terms(*inputs, **options), reduction)

    def backward(
        grad: Tensor, wanted: Sequence[bool], *inputs: Tensor | None, reduction: str, **options: Any
    ) -> Gradients:
        grad = spread(grad, terms_shape(*[None if x is None else tuple(x.shape) for x in inputs]), reduction)
        return gradients(grad, wanted, *inputs, **options)

    return Operator(name, reduced_shape_rule(terms_shape), forward, backward, floating_only, **facts)


def rowwise_loss(
    name: str,
    terms_shape: Callable[..., Shape],
    terms: Kernel,
    gradients: Callable[..., Gradients],
    **facts: Any,
) -> Operator:
    """terms(*inputs) is the unreduced loss; gradients(grad, *inputs) gets a last axis of 1 in `grad`."""

    def by_rows(grad: Tensor, wanted: object, *inputs: Tensor | None, **options: Any) -> Gradients:
        return gradients(grad.unsqueeze(-1), *inputs, **options)

    return _loss(name, terms_shape, terms, by_rows, **facts)


def elementwise_loss(
    name: str,
    terms: Kernel,
    slopes: Sequence[Kernel],
    terms_shape: Callable[..., Shape] = broadcast_shape,
    **facts: Any,
) -> Operator:
    """terms(*inputs) is the unreduced loss; slopes[i](*inputs) is its derivative by input i."""

    def gradients(grad: Tensor, wanted: Sequence[bool], *inputs: Tensor | None, **options: Any) -> Gradients:
        return [
            unbroadcast(grad * slope(*inputs, **options), x.shape) if is_wanted and x is not None else None
            for x, slope, is_wanted in zip(inputs, slopes, wanted, strict=True)
        ]

    return _loss(name, terms_shape, terms, gradients, **facts)


def apply_loss(
    operator: Operator, inputs: dict[str, Tensor | None], reduction: str, **options: Any
) -> Tensor:
    arguments.choice(operator.name, "reduction", reduction, REDUCTIONS)
    return apply(operator, inputs, reduction=reduction, **options)
