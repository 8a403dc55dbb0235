"""Formulas for linear systems, the inverse and the Cholesky factor.

A matrix that plainly has no answer gives NaN. One that is only within a rounding of that is not judged.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from opconform.reference.dtypes import Array, FloatFormat
from opconform.reference.formula import Formula
from opconform.reference.formulas.linalg.matrices import (
    NAMED_TRIANGLE,
    SYMMETRIC,
    lacks_full_rank,
    require_squares,
    symmetrized,
    triangle,
)
from opconform.reference.formulas.parts import require
from opconform.reference.lazy import torch
from opconform.reference.record import Arguments

Hopeless = Callable[[Arguments], Array]  # for each matrix


def is_plainly_singular(x: Array) -> Array:
    """With a row and a column of zeros, elimination meets a pivot of exactly 0 in any order."""
    return np.asarray((x == 0).all(-1).any(-1) & (x == 0).all(-2).any(-1))


def is_indefinite(x: Array) -> Array:
    """Of symmetric matrices."""
    return np.asarray((np.linalg.eigvalsh(np.nan_to_num(x)) <= 0).any(-1))


def _unless(hopeless: Array, function: Callable[[Array], Array], x: Array) -> Array:
    hopeless = hopeless[..., None, None]
    return np.where(hopeless, np.nan, function(np.where(hopeless, np.eye(x.shape[-1]), x)))


def _torch_unless(info: Any, result: Any) -> Any:
    return result.masked_fill((info != 0)[..., None, None], math.nan)


def _solved(x: Array, sides: Array) -> Array:
    require_squares(x)
    require(sides.ndim > 1 and sides.shape[-2] == x.shape[-1], "a right-hand side of the matrix's size")
    return _unless(np.asarray(np.linalg.slogdet(x).sign == 0), lambda each: np.linalg.solve(each, sides), x)


def _solve(x1: Array, x2: Array) -> Any:
    return _solved(x1, x2[:, None])[..., 0] if x2.ndim == 1 else _solved(x1, x2)


def _torch_solve(x1: Any, x2: Any) -> Any:
    sides = x2[:, None] if x2.ndim == 1 else x2
    # With as many axes as x1, torch cannot take it for a batch of vectors.
    result, info = torch.linalg.solve_ex(x1, sides[(None,) * (x1.ndim - sides.ndim)])
    return _torch_unless(info, result)[..., 0] if x2.ndim == 1 else _torch_unless(info, result)


def _inv(x: Array) -> Any:
    require_squares(x)
    return _solved(x, np.eye(x.shape[-1]))


def _torch_inv(x: Any) -> Any:
    result, info = torch.linalg.inv_ex(x)
    return _torch_unless(info, result)


def system_matrix(A: Array, upper: bool, unitriangular: bool) -> Array:
    return np.asarray(triangle(A, upper, unitriangular) + unitriangular * np.eye(A.shape[-1]))


def _solve_triangular(
    A: Array, B: Array, upper: bool = True, left: bool = True, unitriangular: bool = False
) -> Any:
    require_squares(A)
    require(B.ndim > 1, "a matrix as the right-hand side")
    matrix, sides = system_matrix(A, upper, unitriangular), B
    matrix, sides = (matrix, sides) if left else (matrix.mT, sides.mT)
    # Elimination leaves an upper triangle as it is, and so only substitutes. A lower one is turned round.
    order = slice(None, None, 1 if upper == left else -1)
    result = _solved(matrix[..., order, order], sides[..., order, :])[..., order, :]
    return result if left else result.mT


def _torch_solve_triangular(A: Any, B: Any, upper: bool, left: bool, unitriangular: bool) -> Any:
    matrix = triangle(A, upper, unitriangular)
    return torch.linalg.solve_triangular(matrix, B, upper=upper, left=left, unitriangular=unitriangular)


def _triangle_as_read(arguments: Arguments) -> Arguments:
    A = arguments["A"]
    is_read = triangle(np.ones(A.shape[-2:], bool), arguments["upper"], arguments["unitriangular"])
    return {**arguments, "A": np.where(is_read | np.isfinite(A), A, 0)}


def _cholesky(
    x: Array, upper: bool = False, *, reads: str = NAMED_TRIANGLE, gradient: str = SYMMETRIC
) -> Any:
    require_squares(x)
    x = symmetrized(x, upper, reads)
    try:
        return _unless(is_indefinite(x), lambda each: np.linalg.cholesky(each, upper=upper), x)
    except np.linalg.LinAlgError:  # within a rounding of a singular matrix
        return np.full(x.shape, np.nan)


def _torch_cholesky(x: Any, upper: bool, reads: str = NAMED_TRIANGLE, gradient: str = SYMMETRIC) -> Any:
    result, info = torch.linalg.cholesky_ex(symmetrized(x, upper, gradient), upper=upper)
    return _torch_unless(info, result)


def _symmetric_as_read(arguments: Arguments) -> Arguments:
    reads = arguments.get("reads", NAMED_TRIANGLE)
    return {**arguments, "x": symmetrized(arguments["x"], arguments["upper"], reads)}


def _shows(hopeless: Hopeless, sides: str) -> Callable[[Arguments, Array], bool]:
    """A NaN or an infinity anywhere in a matrix's result says that it has none."""

    def also_right(arguments: Arguments, observed: Array) -> bool:
        matrices = hopeless(arguments)
        is_finite = np.isfinite(observed).all(-1 if arguments[sides].ndim == 1 else (-2, -1))
        return bool(matrices.any() and not (matrices & is_finite).any())

    return also_right


def _of_invertible(numpy: Callable[..., Any], torch: Callable[..., Any], *inputs: str) -> Formula:
    def is_ill_posed(arguments: Arguments, precision: FloatFormat) -> bool:
        x = arguments[inputs[0]]
        return bool((lacks_full_rank(x, precision) & ~is_plainly_singular(x)).any())

    return Formula(
        numpy,
        torch,
        differentiable=inputs,
        along=lambda _: -1,
        also_right=_shows(lambda given: is_plainly_singular(given[inputs[0]]), inputs[-1]),
        is_ill_posed=is_ill_posed,
    )


SOLVE = _of_invertible(_solve, _torch_solve, "x1", "x2")
INV = _of_invertible(_inv, _torch_inv, "x")
SOLVE_TRIANGULAR = Formula(
    _solve_triangular,
    _torch_solve_triangular,
    differentiable=("A", "B"),
    along=lambda _: -1,
    as_read=_triangle_as_read,
    is_ill_posed=lambda given, precision: bool(
        lacks_full_rank(system_matrix(given["A"], given["upper"], given["unitriangular"]), precision).any()
    ),
)
CHOLESKY = Formula(
    _cholesky,
    _torch_cholesky,
    along=lambda _: -1,
    as_read=_symmetric_as_read,
    also_right=_shows(lambda given: is_indefinite(given["x"]), "x"),
    is_ill_posed=lambda given, precision: bool(lacks_full_rank(given["x"], precision).any()),
)
