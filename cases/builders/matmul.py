"""The forms of matmul, bmm and addmm."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from opconform.cases import values
from opconform.cases.builders.invalid import Spoil, misshapen, with_misfit
from opconform.cases.builders.operands import VIEWED, alike
from opconform.cases.case import Case, Tensor
from opconform.cases.recipe import Draft, Factor, Form, Named
from opconform.reference.axes import Shape

_INNER = "inner lengths that differ"
# The batch axes of y, given those of x. None makes y a vector.
BATCHES: dict[str, Callable[[Shape], Shape | None]] = {
    "vector": lambda batch: None,
    "matrix": lambda batch: (),
    "same batch": lambda batch: batch,
    "batch of ones": lambda batch: (1,) * max(len(batch), 1),
    "shorter batch": lambda batch: batch[1:],
    "longer batch": lambda batch: (2, *batch),
    "crossed batch": lambda batch: tuple(3 if length == 1 else 1 for length in batch),
    "inner batch axis of 1 in y": lambda batch: (*batch[:-1], 1),
    "inner batch axis of 1 in x": lambda batch: (*batch[:-1], 3),
    "inner batch axis of 1 in a longer y": lambda batch: (2, *batch[:-1], 1),
    "inner batch axis of 1 in a longer x": lambda batch: (3,),
}
# The last two batch axes of x for those levels, whatever was drawn.
_INNER_BATCHES = {name: (2, 1 if name.endswith("x") else 3) for name in BATCHES if name.startswith("inner")}
_MOST_PRODUCTS = 400_000
_COLUMNS = Factor("columns", (2, 1, 3, 0, 17, 65), weights={0: 0.3})


def _build_matmul(draft: Draft) -> Case | None:
    own = draft.shape
    if draft["y"] in _INNER_BATCHES:
        own = (*own[:-4], *_INNER_BATCHES[draft["y"]], *own[-2:])
    batch, inner = BATCHES[draft["y"]](own[:-2]), own[-1]
    shape = (inner,) if batch is None else (*batch, inner, draft["columns"])
    if len(shape) > 6 or math.prod(own) * math.prod(shape) > _MOST_PRODUCTS * max(inner, 1) * draft.room:
        return None
    if max(math.prod(own), math.prod(shape)) > 40_000 * draft.room:
        return None
    x = draft.data(own, -1, values.PAIRS)
    if draft["special"] in values.NON_FINITE:  # in one operand at a time, or little else would remain
        y = draft.tensor(draft.random.standard_normal(shape), simple=values.REAL.simple)
    else:
        y = draft.data(shape, -min(len(shape), 2), values.PAIRS)
    return draft.case({"x": x, "y": y})


def _matmul_with(reason: str, y_shape: Callable[[Shape], Shape | None]) -> Spoil:
    return with_misfit(reason, "y", lambda case: y_shape(case.first.values.shape))


def _matmul_features(case: Case) -> dict[str, bool | int]:
    x, y = (tensor.values for tensor in case.tensors.values())
    return {
        "batches broadcast": x.shape[:-2] != y.shape[:-2],
        "columns of y": y.shape[-1] if y.ndim > 1 else 1,
        "highest rank": max(x.ndim, y.ndim),
    }


MATMUL = Form(
    (
        Factor(
            "y",
            tuple(BATCHES),
            {"same batch": 3, "shorter batch": 4, "crossed batch": 3} | dict.fromkeys(_INNER_BATCHES, 4),
        ),
        _COLUMNS,
        VIEWED,
    ),
    _build_matmul,
    edges=("y", "columns"),
    named=(
        Named("two vectors give 0-D, and their gradients stay 1-D", (3,)),
        Named("a matrix and a vector give 1-D", (1, 3)),
    ),
    invalid={
        "longer vector": _matmul_with(_INNER, lambda x: (x[-1] + 1,)),
        "taller matrix": _matmul_with(_INNER, lambda x: (x[-1] + 1, 2)),
        "one row": _matmul_with(_INNER, lambda x: (1, 2) if x[-1] > 1 else None),
        "other batch": _matmul_with(
            "batches that do not broadcast",
            lambda x: (x[-3] + 1, x[-1], 2) if len(x) > 2 and x[-3] > 1 else None,
        ),
        "0-D operand": _matmul_with("a 0-D operand", lambda x: ()),
    },
    min_rank=1,
    features=_matmul_features,
)


def _two_factors(draft: Draft, batch: Shape, rows: int, inner: int) -> tuple[Tensor, Tensor]:
    """`along` may move the recipe's last length to the columns."""
    columns = inner if draft["columns"] == _SQUARE else draft["columns"]
    inner, columns = (columns, inner) if draft["along"] == "the columns" else (inner, columns)
    lengths = [*batch, rows, inner, columns]
    while math.prod(max(each, 1) for each in lengths) > _MOST_PRODUCTS // 4 * draft.room:
        lengths[lengths.index(max(lengths))] = (max(lengths) + 1) // 2
    first = draft.data(tuple(lengths[:-1]), -1, values.PAIRS)
    return first, alike(draft, (*lengths[:-3], *lengths[-2:]), -2, values.PAIRS)


