"""Turn a kernel and its gradient rule, both written for the last axis, into an op over any axes.

A kernel gets `rows` (see `shapes.fold`), and its rows always have at least one element.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor

from opconform.ops import arguments
from opconform.ops.arguments import Axis
from opconform.ops.autograd import Gradients, Operator, apply
from opconform.ops.dtypes import DtypeRule, unchanged
from opconform.ops.shapes import Axes, Shape, extent, fold, reduced_shape, unfold

Kernel = Callable[..., Tensor]


def reduction(
    name: str,
    kernel: Kernel,
    gradient: Kernel | None = None,
    *,
    of_nothing: float | None,
    dtype_rule: DtypeRule = unchanged,
    leading_shape: Callable[..., Shape] | None = None,
    linear: bool = False,
) -> Operator:
    """kernel(rows) drops the last axis; gradient(grad, rows) gets it back, with length 1, in `grad`.

    `of_nothing` is the result for an empty extent; None refuses one.
    `leading_shape(**options)` gives any axes that the kernel adds in front.
    """

    def shape_rule(shape: Shape, *, axes: Axes, keepdims: bool, **options: Any) -> Shape:
        if of_nothing is None and extent(shape, axes) == 0:
            raise ValueError(f"cannot reduce the empty extent of axes {list(axes)} in shape {list(shape)}")
        leading = () if leading_shape is None else leading_shape(**options)
        return leading + reduced_shape(shape, axes, keepdims)

    def forward(x: Tensor, *, axes: Axes, keepdims: bool, **options: Any) -> Tensor:
        if of_nothing is not None and extent(x.shape, axes) == 0:
            shape = shape_rule(x.shape, axes=axes, keepdims=keepdims, **options)
            return x.new_full(shape, of_nothing, dtype=torch.bool if isinstance(of_nothing, bool) else None)
        result = kernel(fold(x, axes), **options)
        if keepdims:
            for axis in reversed(axes):
                result = result.unsqueeze(axis - x.ndim)  # counted from the end, past any leading axes
        return result

    def backward(
        grad: Tensor, wanted: object, x: Tensor, *, axes: Axes, keepdims: bool, **options: Any
    ) -> Gradients:
        assert gradient is not None
        if x.numel() == 0 and not linear:
            return [grad.new_zeros(x.shape)]
        if keepdims:
            for axis in axes:
                grad = grad.squeeze(axis - x.ndim)
        return [unfold(gradient(grad.unsqueeze(-1), fold(x, axes), **options), x.shape, axes)]

    return Operator(
        name, shape_rule, forward, None if gradient is None else backward, dtype_rule, linear=linear
    )


def reduce(operator: Operator, x: Tensor, axis: Axis, keepdims: bool, **options: Any) -> Tensor:
    axes = arguments.axes(operator.name, x, axis)
    keepdims = arguments.flag(operator.name, "keepdims", keepdims)
    return apply(operator, {"x": x}, axes=axes, keepdims=keepdims, **options)


def rowwise(
    name: str, kernel: Kernel, gradient: Kernel, *, dtype_rule: DtypeRule = unchanged, linear: bool = False
) -> Operator:
    """kernel(rows) and gradient(grad, rows) keep the shape of `rows`: scans and normalizations."""

    def shape_rule(shape: Shape, **options: Any) -> Shape:
        return shape

    def forward(x: Tensor, *, axes: Axes, **options: Any) -> Tensor:
        if x.numel() == 0:
            return x.new_empty(x.shape)
        return unfold(kernel(fold(x, axes), **options), x.shape, axes).contiguous()

    def backward(grad: Tensor, wanted: object, x: Tensor, *, axes: Axes, **options: Any) -> Gradients:
        if x.numel() == 0:
            return [grad]
        return [unfold(gradient(fold(grad, axes), fold(x, axes), **options), x.shape, axes)]

    return Operator(name, shape_rule, forward, backward, dtype_rule, linear=linear)


def over_axes(operator: Operator, x: Tensor, axis: Axis, **options: Any) -> Tensor:
    return apply(operator, {"x": x}, axes=arguments.axes(operator.name, x, axis), **options)


def along_axis(operator: Operator, x: Tensor, axis: int, **options: Any) -> Tensor:
    return over_axes(operator, x, arguments.integer(operator.name, "axis", axis), **options)
