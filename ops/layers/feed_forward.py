"""The affine layer and the gated linear unit."""

from collections.abc import Sequence

import torch
from torch import Tensor

from opconform.ops import arguments
from opconform.ops.autograd import Gradients, Operator, apply
from opconform.ops.dtypes import floating_only
from opconform.ops.elementwise.activations import expit
from opconform.ops.linalg.products import contract, contract_backward
from opconform.ops.shapes import Axes, Shape, broadcasts_to, unbroadcast


def _linear_shape(input: Shape, weight: Shape, bias: Shape | None) -> Shape:
    if not input or len(weight) not in (1, 2):
        raise ValueError(f"input needs an axis and weight one or two, got {list(input)} and {list(weight)}")
    if input[-1] != weight[-1]:
        raise ValueError(f"input has {input[-1]} features, weight of shape {list(weight)} takes {weight[-1]}")
    if bias is not None and not broadcasts_to(bias, weight[:-1]):
        raise ValueError(
            f"bias has shape {list(bias)}, weight of shape {list(weight)} needs {list(weight[:-1])}"
        )
    return input[:-1] + weight[:-1]


def _linear(x: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
    product = contract(x, weight, pairs=((x.ndim - 1,), (weight.ndim - 1,)))
    return product if bias is None else product + bias


def _linear_backward(
    grad: Tensor, wanted: Sequence[bool], x: Tensor, weight: Tensor, bias: Tensor | None
) -> Gradients:
    of_factors = contract_backward(grad, wanted, x, weight, pairs=((x.ndim - 1,), (weight.ndim - 1,)))
    return (*of_factors, None if bias is None else unbroadcast(grad, bias.shape))


def _glu_shape(shape: Shape, *, axes: Axes) -> Shape:
    if not shape or shape[axes[0]] % 2:
        raise ValueError(f"the axis must have an even length, got axes {list(axes)} of shape {list(shape)}")
    return tuple([length // 2 if axis in axes else length for axis, length in enumerate(shape)])


def _halves(x: Tensor, axis: int) -> tuple[Tensor, Tensor]:
    half = x.shape[axis] // 2
    return x.narrow(axis, 0, half), x.narrow(axis, half, half)


def _glu(x: Tensor, *, axes: Axes) -> Tensor:
    signal, gate = _halves(x, axes[0])
    return signal * gate.sigmoid()


def _glu_backward(grad: Tensor, wanted: object, x: Tensor, *, axes: Axes) -> Gradients:
    signal, gate = _halves(x, axes[0])
    passed = grad * expit(gate)
    return [torch.cat([passed, passed * (signal * expit(-gate))], axes[0])]


_LINEAR = Operator("linear", _linear_shape, _linear, _linear_backward, floating_only, ("bias",))
_GLU = Operator("glu", _glu_shape, _glu, _glu_backward, floating_only)


def linear(input: Tensor, weight: Tensor, bias: Tensor | None = None) -> Tensor:
    """input @ weight.T + bias. A 1-D weight leaves no feature axis, so two vectors give 0-D."""
    return apply(_LINEAR, {"input": input, "weight": weight, "bias": bias})


def glu(input: Tensor, axis: int = -1) -> Tensor:
    """The first half of the axis times the sigmoid of the second."""
    axes = arguments.single_axis("glu", arguments.tensor("glu", "input", input), axis)
    return apply(_GLU, {"input": input}, axes=axes)
