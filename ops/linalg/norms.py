"""Norms of matrices and of differences."""

import math
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from opconform.ops import arguments
from opconform.ops.autograd import Gradients, Operator, apply
from opconform.ops.dtypes import floating_only
from opconform.ops.linalg.products import matrix_batch
from opconform.ops.rows import even_shares, norm, norm_slope
from opconform.ops.shapes import Shape, broadcast_shape, unbroadcast

# Each matrix norm is a p-norm of something: the axis that absolute values are summed over, and p.
_OF_SUMS: dict[float | str, tuple[int, float]] = {
    1: (-2, math.inf),
    -1: (-2, -math.inf),
    math.inf: (-1, math.inf),
    -math.inf: (-1, -math.inf),
}
_OF_SINGULAR_VALUES: dict[float | str, float] = {"nuc": 1, 2: math.inf, -2: -math.inf}


def _matrix_norm_shape(shape: Shape, *, keepdims: bool, ord: float | str) -> Shape:
    batch = matrix_batch(shape)
    candidates = shape[-3 - _OF_SUMS[ord][0]] if ord in _OF_SUMS else min(shape[-2:])
    if not isinstance(ord, str) and ord < 0 and candidates == 0:
        raise ValueError(f"ord={ord:g} is the least of nothing for shape {list(shape)}")
    return (*batch, 1, 1) if keepdims else batch


def _finite(x: Tensor) -> Tensor:
    """The decomposition raises on anything else."""
    return torch.where(x.isfinite(), x, 0)


def _matrix_norm(x: Tensor, *, keepdims: bool, ord: float | str) -> Tensor:
    if ord in _OF_SUMS:
        axis, p = _OF_SUMS[ord]
        norms = norm(x.abs().sum(axis), p)
    elif ord in _OF_SINGULAR_VALUES:
        norms = norm(torch.linalg.svdvals(_finite(x)), _OF_SINGULAR_VALUES[ord])
        norms = norms + (x * 0).flatten(-2).sum(-1, keepdim=True)  # NaN unless every element is finite
    else:
        norms = norm(x.flatten(-2))
    return norms.unsqueeze(-1) if keepdims else norms.squeeze(-1)


def _matrix_norm_backward(
    grad: Tensor, wanted: object, x: Tensor, *, keepdims: bool, ord: float | str
) -> Gradients:
    if ord in _OF_SUMS:
        axis, p = _OF_SUMS[ord]
        sums = x.abs().sum(axis)
        slope = x.sign() * even_shares(sums, norm(sums, p)).unsqueeze(axis)
    elif ord in _OF_SINGULAR_VALUES:
        left, values, right = torch.linalg.svd(_finite(x), full_matrices=False)
        p = _OF_SINGULAR_VALUES[ord]
        slope = left * norm_slope(values, norm(values, p), p).unsqueeze(-2) @ right
    else:
        slope = norm_slope(x, norm(x.flatten(-2)).unsqueeze(-1))
    return [slope * (grad if keepdims else grad[..., None, None])]


def _dist_shape(input: Shape, other: Shape, *, p: float) -> Shape:
    if 0 in broadcast_shape(input, other) and p < 0:
        raise ValueError(f"p={p:g} needs at least one element")
    return ()


def _dist_backward(grad: Tensor, wanted: Sequence[bool], x: Tensor, y: Tensor, *, p: float) -> Gradients:
    difference = x - y
    row = difference.reshape(-1)
    gradient = grad * norm_slope(row, norm(row, p), p).reshape(difference.shape)
    return unbroadcast(gradient, x.shape), -unbroadcast(gradient, y.shape)


_MATRIX_NORM = Operator("matrix_norm", _matrix_norm_shape, _matrix_norm, _matrix_norm_backward, floating_only)
_SPECTRAL_NORM = replace(_MATRIX_NORM, first_order_only=True)  # the SVD has no derivative at equal values
_DIST = Operator(
    "dist",
    _dist_shape,
    lambda x, y, p: norm((x - y).reshape(-1), p).squeeze(0),
    _dist_backward,
    floating_only,
)


def matrix_norm(x: Tensor, keepdims: bool = False, ord: float | str = "fro") -> Tensor:
    """A norm of the last two axes: "fro", "nuc", or plus or minus 1, 2 or inf. One matrix gives 0-D."""
    if isinstance(ord, bool) or ord not in ("fro", *_OF_SUMS, *_OF_SINGULAR_VALUES):
        raise ValueError(f"matrix_norm: ord must be 'fro', 'nuc', 1, -1, 2, -2, inf or -inf, got {ord!r}")
    operator = _SPECTRAL_NORM if ord in _OF_SINGULAR_VALUES else _MATRIX_NORM
    return apply(operator, {"x": x}, keepdims=arguments.flag("matrix_norm", "keepdims", keepdims), ord=ord)


def dist(input: Tensor, other: Tensor, p: float = 2.0) -> Tensor:
    """The p-norm of input - other, 0-D. The operands broadcast."""
    return apply(_DIST, {"input": input, "other": other}, p=arguments.number("dist", "p", p))
