"""Ops that keep a diagonal or a triangle of each matrix in a batch."""

import torch
from torch import Tensor

from opconform.ops import arguments
from opconform.ops.arguments import one_axis, rank_of
from opconform.ops.autograd import Gradients, Operator, apply, mover
from opconform.ops.shapes import Axes, Shape, extent, fold, reduced_shape, refold


def _diagonal_shape(shape: Shape, axes: Axes, offset: int) -> Shape:
    length = min(shape[axes[0]] + min(offset, 0), shape[axes[1]] - max(offset, 0))
    return (*reduced_shape(shape, axes), max(length, 0))


def _diagonal_places(shape: Shape, axes: Axes, offset: int, device: torch.device) -> Tensor:
    """In a flattened matrix."""
    steps = torch.arange(_diagonal_shape(shape, axes, offset)[-1], device=device)
    return (steps - min(offset, 0)) * shape[axes[1]] + steps + max(offset, 0)


def _diagonal(x: Tensor, axes: Axes, offset: int) -> Tensor:
    if x.numel() == 0:
        return x.new_empty(_diagonal_shape(x.shape, axes, offset))
    return fold(x, axes).index_select(-1, _diagonal_places(x.shape, axes, offset, x.device))


def _diagonal_backward(grad: Tensor, wanted: object, x: Tensor, axes: Axes, offset: int) -> Gradients:
    rows = grad.new_zeros((*grad.shape[:-1], extent(x.shape, axes)))
    rows = rows.index_add(-1, _diagonal_places(x.shape, axes, offset, grad.device), grad)
    return [refold(rows, x.shape, axes)]


def _triangle(name: str, lower: bool) -> Operator:
    def shape_rule(shape: Shape, k: int) -> Shape:
        if len(shape) < 2:
            raise ValueError(f"x needs at least two axes, got shape {list(shape)}")
        return shape

    def kept(x: Tensor, k: int) -> Tensor:
        rows, columns = [torch.arange(length, device=x.device) for length in x.shape[-2:]]
        offsets = columns - rows.unsqueeze(1)
        # A product with the mask would let a NaN or an infinity through.
        return torch.where(offsets <= k if lower else offsets >= k, x, x.new_zeros(()))

    return mover(name, shape_rule, kept, lambda grad, wanted, x, k: [kept(grad, k)])


_DIAGONAL = mover("diagonal", _diagonal_shape, _diagonal, _diagonal_backward)
_TRIL = _triangle("tril", lower=True)
_TRIU = _triangle("triu", lower=False)


def diagonal(x: Tensor, offset: int = 0, axis1: int = -2, axis2: int = -1) -> Tensor:
    """A diagonal of the matrices that two axes span, as a new last axis."""
    rows = one_axis("diagonal", "axis1", axis1, rank_of("diagonal", x))
    columns = one_axis("diagonal", "axis2", axis2, x.ndim)
    if rows == columns:
        raise ValueError(f"diagonal: axis1 {axis1} and axis2 {axis2} are the same axis")
    offset = arguments.integer("diagonal", "offset", offset)
    if rows > columns:
        rows, columns, offset = columns, rows, -offset
    return apply(_DIAGONAL, {"x": x}, axes=(rows, columns), offset=offset)


def tril(x: Tensor, k: int = 0) -> Tensor:
    """Each matrix with zeros above its k-th diagonal."""
    return apply(_TRIL, {"x": x}, k=arguments.integer("tril", "k", k))


def triu(x: Tensor, k: int = 0) -> Tensor:
    """Each matrix with zeros below its k-th diagonal."""
    return apply(_TRIU, {"x": x}, k=arguments.integer("triu", "k", k))
