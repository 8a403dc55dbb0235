"""QR, the singular value decomposition and that of a symmetric matrix. torch finds the factors.

The further columns of a square factor are one basis of many. Their gradient takes them to turn as little as
they can, which is right for anything that does not depend on that basis.
"""

from collections.abc import Sequence
from functools import partial
from typing import NamedTuple

import torch
from torch import Tensor

from opconform.ops import arguments
from opconform.ops.autograd import Gradients, Operator, apply_several
from opconform.ops.dtypes import floating_only
from opconform.ops.linalg.products import batch_of_squares, matrix_batch
from opconform.ops.linalg.solving import mirrored, solve_triangular
from opconform.ops.shapes import Shape


class QRFactors(NamedTuple):
    """The result of `qr`: x is Q @ R."""

    Q: Tensor
    R: Tensor


class SingularFactors(NamedTuple):
    """The result of `svd`: x is U @ diag(S) @ Vh."""

    U: Tensor
    S: Tensor
    Vh: Tensor


class Eigenpairs(NamedTuple):
    """The result of `eigh`. Each column is the vector of one value."""

    eigenvalues: Tensor
    eigenvectors: Tensor


def _finite(op: str, x: Tensor) -> Tensor:
    arguments.refuse_elements(~x.isfinite(), x, f"{op}: x must be finite")
    return x


def _leading(basis: Tensor, grad: Tensor, count: int) -> tuple[Tensor, Tensor]:
    """The first columns, and their gradient with that of the further ones folded in."""
    kept, further = basis[..., :count], basis[..., count:]
    return kept, grad[..., :count] - further @ (grad[..., count:].mT @ kept)


def _skew(basis: Tensor, grad: Tensor) -> Tensor:
    product = basis.mT @ grad
    return (product - product.mT) / 2


def _is_used(grad: Tensor) -> Tensor:
    return (grad != 0).flatten(-2).any(-1)[..., None, None]


def _between(values: Tensor, sign: int, is_used: Tensor) -> Tensor:
    """1 / (values[j] + sign * values[i]), off the diagonal.

    It is 0 where no vector has a cotangent, so that the values keep a gradient where two are equal.
    """
    is_apart = ~torch.eye(values.shape[-1], dtype=torch.bool, device=values.device)
    return torch.where(is_apart & is_used, 1 / (values.unsqueeze(-2) + sign * values.unsqueeze(-1)), 0)


def _qr_shapes(shape: Shape, *, mode: str) -> list[Shape]:
    batch, (rows, columns) = matrix_batch(shape), shape[-2:]
    inner = rows if mode == "complete" else min(rows, columns)
    return [(*batch, rows, inner), (*batch, inner, columns)]


def _qr_backward(grad: Sequence[Tensor], wanted: object, x: Tensor, *, mode: str) -> Gradients:
    count = min(x.shape[-2:])
    Q, R = torch.linalg.qr(x, mode)
    Q, by_q = _leading(Q, grad[0], count)
    square, by_square, by_rest = (
        R[..., :count, :count],
        grad[1][..., :count, :count],
        grad[1][..., :count, count:],
    )
    by_q = by_q + x[..., count:] @ by_rest.mT  # in a wide matrix, the rest of R is Q.mT times the rest of x
    numerator = by_q + Q @ mirrored(square @ by_square.mT - by_q.mT @ Q)
    return [torch.cat([solve_triangular(square.mT, numerator, upper=False, left=False), Q @ by_rest], -1)]


def _svd_shapes(shape: Shape, *, full_matrices: bool) -> list[Shape]:
    batch, (rows, columns) = matrix_batch(shape), shape[-2:]
    count = min(rows, columns)
    left, right = (rows, columns) if full_matrices else (count, count)
    return [(*batch, rows, left), (*batch, count), (*batch, right, columns)]


def _outside(basis: Tensor, grad: Tensor, values: Tensor) -> Tensor:
    """What comes of vectors that leave the span of their basis."""
    if basis.shape[-2] == basis.shape[-1]:
        return torch.zeros_like(basis)
    return (grad - basis @ (basis.mT @ grad)) * torch.where(_is_used(grad), 1 / values.unsqueeze(-2), 0)


def _svd_backward(grad: Sequence[Tensor], wanted: object, x: Tensor, *, full_matrices: bool) -> Gradients:
    U, S, Vh = torch.linalg.svd(x, full_matrices)
    (U, by_u), (V, by_v) = _leading(U, grad[0], S.shape[-1]), _leading(Vh.mT, grad[2].mT, S.shape[-1])
    left, right, is_used = _skew(U, by_u), _skew(V, by_v), _is_used(by_u) | _is_used(by_v)
    inner = (left + right) * _between(S, -1, is_used) + (left - right) * _between(S, 1, is_used)
    by_left = U @ (inner + grad[1].diag_embed()) + _outside(U, by_u, S)
    return [by_left @ V.mT + U @ _outside(V, by_v, S).mT]


def _eigh(x: Tensor, *, UPLO: str) -> Sequence[Tensor]:
    return tuple(torch.linalg.eigh(_finite("eigh", mirrored(x, UPLO == "U"))))


def _eigh_backward(grad: Sequence[Tensor], wanted: object, x: Tensor, *, UPLO: str) -> Gradients:
    values, V = torch.linalg.eigh(mirrored(x, UPLO == "U"))
    inner = _skew(V, grad[1]) * _between(values, -1, _is_used(grad[1]))
    return [V @ (inner + grad[0].diag_embed()) @ V.mT]


_decomposition = partial(Operator, dtype_rule=floating_only, first_order_only=True)
_QR = _decomposition("qr", _qr_shapes, lambda x, mode: tuple(torch.linalg.qr(x, mode)), _qr_backward)
_SVD = _decomposition(
    "svd",
    _svd_shapes,
    lambda x, full_matrices: tuple(torch.linalg.svd(_finite("svd", x), full_matrices)),
    _svd_backward,
)
_EIGH = _decomposition(
    "eigh", lambda shape, UPLO: [batch_of_squares(shape) + shape[-1:], shape], _eigh, _eigh_backward
)


def qr(x: Tensor, mode: str = "reduced") -> QRFactors:
    """Q with orthonormal columns and an upper triangular R. In the mode "complete", Q is square."""
    mode = arguments.choice("qr", "mode", mode, ("reduced", "complete"))
    return QRFactors(*apply_several(_QR, {"x": x}, mode=mode))


def svd(x: Tensor, full_matrices: bool = True) -> SingularFactors:
    """U, the singular values in descending order, and Vh. With `full_matrices`, U and Vh are square."""
    full_matrices = arguments.flag("svd", "full_matrices", full_matrices)
    return SingularFactors(*apply_several(_SVD, {"x": x}, full_matrices=full_matrices))


def eigh(x: Tensor, UPLO: str = "L") -> Eigenpairs:
    """The ascending eigenvalues and the eigenvectors of a symmetric matrix, read from one triangle.

    The gradient is symmetric.
    """
    UPLO = arguments.choice("eigh", "UPLO", UPLO, ("L", "U"))
    return Eigenpairs(*apply_several(_EIGH, {"x": x}, UPLO=UPLO))
