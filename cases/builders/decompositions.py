"""Forms of qr, svd and eigh. A recipe's last two lengths give the matrices' shape."""

import itertools
from collections.abc import Callable, Sequence
from typing import Any

from opconform.cases.builders import matrices
from opconform.cases.builders.invalid import Spoil, spoiled
from opconform.cases.builders.matrices import Features
from opconform.cases.case import OUTPUT, Case
from opconform.cases.recipe import Draft, Factor, Form, Named
from opconform.reference.axes import Shape
from opconform.reference.dtypes import FORMATS
from opconform.reference.formulas.linalg.decompositions import EIGH_LABELS, IDENTITIES, QR_LABELS, SVD_LABELS

_ASPECTS: dict[str, Callable[[int, int], tuple[int, int]]] = {
    "as drawn": lambda rows, columns: (rows, columns),
    "tall": lambda rows, columns: (max(rows, columns) + 2, min(rows, columns) + 2),
    "square": lambda rows, columns: (min(max(rows, columns), columns + 4) * bool(rows * columns),) * 2,
    "wide": lambda rows, columns: (min(rows, columns) + 2, max(rows, columns) + 2),
}
_ASPECT = Factor("aspect", tuple(_ASPECTS))
_ANY_MATRIX = ("nearly diagonal", "zero diagonal", "close values", "repeated values", "rank 1", "zeros")
_OBLONG = matrices.structures(*_ANY_MATRIX, "triangular", "equal columns", "a zero column")


def _shape(draft: Draft, aspect: str) -> Shape:
    rows, columns = _ASPECTS[aspect](*map(matrices.size_for, draft.shape[-2:]))
    return matrices.batched(draft.shape[:-2], rows, columns)


def _case(draft: Draft, x: Any, *options: str) -> Case | None:
    case = draft.case({"x": matrices.matrix_tensor(draft, x)}, **draft.chosen(*options, OUTPUT))
    if x.size or "@" not in draft[OUTPUT]:
        return matrices.if_well_posed(case)
    # A product of empty factors would only try the target's matmul. The squares show their shapes.
    return case if draft[OUTPUT] in IDENTITIES and 0 not in case.op.result_shape(case) else None


def _of_any_shape(option: str) -> Callable[[Draft], Case | None]:
    return lambda draft: _case(draft, matrices.drawn(draft, _shape(draft, draft["aspect"])), option)


def _build_eigh(draft: Draft) -> Case | None:
    x = matrices.drawn(draft, _shape(draft, "square"), is_symmetric=True)
    return _case(draft, matrices.with_unread(draft, x, draft["UPLO"] == "U"), "UPLO")


def _decomposition(
    labels: Sequence[str],
    factors: tuple[Factor, Factor, Factor],
    build: Callable[[Draft], Case | None],
    named: Named,
    invalid: dict[str, Spoil],
    degeneracy: str,
    features: Callable[[Case], Features] = lambda case: matrices.conditioning(case.first.values),
) -> Form:
    """`factors` are the op's option, another choice, and the structure."""
    option, other, structure = factors

    def all_features(case: Case) -> Features:
        near_kink = case.op.reference.near_kink
        assert near_kink is not None
        return features(case) | {degeneracy: bool(near_kink(case.arguments, FORMATS[case.dtype])["x"].any())}

    # Every quantity of every structure, while the other choices take turns.
    turns = itertools.cycle(itertools.product(option.levels, other.levels[-3:]))
    crossed = [
        {OUTPUT: label, structure.name: level, **dict(zip((option.name, other.name), turn, strict=True))}
        for level in structure.levels[1:]
        for label, turn in zip((*labels, None), turns, strict=False)  # one more, so that the turns shift
        if label
    ]
    crossed += [
        {OUTPUT: label, option.name: level, other.name: choice}
        for label, level, choice in itertools.product(labels, option.levels, other.levels[-3:])
    ]
    return Form(
        (Factor(OUTPUT, tuple(labels)), *factors),
        build,
        edges=(OUTPUT, option.name),
        named=(named,),
        invalid=invalid,
        min_rank=2,
        specials=matrices.SPECIALS,
        kinds=matrices.KINDS,
        rare=tuple(crossed),
        depth=0.3,
        features=all_features,
    )


QR = _decomposition(
    QR_LABELS,
    (Factor("mode", ("reduced", "complete")), _ASPECT, _OBLONG),
    _of_any_shape("mode"),
    Named("one column gives an R of [1, 1]", (3, 1), {OUTPUT: "R * R"}),
    matrices.no_matrix("x") | {"unknown mode": spoiled("an unknown mode", lambda _: {"mode": "partial"})},
    "a dependent column",
)
SVD = _decomposition(
    SVD_LABELS,
    (Factor("full_matrices", (True, False)), _ASPECT, _OBLONG),
    _of_any_shape("full_matrices"),
    Named("one column gives an S of [1]", (3, 1)),
    matrices.no_matrix("x"),
    "a repeated or zero singular value",
)
EIGH = _decomposition(
    EIGH_LABELS,
    (Factor("UPLO", ("L", "U")), matrices.unread("fitting", "numbers"), matrices.structures(*_ANY_MATRIX)),
    _build_eigh,
    Named("a matrix of one element gives eigenvalues of [1]", (1, 1)),
    matrices.no_square("x") | {"unknown triangle": spoiled("an unknown triangle", lambda _: {"UPLO": "X"})},
    "a repeated eigenvalue",
    lambda case: matrices.symmetric_features(case.first.values, case.options["UPLO"] == "U"),
)
