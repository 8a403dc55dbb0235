"""Matrix products."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from opconform.ops.autograd import Gradients, Operator, apply
from opconform.ops.shapes import Shape, broadcast_shape, unbroadcast

_INTEGER_TERMS_PER_STEP = 1 << 22  # bounds the temporary at 32 MiB, unless the output is larger


def matrix_batch(shape: Shape) -> Shape:
    if len(shape) < 2:
        raise ValueError(f"needs a matrix or a batch of them, got shape {list(shape)}")
    return shape[:-2]


def _matmul_shape(x: Shape, y: Shape) -> Shape:
    if not x or not y:
        raise ValueError(f"operands need at least one axis, got shapes {list(x)} and {list(y)}")
    if x[-1] != y[-2 if len(y) > 1 else -1]:
        raise ValueError(f"the contracted lengths differ in shapes {list(x)} and {list(y)}")
    return broadcast_shape(x[:-2], y[:-2]) + x[-2:-1] + (y[-1:] if len(y) > 1 else ())


def _as_matrices(x: Tensor, y: Tensor) -> tuple[Tensor, Tensor]:
    return x.unsqueeze(0) if x.ndim == 1 else x, y.unsqueeze(1) if y.ndim == 1 else y


def _integer_product(left: Tensor, right: Tensor) -> Tensor:
    """Multiply and add, since CUDA has no integer matrix product. Narrowing wraps, as in NumPy."""
    shape = _matmul_shape(tuple(left.shape), tuple(right.shape))
    total = left.new_zeros(shape, dtype=torch.int64)
    step = max(_INTEGER_TERMS_PER_STEP // max(math.prod(shape), 1), 1)
    for start in range(0, left.shape[-1], step):
        terms = left[..., start : start + step, None] * right[..., None, start : start + step, :]
        total = total + terms.sum(-2)
    return total.to(left.dtype)


def matrix_product(x: Tensor, y: Tensor) -> Tensor:
    left, right = _as_matrices(x, y)
    product = left @ right if x.is_floating_point() else _integer_product(left, right)
    if x.ndim == 1:
        product = product.squeeze(-2)
    return product.squeeze(-1) if y.ndim == 1 else product


def _matmul_backward(grad: Tensor, wanted: Sequence[bool], x: Tensor, y: Tensor) -> Gradients:
    left, right = _as_matrices(x, y)
    if y.ndim == 1:
        grad = grad.unsqueeze(-1)
    if x.ndim == 1:
        grad = grad.unsqueeze(-2)
    x_gradient = y_gradient = None
    if wanted[0]:
        x_gradient = unbroadcast(grad @ right.mT, left.shape)
        x_gradient = x_gradient.squeeze(0) if x.ndim == 1 else x_gradient
    if wanted[1]:
        if right.ndim == 2:  # a layer's weights: one product, not a gradient per batch entry
            left, grad = left.flatten(0, -2), grad.flatten(0, -2)
        y_gradient = unbroadcast(left.mT @ grad, right.shape)
        y_gradient = y_gradient.squeeze(1) if y.ndim == 1 else y_gradient
    return x_gradient, y_gradient


_MATMUL = Operator("matmul", _matmul_shape, matrix_product, _matmul_backward, twice_differentiable=True)


def matmul(x: Tensor, y: Tensor) -> Tensor:
    """The matrix product by NumPy's rules: batches broadcast, and two vectors give 0-D."""
    return apply(_MATMUL, {"x": x, "y": y})
