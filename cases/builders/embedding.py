"""The form of a look-up in a table. A recipe's shape is the table's, with its leading axes merged."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from opconform.cases.builders.indexing import INDEX_DTYPE, INDICES, index_features, most_repeats, places
from opconform.cases.builders.invalid import misshapen, spoiled
from opconform.cases.builders.moving import given_or_not, marked, moving, too_large
from opconform.cases.builders.operands import VIEWED
from opconform.cases.case import Case, Tensor
from opconform.cases.recipe import Draft, Factor, Named
from opconform.reference.axes import Shape

_INDEX_SHAPES: dict[str, Shape] = {
    "a vector": (4,),
    "a matrix": (2, 3),
    "three axes": (2, 3, 2),
    "0-D": (),
    "one": (1,),
    "empty": (2, 0),
    "hundreds": (3, 43),
    "thousands": (5, 821),
}
_PADDING: dict[str, Callable[[int], int | None]] = {
    "none": lambda rows: None,
    "0": lambda rows: 0,
    "-1": lambda rows: -1,
    "middle": lambda rows: rows // 2,
    "first, negative": lambda rows: -rows,
}
_OUTSIDE = "a padding_idx outside the table"


def _build(draft: Draft) -> Case | None:
    rows, width = math.prod(draft.shape[:-1] or (3,)), draft.shape[-1]
    shape = _INDEX_SHAPES[draft["index shape"]]
    if rows == 0 or too_large(draft, (*shape, width)) or too_large(draft, (rows, width)):
        return None
    weight, padding = marked(draft, (rows, width)), _PADDING[draft["padding"]](rows)
    index = places(draft, (math.prod(shape),), rows)
    if padding is not None:
        index[1:6:4] = padding % rows
    input = draft.tensor(index.reshape(shape), draft["index dtype"], simple=(0,))
    if np.bincount(input.values.ravel()).max(initial=0) > 2 * most_repeats(draft.dtype):
        return None
    options = {"padding_idx": padding, **draft.chosen("scale_grad_by_freq")}
    return draft.case({"weight": weight, "input": input}, **options)


def _with_floating_indices(case: Case) -> Case:
    input = Tensor.of(case.tensors["input"].values, "float32")
    return replace(case, tensors={**case.tensors, "input": input}, invalid="floating-point indices")


def _features(case: Case) -> dict[str, Any]:
    input, padding = case.tensors["input"], case.options["padding_idx"]
    rows, width = case.first.values.shape
    return {
        **given_or_not(case, "padding_idx"),
        **index_features(input.values),
        "dtype of input": input.dtype,
        "the padding is looked up": padding is not None and bool((input.values == padding % rows).any()),
        "width": width,
    }


EMBEDDING = moving(
    _build,
    (
        Factor("index shape", tuple(_INDEX_SHAPES), weights={"empty": 0.3, "one": 0.5}),
        Factor("padding", tuple(_PADDING), weights={"none": 2}),
        Factor("scale_grad_by_freq", (False, True), weights={False: 2}),
        INDICES,
        INDEX_DTYPE,
        VIEWED,
    ),
    (
        Named("a 0-D index gives one row", (2, 3), {"index shape": "0-D"}),
        Named("an index of shape [1] keeps its axis", (2, 3), {"index shape": "one"}),
        Named("the padding gets no gradient", (3, 2), {"padding": "0"}),
    ),
    {
        "floating indices": _with_floating_indices,
        "3-D weight": misshapen("a weight that is no matrix", "weight", lambda shape: (*shape, 2)),
        "padding past the end": spoiled(_OUTSIDE, lambda shape: {"padding_idx": shape[0]}),
        "padding before the start": spoiled(_OUTSIDE, lambda shape: {"padding_idx": -shape[0] - 1}),
    },
    _features,
    min_rank=1,
    lead="weight",
    depth=0.6,
)
