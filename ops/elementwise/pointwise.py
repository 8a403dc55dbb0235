"""Turn a formula and its derivatives, each written for one element, into an op that broadcasts."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any, Protocol

import torch
from torch import Tensor

from opconform.ops import arguments
from opconform.ops.autograd import Gradients, Operator, apply, has_tangent, published
from opconform.ops.dtypes import DtypeRule, integers_to_float64, unchanged
from opconform.ops.shapes import Shape, broadcast_shape, unbroadcast

Operand = Tensor | bool | int | float
Formula = Callable[..., Tensor]
# A partial derivative. A mask stands for 1 or 0, and keeps an infinite cotangent from making NaN.
Slope = Callable[..., Tensor | float]


class Unary(Protocol):
    """The signature of an op that `unary` makes."""

    def __call__(self, x: Tensor) -> Tensor: ...


class Binary(Protocol):
    """The signature of an op that `binary` makes."""

    def __call__(self, x1: Operand, x2: Operand) -> Tensor: ...


def _chain(grad: Tensor, slope: Tensor | float) -> Tensor:
    if isinstance(slope, Tensor):
        return torch.where(slope, grad, 0) if slope.dtype == torch.bool else grad * slope
    return torch.zeros_like(grad) if slope == 0 else grad * slope


def pointwise(name: str, formula: Formula, slopes: Sequence[Slope], dtype_rule: DtypeRule) -> Operator:
    """One slope for each input, or none for an op without a gradient. All get the inputs and options."""

    def shape_rule(*shapes: Shape | None, **options: Any) -> Shape:
        return broadcast_shape(*[shape for shape in shapes if shape is not None])

    def backward(grad: Tensor, wanted: Sequence[bool], *inputs: Tensor, **options: Any) -> Gradients:
        return [
            unbroadcast(_chain(grad, slope(*inputs, **options)), x.shape) if is_wanted else None
            for slope, x, is_wanted in zip(slopes, inputs, wanted, strict=True)
        ]

    return Operator(name, shape_rule, formula, backward if slopes else None, dtype_rule)


def differentiable(formula: Formula, *slopes: Slope, **facts: Any) -> Formula:
    """A step of a backward rule, with slopes of its own for second derivatives.

    It is for a formula whose parts would mislead torch: an `abs` where the whole is smooth, a mask at a
    single point, or a branch that is NaN where it is unused. `facts` are fields of the `Operator`.
    """
    operator = replace(pointwise(formula.__name__, formula, slopes, unchanged), **facts)

    def step(*inputs: Tensor, **options: Any) -> Tensor:
        if any((x.requires_grad and torch.is_grad_enabled()) or has_tangent(x) for x in inputs):
            return apply(operator, {f"x{place}": x for place, x in enumerate(inputs)}, **options)
        return formula(*inputs, **options)

    return step


def _from_scalar(op: str, name: str, value: object, beside: Tensor) -> Tensor:
    """A Python scalar takes the dtype of the tensor beside it, unless it is of a higher kind."""
    if not isinstance(value, (bool, int, float)):
        raise TypeError(f"{op}: {name} must be a torch.Tensor or a number, got {type(value).__name__}")
    if beside.is_floating_point():  # by way of float64, since torch.full refuses to overflow
        return beside.new_full((), float(value), dtype=torch.float64).to(beside.dtype)
    if isinstance(value, float):
        return beside.new_full((), value, dtype=torch.float64)
    if isinstance(value, bool):
        return beside.new_full((), value)
    dtype = torch.int64 if beside.dtype == torch.bool else beside.dtype
    if not torch.iinfo(dtype).min <= value <= torch.iinfo(dtype).max:
        raise ValueError(f"{op}: {name} is {value}, which {dtype} cannot hold")
    return beside.new_full((), value, dtype=dtype)


def as_tensors(op: str, operands: dict[str, Any], beside: Tensor | None = None) -> dict[str, Tensor | None]:
    """Python scalars become 0-D tensors, to suit `beside` or else the first tensor among the operands."""
    tensors = [arguments.tensor(op, name, x) for name, x in operands.items() if isinstance(x, Tensor)]
    if beside is None and not tensors:
        raise TypeError(f"{op}: {' or '.join(operands)} must be a torch.Tensor")
    model = tensors[0] if beside is None else beside
    return {
        name: x if isinstance(x, Tensor) else _from_scalar(op, name, x, model) for name, x in operands.items()
    }


def unary(
    name: str,
    doc: str,
    formula: Formula,
    slope: Slope | None = None,
    dtype_rule: DtypeRule = integers_to_float64,
) -> Unary:
    operator = pointwise(name, formula, [] if slope is None else [slope], dtype_rule)

    def function(x: Tensor) -> Tensor:
        return apply(operator, {"x": x})

    return published(function, name, doc)


def binary(
    name: str,
    doc: str,
    formula: Formula,
    *slopes: Slope,
    dtype_rule: DtypeRule = unchanged,
) -> Binary:
    operator = pointwise(name, formula, slopes, dtype_rule)

    def function(x1: Operand, x2: Operand) -> Tensor:
        return apply(operator, as_tensors(name, {"x1": x1, "x2": x2}))

    return published(function, name, doc)
