"""Ops on the direction of each row."""

from collections.abc import Sequence

from torch import Tensor

from opconform.ops import arguments
from opconform.ops.autograd import Gradients, Operator, apply
from opconform.ops.dtypes import floating_only
from opconform.ops.families import along_axis, rowwise
from opconform.ops.layers.row_norms import inner_products, norm, norm_slope
from opconform.ops.shapes import Axes, Shape, broadcast_shape, fold, reduced_shape, unbroadcast, unfold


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
            unfold(_unit_gradient(pull, fold(x.expand(shape), axes), eps), shape, axes), x.shape
        )

    return gradient(x1, x2) if wanted[0] else None, gradient(x2, x1) if wanted[1] else None


_NORMALIZE = rowwise("normalize", _unit, _unit_gradient, dtype_rule=floating_only)
_COSINE = Operator("cosine_similarity", _cosine_shape, _cosine, _cosine_backward, floating_only)


def normalize(input: Tensor, p: float = 2.0, axis: int = 1, eps: float = 1e-12) -> Tensor:
    """input / max(its p-norm along the axis, eps)."""
    p, eps = arguments.number("normalize", "p", p), arguments.number("normalize", "eps", eps, 0)
    return along_axis(_NORMALIZE, arguments.tensor("normalize", "input", input), axis, p=p, eps=eps)


def cosine_similarity(x1: Tensor, x2: Tensor, axis: int = 1, eps: float = 1e-8) -> Tensor:
    """The cosine of the angle along the axis, with each norm at least eps. Two vectors give 0-D."""
    name = _COSINE.name
    x1, x2 = arguments.tensor(name, "x1", x1), arguments.tensor(name, "x2", x2)
    axes = arguments.axes(name, x1 if x1.ndim >= x2.ndim else x2, arguments.integer(name, "axis", axis))
    return apply(_COSINE, {"x1": x1, "x2": x2}, axes=axes, eps=arguments.number(name, "eps", eps, 0))
