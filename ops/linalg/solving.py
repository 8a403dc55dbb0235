"""Linear systems, the inverse and the Cholesky factor. torch factors a matrix; the substitution is ours."""

from collections.abc import Sequence

import torch
from torch import Tensor

from opconform.ops import arguments
from opconform.ops.autograd import Gradients, Operator, apply
from opconform.ops.dtypes import floating_only
from opconform.ops.linalg.products import batch_of_squares, matrix_batch
from opconform.ops.shapes import Shape, broadcast_shape, unbroadcast


def mirrored(x: Tensor, upper: bool = False) -> Tensor:
    """The symmetric matrices that one triangle stands for."""
    lower = x.mT if upper else x
    return lower.tril() + lower.tril(-1).mT


def _system_shape(matrix: Shape, sides: Shape, *, left: bool = True, **options: bool) -> Shape:
    batch = broadcast_shape(batch_of_squares(matrix), matrix_batch(sides))
    if sides[-2 if left else -1] != matrix[-1]:
        raise ValueError(
            f"a right-hand side of shape {list(sides)} does not fit the matrix's, {list(matrix)}"
        )
    return batch + sides[-2:]


def _substituted(matrix: Tensor, sides: Tensor, upper: bool, unitriangular: bool = False) -> Tensor:
    """Each unknown in turn is taken out of the rows that remain. Nothing outside the triangle is read."""
    shape, size = _system_shape(tuple(matrix.shape), tuple(sides.shape)), matrix.shape[-1]
    solution = sides.expand(shape).clone(memory_format=torch.contiguous_format)
    for step in reversed(range(size)) if upper else range(size):
        row, column = solution.narrow(-2, step, 1), matrix.narrow(-1, step, 1)
        if not unitriangular:
            row.div_(column.narrow(-2, step, 1))
        rest = (0, step) if upper else (step + 1, size - step - 1)
        solution.narrow(-2, *rest).addcmul_(column.narrow(-2, *rest), row.clone(), value=-1)
    return solution


def _solve_triangular(A: Tensor, B: Tensor, *, upper: bool, left: bool, unitriangular: bool) -> Tensor:
    if left:
        return _substituted(A, B, upper, unitriangular)
    return _substituted(A.mT, B.mT, not upper, unitriangular).mT


def _solve_triangular_backward(
    grad: Tensor,
    wanted: Sequence[bool],
    A: Tensor,
    B: Tensor,
    *,
    upper: bool,
    left: bool,
    unitriangular: bool,
) -> Gradients:
    by_sides, by_matrix = solve_triangular(A.mT, grad, not upper, left, unitriangular), None
    if wanted[0]:
        solution = solve_triangular(A, B, upper, left, unitriangular)
        whole = -unbroadcast(by_sides @ solution.mT if left else solution.mT @ by_sides, A.shape)
        by_matrix = whole.triu(int(unitriangular)) if upper else whole.tril(-int(unitriangular))
    return by_matrix, unbroadcast(by_sides, B.shape)


def _eliminated(op: str, matrix: Tensor, sides: Tensor) -> Tensor:
    permutation, lower, upper = torch.linalg.lu(matrix)
    pivots = upper.diagonal(0, -2, -1)
    arguments.refuse_elements(pivots == 0, pivots, f"{op}: a matrix is singular; its smallest pivot")
    shape = _system_shape(tuple(matrix.shape), tuple(sides.shape))
    order = (permutation.long() * torch.arange(shape[-2], device=matrix.device).unsqueeze(-1)).sum(-2)
    permuted = sides.expand(shape).gather(-2, order.unsqueeze(-1).expand(shape))
    return _substituted(upper, _substituted(lower, permuted, False, True), True)


def _solve_shape(x1: Shape, x2: Shape) -> Shape:
    return _system_shape(x1, (*x2, 1))[:-1] if len(x2) == 1 else _system_shape(x1, x2)


def _solve(x1: Tensor, x2: Tensor) -> Tensor:
    if x2.ndim == 1:
        return _eliminated("solve", x1, x2.unsqueeze(-1)).squeeze(-1)
    return _eliminated("solve", x1, x2)


def _solve_backward(grad: Tensor, wanted: Sequence[bool], x1: Tensor, x2: Tensor) -> Gradients:
    sides, grad = (x2.unsqueeze(-1), grad.unsqueeze(-1)) if x2.ndim == 1 else (x2, grad)
    by_sides = solve(x1.mT, grad)
    by_matrix = -unbroadcast(by_sides @ solve(x1, sides).mT, x1.shape) if wanted[0] else None
    return by_matrix, unbroadcast(by_sides, sides.shape).reshape(x2.shape)


def _same_squares(shape: Shape, **options: bool) -> Shape:
    return batch_of_squares(shape) + shape[-2:]


def _inv(x: Tensor) -> Tensor:
    return _eliminated("inv", x, torch.eye(x.shape[-1], dtype=x.dtype, device=x.device))


def _inv_backward(grad: Tensor, wanted: object, x: Tensor) -> Gradients:
    transposed = inv(x).mT
    return [-(transposed @ grad @ transposed)]


def _cholesky(x: Tensor, *, upper: bool) -> Tensor:
    lower: Tensor
    lower, failed = torch.linalg.cholesky_ex(mirrored(x, upper))
    message = "cholesky: a matrix is not positive definite; the order of its first bad minor"
    arguments.refuse_elements(failed != 0, failed, message)
    return lower.mT if upper else lower


def _cholesky_backward(grad: Tensor, wanted: object, x: Tensor, *, upper: bool) -> Gradients:
    lower, grad = (cholesky(x, True).mT, grad.mT) if upper else (cholesky(x), grad)
    half = solve_triangular(lower.mT, mirrored(lower.mT @ grad) / 2)
    return [solve_triangular(lower, half, upper=False, left=False)]


_SOLVE = Operator("solve", _solve_shape, _solve, _solve_backward, floating_only)
_SOLVE_TRIANGULAR = Operator(
    "solve_triangular", _system_shape, _solve_triangular, _solve_triangular_backward, floating_only
)
_INV = Operator("inv", _same_squares, _inv, _inv_backward, floating_only)
_CHOLESKY = Operator("cholesky", _same_squares, _cholesky, _cholesky_backward, floating_only)


def solve(x1: Tensor, x2: Tensor) -> Tensor:
    """The x with x1 @ x = x2. Only a 1-D x2 is a vector. Batches broadcast, and a singular matrix raises."""
    return apply(_SOLVE, {"x1": x1, "x2": x2})


def solve_triangular(
    A: Tensor, B: Tensor, upper: bool = True, left: bool = True, unitriangular: bool = False
) -> Tensor:
    """The X with A @ X = B, or X @ A = B. It reads one triangle of A, without a diagonal that is unit."""
    given = {"upper": upper, "left": left, "unitriangular": unitriangular}
    flags = {name: arguments.flag("solve_triangular", name, value) for name, value in given.items()}
    return apply(_SOLVE_TRIANGULAR, {"A": A, "B": B}, **flags)


def inv(x: Tensor) -> Tensor:
    """The inverse of the last two axes. A singular matrix raises."""
    return apply(_INV, {"x": x})


def cholesky(x: Tensor, upper: bool = False) -> Tensor:
    """The triangular L with L @ L.mT = x, or its transpose. It reads that triangle of x only.

    The gradient is symmetric. A matrix that is not positive definite raises.
    """
    return apply(_CHOLESKY, {"x": x}, upper=arguments.flag("cholesky", "upper", upper))
