"""Turn a kernel and its gradient rule, both written for the last axis, into a reduction over any axes.

A kernel gets `rows` (see `shapes.fold`), and its rows always have at least one element.
"""

from collections.abc import Callable
from typing import Any, Protocol

import torch
from torch import Tensor

from opconform.ops import arguments
from opconform.ops.arguments import Axis
from opconform.ops.autograd import Gradients, Operator, apply, published
from opconform.ops.dtypes import DtypeRule, unchanged
from opconform.ops.rows import Kernel
from opconform.ops.shapes import Axes, Shape, extent, fold, reduced_shape, refold


class Reducer(Protocol):
    """The signature of an op that `reducer` makes."""

    def __call__(self, x: Tensor, axis: Axis = None, keepdims: bool = False) -> Tensor: ...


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
        return [refold(gradient(grad.unsqueeze(-1), fold(x, axes), **options), x.shape, axes)]

    return Operator(
        name, shape_rule, forward, None if gradient is None else backward, dtype_rule, linear=linear
    )


def reduce(operator: Operator, x: Tensor, axis: Axis, keepdims: bool, **options: Any) -> Tensor:
    axes = arguments.axes(operator.name, x, axis)
    keepdims = arguments.flag(operator.name, "keepdims", keepdims)
    return apply(operator, {"x": x}, axes=axes, keepdims=keepdims, **options)


def reducer(name: str, doc: str, kernel: Kernel, gradient: Kernel | None = None, **rules: Any) -> Reducer:
    """The public function of a `reduction` that has no options of its own."""
    operator = reduction(name, kernel, gradient, **rules)

    def function(x: Tensor, axis: Axis = None, keepdims: bool = False) -> Tensor:
        return reduce(operator, x, axis, keepdims)

    return published(function, name, doc)
