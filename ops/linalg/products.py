"""Matrix products, other sums of products over matching axes, and the trace."""

import math
from collections.abc import Sequence
from dataclasses import replace

import torch
from torch import Tensor

from opconform.ops import arguments
from opconform.ops.autograd import Gradients, Operator, apply
from opconform.ops.dtypes import integers_to_int64, numbers_only
from opconform.ops.shapes import (
    Axes,
    Shape,
    broadcast_shape,
    broadcasts_to,
    extent,
    reduced_shape,
    unbroadcast,
)

_INTEGER_TERMS_PER_STEP = 1 << 22  # bounds the temporary at 32 MiB, unless the output is larger

Pairs = tuple[Axes, Axes]  # the contracted axes of each operand, non-negative and in matching order


def matrix_batch(shape: Shape) -> Shape:
    if len(shape) < 2:
        raise ValueError(f"needs a matrix or a batch of them, got shape {list(shape)}")
    return shape[:-2]


def batch_of_squares(shape: Shape) -> Shape:
    batch = matrix_batch(shape)
    if shape[-1] != shape[-2]:
        raise ValueError(f"the matrices must be square, got shape {list(shape)}")
    return batch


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


def _bmm_shape(input: Shape, mat2: Shape) -> Shape:
    if len(input) != 3 or len(mat2) != 3 or input[0] != mat2[0]:
        raise ValueError(f"needs two 3-D batches of one length, got shapes {list(input)} and {list(mat2)}")
    return _matmul_shape(input, mat2)


def _addmm_shape(input: Shape, mat1: Shape, mat2: Shape, *, beta: float, alpha: float) -> Shape:
    if len(mat1) != 2 or len(mat2) != 2:
        raise ValueError(f"mat1 and mat2 must be 2-D, got shapes {list(mat1)} and {list(mat2)}")
    shape = _matmul_shape(mat1, mat2)
    if not broadcasts_to(input, shape):
        raise ValueError(f"input of shape {list(input)} does not broadcast to the product's, {list(shape)}")
    return shape


def _addmm(input: Tensor, mat1: Tensor, mat2: Tensor, *, beta: float, alpha: float) -> Tensor:
    product = alpha * matrix_product(mat1, mat2)
    return product + beta * input if beta else product


def _addmm_backward(
    grad: Tensor,
    wanted: Sequence[bool],
    input: Tensor,
    mat1: Tensor,
    mat2: Tensor,
    *,
    beta: float,
    alpha: float,
) -> Gradients:
    by_input = beta * unbroadcast(grad, input.shape) if wanted[0] else None
    return by_input, *_matmul_backward(alpha * grad, wanted[1:], mat1, mat2)


def _contracted_shape(x1: Shape, x2: Shape, *, pairs: Pairs) -> Shape:
    if [x1[axis] for axis in pairs[0]] != [x2[axis] for axis in pairs[1]]:
        raise ValueError(f"the contracted lengths differ in shapes {list(x1)} and {list(x2)}")
    return reduced_shape(x1, pairs[0]) + reduced_shape(x2, pairs[1])


def _order(x: Tensor, axes: Axes) -> list[int]:
    return [axis for axis in range(x.ndim) if axis not in axes] + list(axes)


def _as_matrix(x: Tensor, axes: Axes) -> Tensor:
    return x.permute(_order(x, axes)).reshape(math.prod(reduced_shape(x.shape, axes)), extent(x.shape, axes))


def _from_matrix(matrix: Tensor, like: Tensor, axes: Axes) -> Tensor:
    order = _order(like, axes)
    permuted = matrix.reshape([like.shape[axis] for axis in order])
    return permuted.permute([order.index(axis) for axis in range(like.ndim)])


def contract(x1: Tensor, x2: Tensor, *, pairs: Pairs) -> Tensor:
    product = matrix_product(_as_matrix(x1, pairs[0]), _as_matrix(x2, pairs[1]).mT)
    return product.reshape(_contracted_shape(x1.shape, x2.shape, pairs=pairs))


def contract_backward(
    grad: Tensor, wanted: Sequence[bool], x1: Tensor, x2: Tensor, *, pairs: Pairs
) -> Gradients:
    left, right = _as_matrix(x1, pairs[0]), _as_matrix(x2, pairs[1])
    grad = grad.reshape(left.shape[0], right.shape[0])
    return (
        _from_matrix(grad @ right, x1, pairs[0]) if wanted[0] else None,
        _from_matrix(grad.mT @ left, x2, pairs[1]) if wanted[1] else None,
    )


def _of_vectors_shape(x1: Shape, x2: Shape, *, pairs: Pairs) -> Shape:
    if len(x1) != 1 or len(x2) != 1:
        raise ValueError(f"operands must be 1-D, got shapes {list(x1)} and {list(x2)}")
    return _contracted_shape(x1, x2, pairs=pairs)


def _vecdot_shape(x1: Shape, x2: Shape, *, axis: int) -> Shape:
    batches = []
    for shape in (x1, x2):
        if not -len(shape) <= axis < len(shape):
            raise ValueError(f"axis {axis} is out of range for an input of rank {len(shape)}")
        batches.append(reduced_shape(shape, (axis % len(shape),)))
    if x1[axis] != x2[axis]:
        raise ValueError(f"the contracted lengths differ in shapes {list(x1)} and {list(x2)}")
    return broadcast_shape(*batches)


def _vecdot(x1: Tensor, x2: Tensor, *, axis: int) -> Tensor:
    return (x1.movedim(axis, -1) * x2.movedim(axis, -1)).sum(-1).to(x1.dtype)


