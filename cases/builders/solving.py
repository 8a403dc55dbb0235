"""Forms of the linear systems, the inverse and the Cholesky factor. A recipe's last length is the size."""

import itertools
import math
from collections.abc import Callable
from functools import partial

import numpy as np

from opconform.cases.builders import matrices
from opconform.cases.builders.invalid import Spoil, with_misfit
from opconform.cases.builders.matmul import BATCHES
from opconform.cases.builders.matrices import Features, conditioning, if_well_posed, largest, matrix_tensor
from opconform.cases.builders.operands import VIEWED, alike
from opconform.cases.case import Case, Tensor
from opconform.cases.recipe import Draft, Factor, Form, Named
from opconform.reference.axes import Shape
from opconform.reference.dtypes import FORMATS, Array, represent
from opconform.reference.formulas.linalg.matrices import lacks_full_rank, triangle
from opconform.reference.formulas.linalg.solving import system_matrix

_GENERAL = matrices.structures(
    "triangular", "zero diagonal", "permuted diagonal", "a small first pivot", "no answer"
)
_COLUMNS = Factor("columns", (2, 1, "the size", 3, 0, 17, 65), weights={0: 0.3, "the size": 2})
_SIDES = ("same batch", "matrix", "batch of ones", "shorter batch", "longer batch", "crossed batch")
_LEAST_RANKS = {"shorter batch": 3, "crossed batch": 2}
_LIKE_VECTORS = "a matrix in the shape of a batch of vectors"
_ONE_BY_ONE = Named("a matrix of one element gives [1, 1]", (1,))
_UPPER = Factor("upper", (False, True))

_form = partial(Form, min_rank=1, specials=matrices.SPECIALS, kinds=matrices.KINDS)


def _squares(draft: Draft) -> Shape:
    size = matrices.size_for(draft.shape[-1])
    return matrices.batched(draft.shape[:-1], size, size)


def _last_matrix(x: Array) -> Array:
    """A view. A kernel that checks only the first of a batch shows on it."""
    return np.asarray(x[(-1,) * (x.ndim - 2)])


def _invertible(draft: Draft, shape: Shape) -> Tensor:
    x = represent(matrices.drawn(draft, shape), draft.dtype)
    is_lost = lacks_full_rank(x, FORMATS[draft.dtype])[..., None, None]
    x = x + is_lost * 2 * shape[-1] * largest(x) * np.eye(shape[-1])
    if draft["structure"] == "no answer" and x.size:
        _last_matrix(x)[-1, :] = _last_matrix(x)[:, -1] = 0
    return matrix_tensor(draft, x)


