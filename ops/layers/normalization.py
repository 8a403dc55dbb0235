"""Layers that scale each row to unit mean square, then apply a weight and a bias."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from opconform.ops import arguments
from opconform.ops.autograd import Gradients, Operator, apply
from opconform.ops.dtypes import floating_only
from opconform.ops.layers.row_norms import inner_products, norm
from opconform.ops.shapes import Shape, unbroadcast

# From the input's shape and an op's own options: the shape as rows, and the shape in which a weight
# lines up with the input. It raises ValueError if they do not fit.
Layout = Callable[..., tuple[Shape, Shape]]


def _centred(rows: Tensor) -> Tensor:
    return rows - rows.sum(-1, keepdim=True) / rows.shape[-1]


def _standardized(rows: Tensor, eps: float | None, centre: bool) -> tuple[Tensor, Tensor]:
    """The rows over their spread, and that spread."""
    if centre:
        rows = _centred(_centred(rows))  # the second pass removes the rounding error of a large mean
    floor = math.sqrt(torch.finfo(rows.dtype).eps if eps is None else eps)
    root_mean_square = norm(rows) / math.sqrt(max(rows.shape[-1], 1))
    spread = torch.hypot(root_mean_square, torch.full_like(root_mean_square, floor))
    return rows / spread, spread


def _normalization(name: str, layout: Layout, weight_shape: Callable[..., Shape], centre: bool) -> Operator:
    def shape_rule(
        input: Shape, weight: Shape | None, bias: Shape | None, eps: float | None, **own: Any
    ) -> Shape:
        layout(input, **own)
        expected = weight_shape(input, **own)
        for role, shape in (("weight", weight), ("bias", bias)):
            if shape is not None and shape != expected:
                raise ValueError(f"{role} has shape {list(shape)}, expected {list(expected)}")
        return input

    def forward(
        x: Tensor, weight: Tensor | None, bias: Tensor | None, eps: float | None, **own: Any
    ) -> Tensor:
        as_rows, aligned = layout(tuple(x.shape), **own)
        result = _standardized(x.reshape(as_rows), eps, centre)[0].reshape(x.shape)
        if weight is not None:
            result = result * weight.reshape(aligned)
        return result if bias is None else result + bias.reshape(aligned)

    def backward(
        grad: Tensor,
        wanted: Sequence[bool],
        x: Tensor,
        weight: Tensor | None,
        bias: Tensor | None,
        eps: float | None,
        **own: Any,
    ) -> Gradients:
        as_rows, aligned = layout(tuple(x.shape), **own)
        unit, spread = _standardized(x.reshape(as_rows), eps, centre)
        pull = (grad if weight is None else grad * weight.reshape(aligned)).reshape(as_rows)
        pull = _centred(pull) if centre else pull
        by_rows = (pull - unit * (inner_products(pull, unit) / as_rows[-1])) / spread
        return (
            by_rows.reshape(x.shape),
            None
            if weight is None
            else unbroadcast(grad * unit.reshape(x.shape), aligned).reshape(weight.shape),
            None if bias is None else unbroadcast(grad, aligned).reshape(bias.shape),
        )

    return Operator(name, shape_rule, forward, backward, floating_only, optional=("weight", "bias"))


def _trailing_layout(shape: Shape, trailing: Shape) -> tuple[Shape, Shape]:
    if not trailing:
        raise ValueError("normalized_shape must name at least one axis")
    if shape[-len(trailing) :] != trailing:
        raise ValueError(f"input of shape {list(shape)} does not end in normalized_shape {list(trailing)}")
    return (*shape[: -len(trailing)], math.prod(trailing)), trailing


def _group_layout(shape: Shape, groups: int) -> tuple[Shape, Shape]:
    if len(shape) < 2:
        raise ValueError(f"input needs a batch axis and a channel axis, got shape {list(shape)}")
    if groups < 1 or shape[1] % groups:
        raise ValueError(f"{shape[1]} channels cannot be split into {groups} groups")
    return (shape[0], groups, math.prod(shape[1:]) // groups), (shape[1], *[1] * (len(shape) - 2))


_LAYER_NORM = _normalization("layer_norm", _trailing_layout, lambda shape, trailing: trailing, centre=True)
_RMS_NORM = _normalization("rms_norm", _trailing_layout, lambda shape, trailing: trailing, centre=False)
_GROUP_NORM = _normalization("group_norm", _group_layout, lambda shape, groups: shape[1:2], centre=True)


def layer_norm(
    input: Tensor,
    normalized_shape: Sequence[int],
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """(input - mean) / sqrt(var + eps) * weight + bias, over the trailing axes `normalized_shape`."""
    return apply(
        _LAYER_NORM,
        {"input": input, "weight": weight, "bias": bias},
        trailing=arguments.lengths("layer_norm", "normalized_shape", normalized_shape),
        eps=arguments.number("layer_norm", "eps", eps, 0),
    )


def rms_norm(
    input: Tensor, normalized_shape: Sequence[int], weight: Tensor | None = None, eps: float | None = None
) -> Tensor:
    """input / sqrt(mean(input ** 2) + eps) * weight. Without `eps`, that of the dtype it computes in."""
    return apply(
        _RMS_NORM,
        {"input": input, "weight": weight, "bias": None},
        trailing=arguments.lengths("rms_norm", "normalized_shape", normalized_shape),
        eps=None if eps is None else arguments.number("rms_norm", "eps", eps, 0),
    )


def group_norm(
    input: Tensor,
    num_groups: int,
    weight: Tensor | None = None,
    bias: Tensor | None = None,
    eps: float = 1e-5,
) -> Tensor:
    """`layer_norm` within each group of channels of (N, C, ...), with a weight and a bias per channel."""
    return apply(
        _GROUP_NORM,
        {"input": input, "weight": weight, "bias": bias},
        groups=arguments.integer("group_norm", "num_groups", num_groups),
        eps=arguments.number("group_norm", "eps", eps, 0),
    )
