"""Formulas for QR, the singular value decomposition and that of a symmetric matrix.

The sign of a vector is free, and so is the basis of a repeated or null space. So a case judges something
unique: the values, the product of the factors, a factor's product with itself, or its elements' squares.
"""

import functools
import math
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from opconform.reference.dtypes import Array, FloatFormat
from opconform.reference.formula import Formula
from opconform.reference.formulas.linalg.matrices import (
    SYMMETRIC,
    UNSYMMETRIZED,
    is_unresolved,
    mirrored,
    require_squares,
    singular_values,
    symmetrized,
)
from opconform.reference.formulas.parts import require
from opconform.reference.lazy import torch
from opconform.reference.record import Arguments, Quantity
from opconform.reference.witnesses import OUTPUT, Witnesses

# How far each matrix is from those where its factors jump; and its singular values or eigenvalues.
Gaps = Callable[[Arguments], tuple[Array, Array]]

# The labels of what is judged. The first is defined for any matrix.
QR_LABELS = ("Q @ R", "Q.mT @ Q", "R * R", "Q * Q")
SVD_LABELS = ("S", "U * S @ Vh", "U.mT @ U", "Vh @ Vh.mT", "U * U", "Vh * Vh")
EIGH_LABELS = ("eigenvalues", "V * eigenvalues @ V.mT", "V.mT @ V", "V * V")
IDENTITIES = ("Q.mT @ Q", "U.mT @ U", "Vh @ Vh.mT", "V.mT @ V")
_OF_UNIT_VECTORS = ("Q * Q", "U * U", "Vh * Vh", "V * V")
_SQUARES = ("R * R", *_OF_UNIT_VECTORS)


# Squares leave out the further vectors of a square factor. Those of an empty x stay whole, to show the shape.
def _qr_quantity(x: Any, mode: str, output: str, **_: Any) -> Quantity:
    rows, columns = x.shape[-2:]
    is_cut = output == "Q * Q" and mode == "complete" and rows > columns > 0
    expression = _listed(output, QR_LABELS)
    return Quantity(("Q", "R"), expression.replace("Q", f"Q[..., :{columns}]") if is_cut else expression)


def _svd_quantity(x: Any, full_matrices: bool, output: str, **_: Any) -> Quantity:
    rows, columns = x.shape[-2:]
    expression = _listed(output, SVD_LABELS).replace("S @", "S[..., None, :] @")
    is_cut = full_matrices and rows != columns and output not in IDENTITIES
    if is_cut and (min(rows, columns) or output not in _SQUARES):
        factor, kept = ("U", f":{columns}") if rows > columns else ("Vh", f":{rows}, :")
        expression = expression.replace(factor, f"{factor}[..., {kept}]")
    return Quantity(("U", "S", "Vh"), expression)


def _eigh_quantity(output: str, **_: Any) -> Quantity:
    expression = _listed(output, EIGH_LABELS).replace("eigenvalues @", "eigenvalues[..., None, :] @")
    return Quantity(("eigenvalues", "V"), expression)


def _listed(output: str, labels: Sequence[str]) -> str:
    """A label may come from a stored case, and is about to be run."""
    require(output in labels, f"one of {labels} to judge")
    return output


def _qr(x: Array, mode: str = "reduced", *, output: str = QR_LABELS[0]) -> Any:
    require(x.ndim > 1 and mode in ("reduced", "complete"), "matrices, and a known mode")
    factors = np.linalg.qr(x, "complete" if mode == "complete" else "reduced")
    return _qr_quantity(x, mode, output).of(factors)


def _torch_qr(x: Any, mode: str, output: str) -> Any:
    return _qr_quantity(x, mode, output).of(torch.linalg.qr(x, mode))


def _svd(x: Array, full_matrices: bool = True, *, output: str = SVD_LABELS[0]) -> Any:
    require(x.ndim > 1, "matrices")
    return _svd_quantity(x, full_matrices, output).of(np.linalg.svd(np.nan_to_num(x), full_matrices))


def _torch_svd(x: Any, full_matrices: bool, output: str) -> Any:
    return _svd_quantity(x, full_matrices, output).of(torch.linalg.svd(x, full_matrices))


def _eigh(x: Array, UPLO: str = "L", *, output: str = EIGH_LABELS[0], gradient: str = SYMMETRIC) -> Any:
    require_squares(x)
    require(UPLO in ("L", "U"), "a known triangle")
    return _eigh_quantity(output).of(np.linalg.eigh(np.nan_to_num(mirrored(x, UPLO == "U"))))


def _torch_eigh(x: Any, UPLO: str, output: str, gradient: str = SYMMETRIC) -> Any:
    values, V = torch.linalg.eigh(symmetrized(x, UPLO == "U", gradient))
    if gradient == UNSYMMETRIZED:  # the first-order change of the vectors, carried over to a skew change of x
        change, basis, sizes = x - x.detach(), V.detach(), values.detach()
        weights = (1 / (sizes[..., None, :] - sizes[..., None])).nan_to_num(0, 0, 0)
        V = V + basis @ (weights * (basis.mT @ (change - change.mT) @ basis) / 2)
    return _eigh_quantity(output).of((values, V))


