"""Allowances for determinants and matrix norms."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from opconform.reference.allowances.kinds import anything, rounding_of
from opconform.reference.dtypes import Array, FloatFormat
from opconform.reference.formulas.linalg.determinants import DET, SLOGDET
from opconform.reference.formulas.linalg.norms import MATRIX_NORM, OF_SINGULAR_VALUES
from opconform.reference.witnesses import OUTPUT, Allowance, Witnesses

_LONG = 256  # from this length on, the error of a sum outgrows that of its terms
_ELIMINATION = "a rounding of the largest element in every place, and a sum of the pivots' logarithms"


def _largest(x: Any) -> Any:
    return x.detach().abs().amax((-2, -1), keepdim=True)


def _factored(x: Any, roundings: float = 1) -> Any:
    """A factorisation errs by a rounding of the largest element, even where x has a zero."""
    return x + rounding_of((roundings * _largest(x)).expand(x.shape)) if x.numel() else x


def _det_by_elimination(x: Any) -> Any:
    """The gradient is the value times the inverse, and loses its digits where the value underflows."""
    value = DET.torch(_factored(x))
    fixed = value.detach()
    return value * (1 + rounding_of(fixed.abs().log() / 4)) * (fixed * 1 / fixed).nan_to_num(1, 1, 1)


def _slogdet_by_elimination(x: Any, output: str) -> Any:
    result = SLOGDET.torch(_factored(x), output)
    if output == "sign" or not x.numel():
        return result
    return result + rounding_of(x.shape[-1] * (1 + _largest(x)[..., 0, 0].log().abs()) / 4)


def _norm_by_reflections(x: Any, keepdims: bool, ord: Any) -> Any:
    """They err by a rounding of a whole row's or column's length, the more the longer it is."""
    if ord not in OF_SINGULAR_VALUES:
        return MATRIX_NORM.torch(x, keepdims, ord)
    longest = max(x.shape[-2:])
    norms = MATRIX_NORM.torch(_factored(x, math.sqrt(longest) / 2), keepdims, ord)
    if longest < _LONG:
        return norms
    # That length is a long sum. Taken twice, it differs by the error of adding one term after another.
    first, second = ((x.detach() ** 2).sum((-2, -1), keepdims).sqrt() for _ in range(2))
    return norms + (first - second).nan_to_num(0, 0, 0)


def _pivots_may_overflow(x: Array, precision: FloatFormat) -> Array:
    """For each matrix. No product of pivots is larger than that of the rows' lengths."""
    logs = np.log(np.fmax(np.linalg.norm(x, axis=-1), 1))
    return np.asarray(~(logs.sum(-1) < np.log(precision.largest / 16)))


def _nearly_singular(x: Array, precision: FloatFormat) -> Array:
    """For each matrix. A pivot may then be 0 or of either sign."""
    if not x.size:
        return np.zeros(x.shape[:-2], bool)
    sizes = np.linalg.svdvals(x)
    return np.asarray(~(sizes[..., -1] > 8 * x.shape[-1] * precision.eps * sizes[..., 0]))


def _anything_for(name: str, holds: Callable[[Array, FloatFormat], Array]) -> Allowance:
    def mask(witnesses: Witnesses, subject: str) -> Array:
        matrices = holds(witnesses.arguments["x"], witnesses.precision)
        return matrices if subject == OUTPUT else matrices[..., None, None]

    return anything(name, mask, excuses_nan=True)


def _vector_error(witnesses: Witnesses, subject: str) -> Any:
    """A unit vector that a reflection gives has the error of that long sum, also in its smallest element."""
    if subject == OUTPUT or witnesses.arguments["ord"] not in OF_SINGULAR_VALUES:
        return 0
    length, scale = max(witnesses.arguments["x"].shape[-2:]), np.abs(witnesses.cotangent).max(initial=0)
    return length / 8 * witnesses.precision.accumulator_eps * scale


DET_BY_ELIMINATION = (
    Allowance(_ELIMINATION, formula=_det_by_elimination),
    _anything_for("a product of pivots that may overflow", _pivots_may_overflow),
)
SLOGDET_BY_ELIMINATION = (
    Allowance(_ELIMINATION, formula=_slogdet_by_elimination),
    _anything_for("a matrix within a rounding of a singular one", _nearly_singular),
)
REFLECTIONS = Allowance("singular values found by reflections", _vector_error, _norm_by_reflections)
