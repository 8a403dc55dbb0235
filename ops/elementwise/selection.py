"""Functions of three operands, which pick or blend."""

from dataclasses import replace

import torch
from torch import Tensor

from opconform.ops import arguments
from opconform.ops.autograd import apply
from opconform.ops.dtypes import floating_only, numbers_only, unchanged
from opconform.ops.elementwise.pointwise import Operand, as_tensors, pointwise


def _clip(x: Tensor, low: Tensor | None, high: Tensor | None) -> Tensor:
    raised = x.clone() if low is None else torch.maximum(x, low)
    return raised if high is None else torch.minimum(raised, high)


def _takes_high(x: Tensor, low: Tensor | None, high: Tensor | None) -> Tensor:
    return torch.zeros_like(x, dtype=torch.bool) if high is None else _clip(x, low, None) > high


def _takes_low(x: Tensor, low: Tensor | None, high: Tensor | None) -> Tensor:
    return torch.zeros_like(x, dtype=torch.bool) if low is None else (x < low) & ~_takes_high(x, low, high)


def _lerp(start: Tensor, end: Tensor, weight: Tensor) -> Tensor:
    """From the nearer end, so that both ends are met exactly."""
    span = end - start
    return torch.where(weight < 0.5, start + weight * span, end - (1 - weight) * span)


_WHERE = pointwise(
    "where",
    lambda condition, x, y: torch.where(condition != 0, x, y),
    [
        lambda condition, x, y: 0,
        lambda condition, x, y: condition != 0,
        lambda condition, x, y: condition == 0,
    ],
    unchanged,
)
_CLIP_SLOPES = [lambda *given: ~(_takes_low(*given) | _takes_high(*given)), _takes_low, _takes_high]
_CLIP = replace(pointwise("clip", _clip, _CLIP_SLOPES, numbers_only), optional=("min", "max"))
_LERP = pointwise(
    "lerp",
    _lerp,
    [
        lambda start, end, weight: 1 - weight,
        lambda start, end, weight: weight,
        lambda start, end, _: end - start,
    ],
    floating_only,
)


def where(condition: Tensor, x1: Operand, x2: Operand) -> Tensor:
    """x1 where the condition holds, else x2."""
    if arguments.tensor("where", "condition", condition).dtype != torch.bool:
        raise TypeError(f"where: condition must be bool, got {condition.dtype}")
    return apply(_WHERE, {"condition": condition, **as_tensors("where", {"x1": x1, "x2": x2})})


def clip(x: Tensor, min: Operand | None = None, max: Operand | None = None) -> Tensor:
    """x, but at least min and at most max. On a bound, x gets the gradient."""
    given = {name: bound for name, bound in (("min", min), ("max", max)) if bound is not None}
    bounds = as_tensors("clip", given, arguments.tensor("clip", "x", x))
    return apply(_CLIP, {"x": x, "min": bounds.get("min"), "max": bounds.get("max")})


def lerp(start: Tensor, end: Tensor, weight: Operand) -> Tensor:
    """start + weight (end - start)."""
    beside = arguments.tensor("lerp", "start", start)
    return apply(_LERP, {"start": start, "end": end, **as_tensors("lerp", {"weight": weight}, beside)})
