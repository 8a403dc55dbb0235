"""Forms of the contractions, determinants and norms."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from opconform.cases import values
from opconform.cases.builders.axes import KEEPDIMS, OUT_OF_RANGE
from opconform.cases.builders.invalid import lengthened, misshapen, spoiled
from opconform.cases.builders.operands import FINITE, VIEWED, alike
from opconform.cases.case import OUTPUT, Case
from opconform.cases.recipe import Draft, Factor, Form, Named
from opconform.cases.steering import MAX_RANK
from opconform.reference.axes import Axis, Shape
from opconform.reference.dtypes import Array
from opconform.reference.formulas.linalg.norms import OF_SINGULAR_VALUES

DIFFER = "contracted lengths that differ"
_MOST_RESULTS = 20_000
TWO_VECTORS = Named("two vectors give 0-D, and their gradients stay 1-D", (3,))
_ONE_MATRIX = (Named("one matrix gives 0-D", (2, 2)), Named("a batch of one gives [1]", (1, 2, 2)))
_NO_MATRIX = {"vector": misshapen("a vector for a matrix", "x", lambda shape: shape[-1:])}
_FREE = Factor("free axes", ((), (2,), (1,), (3, 2), (17,), (0,)), weights={(): 2, (0,): 0.3})


def _pair(
    draft: Draft,
    names: tuple[str, str],
    shapes: tuple[Shape, Shape],
    along: tuple[Axis, Axis],
    **options: Any,
) -> Case:
    first = draft.data(shapes[0], along[0], values.PAIRS)
    return draft.case({names[0]: first, names[1]: alike(draft, shapes[1], along[1], values.PAIRS)}, **options)


def _fits(kept: Shape, contracted: Shape, free: Shape) -> bool:
    shapes = (kept + free, contracted + free)
    return all(len(shape) <= MAX_RANK and math.prod(shape) <= _MOST_RESULTS for shape in shapes)


def _build_inner(draft: Draft) -> Case | None:
    free, contracted = draft["free axes"], () if draft["0-D other"] else draft.shape[-1:]
    free = () if draft["0-D other"] else free
    if not _fits(draft.shape[:-1], contracted, free):
        return None
    return _pair(draft, ("input", "other"), (draft.shape, free + contracted), (-1, -1))


INNER = Form(
    (_FREE, Factor("0-D other", (False, True), weights={True: 0.25}), VIEWED),
    _build_inner,
    edges=("free axes",),
    named=(TWO_VECTORS, Named("0-D inputs give 0-D", ())),
    invalid={"longer": lambda case: lengthened("other", DIFFER)(case) if case.first.values.ndim else None},
    depth=0.25,
)

_VECDOT_AXES: dict[str, Callable[[int], int]] = {
    "-1": lambda rank: -1,
    "-2": lambda rank: -2,
    "first": lambda rank: -rank,
    "0": lambda rank: 0,
}


def _vecdot_focus(choices: Mapping[str, Any], rank: int) -> int:
    return _VECDOT_AXES[choices["axis"]](rank) % rank


def _build_vecdot(draft: Draft) -> Case | None:
    shape, axis = draft.shape, _VECDOT_AXES[draft["axis"]](len(draft.shape))
    if axis >= 0 and draft["x2"] in ("fewer axes", "more axes"):
        return None  # libraries count it before or after broadcasting
    inner = len(shape) - 1 - (axis == -1)  # the last axis of the batch
    others = {
        "same shape": shape,
        "one row": tuple(length if place == axis % len(shape) else 1 for place, length in enumerate(shape)),
        "one inner axis of 1": tuple(1 if place == inner else length for place, length in enumerate(shape)),
        "fewer axes": shape[axis:],
        "more axes": (2, *shape) if len(shape) < MAX_RANK else shape,
    }
    return _pair(draft, ("x1", "x2"), (shape, others[draft["x2"]]), (axis, axis), axis=axis)


VECDOT = Form(
    (
        Factor("axis", tuple(_VECDOT_AXES), {"-2": 2, "first": 3}, weights={"-1": 2}),
        Factor(
            "x2",
            ("same shape", "one row", "fewer axes", "more axes", "one inner axis of 1"),
            {"one inner axis of 1": 3, "one row": 2, "fewer axes": 2},
        ),
        VIEWED,
    ),
    _build_vecdot,
    edges=("axis", "x2"),
    named=(TWO_VECTORS, Named("a batch of one gives [1]", (1, 3))),
    invalid={**OUT_OF_RANGE, "longer": lengthened("x2", DIFFER)},
    focus=_vecdot_focus,
    min_rank=1,
    depth=0.25,
)

# The contracted axes of x1, given its rank: a count, or a tuple to be paired with axes of x2.
_CONTRACTED: dict[str, Callable[[int], int | tuple[int, ...]]] = {
    "2": lambda rank: min(rank, 2),
    "1": lambda rank: 1,
    "0": lambda rank: 0,
    "all": lambda rank: rank,
    "first": lambda rank: (0,),
    "last and first": lambda rank: (-1, 0),
    "all, reversed": lambda rank: tuple(range(rank))[::-1],
}


def _build_tensordot(draft: Draft) -> Case | None:
    rank, free = len(draft.shape), draft["free axes"]
    chosen = _CONTRACTED[draft["axes"]](rank)
    own = tuple(range(rank - chosen, rank)) if isinstance(chosen, int) else chosen
    contracted = tuple(draft.shape[axis] for axis in own)
    kept = tuple(
        length for axis, length in enumerate(draft.shape) if axis not in own and axis - rank not in own
    )
    if not _fits(kept, contracted, free):
        return None
    if isinstance(chosen, int):
        shape, theirs = contracted + free, tuple(range(chosen))
    else:  # at the far end of x2, and in another order than the pairs are listed in
        shape = free + contracted[::-1]
        theirs = tuple(len(shape) - 1 - place for place in range(len(own)))
    axes = chosen if isinstance(chosen, int) else (own, theirs)
    return _pair(draft, ("x1", "x2"), (draft.shape, shape), (own, theirs), axes=axes)


TENSORDOT = Form(
    (
        Factor(
            "axes",
            tuple(_CONTRACTED),
            {"1": 1, "all": 3, "first": 1, "last and first": 2, "all, reversed": 2},
        ),
        _FREE,
        VIEWED,
    ),
    _build_tensordot,
    edges=("axes",),
    named=(Named("contracting every axis gives 0-D", (2, 3)), TWO_VECTORS, Named("0-D inputs give 0-D", ())),
    invalid={
        "longer": lengthened("x2", DIFFER, 0),
        "too many axes": spoiled("more axes than there are", lambda shape: {"axes": len(shape) + 1}),
    },
    depth=0.35,
)

TRACE = Form(
    (Factor("offset", (0, 1, -1, 2, -9), weights={0: 4}), Factor("square", (False, True))),
    lambda draft: draft.case(
        {"x": draft.data((min(draft.shape[-1], 97),) * 2 if draft["square"] else draft.shape, -1)},
        offset=draft["offset"],
    ),
    edges=("offset",),
    named=_ONE_MATRIX,
    invalid=_NO_MATRIX,
    min_rank=2,
    depth=0.25,
)


def _with_equal_rows(matrices: Array) -> Array:
    matrices[..., :1, :] = matrices[..., -1:, :]
    return matrices


_STRUCTURES: dict[str, Callable[[Array], Array]] = {
    "dense": lambda matrices: matrices,
    "triangular": np.triu,
    "zero diagonal": lambda matrices: np.triu(matrices, 1) + np.tril(matrices, -1),
    "permuted diagonal": lambda matrices: np.roll(np.triu(np.tril(matrices)), 1, -1),
    "symmetric": lambda matrices: np.triu(matrices) + np.swapaxes(np.triu(matrices, 1), -1, -2),
    "equal rows": _with_equal_rows,
    "a zero row": lambda matrices: matrices * (np.arange(matrices.shape[-1]) > 0)[:, None],
}


def _singular(case: Case) -> dict[str, bool | int | float | str]:
    x = np.nan_to_num(case.first.values)
    ranks = np.linalg.matrix_rank(x) if x.size else np.array(min(x.shape[-2:]))
    return {"a singular matrix": bool(np.any(ranks < min(x.shape[-2:])))}


def _determinant(*outputs: Factor) -> Form:
    """A recipe's last length gives the matrices' size. Elimination is cubic, so a long one is scaled down."""

    def build(draft: Draft) -> Case:
        *batch, length = draft.shape
        size = length if length < 10 else length.bit_length() + 4
        batch = batch[: MAX_RANK - 2]
        while math.prod(batch) * size * size > 2000:
            batch[batch.index(max(batch))] = (max(batch) + 1) // 2
        dense = draft.data((*batch, size, size), -1)
        x = dense.with_values(_STRUCTURES[draft["structure"]](dense.values.copy()))
        return draft.case({"x": x}, **{factor.name: draft[factor.name] for factor in outputs})

    labels = [{OUTPUT: label} for factor in outputs for label in factor.levels] or [{}]
    return Form(
        (*outputs, Factor("structure", tuple(_STRUCTURES), weights={"dense": 5})),
        build,
        edges=tuple(factor.name for factor in outputs),
        named=tuple(
            Named(" ".join([name, *each.values()]), shape, each)
            for each in labels
            for name, shape in (
                ("one matrix gives a 0-D" if each else "one matrix gives 0-D", (2,)),
                ("a batch of one gives a 1-D" if each else "a batch of one gives [1]", (1, 2)),
            )
        ),
        invalid={**_NO_MATRIX, "oblong": lengthened("x", "a matrix that is not square")},
        min_rank=1,
        # No NaN: elimination may stop at a zero pivot before it meets one.
        specials=("none", "a zero", "two zeros", "highest last", "highest twice, apart"),
        kinds=tuple(kind for kind in values.KINDS if kind not in ("huge offset", "negative offset")),
        depth=0.25,
        features=_singular,
    )


DET = _determinant()
SLOGDET = _determinant(Factor(OUTPUT, ("logabsdet", "sign"), weights={"logabsdet": 2}))


def _build_matrix_norm(draft: Draft) -> Case | None:
    ord = draft["ord"]
    if 0 in draft.shape[-2:] and not isinstance(ord, str) and ord < 0:
        return None  # the least of nothing
    # A decomposition may refuse anything but finite numbers.
    x = alike(draft, draft.shape, -1) if ord in OF_SINGULAR_VALUES else draft.data(draft.shape, -1)
    return draft.case({"x": x}, keepdims=draft["keepdims"], ord=ord)


MATRIX_NORM = Form(
    (Factor("ord", ("fro", "nuc", 1, 2, math.inf, -1, -2, -math.inf), weights={"fro": 2}), KEEPDIMS),
    _build_matrix_norm,
    edges=("ord", "keepdims"),
    named=(*_ONE_MATRIX, Named("keepdims gives [1, 1]", (2, 3), {"keepdims": True})),
    invalid={
        **_NO_MATRIX,
        "unknown order": spoiled("an order that is no matrix norm", lambda shape: {"ord": 3}),
    },
    min_rank=2,
    specials=(*FINITE, "nan first", "nan last", "+inf"),
    rare=tuple({"ord": ord, "values": "offset"} for ord in OF_SINGULAR_VALUES),  # nearly of rank 1
    depth=0.35,
    features=lambda case: _singular(case) if case.options["ord"] in OF_SINGULAR_VALUES else {},
)
