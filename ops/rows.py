"""Work along the last axis: the ops made of such a kernel, and the kernels that several families use.

A kernel gets `rows` (see `shapes.fold`). Those here keep the last axis.
"""

import math
from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from opconform.ops import arguments
from opconform.ops.arguments import Axis
from opconform.ops.autograd import Gradients, Operator, apply
from opconform.ops.dtypes import DtypeRule, unchanged
from opconform.ops.elementwise.pointwise import differentiable
from opconform.ops.shapes import Axes, fold, refold, same_shape

Kernel = Callable[..., Tensor]


def rowwise(
    name: str, kernel: Kernel, gradient: Kernel, *, dtype_rule: DtypeRule = unchanged, linear: bool = False
) -> Operator:
    """kernel(rows) and gradient(grad, rows) keep the shape of `rows`, which is never empty."""

    def forward(x: Tensor, *, axes: Axes, **options: Any) -> Tensor:
        if x.numel() == 0:
            return x.new_empty(x.shape)
        return refold(kernel(fold(x, axes), **options), x.shape, axes).contiguous()

    def backward(grad: Tensor, wanted: object, x: Tensor, *, axes: Axes, **options: Any) -> Gradients:
        if x.numel() == 0:
            return [grad]
        return [refold(gradient(fold(grad, axes), fold(x, axes), **options), x.shape, axes)]

    return Operator(name, same_shape, forward, backward, dtype_rule, linear=linear)


def over_axes(operator: Operator, x: Tensor, axis: Axis, **options: Any) -> Tensor:
    return apply(operator, {"x": x}, axes=arguments.axes(operator.name, x, axis), **options)


def along_axis(operator: Operator, x: Tensor, axis: int, **options: Any) -> Tensor:
    return over_axes(operator, x, arguments.integer(operator.name, "axis", axis), **options)


def order_of(rows: Tensor, descending: bool = False) -> Tensor:
    """The positions that sort each row: NaN above every number, and equal elements as they come."""
    if rows.is_floating_point():
        # A radix sort, as CUDA's of long rows, goes by the bits: -nan comes first, and -0.0 may precede 0.0.
        rows = rows.masked_fill(rows.isnan(), math.nan).masked_fill(rows == 0, 0)
    return rows.sort(dim=-1, descending=descending, stable=True).indices


def centred(rows: Tensor) -> Tensor:
    return rows - rows.sum(-1, keepdim=True) / rows.shape[-1]


def deviations_of(rows: Tensor) -> Tensor:
    # At a large offset the mean's rounding error rivals the spread; a second pass removes it.
    return centred(centred(rows))


def _norm(rows: Tensor, p: float, scaled: bool) -> Tensor:
    sizes = rows.abs()
    if scaled:
        return sizes.pow(p).sum(-1, keepdim=True).pow(1 / p)
    if p == 0:
        return (rows != 0).to(rows.dtype).sum(-1, keepdim=True)
    if p == 1 or rows.shape[-1] == 0:
        return sizes.sum(-1, keepdim=True)
    extreme = sizes.amax(-1, keepdim=True) if p > 0 else sizes.amin(-1, keepdim=True)
    if abs(p) == math.inf:
        return extreme
    # Over the extreme, no power can overflow and the ones that matter cannot underflow.
    unit = torch.where((extreme > 0) & (extreme < math.inf), extreme, 1)
    return unit * (sizes / unit).pow(p).sum(-1, keepdim=True).pow(1 / p)


def _share(x: Tensor, norms: Tensor, p: float) -> Tensor:
    slope = x / norms if p == 2 else x.sign() * (x.abs() / norms).pow(p - 1)
    return slope.masked_fill((x == 0) | (norms == 0), 0)


def _share_by_element(x: Tensor, norms: Tensor, p: float) -> Tensor:
    """Zero where it has no finite value."""
    return ((p - 1) * (x.abs() / norms).pow(p - 2) / norms).masked_fill(
        (norms == 0) | ((x == 0) & (p < 2)), 0
    )


_share_of_norm: Kernel = differentiable(
    _share,
    _share_by_element,
    lambda x, norms, p: (1 - p) * _share_of_norm(x, norms, p=p) / norms.masked_fill(norms == 0, 1),
)
_norm_of = differentiable(
    _norm,
    lambda rows, p, scaled: norm_slope(rows, norm(rows, p, scaled), p),
    shape_rule=lambda shape, **_: (*shape[:-1], 1),
)


def norm(rows: Tensor, p: float = 2, scaled: bool = False) -> Tensor:
    """`scaled` says that the rows are already in units of their extreme."""
    return _norm_of(rows, p=p, scaled=scaled)


def norm_slope(rows: Tensor, norms: Tensor, p: float = 2) -> Tensor:
    """Zero at a zero element or norm. Tied extremes share the slope evenly."""
    if p == 0:
        return torch.zeros_like(rows)
    if p == 1:
        return rows.sign()
    if abs(p) == math.inf:
        return rows.sign() * even_shares(rows.abs(), norms)
    return _share_of_norm(rows, norms, p=p)


def even_shares(rows: Tensor, extreme: Tensor) -> Tensor:
    tied = (rows == extreme).to(rows.dtype)
    return tied / tied.sum(-1, keepdim=True)


def inner_products(left: Tensor, right: Tensor) -> Tensor:
    return (left * right).sum(-1, keepdim=True)
