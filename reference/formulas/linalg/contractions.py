"""Formulas for sums of products over matching axes, and for the trace."""

from typing import Any

import numpy as np

from opconform.reference.dtypes import Array
from opconform.reference.formula import Formula
from opconform.reference.formulas.parts import require
from opconform.reference.formulas.reductions.plain import widened
from opconform.reference.lazy import torch
from opconform.reference.record import Arguments


def _linear(input: Array, weight: Array, bias: Any = None) -> Any:
    require(bias is None or bias.shape == weight.shape[:-1], "one bias for each output")
    return input @ weight.T + (0 if bias is None else bias)


def _torch_linear(input: Any, weight: Any, bias: Any) -> Any:
    if bias is not None:  # one more term, since a kernel may start its sum from the bias
        input = torch.cat([input.new_ones((*input.shape[:-1], 1)), input], -1)
        weight = torch.cat([bias[..., None], weight], -1)
    return input @ weight.t()


def _dot(input: Array, other: Array) -> Any:
    require(input.ndim == other.ndim == 1, "two vectors")
    return np.dot(input, other)


def _inner(input: Array, other: Array) -> Any:
    return np.inner(input, other)


def _outer(x1: Array, x2: Array) -> Any:
    return np.linalg.outer(x1, x2)


def _vecdot(x1: Array, x2: Array, axis: int = -1) -> Any:
    return np.vecdot(np.moveaxis(x1, axis, -1), np.moveaxis(x2, axis, -1))


def _torch_vecdot(x1: Any, x2: Any, axis: int) -> Any:
    return (x1.movedim(axis, -1) * x2.movedim(axis, -1)).sum(-1).to(x1.dtype)


def _tensordot(x1: Array, x2: Array, axes: Any = 2) -> Any:
    try:
        return np.tensordot(x1, x2, axes)
    except IndexError as error:
        raise ValueError(f"axes {axes} do not fit") from error


def _contracted_axes(arguments: Arguments) -> tuple[int, ...]:
    axes = arguments["axes"]
    return tuple(range(-axes, 0) if isinstance(axes, int) else axes[0])


def _trace(x: Array, offset: int = 0) -> Any:
    return np.linalg.trace(x if x.dtype.kind == "f" else x.astype(np.int64), offset=offset)


LINEAR = Formula(_linear, _torch_linear, differentiable=("input", "weight", "bias"), along=lambda _: -1)
DOT = Formula(_dot, lambda input, other: input @ other, differentiable=("input", "other"))
VECDOT = Formula(_vecdot, _torch_vecdot, differentiable=("x1", "x2"))
INNER = Formula(
    _inner,
    lambda input, other: torch.inner(input, other),
    differentiable=("input", "other"),
    along=lambda _: -1,
)
OUTER = Formula(_outer, lambda x1, x2: x1[:, None] * x2, differentiable=("x1", "x2"))
TENSORDOT = Formula(
    _tensordot,
    lambda x1, x2, axes: torch.tensordot(x1, x2, axes),
    differentiable=("x1", "x2"),
    along=_contracted_axes,
)
TRACE = Formula(
    _trace,
    lambda x, offset: x.diagonal(offset, -2, -1).sum(-1),
    result_dtype=widened,
    along=lambda _: (-2, -1),
)


def _matmul(x: Array, y: Array) -> Any:
    return np.matmul(x, y)


MATMUL = Formula(_matmul, lambda x, y: x @ y, differentiable=("x", "y"), along=lambda _: -1)


def _bmm(input: Array, mat2: Array) -> Any:
    require(input.ndim == mat2.ndim == 3 and len(input) == len(mat2), "two batches of one length")
    return np.matmul(input, mat2)


def _addmm(input: Array, mat1: Array, mat2: Array, beta: float = 1, alpha: float = 1) -> Any:
    require(mat1.ndim == mat2.ndim == 2, "two matrices")
    product = mat1 @ mat2
    added = np.broadcast_to(input, product.shape)
    return alpha * product + (beta * added if beta else 0)


def _torch_addmm(input: Any, mat1: Any, mat2: Any, beta: float, alpha: float) -> Any:
    return alpha * (mat1 @ mat2) + beta * input


def _addmm_as_read(arguments: Arguments) -> Arguments:
    if arguments["beta"]:
        return arguments
    return {**arguments, "input": np.asarray(np.nan_to_num(arguments["input"], posinf=0, neginf=0))}


BMM = Formula(_bmm, lambda input, mat2: input @ mat2, differentiable=("input", "mat2"), along=lambda _: -1)
ADDMM = Formula(
    _addmm,
    _torch_addmm,
    differentiable=("input", "mat1", "mat2"),
    along=lambda _: -1,
    as_read=_addmm_as_read,
)
