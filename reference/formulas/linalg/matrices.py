"""What the formulas for solving and for decompositions share. Most of it takes arrays and tensors alike."""

import math
from typing import Any

import numpy as np

from opconform.reference.dtypes import Array, FloatFormat
from opconform.reference.formulas.parts import require

# What is read of a symmetric matrix, and where its gradient goes. Each gradient has the same symmetric part.
SYMMETRIC, UNSYMMETRIZED = "symmetric", "not symmetrized"
NAMED_TRIANGLE, LOWER_TRIANGLE = "the triangle that the call names", "the lower triangle"


def require_squares(x: Array) -> None:
    require(x.ndim > 1 and x.shape[-1] == x.shape[-2], "square matrices")


def triangle(x: Any, upper: bool, is_strict: bool = False) -> Any:
    """Zeros elsewhere, whatever was there. A strict one is without the diagonal."""
    offset = int(is_strict)
    if isinstance(x, np.ndarray):
        return np.triu(x, offset) if upper else np.tril(x, -offset)
    return x.triu(offset) if upper else x.tril(-offset)


def mirrored(x: Any, upper: bool) -> Any:
    """The symmetric matrices that one triangle stands for."""
    return triangle(x, upper) + triangle(x, upper, is_strict=True).mT


def symmetrized(x: Any, upper: bool, part: str) -> Any:
    """Of a matrix that is symmetric already, this decides only where its gradient goes."""
    if part in (NAMED_TRIANGLE, LOWER_TRIANGLE):
        return mirrored(x, upper and part == NAMED_TRIANGLE)
    return (x + x.mT) / 2


def is_unresolved(gaps: Array, sizes: Array, precision: FloatFormat) -> Array:
    """For each matrix: whether a stable kernel may lose one of `gaps`, given its singular or eigenvalues."""
    reach = 32 * math.sqrt(sizes.shape[-1]) * precision.eps * np.abs(sizes).max(-1, keepdims=True, initial=0)
    return np.asarray((np.abs(gaps) <= reach).any(-1))


def singular_values(x: Array) -> Array:
    return np.linalg.svdvals(np.nan_to_num(x, posinf=0, neginf=0))


def lacks_full_rank(x: Array, precision: FloatFormat) -> Array:
    """For each matrix, within a few roundings."""
    sizes = singular_values(x)
    return is_unresolved(sizes, sizes, precision)
