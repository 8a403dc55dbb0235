"""Forms of the layers that work on each row."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from opconform.cases import values
from opconform.cases.builders.axes import OUT_OF_RANGE
from opconform.cases.builders.invalid import lengthened, misshapen, spoiled
from opconform.cases.builders.operands import FILLED, VIEWED, following, leading, ordinary
from opconform.cases.case import Case, Tensor
from opconform.cases.recipe import Draft, Factor, Form, Named
from opconform.reference.axes import Shape

NO_INFINITY = values.specials_without("inf")  # libraries that scale a row first give other NaNs
_MOST_PRODUCTS = 400_000
_EPS = Factor("eps", (1e-5, 0.125, 2.0**-10, 1e-6))
_NORMALIZED = Factor("normalized axes", (1, 2, 3), {2: 2, 3: 3}, weights={1: 4})
AFFINE = Factor("affine", ("none", "weight", "bias", "both"), weights={"both": 3})
_WRONG_WEIGHTS = {
    "longer weight": lengthened("weight"),
    "longer bias": lengthened("bias"),
}


def affine_inputs(draft: Draft, shape: Shape, *names: str) -> dict[str, Tensor | None]:
    return {name: ordinary(draft, shape) if draft["affine"] in (name, "both") else None for name in names}


def weight_features(case: Case) -> dict[str, bool | int | float | str]:
    return {"a weight of zero": "weight" in case.tensors and not case.tensors["weight"].values.all()}


def _trailing_features(case: Case) -> dict[str, bool | int | float | str]:
    batched = case.first.values.ndim > len(case.options["normalized_shape"])
    return weight_features(case) | {"a batch axis": batched}


def _with_every_weight(spoil: Callable[[Case], Case | None], *names: str) -> Callable[[Case], Case | None]:
    def spoil_given(case: Case) -> Case | None:
        shape = case.options.get("normalized_shape", case.first.values.shape[1:2])
        tensors = {**case.tensors, **dict.fromkeys(names, Tensor(np.ones(shape), case.dtype))}
        return spoil(Case(case.op, tensors, {k: v for k, v in case.options.items() if k not in names}))

    return spoil_given


def _over_trailing_axes(affine: Factor, *names: str) -> Form:
    def build(draft: Draft) -> Case:
        trailing = draft.shape[-draft["normalized axes"] :]
        first = draft.data(draft.shape, tuple(range(-len(trailing), 0)))
        tensors = {"input": first, **affine_inputs(draft, trailing, *names)}
        return draft.case(tensors, normalized_shape=trailing, eps=draft["eps"])

    other_shape = spoiled(
        "a normalized_shape that the input does not end in",
        lambda shape: {"normalized_shape": (shape[-1] + 1,)},
    )
    return Form(
        (affine, _NORMALIZED, _EPS, VIEWED),
        build,
        edges=("affine", "normalized axes"),
        named=(
            Named(
                "one element stays 1-D, and so do the weights' gradients", (1,), {"affine": affine.levels[-1]}
            ),
        ),
        invalid={"other shape": other_shape}
        | {f"longer {name}": _with_every_weight(_WRONG_WEIGHTS[f"longer {name}"], *names) for name in names},
        min_rank=1,
        specials=NO_INFINITY,
        depth=0.6,
        features=_trailing_features,
    )


LAYER_NORM = _over_trailing_axes(AFFINE, "weight", "bias")
RMS_NORM = _over_trailing_axes(Factor("affine", ("none", "weight"), weights={"weight": 2}), "weight")


def _build_group_norm(draft: Draft) -> Case | None:
    batch, channels, *space = draft.shape
    groups = channels if draft["groups"] == "one per channel" else draft["groups"]
    if channels == 0:
        return None
    channels += -channels % groups
    rows = draft.data((batch, groups, channels // groups * math.prod(space)), -1)
    first = rows.with_values(rows.values.reshape(batch, channels, *space))
    tensors = {"input": first, **affine_inputs(draft, (channels,), "weight", "bias")}
    return draft.case(tensors, num_groups=groups, eps=draft["eps"])


GROUP_NORM = Form(
    (AFFINE, Factor("groups", (1, 2, 3, "one per channel")), _EPS, VIEWED),
    _build_group_norm,
    edges=("affine", "groups"),
    named=(Named("one channel keeps its axis in the weights' gradients", (2, 1, 3), {"affine": "both"}),),
    invalid={
        "uneven groups": spoiled(
            "channels that do not split evenly", lambda shape: {"num_groups": shape[1] + 1}
        ),
        **{way: _with_every_weight(spoil, "weight", "bias") for way, spoil in _WRONG_WEIGHTS.items()},
    },
    min_rank=2,
    features=weight_features,
    specials=NO_INFINITY,
    depth=0.35,
)


def _build_linear(draft: Draft) -> Case | None:
    outputs: Shape = () if draft["outputs"] == "a 1-D weight" else (draft["outputs"],)
    shape = (*outputs, draft.shape[-1])
    if math.prod(draft.shape) * math.prod(outputs) > _MOST_PRODUCTS * draft.room:
        return None
    if max(math.prod(shape), math.prod(draft.shape[:-1]) * math.prod(outputs)) > 40_000 * draft.room:
        return None
    tensors = {"input": leading(draft, draft.shape, -1), "weight": following(draft, shape, -1)}
    return draft.case({**tensors, "bias": ordinary(draft, outputs) if draft["bias"] else None})


LINEAR = Form(
    (
        Factor("outputs", (2, 1, 3, 0, 17, 65, "a 1-D weight"), weights={0: 0.3, "a 1-D weight": 0.5}),
        Factor("bias", (False, True)),
        FILLED,
        VIEWED,
    ),
    _build_linear,
    edges=("outputs", "bias"),
    named=(
        Named("one output of a vector stays 1-D", (3,), {"outputs": 1, "bias": True}),
        Named("two vectors give 0-D", (3,), {"outputs": "a 1-D weight"}),
    ),
    invalid={
        "more features": lengthened("weight", "a weight for another number of features"),
        "longer bias": _WRONG_WEIGHTS["longer bias"],
        "0-D input": misshapen("a 0-D input", "input", lambda shape: ()),
    },
    min_rank=1,
    depth=0.6,
)

_AXES: dict[str, Callable[[int], int]] = {
    "second": lambda rank: 1 if rank > 1 else 0,
    "-1": lambda rank: -1,
    "0": lambda rank: 0,
    "last": lambda rank: rank - 1,
    "-2": lambda rank: -2,
}


def _axis_factor(default: str) -> Factor:
    return Factor("axis", tuple(dict.fromkeys((default, *_AXES))), {"last": 3, "-2": 2}, weights={default: 2})


def _axis(draft: Draft) -> int:
    return _AXES[draft["axis"]](len(draft.shape))


def _focus(choices: Mapping[str, Any], rank: int) -> int:
    return _AXES[choices["axis"]](rank) % max(rank, 1)


def _build_normalize(draft: Draft) -> Case:
    axis = _axis(draft)
    return draft.case({"input": draft.data(draft.shape, axis)}, p=draft["p"], axis=axis, eps=draft["eps"])


NORMALIZE = Form(
    (
        _axis_factor("second"),
        Factor("p", (2.0, 1.0, 3.0, 1.5, math.inf), weights={2.0: 4}),
        Factor("eps", (1e-12, 0.75)),
    ),
    _build_normalize,
    edges=("axis",),
    named=(Named("a 0-D input gives 0-D", ()), Named("one element stays 1-D", (1,))),
    invalid=OUT_OF_RANGE,
    focus=_focus,
    specials=NO_INFINITY,
    depth=0.35,
)


def _build_cosine(draft: Draft) -> Case:
    axis, shape = _axis(draft), draft.shape
    if draft["x2"] == "one row":
        shape = tuple(length if place == axis % len(shape) else 1 for place, length in enumerate(shape))
    first = leading(draft, draft.shape, axis)
    second = following(draft, shape, axis)
    if draft["x2"] == "parallel":
        second = second.with_values(first.values / 2)
    return draft.case({"x1": first, "x2": second}, axis=axis, eps=draft["eps"])


COSINE_SIMILARITY = Form(
    (
        _axis_factor("second"),
        Factor(
            "x2",
            ("same shape", "one row", "parallel"),
            {"one row": 2},
            weights={"same shape": 4},
            degenerate=frozenset({"parallel"}),
        ),
        Factor("eps", (1e-8, 0.75)),
        FILLED,
        VIEWED,
    ),
    _build_cosine,
    edges=("axis",),
    named=(Named("two vectors give 0-D", (3,)), Named("a batch of one gives [1]", (1, 3))),
    invalid={**OUT_OF_RANGE, "longer x2": lengthened("x2", "shapes that do not broadcast")},
    focus=_focus,
    specials=NO_INFINITY,
    depth=0.35,
)


def _build_glu(draft: Draft) -> Case:
    axis = _axis(draft)
    shape = tuple(
        length * (1 + (place == axis % len(draft.shape))) for place, length in enumerate(draft.shape)
    )
    return draft.case({"input": draft.data(shape, axis)}, axis=axis)


GLU = Form(
    (_axis_factor("-1"),),
    _build_glu,
    edges=("axis",),
    named=(Named("two elements give [1]", (1,)),),
    invalid={**OUT_OF_RANGE, "odd length": lengthened("input", "an axis of odd length")},
    focus=_focus,
    min_rank=1,
    specials=NO_INFINITY,
    depth=0.25,
)
