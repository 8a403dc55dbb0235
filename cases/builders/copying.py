"""Forms of the ops that copy elements in another order, or more than once."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from opconform.cases.builders.axes import AXES, OUT_OF_RANGE, SINGLE, axis_factor, chosen_axis, focus
from opconform.cases.builders.invalid import spoiled
from opconform.cases.builders.moving import (
    Ways,
    along_axis,
    axis_length,
    fill_value,
    given_or_not,
    marked,
    most_copies,
    moving,
    of_one_input,
    too_large,
)
from opconform.cases.case import Case
from opconform.cases.recipe import Draft, Factor, Named

FLIP = moving(
    of_one_input(lambda draft: {"axis": chosen_axis(draft)}),
    (axis_factor(*AXES),),
    (Named("a 0-D input stays 0-D", ()),),
    OUT_OF_RANGE,  # a repeated axis has a meaning, and some libraries take it
    focus=focus,
    depth=0.3,
)

_SHIFTS: dict[str, Callable[[int], int]] = {
    "1": lambda length: 1,
    "-1": lambda length: -1,
    "0": lambda length: 0,
    "a third": lambda length: length // 3 + 1,
    "a full turn": lambda length: length,
    "over two turns": lambda length: 2 * length + 1,
    "over a turn back": lambda length: -length - 2,
}


def _roll(draft: Draft) -> dict[str, Any]:
    axis, shift_for = chosen_axis(draft), _SHIFTS[draft["shift"]]
    if not isinstance(axis, tuple):
        return {"shift": shift_for(axis_length(draft)), "axis": axis}
    # Unequal, so that a shift along another's axis shows.
    shifts = tuple(shift_for(draft.shape[each]) + place for place, each in enumerate(axis))
    if draft["shifts"] == "first axis twice":
        return {"shift": (*shifts, 1), "axis": (*axis, axis[0])}
    return {"shift": shifts[0] if draft["shifts"] == "one for all" else shifts, "axis": axis}


def _roll_features(case: Case) -> dict[str, Any]:
    x, axis, shift = case.first.values, case.options["axis"], np.array(case.options["shift"])
    lengths = x.size if axis is None or not x.ndim else np.take(x.shape, axis)
    return {
        **given_or_not(case, "shift"),
        "full turns": int(np.max(abs(shift) // np.maximum(lengths, 1))),
        "a shift of whole turns": bool((shift % np.maximum(lengths, 1) == 0).all()),
        "a negative shift": bool((shift < 0).any()),
        "an axis named twice": isinstance(axis, tuple) and len(set(axis)) < len(axis),
    }


ROLL = moving(
    of_one_input(_roll),
    (
        axis_factor(*(level for level in AXES if level != "()")),
        Factor("shift", tuple(_SHIFTS)),
        Factor("shifts", ("one each", "one for all", "first axis twice"), weights={"one each": 3}),
    ),
    (Named("a 0-D input stays 0-D", ()),),
    OUT_OF_RANGE
    | {"more shifts": spoiled("more shifts than axes", lambda s: {"shift": (1, 1, 1), "axis": (0, 1)}, 2)},
    focus=focus,
    features=_roll_features,
)

_REPETITIONS = Ways(
    "repetitions",
    {
        "the last twice": (0, lambda shape: (2,)),
        "none": (0, lambda shape: ()),
        "many": (0, lambda shape: (most_copies(shape),)),
        "ones": (0, lambda shape: (1,) * max(len(shape), 1)),
        "a new axis": (0, lambda shape: (2, *(1,) * len(shape))),
        "a new axis, and the last": (1, lambda shape: (3, *(1,) * (len(shape) - 1), 2)),
        "the first": (2, lambda shape: (3, *(1,) * (len(shape) - 1))),
        "every axis": (2, lambda shape: (2, 3, 1, 2, 1, 2)[: len(shape)]),
        "last two": (3, lambda shape: (3, 2)),
        "zero": (0, lambda shape: (0,)),
    },
)


def _tile(draft: Draft) -> dict[str, Any] | None:
    counts = _REPETITIONS(draft)
    if too_large(draft, counts) or too_large(
        draft, (*draft.shape[:-1], math.prod(draft.shape[-1:] + counts))
    ):
        return None
    return {"repetitions": counts}


def _tile_features(case: Case) -> dict[str, Any]:
    counts, rank = case.options["repetitions"], case.first.values.ndim
    return {
        "copies": math.prod(counts),
        "more counts than axes": len(counts) > rank,
        "fewer counts than axes": len(counts) < rank,
    }


TILE = moving(
    of_one_input(_tile),
    (_REPETITIONS.factor,),
    (
        Named("a 0-D input with no counts stays 0-D", (), {"repetitions": "none"}),
        Named("a 0-D input tiled once gives [1], and its gradient is 0-D", (), {"repetitions": "ones"}),
    ),
    {"negative count": spoiled("a negative count", lambda shape: {"repetitions": (-2,)})},
    features=_tile_features,
)

_COUNT_TENSORS = ("one each", "one each, some 0", "one each, int32", "a tensor of one", "a 0-D tensor")


def _build_repeat(draft: Draft) -> Case | None:
    level, x, axis = draft["repeats"], marked(draft, draft.shape), chosen_axis(draft)
    if too_large(draft, (x.values.size, level if isinstance(level, int) else 2)):
        return None
    if level not in _COUNT_TENSORS:
        return draft.case({"x": x}, repeats=level, axis=axis)
    counts: Any = {"a tensor of one": [2], "a 0-D tensor": 2}.get(level)
    if counts is None:
        counts = draft.random.integers(0 if "some 0" in level else 1, 4, axis_length(draft))
    repeats = draft.tensor(counts, "int32" if "int32" in level else "int64", simple=(1, 2))
    return draft.case({"x": x, "repeats": repeats}, axis=axis)


def _one_count_too_many(case: Case) -> Case | None:
    """Without an axis there is a count for each element."""
    if case.first.values.size < 2:
        return None
    counts = replace(case.first, dtype="int64").with_values(np.ones(case.first.values.size + 1))
    return Case(case.op, {"x": case.first, "repeats": counts}, {"axis": None}, invalid="too many counts")


def _repeat_features(case: Case) -> dict[str, Any]:
    x, counts, axis = case.first.values, case.arguments["repeats"], case.options["axis"]
    length = x.size if axis is None or not x.ndim else x.shape[axis]
    return {
        "a count of 0": bool(np.any(counts == 0)),
        "a tensor of counts that broadcasts": "repeats" in case.tensors and counts.size != length,
    }


REPEAT = moving(
    _build_repeat,
    (axis_factor("none", *SINGLE), Factor("repeats", (2, 1, 3, 0, *_COUNT_TENSORS), weights={0: 0.5})),
    (
        Named("a 0-D input repeated once gives [1], and its gradient is 0-D", (), {"repeats": 1}),
        Named("a 0-D count serves every element", (3,), {"repeats": "a 0-D tensor"}),
    ),
    OUT_OF_RANGE
    | {
        "negative count": spoiled("a negative count", lambda shape: {"repeats": -1}),
        "too many counts": _one_count_too_many,
    },
    edges=("repeats",),
    focus=along_axis,
    features=_repeat_features,
)

# Each mode, and the value that goes with it.
_FILLINGS = {
    "zeros": ("constant", "zero"),
    "every digit": ("constant", "every digit"),
    **{mode: (mode, "zero") for mode in ("reflect", "replicate", "circular")},
    "negative": ("constant", "negative"),
}
_PADDED_AXES = Factor("padded axes", (1, 2, 3, 6, 0), {2: 2, 3: 3, 6: 4}, weights={0: 0.3})
# Before and after, from the last axis on. They are narrow, since libraries add up halves in their own dtype.
_WIDTHS = {
    "unequal": (1, 2, 2, 1, 0, 1),
    "before": (2, 0, 1, 0, 1, 0),
    "after": (0, 1, 0, 2, 0, 1),
    "equal": (1, 1, 1, 1, 1, 1),
    "zero": (0, 0, 0, 0, 0, 0),
}


def _pad(draft: Draft) -> dict[str, Any] | None:
    (mode, level), shape = _FILLINGS[draft["filling"]], list(draft.shape)
    count = min(draft["padded axes"], len(shape), 6 if mode == "constant" else 3)
    if mode != "constant" and (0 in shape or not count):
        return None
    pad = []
    for place, width in enumerate((_WIDTHS[draft["widths"]] * 2)[: 2 * count]):
        axis = -1 - place // 2
        # Libraries differ on a reflection or a wrap that needs the input more than once.
        widest = {"reflect": draft.shape[axis] - 1, "circular": draft.shape[axis]}.get(mode, width)
        pad.append(min(width, widest))
        shape[axis] += pad[-1]
    value = fill_value(level, draft.dtype)
    return None if too_large(draft, tuple(shape)) else {"pad": tuple(pad), "mode": mode, "value": value}


PAD = moving(
    of_one_input(_pad),
    (
        Factor("filling", tuple(_FILLINGS), weights={"negative": 0.5}),
        _PADDED_AXES,
        Factor("widths", tuple(_WIDTHS), weights={"unequal": 2, "zero": 0.3}),
    ),
    (Named("a 0-D input with no widths stays 0-D", ()), Named("[1] stays [1]", (1,), {"widths": "zero"})),
    {"too many widths": spoiled("widths for too many axes", lambda s: {"pad": (1, 1) * (len(s) + 1)}, 1)},
    edges=("filling", "padded axes"),
    depth=0.6,
)
