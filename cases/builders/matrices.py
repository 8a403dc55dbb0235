"""Matrices to solve with or to decompose: their sizes and structures, and the triangle that is not read."""

import math
from collections.abc import Callable

import numpy as np

from opconform.cases import values
from opconform.cases.builders.invalid import lengthened, misshapen
from opconform.cases.case import Case, Tensor
from opconform.cases.recipe import Draft, Factor
from opconform.reference.axes import Shape
from opconform.reference.dtypes import FORMATS, Array
from opconform.reference.formula import Formula
from opconform.reference.formulas.linalg.matrices import mirrored, singular_values, triangle

# Halves have too few digits for any but the best-conditioned matrix, and libraries do not factor them.
DTYPES = ("float32", "float64")
KINDS = ("plain", "positive", "ties", "saturated", "large", "tiny")
SPECIALS = ("none", "a zero")
Features = dict[str, bool | int | float | str]

_SIZES = (6, 10, 12, 17, 24, 33, 40, 7, 20, 48, 65, 11, 129)  # on each side of the usual blocks
_MOST_ELEMENTS = 2500  # of a batch; one matrix may have more
_CONDITION = {"float32": 3e3, "float64": 1e7}


def size_for(length: int) -> int:
    """The work is cubic, so a long length stands for a moderate size."""
    return length if length <= 33 else _SIZES[length % len(_SIZES)]