def _right_hand_sides(draft: Draft, shape: Shape) -> Shape:
    batch, size = BATCHES[draft["right-hand side"]](shape[:-2]), shape[-1]
    if batch is None:
        return (size,)
    columns = size if draft["columns"] == "the size" else draft["columns"]
    return (*batch, size, min(columns, max(8000 // max(math.prod(shape[:-1]), 1), 1)))


def _build_solve(draft: Draft) -> Case | None:
    shape = _squares(draft)
    if draft["right-hand side"] == _LIKE_VECTORS:
        shape = (min(shape[-1], 9),) * 3
    sides = shape[:-1] if draft["right-hand side"] == _LIKE_VECTORS else _right_hand_sides(draft, shape)
    if draft["structure"] == "no answer" and 0 in sides:
        return None
    x1 = _invertible(draft, shape)
    # A kernel may pass over a zero, and so never divide by the zero pivot.
    x2 = draft.tensor(np.ones(sides)) if draft["structure"] == "no answer" else alike(draft, sides)
    return if_well_posed(draft.case({"x1": x1, "x2": x2}))


def _sides_features(matrix: Array, sides: Array) -> Features:
    return conditioning(matrix) | {
        "batches broadcast": matrix.shape[:-2] != sides.shape[:-2],
        "the right-hand side is square": sides.shape[-2:] == matrix.shape[-2:],
    }


def _misfits(name: str, **shapes: Callable[[Shape], Shape | None]) -> dict[str, Spoil]:
    """Each of `shapes` gives a further right-hand side of the wrong size, from the matrix's shape."""

    def misfit(reason: str, shape_for: Callable[[Shape], Shape | None]) -> Spoil:
        return with_misfit(reason, name, lambda case: shape_for(case.first.values.shape))

    shapes |= {"larger": lambda x: (x[-1] + 1,) * 2, "0-D": lambda x: ()}
    shapes["one element"] = lambda x: (1, 1) if x[-1] != 1 else None
    return {way: misfit("a right-hand side of another size", each) for way, each in shapes.items()} | {
        "other batch": misfit(
            "batches that do not broadcast",
            lambda x: (*x[:-3], x[-3] + 1, *x[-2:]) if x[2:] and x[-3] > 1 else None,
        )
    }


SOLVE = _form(
    (
        Factor("right-hand side", (*_SIDES, "vector", _LIKE_VECTORS), _LEAST_RANKS, weights={"vector": 2}),
        _COLUMNS,
        _GENERAL,
        VIEWED,
    ),
    _build_solve,
    edges=("right-hand side",),
    named=(
        Named("a vector gives a vector", (3,), {"right-hand side": "vector"}),
        Named("one column stays a column", (3,), {"columns": 1}),
        Named("a batch and a vector give a batch of vectors", (3, 3), {"right-hand side": "vector"}),
    ),
    invalid=matrices.no_square("x1") | _misfits("x2", longer=lambda x: (x[-1] + 1,)),
    rare=({"structure": "no answer"},),
    depth=0.35,
    features=lambda case: _sides_features(*(each.values for each in case.tensors.values())),
)

INV = _form(
    (_GENERAL,),
    lambda draft: if_well_posed(draft.case({"x": _invertible(draft, _squares(draft))})),
    edges=("structure",),
    named=(_ONE_BY_ONE,),
    invalid=matrices.no_square("x"),
    depth=0.25,
    features=lambda case: conditioning(case.first.values),
)


def _triangular(draft: Draft, shape: Shape) -> Array:
    """A random triangle is ill-conditioned beyond use, unless its diagonal outweighs each row."""
    x, upper, size = matrices.drawn(draft, shape), draft["upper"], shape[-1]
    strict = triangle(x / largest(x), upper, is_strict=True) * min(1, 3 / math.sqrt(size or 1))
    strict *= 1 if draft["values"] in ("plain", "saturated", "tiny") else min(1, 4 / (size or 1))
    if draft["unitriangular"]:
        return np.asarray(strict + np.eye(size))
    diagonal = draft.random.choice([-1, 1], shape) * draft.random.uniform(0.5, 1.5, shape)
    if draft["structure"] == "ill-conditioned":
        diagonal[..., size // 2 : size // 2 + 1] *= 1e-3
    return np.asarray((strict + diagonal * np.eye(size)) * largest(x))


def _build_solve_triangular(draft: Draft) -> Case | None:
    shape, options = _squares(draft), draft.chosen("upper", "left", "unitriangular")
    A = matrices.with_unread(draft, _triangular(draft, shape), options["upper"], options["unitriangular"])
    *batch, size, columns = _right_hand_sides(draft, shape)
    sides = (*batch, size, columns) if options["left"] else (*batch, columns, size)
    return if_well_posed(draft.case({"A": matrix_tensor(draft, A), "B": alike(draft, sides)}, **options))


def _triangular_features(case: Case) -> Features:
    A, B = (each.values for each in case.tensors.values())
    matrix = system_matrix(A, case.options["upper"], case.options["unitriangular"])
    return _sides_features(matrix, B) | {"A is triangular as given": np.array_equal(A, matrix)}


SOLVE_TRIANGULAR = _form(
    (
        Factor("upper", (True, False)),
        Factor("left", (True, False)),
        Factor("unitriangular", (False, True)),
        matrices.unread("numbers", "fitting"),
        Factor("right-hand side", _SIDES, _LEAST_RANKS),
        _COLUMNS,
        matrices.structures(),
        VIEWED,
    ),
    _build_solve_triangular,
    edges=("upper", "left", "unitriangular"),
    named=(Named("one column stays a column", (3,), {"columns": 1}),),
    invalid=matrices.no_square("A") | _misfits("B"),
    rare=tuple(
        {"upper": upper, "unitriangular": unit, "unread": "NaN"}
        for upper, unit in itertools.product((True, False), repeat=2)
    ),
    depth=0.4,
    features=_triangular_features,
)


def _build_cholesky(draft: Draft) -> Case | None:
    x = matrices.drawn(draft, _squares(draft), is_symmetric=True)
    if not x.size:
        return draft.case({"x": matrix_tensor(draft, x)}, upper=draft["upper"])
    eye, sizes = np.eye(x.shape[-1]), np.linalg.eigvalsh(x)[..., None, :]
    if draft["structure"] != "ill-conditioned":
        x = x + np.maximum(largest(sizes) / 10 - sizes[..., :1], 0) * eye
    if draft["structure"] == "no answer":
        least, *_, most = np.linalg.eigvalsh(_last_matrix(x)).repeat(2)
        _last_matrix(x)[...] -= (least + most / 20) * eye
    elif not draft["symmetric"]:  # by so little that it is positive definite however it is read
        room = np.linalg.eigvalsh(x)[..., :1, None] / (2 * x.shape[-1])
        x = x + triangle(room * draft.random.uniform(-1, 1, x.shape), not draft["upper"], is_strict=True)
    return if_well_posed(draft.case({"x": matrix_tensor(draft, x)}, upper=draft["upper"]))


CHOLESKY = _form(
    (
        _UPPER,
        Factor("symmetric", (True, False), weights={True: 2}),
        matrices.structures("nearly diagonal", "no answer"),
    ),
    _build_cholesky,
    edges=("upper", "symmetric"),
    named=(_ONE_BY_ONE,),
    invalid=matrices.no_square("x"),
    rare=tuple({"upper": upper, "structure": "no answer"} for upper in _UPPER.levels),
    depth=0.3,
    features=lambda case: matrices.symmetric_features(case.first.values, case.options["upper"]),
)
