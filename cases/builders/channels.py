"""Forms of the layers that treat each channel of (N, C, ...) by itself."""

import math
from dataclasses import replace
from typing import Any

import numpy as np

from opconform.cases.builders.invalid import Spoil, misshapen, with_misfit
from opconform.cases.builders.layers import AFFINE, NO_INFINITY, affine_inputs, weight_features
from opconform.cases.builders.operands import VIEWED, ordinary, positive
from opconform.cases.case import OUTPUT, Case, Tensor
from opconform.cases.recipe import Draft, Factor, Form, Named
from opconform.cases.values import REAL, Domain
from opconform.reference.axes import Shape
from opconform.reference.dtypes import FORMATS
from opconform.reference.formulas.layers.channels import RESULT, STATISTICS

_ALONG = Factor("along", ("space", "batch", "channels"), weights={"space": 2})  # the recipe's last length
_EPS = Factor("eps", (1e-5, 1e-6, 2.0**-10, 0.125))
_PARAMETERS = Factor("parameters", ("as the input", "float32 beside a half"))
_HIGHEST_RANK = 5
# Constant channels lie apart, and far from 0: there an error of the mean is large beside the root of eps.
_FLAT = Domain(adjust=lambda rows, _: rows + np.sign(rows) * (12 - np.arange(len(rows))[:, None] % 5))
_NO_CHANNEL_AXIS = misshapen("an input without a channel axis", "input", lambda shape: (3,))


def _image_shape(draft: Draft, least_rank: int) -> Shape:
    *others, length = draft.shape
    if draft["along"] == "space":
        batch = 2 if others and draft.room == 1 else 1
        shape = (*(batch, 1)[: max(2 - len(others), 0)], *others, length)
    elif draft["along"] == "batch":
        shape = (length, *(others or [1]))
    else:
        shape = (*(others[:1] or [2]), length, *others[1:])
    shape += (2,) * (least_rank - len(shape))
    last = _HIGHEST_RANK - 1
    return (*shape[:last], math.prod(shape[last:])) if shape[last:] else shape


def _images(draft: Draft, shape: Shape, axes: Shape) -> Tensor:
    return draft.data(shape, axes, _FLAT if draft["values"] == "constant" else REAL)


def _parameters(draft: Draft, given: dict[str, Tensor | None]) -> dict[str, Tensor | None]:
    """Mixed precision keeps them in float32."""
    if draft["parameters"] == _PARAMETERS.levels[0] or not FORMATS[draft.dtype].is_half:
        return given
    return {name: each and replace(each, dtype="float32") for name, each in given.items()}


def _for_more_channels(*names: str) -> dict[str, Spoil]:
    return {
        f"longer {name}": with_misfit(
            f"a {name} of the wrong length", name, lambda case: (case.first.values.shape[1] + 1,)
        )
        for name in names
    }


def _features(case: Case) -> dict[str, Any]:
    batch, channels, *space = case.first.values.shape
    return {"batch": batch, "channels": channels, "pixels": math.prod(space), **weight_features(case)}


def _build_instance_norm(draft: Draft) -> Case | None:
    shape = _image_shape(draft, 3)
    if shape[1] == 0:
        return None
    input = _images(draft, shape, tuple(range(2, len(shape))))
    weights = _parameters(draft, affine_inputs(draft, shape[1:2], "weight", "bias"))
    return draft.case({"input": input, **weights}, eps=draft["eps"])


INSTANCE_NORM = Form(
    (AFFINE, _ALONG, _EPS, _PARAMETERS, VIEWED),
    _build_instance_norm,
    edges=("affine",),
    named=(Named("one channel keeps its axis in the weights' gradients", (2, 1, 3), {"affine": "both"}),),
    invalid={"no channel axis": _NO_CHANNEL_AXIS, **_for_more_channels("weight", "bias")},
    min_rank=1,
    takes_images=True,
    specials=NO_INFINITY,
    depth=0.35,
    features=_features,
)