def batched(batch: Shape, rows: int, columns: int) -> Shape:
    lengths = list(batch[-3:])
    while math.prod(lengths) > max(_MOST_ELEMENTS // max(rows * columns, 1), 1 + (rows * columns < 5000)):
        lengths[lengths.index(max(lengths))] = (max(lengths) + 1) // 2
    return (*lengths, rows, columns)


def _eye(x: Array) -> Array:
    return np.eye(*x.shape[-2:])


def _times(x: Array, rows: slice, columns: slice, factor: float) -> Array:
    x[..., rows, columns] *= factor
    return x


def _with_equal_columns(x: Array) -> Array:
    x[..., 1:2] = x[..., :1]
    return x


def _at_two_scales(x: Array) -> Array:
    places = np.arange(math.prod(x.shape[:-2])).reshape(*x.shape[:-2], 1, 1)
    return np.asarray(x * 1e-4 ** (places % 2))


_PATTERNS: dict[str, Callable[[Array], Array]] = {
    "dense": lambda x: x,
    "diagonal": lambda x: x * _eye(x),
    "nearly diagonal": lambda x: x * (_eye(x) + 1e-4),
    "triangular": np.triu,
    "zero diagonal": lambda x: x * (1 - _eye(x)),
    "permuted diagonal": lambda x: np.roll(x * _eye(x), 1, -1),
    "a small first pivot": lambda x: _times(x, slice(1), slice(1), 1e-6),
    "two scales in the batch": _at_two_scales,
    "equal columns": _with_equal_columns,
    "a zero column": lambda x: _times(x, slice(None), slice(1), 0),
    "zeros": np.zeros_like,
}
# The singular values, or the eigenvalues, of a matrix whose vectors point anywhere.
_SPECTRA: dict[str, Callable[[int, str], Array]] = {
    "ill-conditioned": lambda count, dtype: np.geomspace(1, 1 / _CONDITION[dtype], count),
    "close values": lambda count, dtype: 1 - np.arange(count) * _CONDITION[dtype] ** -0.75,
    "repeated values": lambda count, dtype: 1 / (1 + np.arange(count) // 2),
    "rank 1": lambda count, dtype: 1.0 * (np.arange(count) == 0),
}
_DEGENERATE = frozenset({"equal columns", "a zero column", "zeros", "repeated values", "rank 1", "no answer"})


def structures(*names: str) -> Factor:
    """The level "no answer" is left to the op's builder."""
    levels = ("dense", "ill-conditioned", "diagonal", "two scales in the batch", *names)
    weights = {"dense": 4, "ill-conditioned": 1.5} | dict.fromkeys(_DEGENERATE, 0.4)
    return Factor("structure", levels, weights=weights, degenerate=_DEGENERATE)


def largest(x: Array) -> Array:
    """Of each matrix; 1 for one of zeros."""
    sizes = np.abs(x).max((-2, -1), keepdims=True, initial=0)
    return np.where(sizes > 0, sizes, 1)


def drawn(draft: Draft, shape: Shape, is_symmetric: bool = False) -> Array:
    """With the chosen structure, at the scale of the chosen values."""
    x = values.fill(draft.random, shape, -1, draft.dtype, draft["values"], draft["special"], values.REAL)
    if draft["structure"] in _SPECTRA:
        random, count = np.random.Generator(draft.random.bit_generator), min(shape[-2:])  # it never repeats
        left, right = (np.linalg.qr(random.standard_normal((*shape[:-2], n, count))).Q for n in shape[-2:])
        sizes = largest(x) * _SPECTRA[draft["structure"]](count, draft.dtype)
        x = left * sizes @ (left if is_symmetric else right).mT
    elif draft["structure"] in _PATTERNS:
        x = _PATTERNS[draft["structure"]](x)
    return mirrored(x, upper=False) if is_symmetric else x


def matrix_tensor(draft: Draft, x: Array) -> Tensor:
    """Only a batch may be expanded: one matrix would have equal rows."""
    tensor = draft.tensor(x, simple=values.REAL.simple)
    is_spoiled = tensor.layout == "expanded" and x.ndim == 2
    return Tensor.of(x, draft.dtype, simple=tensor.simple) if is_spoiled else tensor


def unread(*levels: str) -> Factor:
    """What lies where the op must not look. It is "fitting" if looking does no harm."""
    return Factor(
        "unread", (*levels, "NaN"), weights={levels[0]: 2, "NaN": 0.5}, degenerate=frozenset({"NaN"})
    )


def with_unread(draft: Draft, x: Array, upper: bool, unit_diagonal: bool = False) -> Array:
    if draft["unread"] == "fitting":
        return x
    others = largest(x) * draft.random.standard_normal(x.shape) if draft["unread"] == "numbers" else np.nan
    return np.where(triangle(np.ones(x.shape[-2:], bool), upper, unit_diagonal), x, others)


def if_well_posed(case: Case) -> Case | None:
    formula = case.op.reference
    assert isinstance(formula, Formula)
    return None if formula.is_ill_posed(formula.as_read(case.arguments), FORMATS[case.dtype]) else case


def conditioning(x: Array) -> Features:
    sizes = singular_values(x)
    return {
        "an ill-conditioned matrix": bool(np.any(sizes[..., -1:] < sizes[..., :1] / 1000)),
        "a zero on the diagonal": not np.diagonal(x, 0, -2, -1).all(),
        "matrices": math.prod(x.shape[:-2]),
    }


def symmetric_features(x: Array, upper: bool) -> Features:
    return conditioning(mirrored(x, upper)) | {"the matrix is symmetric": np.array_equal(x, x.mT)}


def no_matrix(name: str) -> dict[str, Callable[[Case], Case | None]]:
    return {"vector": misshapen("a vector for a matrix", name, lambda shape: shape[-1:])}


def no_square(name: str) -> dict[str, Callable[[Case], Case | None]]:
    """The added row or column leaves the matrix of full rank, so that only its shape can be refused."""

    def oblong(axis: int) -> Callable[[Case], Case | None]:
        def spoil(case: Case) -> Case | None:
            longer = lengthened(name, "a matrix that is not square", axis)(case)
            return longer and longer.with_tensor(name, _full_rank(longer.tensors[name].values))

        return spoil

    return {**no_matrix(name), "wide": oblong(-1), "tall": oblong(-2)}


def _full_rank(ones: Array) -> Array:
    return np.asarray(ones + _eye(ones))