def _column_gaps(arguments: Arguments) -> tuple[Array, Array]:
    """Of the first columns, from which Q is made, to dependent ones."""
    x = arguments["x"]
    return singular_values(x[..., : x.shape[-2]]), singular_values(x)


def _singular_gaps(arguments: Arguments) -> tuple[Array, Array]:
    """The last is to 0, where a value meets its own negative."""
    sizes = singular_values(arguments["x"])
    return np.diff(sizes, append=0), sizes


def _eigenvalue_gaps(arguments: Arguments) -> tuple[Array, Array]:
    values = np.linalg.eigvalsh(np.nan_to_num(mirrored(arguments["x"], arguments["UPLO"] == "U")))
    return np.diff(values), values


def _longest_row(x: Array) -> Array:
    return np.asarray(np.linalg.norm(x, axis=-1, keepdims=True).max(-2, keepdims=True, initial=0))


def _bound(gaps_of: Gaps, witnesses: Witnesses, subject: str) -> Array:
    """A stable kernel errs by roundings of a whole row's length, also in the row's smallest element.

    The values and the products are that good at any conditioning. Single vectors, and so every gradient, are
    worse by the ratio of the largest value to the smallest gap.
    """
    x, label = witnesses.arguments["x"], witnesses.arguments["output"]
    value, cotangent = witnesses.value, witnesses.cotangent
    if value.ndim < x.ndim:
        value, cotangent = value[..., None, :], cotangent[..., None, :]
    # An iteration may stop at some 50 roundings, as LAPACK's SVD does, and the steps' errors add up.
    roundings = (64 + 32 * math.sqrt(max(x.shape[-2:]))) * witnesses.precision.eps
    reach = roundings * (1 if label in _OF_UNIT_VECTORS else _longest_row(value))
    if subject == OUTPUT and label not in _SQUARES:
        return np.broadcast_to(reach, value.shape)
    gaps, sizes = (np.abs(each)[..., None, :] for each in gaps_of(witnesses.arguments))
    largest = sizes.max(-1, keepdims=True, initial=0)
    gap = np.minimum(gaps.min(-1, keepdims=True, initial=np.inf), largest)
    if subject != OUTPUT:
        # The roundings of its terms, which may cancel, and the change that a moved gap makes to it.
        errors = reach * _longest_row(cotangent) + roundings * largest * _longest_row(
            witnesses.exact[subject]
        )
        return np.broadcast_to(np.where(witnesses.near_kink[subject], 0, errors / gap), x.shape)
    bound = np.broadcast_to(reach * np.nan_to_num(largest / gap, nan=1), value.shape)
    return bound if label in _OF_UNIT_VECTORS else np.triu(bound)


def _decomposition(
    numpy: Callable[..., Any],
    torch: Callable[..., Any],
    quantity: Callable[..., Quantity],
    gaps: Gaps,
    has_no_gradient: Callable[[Arguments], bool] = lambda arguments: False,
    **further: Any,
) -> Formula:
    first = (numpy.__kwdefaults__ or {})["output"]

    def is_ill_posed(arguments: Arguments, precision: FloatFormat) -> bool:
        if not np.isfinite(arguments["x"]).all():
            return True
        if arguments["output"] not in _SQUARES:
            return False
        is_free = not arguments["x"].size and numpy(**arguments).size  # the whole factor spans a null space
        return bool(is_free or is_unresolved(*gaps(arguments), precision).any())

    def near_kink(arguments: Arguments, precision: FloatFormat) -> Mapping[str, Array]:
        return {"x": is_unresolved(*gaps(arguments), precision)[..., None, None]}

    return Formula(
        numpy,
        torch,
        along=lambda _: -1,
        outputs=lambda arguments: (arguments.get("output", first),),
        quantity=lambda arguments: quantity(**arguments),
        is_flat=lambda arguments: arguments.get("output") in IDENTITIES or has_no_gradient(arguments),
        is_ill_posed=is_ill_posed,
        near_kink=near_kink,
        bound=functools.partial(_bound, gaps),
        **further,
    )


QR = _decomposition(
    _qr,
    _torch_qr,
    _qr_quantity,
    _column_gaps,
    # The further columns of Q have no derivative, and libraries refuse the whole call.
    lambda given: given["mode"] == "complete" and given["x"].shape[-2] > given["x"].shape[-1],
)
SVD = _decomposition(_svd, _torch_svd, _svd_quantity, _singular_gaps)
EIGH = _decomposition(
    _eigh,
    _torch_eigh,
    _eigh_quantity,
    _eigenvalue_gaps,
    as_read=lambda given: {**given, "x": mirrored(given["x"], given["UPLO"] == "U")},
)
