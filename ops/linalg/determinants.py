"""Determinants, by elimination with complete pivoting.

That leaves the zero pivots of a singular matrix for last, with nothing to divide by them. So the
gradient of `det`, the matrix of cofactors, is right at any rank.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from opconform.ops.autograd import Gradients, Operator, apply, apply_several
from opconform.ops.dtypes import floating_only
from opconform.ops.linalg.products import batch_of_squares


class SignedLog(NamedTuple):
    """The result of `slogdet`: the determinant is sign * exp(logabsdet)."""

    sign: Tensor
    logabsdet: Tensor


class _Elimination(NamedTuple):
    """left @ x @ right.T is the diagonal matrix of the pivots, which are float64 for their product's sake."""

    pivots: Tensor
    sign: Tensor  # the determinant of left @ right
    left: Tensor
    right: Tensor


def _swapped(matrices: Tensor, axis: int, first: int, second: Tensor) -> Tensor:
    places = torch.arange(matrices.shape[axis], device=matrices.device)
    order = torch.where(places == first, second, torch.where(places == second, first, places))
    return matrices.gather(axis, order.unsqueeze(-3 - axis).expand(matrices.shape))


def _eliminate(x: Tensor) -> _Elimination:
    size = x.shape[-1]
    places = torch.arange(size, device=x.device)
    identity = (places == places.unsqueeze(-1)).to(x.dtype).expand(x.shape)
    # The identity beside x records the steps on rows, and the one below it those on columns.
    work = torch.cat([torch.cat([x, identity], -1), torch.cat([identity, torch.zeros_like(x)], -1)], -2)
    sign = x.new_ones((*x.shape[:-2], 1))
    for step in range(size - 1):
        best = work[..., step:size, step:size].abs().flatten(-2).argmax(-1, keepdim=True)
        row, column = step + best // (size - step), step + best % (size - step)
        sign = torch.where((row == step) == (column == step), sign, -sign)
        work = _swapped(_swapped(work, -2, step, row), -1, step, column)
        here, rest = slice(step, step + 1), slice(step + 1, size)
        pivot = work[..., here, here].masked_fill(work[..., here, here] == 0, 1)
        work[..., size:, rest] -= work[..., size:, here] * (work[..., here, rest] / pivot)
        work[..., rest, step + 1 :] -= work[..., rest, here] / pivot * work[..., here, step + 1 :]
    pivots = work.diagonal(0, -2, -1)[..., :size].double()
    return _Elimination(pivots, sign.squeeze(-1), work[..., :size, size:], work[..., size:, :size].mT)


def _product(rows: Tensor) -> Tensor:
    return rows.cumprod(-1)[..., -1] if rows.shape[-1] else rows.sum(-1) + 1


def _undone(steps: _Elimination, diagonal: Tensor) -> Tensor:
    """A gradient by the pivots as one by the matrix."""
    return steps.left.mT.double() @ (diagonal.unsqueeze(-1) * steps.right)


def _det(x: Tensor) -> Tensor:
    steps = _eliminate(x)
    return steps.sign * _product(steps.pivots)


def _det_backward(grad: Tensor, wanted: object, x: Tensor) -> Gradients:
    steps = _eliminate(x)
    places = torch.arange(x.shape[-1], device=x.device)
    others = _product(torch.where(places == places.unsqueeze(-1), 1, steps.pivots.unsqueeze(-2)))
    return [_undone(steps, (grad * steps.sign).unsqueeze(-1) * others)]


def _slogdet(x: Tensor) -> tuple[Tensor, Tensor]:
    steps = _eliminate(x)
    signs = steps.pivots.sign().masked_fill(steps.pivots.isnan(), math.nan)
    return steps.sign * _product(signs), steps.pivots.abs().log().sum(-1)


def _slogdet_backward(grad: Sequence[Tensor], wanted: object, x: Tensor) -> Gradients:
    steps, by_log = _eliminate(x), grad[1].unsqueeze(-1)
    # Where only the sign is used, a singular matrix must not turn its zero gradient into NaN.
    return [_undone(steps, (by_log / steps.pivots).masked_fill(by_log == 0, 0))]


_DET = Operator("det", batch_of_squares, _det, _det_backward, floating_only, first_order_only=True)
_SLOGDET = Operator(
    "slogdet",
    lambda shape: [batch_of_squares(shape)] * 2,
    _slogdet,
    _slogdet_backward,
    floating_only,
    first_order_only=True,
)


def det(x: Tensor) -> Tensor:
    """The determinant of the last two axes. One matrix gives 0-D, and a singular one has a gradient too."""
    return apply(_DET, {"x": x})


def slogdet(x: Tensor) -> SignedLog:
    """The determinant's sign and the logarithm of its size: 0 and -inf for a singular matrix."""
    return SignedLog(*apply_several(_SLOGDET, {"x": x}))