def _vecdot_backward(grad: Tensor, wanted: Sequence[bool], x1: Tensor, x2: Tensor, *, axis: int) -> Gradients:
    def gradient(x: Tensor, other: Tensor) -> Tensor:
        terms = grad.unsqueeze(-1) * other.movedim(axis, -1)
        return unbroadcast(terms, x.movedim(axis, -1).shape).movedim(-1, axis)

    return gradient(x1, x2) if wanted[0] else None, gradient(x2, x1) if wanted[1] else None


def _trace_backward(grad: Tensor, wanted: object, x: Tensor, *, offset: int) -> Gradients:
    rows, columns = [torch.arange(length, device=grad.device) for length in x.shape[-2:]]
    return [torch.where(columns - rows.unsqueeze(-1) == offset, grad[..., None, None], 0)]


_MATMUL = Operator("matmul", _matmul_shape, matrix_product, _matmul_backward)
_BMM = replace(_MATMUL, name="bmm", shape_rule=_bmm_shape)
_ADDMM = Operator("addmm", _addmm_shape, _addmm, _addmm_backward, numbers_only)
_TENSORDOT = Operator("tensordot", _contracted_shape, contract, contract_backward)
_INNER = replace(_TENSORDOT, name="inner")
_DOT = replace(_TENSORDOT, name="dot", shape_rule=_of_vectors_shape)
_OUTER = replace(_DOT, name="outer")
_VECDOT = Operator("vecdot", _vecdot_shape, _vecdot, _vecdot_backward)
_TRACE = Operator(
    "trace",
    lambda shape, offset: matrix_batch(shape),
    lambda x, offset: x.diagonal(offset, -2, -1).sum(-1),
    _trace_backward,
    integers_to_int64,
    linear=True,
)


def matmul(x: Tensor, y: Tensor) -> Tensor:
    """The matrix product by NumPy's rules: batches broadcast, and two vectors give 0-D."""
    return apply(_MATMUL, {"x": x, "y": y})


def bmm(input: Tensor, mat2: Tensor) -> Tensor:
    """The products of two 3-D batches of matrices. The batches do not broadcast."""
    return apply(_BMM, {"input": input, "mat2": mat2})


def addmm(input: Tensor, mat1: Tensor, mat2: Tensor, beta: float = 1, alpha: float = 1) -> Tensor:
    """beta * input + alpha * mat1 @ mat2. The input broadcasts, and is not read if beta is 0."""
    inputs: dict[str, Tensor | None] = {"input": input, "mat1": mat1, "mat2": mat2}
    has_floats = any(arguments.tensor("addmm", name, x).is_floating_point() for name, x in inputs.items())
    scalar = arguments.number if has_floats else arguments.integer
    return apply(_ADDMM, inputs, beta=scalar("addmm", "beta", beta), alpha=scalar("addmm", "alpha", alpha))


def _listed_axes(x: Tensor, listed: object) -> Axes:
    """Unlike `arguments.axes`, in the order given."""
    if not isinstance(listed, (tuple, list)):
        raise TypeError(f"tensordot: axes must be an integer or two sequences of axes, got {listed!r} as one")
    if listed and x.ndim == 0:
        raise ValueError("tensordot: a 0-D input has no axis to contract")
    arguments.axes("tensordot", x, listed)
    return tuple([arguments.integer("tensordot", "axis", axis) % x.ndim for axis in listed])


def _pairs(x1: Tensor, x2: Tensor, axes: int | Sequence[Sequence[int]]) -> Pairs:
    if isinstance(axes, (tuple, list)):
        if len(axes) != 2:
            raise ValueError(f"tensordot: axes must be an integer or two sequences of axes, got {axes!r}")
        return _listed_axes(x1, axes[0]), _listed_axes(x2, axes[1])
    count = arguments.integer("tensordot", "axes", axes)
    if not 0 <= count <= min(x1.ndim, x2.ndim):
        raise ValueError(f"tensordot: cannot contract {count} axes of inputs of rank {x1.ndim} and {x2.ndim}")
    return tuple(range(x1.ndim - count, x1.ndim)), tuple(range(count))


def tensordot(x1: Tensor, x2: Tensor, axes: int | Sequence[Sequence[int]] = 2) -> Tensor:
    """Contracts the last `axes` axes of x1 with the first of x2, or two sequences of axes in pairs."""
    pairs = _pairs(arguments.tensor("tensordot", "x1", x1), arguments.tensor("tensordot", "x2", x2), axes)
    return apply(_TENSORDOT, {"x1": x1, "x2": x2}, pairs=pairs)


def inner(input: Tensor, other: Tensor) -> Tensor:
    """Contracts the last axes. A 0-D operand multiplies the other."""
    first = arguments.tensor("inner", "input", input).ndim
    second = arguments.tensor("inner", "other", other).ndim
    pairs = ((first - 1,), (second - 1,)) if first and second else ((), ())
    return apply(_INNER, {"input": input, "other": other}, pairs=pairs)


def dot(input: Tensor, other: Tensor) -> Tensor:
    """The inner product of two vectors, 0-D."""
    return apply(_DOT, {"input": input, "other": other}, pairs=((0,), (0,)))


def outer(x1: Tensor, x2: Tensor) -> Tensor:
    """The matrix of all products of two vectors."""
    return apply(_OUTER, {"x1": x1, "x2": x2}, pairs=((), ()))


def vecdot(x1: Tensor, x2: Tensor, axis: int = -1) -> Tensor:
    """Inner products along an axis of each operand. The other axes broadcast."""
    return apply(_VECDOT, {"x1": x1, "x2": x2}, axis=arguments.integer("vecdot", "axis", axis))


def trace(x: Tensor, offset: int = 0) -> Tensor:
    """The sum of a diagonal of the last two axes. Integers and bool give int64."""
    return apply(_TRACE, {"x": x}, offset=arguments.integer("trace", "offset", offset))
