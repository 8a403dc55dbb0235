"""Layers that treat each channel of (N, C, ...) by itself."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from opconform.ops import arguments
from opconform.ops.autograd import Gradients, Operator, apply, apply_several
from opconform.ops.dtypes import cast, floating_only
from opconform.ops.layers.normalization import normalization, per_channel
from opconform.ops.rows import deviations_of, norm
from opconform.ops.shapes import Shape, fold, unbroadcast


class Normalized(NamedTuple):
    """The result of `batch_norm`, and the running statistics that follow the call."""

    result: Tensor
    running_mean: Tensor | None
    running_var: Tensor | None


def _instance_layout(shape: Shape) -> tuple[Shape, Shape]:
    return (*shape[:2], math.prod(shape[2:])), per_channel(shape)


def _batch_layout(shape: Shape) -> tuple[Shape, Shape]:
    return (*shape[1:2], math.prod(shape[:1] + shape[2:])), per_channel(shape)


def _check_lengths(input: Shape, **shapes: Shape | None) -> None:
    expected = per_channel(input)[:1]
    for role, shape in shapes.items():
        if shape is not None and shape != expected:
            raise ValueError(f"{role} has shape {list(shape)}, expected {list(expected)}")


def _inference_shape(
    input: Shape, mean: Shape, variance: Shape, weight: Shape | None, bias: Shape | None, eps: float
) -> Shape:
    _check_lengths(input, running_mean=mean, running_var=variance, weight=weight, bias=bias)
    return input


def _inference(
    x: Tensor, mean: Tensor, variance: Tensor, weight: Tensor | None, bias: Tensor | None, eps: float
) -> Tensor:
    aligned, spread = per_channel(tuple(x.shape)), (variance + eps).sqrt()
    result = (x - mean.reshape(aligned)) * ((1 if weight is None else weight) / spread).reshape(aligned)
    return result if bias is None else result + bias.reshape(aligned)


def _inference_backward(
    grad: Tensor,
    wanted: Sequence[bool],
    x: Tensor,
    mean: Tensor,
    variance: Tensor,
    weight: Tensor | None,
    bias: Tensor | None,
    eps: float,
) -> Gradients:
    aligned, spread = per_channel(tuple(x.shape)), (variance + eps).sqrt()
    slope = (1 if weight is None else weight) / spread
    by_bias = unbroadcast(grad, aligned).reshape(mean.shape)
    by_weight = unbroadcast(grad * (x - mean.reshape(aligned)), aligned).reshape(mean.shape) / spread
    by_variance = by_weight * slope / (-2 * spread)
    return grad * slope.reshape(aligned), -by_bias * slope, by_variance, by_weight, by_bias


def _updated_shapes(input: Shape, mean: Shape, variance: Shape, momentum: float) -> list[Shape]:
    _check_lengths(input, running_mean=mean, running_var=variance)
    return [mean, variance]


def _updated(x: Tensor, mean: Tensor, variance: Tensor, momentum: float) -> list[Tensor]:
    rows = fold(x, (0, *range(2, x.ndim)))
    count = rows.shape[-1]
    if count == 0:
        return [mean.clone(), variance.clone()]
    spread = norm(deviations_of(rows))[:, 0] / math.sqrt(max(count - 1, 1))
    return [
        (1 - momentum) * mean + momentum * (rows.sum(-1) / count),
        (1 - momentum) * variance + momentum * spread * spread,
    ]


def _slope_shape(input: Shape, weight: Shape) -> Shape:
    """In which the weight lines up with the input."""
    if weight in ((), (1,)):
        return ()
    _check_lengths(input, weight=weight)
    return per_channel(input)


def _prelu_shape(input: Shape, weight: Shape) -> Shape:
    _slope_shape(input, weight)
    return input


def _prelu(x: Tensor, weight: Tensor) -> Tensor:
    return torch.where(x > 0, x, x * weight.reshape(_slope_shape(tuple(x.shape), tuple(weight.shape))))


def _prelu_backward(grad: Tensor, wanted: object, x: Tensor, weight: Tensor) -> Gradients:
    aligned = _slope_shape(tuple(x.shape), tuple(weight.shape))
    by_weight = unbroadcast(torch.where(x > 0, 0, grad * x), aligned).reshape(weight.shape)
    return torch.where(x > 0, grad, grad * weight.reshape(aligned)), by_weight


_INSTANCE_NORM = normalization("instance_norm", _instance_layout, lambda shape: shape[1:2], centre=True)
_TRAINING = normalization("batch_norm", _batch_layout, lambda shape: shape[1:2], centre=True, by_channel=True)
_INFERENCE = Operator(
    "batch_norm", _inference_shape, _inference, _inference_backward, floating_only, ("weight", "bias")
)
_UPDATE = Operator("batch_norm", _updated_shapes, _updated, None, floating_only)
_PRELU = Operator("prelu", _prelu_shape, _prelu, _prelu_backward, floating_only)


def _like(result: Tensor, given: Tensor) -> Tensor:
    """Mixed precision has float32 parameters beside a half input, and each keeps its dtype."""
    return cast(result, given.dtype) if given.is_floating_point() else result


def instance_norm(
    input: Tensor, weight: Tensor | None = None, bias: Tensor | None = None, eps: float = 1e-5
) -> Tensor:
    """`layer_norm` of each channel of each sample of (N, C, ...), with a weight and a bias per channel."""
    eps = arguments.number("instance_norm", "eps", eps, 0)
    return _like(apply(_INSTANCE_NORM, {"input": input, "weight": weight, "bias": bias}, eps=eps), input)


def batch_norm(
    input: Tensor,
    running_mean: Tensor | None,
    running_var: Tensor | None,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
) -> Normalized:
    """Standardizes each channel of (N, C, ...): in training by the batch's statistics, else by the running.

    Nothing is changed in place. Training returns new running statistics, which have moved by `momentum`
    towards the batch's mean and unbiased variance, and have no gradient.
    """
    name = _TRAINING.name
    eps, momentum = arguments.number(name, "eps", eps, 0), arguments.number(name, "momentum", momentum)
    tracked = {"input": input, "running_mean": running_mean, "running_var": running_var}
    affine = {"weight": weight, "bias": bias}
    if not arguments.flag(name, "training", training):
        return Normalized(
            _like(apply(_INFERENCE, tracked | affine, eps=eps), input), running_mean, running_var
        )
    result = _like(apply(_TRAINING, {"input": input, **affine}, eps=eps), input)
    if running_mean is None and running_var is None:
        return Normalized(result, None, None)
    mean, variance = apply_several(_UPDATE, tracked, momentum=momentum)
    assert running_mean is not None and running_var is not None  # or that call had refused them
    return Normalized(result, _like(mean, running_mean), _like(variance, running_var))


def prelu(input: Tensor, weight: Tensor) -> Tensor:
    """`leaky_relu` with a learned slope: one, or one for each channel of (N, C, ...)."""
    return apply(_PRELU, {"input": input, "weight": weight})