def _build_bmm(draft: Draft) -> Case:
    *batch, rows, inner = (2, 3, *draft.shape)[-max(len(draft.shape), 3) :]
    input, mat2 = _two_factors(draft, (math.prod(batch),), rows, inner)
    return draft.case({"input": input, "mat2": mat2})


_SQUARE = "the inner length"
_OF_TWO_FACTORS = (
    replace(_COLUMNS, levels=(*_COLUMNS.levels, _SQUARE)),
    Factor("along", ("the inner axis", "the columns"), weights={"the inner axis": 2}),
    VIEWED,
)
_MISFITS = {
    "taller": misshapen(_INNER, "mat2", lambda s: (*s[:-2], s[-2] + 1, s[-1])),
    "one row": misshapen(_INNER, "mat2", lambda s: (*s[:-2], 1, s[-1]) if s[-2] != 1 else None),
    "an axis less": misshapen("a mat2 of another rank", "mat2", lambda s: s[1:] if s[2:] else s[:1]),
    "another axis": misshapen("a mat2 of another rank", "mat2", lambda s: (1, *s)),
}

BMM = Form(
    _OF_TWO_FACTORS,
    _build_bmm,
    edges=("columns",),
    named=(Named("a batch of one row and one column gives [1, 1, 1]", (1, 1, 3), {"columns": 1}),),
    invalid=_MISFITS
    | {
        "longer batch": misshapen("batches of different lengths", "mat2", lambda s: (s[0] + 1, *s[1:])),
        "batch of one": misshapen(
            "batches that only broadcast", "mat2", lambda s: (1, *s[1:]) if s[0] != 1 else None
        ),
    },
    min_rank=1,
    depth=0.4,
)

# The shape of addmm's input, given the product's.
_ADDED: dict[str, Callable[[int, int], Shape]] = {
    "matrix": lambda rows, columns: (rows, columns),
    "vector": lambda rows, columns: (columns,),
    "one column": lambda rows, columns: (rows, 1),
    "one row": lambda rows, columns: (1, columns),
    "0-D": lambda rows, columns: (),
    "one element": lambda rows, columns: (1,),
}
_UNREAD = "0, and an input that is not finite"
_FRACTIONS = frozenset({-0.3, -1.5, _UNREAD})


def _build_addmm(draft: Draft) -> Case | None:
    *batch, inner = draft.shape
    beta, alpha = 0 if draft["beta"] == _UNREAD else draft["beta"], draft["alpha"]
    if not alpha and draft["special"] in values.NON_FINITE:
        return None  # BLAS then does not read the factors, and other kernels do
    mat1, mat2 = _two_factors(draft, (), math.prod(batch) if batch else inner, inner)
    input = alike(draft, _ADDED[draft["input"]](len(mat1.values), mat2.values.shape[-1]))
    if draft["beta"] == _UNREAD:
        input = input.with_values(np.resize([np.nan, np.inf, 1, -np.inf], input.values.shape))
    return draft.case({"mat1": mat1, "input": input, "mat2": mat2}, beta=beta, alpha=alpha)


def _added(reason: str, shape_for: Callable[[int, int], Shape]) -> Spoil:
    return with_misfit(reason, "input", lambda case: shape_for(*case.op.result_shape(case)))


ADDMM = Form(
    (
        Factor("beta", (1, -0.3, 0, _UNREAD, 2), floats_only=_FRACTIONS, degenerate=frozenset({_UNREAD})),
        Factor("alpha", (1, -1.5, 3, 0), floats_only=_FRACTIONS, weights={0: 0.4}),
        Factor("input", tuple(_ADDED), weights={"matrix": 2, "vector": 2}),
        *_OF_TWO_FACTORS,
    ),
    _build_addmm,
    edges=("beta",),
    named=(Named("a 0-D input has a 0-D gradient", (2, 3), {"input": "0-D"}),),
    invalid=_MISFITS
    | {
        "longer input": _added("an input that does not broadcast", lambda rows, columns: (columns + 2,)),
        "taller input": _added("an input that does not broadcast", lambda rows, columns: (rows + 2, 1)),
        "batch of inputs": _added("an input of more axes than the product", lambda *shape: (2, *shape)),
    },
    min_rank=1,
    rare=({"beta": _UNREAD}, {"beta": 2, "alpha": 0}, {"beta": 0, "alpha": 3}),
    depth=0.5,
    lead="mat1",
)
