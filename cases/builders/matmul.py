"""The form of matmul."""

import math
from collections.abc import Callable

from opconform.cases import values
from opconform.cases.builders.invalid import Spoil, with_misfit
from opconform.cases.builders.operands import VIEWED
from opconform.cases.case import Case
from opconform.cases.recipe import Draft, Factor, Form, Named
from opconform.reference.axes import Shape

_INNER = "inner lengths that differ"
# The batch axes of y, given those of x. None makes y a vector.
_BATCHES: dict[str, Callable[[Shape], Shape | None]] = {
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
_INNER_BATCHES = {name: (2, 1 if name.endswith("x") else 3) for name in _BATCHES if name.startswith("inner")}
_MOST_PRODUCTS = 400_000


def _build_matmul(draft: Draft) -> Case | None:
    own = draft.shape
    if draft["y"] in _INNER_BATCHES:
        own = (*own[:-4], *_INNER_BATCHES[draft["y"]], *own[-2:])
    batch, inner = _BATCHES[draft["y"]](own[:-2]), own[-1]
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
            tuple(_BATCHES),
            {"same batch": 3, "shorter batch": 4, "crossed batch": 3} | dict.fromkeys(_INNER_BATCHES, 4),
        ),
        Factor("columns", (2, 1, 3, 0, 17, 65), weights={0: 0.3}),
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
