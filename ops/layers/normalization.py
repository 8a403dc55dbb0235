"""Layers that scale each row: to unit mean square with a weight and a bias, or to unit length."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from opconform.ops import arguments
from opconform.ops.autograd import Gradients, Operator, apply
from opconform.ops.dtypes import floating_only
from opconform.ops.rows import along_axis, centred, deviations_of, inner_products, norm, norm_slope, rowwise
from opconform.ops.shapes import Axes, Shape, broadcast_shape, fold, reduced_shape, refold, unbroadcast

# From the input's shape and an op's own options: the shape as rows, and the shape in which a weight
# lines up with the input. It raises ValueError if they do not fit.
Layout = Callable[..., tuple[Shape, Shape]]


def _standardized(rows: Tensor, eps: float | None, centre: bool) -> tuple[Tensor, Tensor]:
    """The rows over their spread, and that spread."""
    if centre:
        rows = deviations_of(rows)
    floor = math.sqrt(torch.finfo(rows.dtype).eps if eps is None else eps)
    root_mean_square = norm(rows) / math.sqrt(max(rows.shape[-1], 1))
    spread = torch.hypot(root_mean_square, torch.full_like(root_mean_square, floor))
    return rows / spread, spread


def normalization(
    name: str, layout: Layout, weight_shape: Callable[..., Shape], centre: bool, by_channel: bool = False
) -> Operator:
    """`by_channel` cuts the rows with the channel axis first, so that they run through the batch."""

    def to_rows(x: Tensor, as_rows: Shape) -> Tensor:
        return (x.transpose(0, 1) if by_channel else x).reshape(as_rows)

    def from_rows(rows: Tensor, x: Tensor) -> Tensor:
        if by_channel:
            return rows.reshape(x.transpose(0, 1).shape).transpose(0, 1).contiguous()
        return rows.reshape(x.shape)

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
        result = from_rows(_standardized(to_rows(x, as_rows), eps, centre)[0], x)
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
        unit, spread = _standardized(to_rows(x, as_rows), eps, centre)
        pull = to_rows(grad if weight is None else grad * weight.reshape(aligned), as_rows)
        pull = centred(pull) if centre else pull
        by_rows = (pull - unit * (inner_products(pull, unit) / as_rows[-1])) / spread
        unit = from_rows(unit, x)
        return (
            from_rows(by_rows, x),
            None if weight is None else unbroadcast(grad * unit, aligned).reshape(weight.shape),
            None if bias is None else unbroadcast(grad, aligned).reshape(bias.shape),
        )

    return Operator(name, shape_rule, forward, backward, floating_only, optional=("weight", "bias"))


def _trailing_layout(shape: Shape, trailing: Shape) -> tuple[Shape, Shape]:
    if not trailing:
        raise ValueError("normalized_shape must name at least one axis")
    if shape[-len(trailing) :] != trailing:
        raise ValueError(f"input of shape {list(shape)} does not end in normalized_shape {list(trailing)}")
    return (*shape[: -len(trailing)], math.prod(trailing)), trailing


def per_channel(shape: Shape) -> Shape:
    """The shape in which a number for each channel lines up with an input of this shape."""
    if len(shape) < 2:
        raise ValueError(f"input needs a batch axis and a channel axis, got shape {list(shape)}")
    return (shape[1], *[1] * (len(shape) - 2))


def _group_layout(shape: Shape, groups: int) -> tuple[Shape, Shape]:
    aligned = per_channel(shape)
    if groups < 1 or shape[1] % groups:
        raise ValueError(f"{shape[1]} channels cannot be split into {groups} groups")
    return (shape[0], groups, math.prod(shape[1:]) // groups), aligned


def _unit(rows: Tensor, eps: float, p: float = 2) -> Tensor:
    return rows / norm(rows, p).clamp_min(eps)


def _unit_gradient(grad: Tensor, rows: Tensor, eps: float, p: float = 2) -> Tensor:
    norms = norm(rows, p)
    divisor = norms.clamp_min(eps)
    radial = norm_slope(rows, norms, p) * inner_products(grad, rows / divisor)
    return (grad - radial.masked_fill(norms < eps, 0)) / divisor  # a clamped norm is a constant


def _cosine_shape(x1: Shape, x2: Shape, *, axes: Axes, eps: float) -> Shape:
    return reduced_shape(broadcast_shape(x1, x2), axes)


def _cosine(x1: Tensor, x2: Tensor, *, axes: Axes, eps: float) -> Tensor:
    shape = broadcast_shape(tuple(x1.shape), tuple(x2.shape))
    left, right = [_unit(fold(x.expand(shape), axes), eps) for x in (x1, x2)]
    return (left * right).sum(-1)


def _cosine_backward(
    grad: Tensor, wanted: Sequence[bool], x1: Tensor, x2: Tensor, *, axes: Axes, eps: float
) -> Gradients:
    shape = broadcast_shape(tuple(x1.shape), tuple(x2.shape))

    def gradient(x: Tensor, other: Tensor) -> Tensor:
        pull = grad.unsqueeze(-1) * _unit(fold(other.expand(shape), axes), eps)
        return unbroadcast(
            refold(_unit_gradient(pull, fold(x.expand(shape), axes), eps), shape, axes), x.shape
        )

    return gradient(x1, x2) if wanted[0] else None, gradient(x2, x1) if wanted[1] else None


_LAYER_NORM = normalization("layer_norm", _trailing_layout, lambda shape, trailing: trailing, centre=True)
_RMS_NORM = normalization("rms_norm", _trailing_layout, lambda shape, trailing: trailing, centre=False)
_GROUP_NORM = normalization("group_norm", _group_layout, lambda shape, groups: shape[1:2], centre=True)
_NORMALIZE = rowwise("normalize", _unit, _unit_gradient, dtype_rule=floating_only)
_COSINE = Operator("cosine_similarity", _cosine_shape, _cosine, _cosine_backward, floating_only)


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


def normalize(input: Tensor, p: float = 2.0, axis: int = 1, eps: float = 1e-12) -> Tensor:
    """input / max(its p-norm along the axis, eps)."""
    p, eps = arguments.number("normalize", "p", p), arguments.number("normalize", "eps", eps, 0)
    return along_axis(_NORMALIZE, arguments.tensor("normalize", "input", input), axis, p=p, eps=eps)


def cosine_similarity(x1: Tensor, x2: Tensor, axis: int = 1, eps: float = 1e-8) -> Tensor:
    """The cosine of the angle along the axis, with each norm at least eps. Two vectors give 0-D."""
    name = _COSINE.name
    x1, x2 = arguments.tensor(name, "x1", x1), arguments.tensor(name, "x2", x2)
    axes = arguments.single_axis(name, x1 if x1.ndim >= x2.ndim else x2, axis)
    return apply(_COSINE, {"x1": x1, "x2": x2}, axes=axes, eps=arguments.number(name, "eps", eps, 0))
