"""Forms of the ops that apply a mask, and of one_hot, which makes one."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from opconform.cases.builders.invalid import misshapen
from opconform.cases.builders.moving import FILL_VALUES, Ways, fill_value, marked, moving, too_large
from opconform.cases.builders.operands import VIEWED
from opconform.cases.case import Case, Tensor
from opconform.cases.recipe import Draft, Factor, Named
from opconform.reference.axes import Shape
from opconform.reference.dtypes import Array

TRUTH = Factor("true", ("some", "all", "none", "the last", "all but the last"), weights={"some": 3})
_MASK_SHAPES: dict[str, tuple[int, Callable[[Shape], Shape]]] = {
    "same": (0, lambda shape: shape),
    "0-D": (1, lambda shape: ()),
    "one column": (1, lambda shape: (*shape[:-1], 1)),
    "last axis": (2, lambda shape: shape[-1:]),
    "one batch": (3, lambda shape: (1, *shape[1:])),
}
_WITHIN = Ways("mask", _MASK_SHAPES)
_EITHER_WAY = Ways("mask", {**_MASK_SHAPES, "larger": (0, lambda shape: (2, *shape))})
_LONGER = {"longer mask": misshapen("a mask that does not broadcast", "mask", lambda s: (*s[:-1], s[-1] + 1))}


def mask_of(draft: Draft, shape: Shape) -> Tensor:
    level, size = draft["true"], math.prod(shape)
    flat = draft.random.random(size) < 0.5 if level == "some" else np.full(size, level.startswith("all"))
    if level == "some":
        flat[-1:], flat[:1] = False, True
    elif "last" in level:
        flat[-1:] = level == "the last"
    return draft.tensor(flat.reshape(shape), "bool", simple=(1, 0))


def mask_features(mask: Array) -> dict[str, Any]:
    return {"true elements": int(mask.sum()), "a mask that is all true": bool(mask.all())}


def _features(case: Case) -> dict[str, Any]:
    mask = case.tensors["mask"].values
    return {**mask_features(mask), "a mask that broadcasts": mask.shape != case.first.values.shape}


def _build_masked_select(draft: Draft) -> Case | None:
    shape = _EITHER_WAY(draft)
    return (
        None
        if too_large(draft, shape)
        else draft.case({"x": marked(draft, draft.shape), "mask": mask_of(draft, shape)})
    )


def _build_masked_fill(draft: Draft) -> Case:
    tensors = {"x": marked(draft, draft.shape), "mask": mask_of(draft, _WITHIN(draft))}
    if draft["value"] in FILL_VALUES:
        return draft.case(tensors, value=fill_value(draft["value"], draft.dtype))
    if draft["value"] == "-inf":
        return draft.case(tensors | {"value": draft.tensor(-np.inf)})
    return draft.case(tensors | {"value": marked(draft, (), start=math.prod(draft.shape))})


MASKED_SELECT = moving(
    _build_masked_select,
    (_EITHER_WAY.factor, TRUTH, VIEWED),
    (
        Named("a 0-D input under a true mask gives [1], and its gradient is 0-D", (), {"true": "all"}),
        Named("a 0-D input under a false mask gives [0]", (), {"true": "none"}),
        Named("one true element gives [1]", (2, 3), {"true": "the last"}),
    ),
    _LONGER,
    edges=("mask", "true"),
    features=_features,
)

MASKED_FILL = moving(
    _build_masked_fill,
    (
        _WITHIN.factor,
        Factor("value", (*FILL_VALUES, "a 0-D tensor", "-inf"), {}, frozenset({"-inf"}), {"a 0-D tensor": 3}),
        TRUTH,
        VIEWED,
    ),
    (
        Named("a 0-D input stays 0-D", ()),
        Named("a 0-D value gets a 0-D gradient", (2, 3), {"value": "a 0-D tensor"}),
    ),
    _LONGER,
    edges=("mask", "value"),
    features=_features,
)


def _build_one_hot(draft: Draft) -> Case | None:
    inferred = draft["num_classes"] == -1
    classes = 5 if inferred else draft["num_classes"]
    if too_large(draft, (*draft.shape, classes)) or (inferred and 0 in draft.shape):
        return None
    labels = np.array(draft.random.integers(classes, size=draft.shape))
    if draft["values"] != "random":
        labels.flat[-1:] = classes - 1 if draft["values"] == "plain" else 0
    return draft.case({"x": draft.tensor(labels, simple=(0,))}, num_classes=draft["num_classes"])


ONE_HOT = moving(
    _build_one_hot,
    (Factor("num_classes", (3, 1, 2, -1, 33, 301, 5003)),),  # bfloat16 counts to 256, and float16 to 2048
    (Named("a 0-D label gives a vector", ()), Named("labels of shape [1] give one row", (1,))),
    {},
    kinds=("plain", "lowest last", "random"),  # "plain" ends with the highest label
    specials=("none",),
    depth=0.3,
)