_UNTRACKED = "training without running statistics"
# Whether the call trains, and which of its results is judged.
_CALLS = {
    "training": (True, RESULT),
    _UNTRACKED: (True, RESULT),
    "inference": (False, RESULT),
    **{f"the new {name}": (True, name) for name in STATISTICS},
    **{f"{name} after inference": (False, name) for name in STATISTICS},
}


def _running_var(draft: Draft, shape: Shape) -> Tensor:
    """A dead channel has a variance of 0, and then only eps is left."""
    variance = positive(draft, shape)
    is_dead = "zero" in draft["special"] or draft["values"] in ("constant", "tiny")
    return variance.with_values(np.r_[0, variance.values[1:]]) if is_dead else variance


def _build_batch_norm(draft: Draft) -> Case | None:
    shape, (training, output) = _image_shape(draft, 2), _CALLS[draft["call"]]
    if shape[1] == 0:
        return None
    input = _images(draft, shape, (0, *range(2, len(shape))))
    given: dict[str, Tensor | None] = dict.fromkeys(STATISTICS)
    if draft["call"] != _UNTRACKED:
        given = {"running_mean": ordinary(draft, shape[1:2]), "running_var": _running_var(draft, shape[1:2])}
    given |= affine_inputs(draft, shape[1:2], "weight", "bias")
    options = {"training": training, **draft.chosen("momentum", "eps"), OUTPUT: output}
    return draft.case({"input": input, **_parameters(draft, given)}, **options)


def _without_statistics(case: Case) -> Case:
    tensors = {name: each for name, each in case.tensors.items() if name not in STATISTICS}
    case = case.with_options(training=False, **dict.fromkeys(STATISTICS))
    return replace(case, tensors=tensors, invalid="inference without running statistics")


BATCH_NORM = Form(
    (
        Factor(
            "call",
            tuple(_CALLS),
            weights={level: 0.3 for level in _CALLS if "after" in level} | {_UNTRACKED: 0.5},
        ),
        AFFINE,
        _ALONG,
        Factor("momentum", (0.1, 0.75, 1.0, 0.0), weights={0.1: 2, 0.75: 2}),
        _EPS,
        _PARAMETERS,
        VIEWED,
    ),
    _build_batch_norm,
    edges=("call",),
    named=(
        Named("one channel keeps its axis in the weights' gradients", (2, 1, 3), {"affine": "both"}),
        Named("the variance of one channel stays 1-D", (2, 1, 3), {"call": "the new running_var"}),
    ),
    invalid={
        "no channel axis": _NO_CHANNEL_AXIS,
        "no statistics": _without_statistics,
        **_for_more_channels(*STATISTICS, "weight", "bias"),
    },
    min_rank=1,
    takes_images=True,
    specials=NO_INFINITY,
    rare=(
        *({"call": f"the new {name}", "momentum": m} for name in STATISTICS for m in (0.75, 1.0, 0.0)),
        *({"call": f"the new {name}", "values": "offset", "along": "batch"} for name in STATISTICS),
        *({"call": "inference", "affine": each, "special": "a zero"} for each in AFFINE.levels),
    ),
    depth=0.6,
    features=_features,
)


def _build_prelu(draft: Draft) -> Case:
    shapes = {"one": (1,), "one for each channel": draft.shape[1:2] or (1,), "0-D": ()}
    input = draft.data(draft.shape, -1)
    return draft.case({"input": input, "weight": ordinary(draft, shapes[draft["weight"]])})


def _slope_features(case: Case) -> dict[str, Any]:
    return {"a weight above 1": bool((case.tensors["weight"].values > 1).any())}


PRELU = Form(
    (
        Factor("weight", ("one", "one for each channel", "0-D"), weights={"one for each channel": 3}),
        VIEWED,
    ),
    _build_prelu,
    edges=("weight",),
    named=(
        Named("a 0-D input stays 0-D beside a weight of shape [1]", ()),
        Named("a 0-D weight gets a 0-D gradient", (2, 3), {"weight": "0-D"}),
    ),
    invalid={
        "longer weight": with_misfit(
            "a weight of the wrong length",
            "weight",
            lambda case: (max(case.first.values.shape, default=1) + 1,),
        ),
    },
    takes_images=True,
    depth=0.35,
    features=_slope_features,
)
