"""Forms of the ops that change a shape or the order of axes, or keep a part of each matrix."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from opconform.cases.builders.invalid import spoiled
from opconform.cases.builders.moving import Ways, given_or_not, most_copies, moving, of_one_input, too_large
from opconform.cases.case import Case
from opconform.cases.recipe import Draft, Factor, Form, Named
from opconform.reference.axes import Shape

Options = Mapping[str, Any] | None
_OUT_OF_RANGE, _REPEATED = "an axis out of range", "a repeated axis"

_NEW_SHAPE = Ways(
    "new shape",
    {
        "flat": (0, lambda shape: (math.prod(shape),)),
        "without ones": (0, lambda shape: tuple(length for length in shape if length != 1)),
        "-1": (0, lambda shape: (-1,)),
        "between ones": (0, lambda shape: (1, math.prod(shape), 1)),
        "same": (1, lambda shape: shape),
        "-1 first": (1, lambda shape: (-1, shape[-1])),
        "two rows": (1, lambda shape: (2 - math.prod(shape) % 2, -1)),
        "reversed": (2, lambda shape: shape[::-1]),
        "last two merged": (3, lambda shape: (*shape[:-2], shape[-2] * shape[-1])),
        "-1 in the middle": (3, lambda shape: (shape[-1], -1, shape[0])),
    },
)


def _reshape(draft: Draft) -> Options:
    shape = _NEW_SHAPE(draft)
    return None if -1 in shape and 0 in shape else {"shape": shape}  # the -1 could be any length


RESHAPE = moving(
    of_one_input(_reshape),
    (_NEW_SHAPE.factor,),
    (
        Named("shape () gives 0-D", (1, 1), {"new shape": "without ones"}),
        Named("a 0-D input to shape () stays 0-D", (), {"new shape": "without ones"}),
        Named("a 0-D input to shape (-1,) gives [1], and its gradient is 0-D", (), {"new shape": "-1"}),
    ),
    {
        "more elements": spoiled("a shape of another size", lambda s: {"shape": (math.prod(s) + 1,)}),
        "fewer elements": spoiled("a shape of another size", lambda s: {"shape": (math.prod(s) - 1,)}, 1),
        "0-D from several": spoiled("shape () for several elements", lambda s: {"shape": ()}, 1),
        "-1 twice": spoiled("two lengths of -1", lambda s: {"shape": (-1, -1)}),
        "-1 with a remainder": spoiled("a -1 that leaves a remainder", lambda s: {"shape": (-1, 5)}),
    },
    features=lambda case: {"a length of -1": -1 in case.options["shape"]},
)

_MERGED = Ways(
    "merged",
    {
        "all": (0, lambda shape: (0, -1)),
        "the first alone": (0, lambda shape: (0, 0)),
        "the last alone": (0, lambda shape: (-1, -1)),
        "all but the first": (2, lambda shape: (1, -1)),
        "all, by other signs": (2, lambda shape: (-len(shape), len(shape) - 1)),
        "first two": (3, lambda shape: (0, 1)),
        "last two": (3, lambda shape: (-2, -1)),
        "the inner ones": (4, lambda shape: (1, -2)),
    },
)
FLATTEN = moving(
    of_one_input(lambda draft: dict(zip(("start_axis", "end_axis"), _MERGED(draft), strict=True))),
    (_MERGED.factor,),
    (Named("a 0-D input gives [1], and its gradient is 0-D", ()), Named("one element gives [1]", (1, 1))),
    {
        "end too high": spoiled(_OUT_OF_RANGE, lambda s: {"end_axis": max(len(s), 1)}),
        "start too low": spoiled(_OUT_OF_RANGE, lambda s: {"start_axis": -max(len(s), 1) - 1}),
        "backwards": spoiled("a start after the end", lambda s: {"start_axis": 1, "end_axis": 0}, 2),
    },
    depth=0.3,
)

NEW_AXES: dict[str, tuple[int, Callable[[Shape], Any]]] = {
    "0": (0, lambda shape: 0),
    "-1": (0, lambda shape: -1),
    "last": (1, lambda shape: len(shape)),
    "first, negative": (1, lambda shape: -len(shape) - 1),
    "1": (2, lambda shape: 1),
    "-2": (2, lambda shape: -2),
}
NEW_AXIS_OUT_OF_RANGE = {
    "axis too high": spoiled(_OUT_OF_RANGE, lambda shape: {"axis": len(shape) + 1}),
    "axis too low": spoiled(_OUT_OF_RANGE, lambda shape: {"axis": -len(shape) - 2}),
}
_INSERTED = Ways(
    "axis",
    {
        **NEW_AXES,
        "first and last": (0, lambda shape: (0, len(shape) + 1)),
        "last two, reversed": (0, lambda shape: (-1, -2)),
        "2 and 0": (1, lambda shape: (2, 0)),
    },
)


def _expand_dims(draft: Draft) -> Options:
    axis = _INSERTED(draft)
    return None if too_large(draft, draft.shape + (1,) * np.size(axis)) else {"axis": axis}


EXPAND_DIMS = moving(
    of_one_input(_expand_dims),
    (_INSERTED.factor,),
    (Named("a 0-D input gives [1], and its gradient is 0-D", ()),),
    NEW_AXIS_OUT_OF_RANGE | {"axis twice": spoiled(_REPEATED, lambda shape: {"axis": (0, 0)})},
    depth=0.3,
)

ATLEAST_1D = moving(
    of_one_input(lambda draft: {}),
    (),
    (Named("a 0-D input gives [1], and its gradient is 0-D", ()), Named("[1] stays [1]", (1,))),
    {},
    depth=0.25,
)


def _stretched(shape: Shape, length: int) -> Shape:
    return tuple(length if each == 1 else each for each in shape)


_TARGET = Ways(
    "new shape",
    {
        "an axis in front": (0, lambda shape: (2, *shape)),
        "same": (0, lambda shape: shape),
        "a long axis in front": (0, lambda shape: (most_copies(shape), *shape)),
        "a 1 in front": (0, lambda shape: (1, *shape)),
        "stretched": (1, lambda shape: _stretched(shape, 3)),
        "stretched, two axes in front": (0, lambda shape: (3, 2, *_stretched(shape, 2))),
        "stretched to nothing": (1, lambda shape: _stretched(shape, 0)),
    },
)


def _broadcast_features(case: Case) -> dict[str, Any]:
    old, new = case.first.values.shape, case.options["shape"]
    return {
        "an axis is stretched": new[len(new) - len(old) :] != old,
        "an axis is added": len(new) > len(old),
        "copies": math.prod(new) // max(math.prod(old), 1),
    }


BROADCAST_TO = moving(
    of_one_input(lambda draft: None if too_large(draft, _TARGET(draft)) else {"shape": _TARGET(draft)}),
    (_TARGET.factor,),
    (
        Named("a 0-D input to shape () stays 0-D", (), {"new shape": "same"}),
        Named("a broadcast 0-D input gets a 0-D gradient", ()),
    ),
    {
        "twice as long": spoiled("a length that differs", lambda s: {"shape": (*s[:-1], 2 * s[-1])}, 1),
        "shrunk to 1": spoiled("a length that shrinks to 1", lambda s: {"shape": (*s[:-1], 1)}, 1),
        "fewer axes": spoiled("a shape of lower rank", lambda s: {"shape": s[1:]}, 1),
    },
    features=_broadcast_features,
)

_ORDER = Ways(
    "order",
    {
        "reversed": (0, lambda shape: tuple(range(len(shape)))[::-1]),
        "unchanged": (1, lambda shape: tuple(range(len(shape)))),
        "negative": (1, lambda shape: (-1, *range(-len(shape), -1))),
        "first to last": (3, lambda shape: (*range(1, len(shape)), 0)),
        "last two swapped": (3, lambda shape: (*range(len(shape) - 2), len(shape) - 1, len(shape) - 2)),
        "first two swapped": (3, lambda shape: (1, 0, *range(2, len(shape)))),
        "odd, then even": (4, lambda shape: (*range(1, len(shape), 2), *range(0, len(shape), 2))),
        "even, then odd": (4, lambda shape: (*range(0, len(shape), 2), *range(1, len(shape), 2))),
    },
)


def _order_features(case: Case) -> dict[str, Any]:
    given = case.options["axes"]
    order = [axis % len(given) for axis in given]
    return {
        "negative axis": min(given, default=0) < 0,
        "an order that is its own inverse": [order[axis] for axis in order] == sorted(order),
        "the last axis moves": order[-1:] != sorted(order)[-1:],
    }


PERMUTE_DIMS = moving(
    of_one_input(lambda draft: {"axes": _ORDER(draft)}),
    (_ORDER.factor,),
    (Named("a 0-D input with axes () stays 0-D", ()),),
    {
        "axis twice": spoiled(_REPEATED, lambda s: {"axes": (0, *range(len(s) - 1))}, 2),
        "axis too high": spoiled(_OUT_OF_RANGE, lambda s: {"axes": tuple(range(1, len(s) + 1))}, 1),
        "too few axes": spoiled("too few axes", lambda s: {"axes": tuple(range(len(s) - 1))}, 2),
    },
    features=_order_features,
)

_MOVE = Ways(
    "move",
    {
        "first to last": (0, lambda shape: (0, -1) if shape else ((), ())),
        "last to first": (2, lambda shape: (len(shape) - 1, -len(shape))),
        "to its own place": (1, lambda shape: (-1, len(shape) - 1)),
        "nothing": (1, lambda shape: ((), ())),
        "a swap": (2, lambda shape: ((0, -1), (-1, 0))),
        "last to the middle": (3, lambda shape: (-1, 1)),
        "two, in order": (3, lambda shape: ((0, 1), (-2, -1))),
        "two, crossing": (3, lambda shape: ((0, 2), (1, 0))),
    },
)
MOVEAXIS = moving(
    of_one_input(lambda draft: dict(zip(("source", "destination"), _MOVE(draft), strict=True))),
    (_MOVE.factor,),
    (Named("a 0-D input with no axis to move stays 0-D", ()), Named("[1] stays [1]", (1,))),
    {
        "source too high": spoiled(_OUT_OF_RANGE, lambda s: {"source": len(s)}, 1),
        "destination too low": spoiled(_OUT_OF_RANGE, lambda s: {"destination": -len(s) - 1}, 1),
        "source twice": spoiled(_REPEATED, lambda s: {"source": (0, 0), "destination": (0, 1)}, 2),
        "destination twice": spoiled(_REPEATED, lambda s: {"source": (0, 1), "destination": (0, -len(s))}, 2),
        "unequal counts": spoiled(
            "more sources than destinations", lambda s: {"source": (0, 1), "destination": (1,)}, 2
        ),
    },
    depth=0.3,
)

_OFFSETS = ("0", "1", "-1", "2", "last column", "last row", "past the columns", "past the rows")
_PLANE = Ways(
    "plane",
    {
        "last two": (0, lambda shape: (-2, -1)),
        "last two, swapped": (2, lambda shape: (len(shape) - 1, len(shape) - 2)),
        "first two": (2, lambda shape: (0, 1)),
        "first and last": (3, lambda shape: (0, -1)),
        "third and first": (3, lambda shape: (2, -len(shape))),
    },
)


def _offset(level: str, rows: int, columns: int) -> int:
    corners = {"last column": columns - 1, "last row": 1 - rows}
    outside = {"past the columns": columns + 1, "past the rows": -rows - 1}
    return (corners | outside)[level] if level in corners | outside else int(level)


def _diagonal(draft: Draft) -> Options:
    axis1, axis2 = _PLANE(draft)
    offset = _offset(draft["offset"], draft.shape[axis1], draft.shape[axis2])
    return {"offset": offset, "axis1": axis1, "axis2": axis2}


def _matrix_features(offset: int, rows: int, columns: int) -> dict[str, Any]:
    return {
        "the main diagonal": offset == 0,
        "a diagonal above the main one": offset > 0,
        "a diagonal below the main one": offset < 0,
        "a diagonal outside the matrix": not -rows < offset < columns,
        "more rows than columns": rows > columns,
        "more columns than rows": columns > rows,
    }


def _diagonal_features(case: Case) -> dict[str, Any]:
    shape, given = case.first.values.shape, case.options
    rows, columns = shape[given["axis1"]], shape[given["axis2"]]
    swapped = given["axis1"] % len(shape) > given["axis2"] % len(shape)
    return {
        **given_or_not(case, "offset"),
        **_matrix_features(given["offset"], rows, columns),
        "axis1 after axis2": swapped,
    }


def _as_vector(case: Case) -> Case:
    return replace(case.with_tensor("x", case.first.values.ravel()), invalid="a vector")


DIAGONAL = moving(
    of_one_input(_diagonal),
    (Factor("offset", _OFFSETS), _PLANE.factor),
    (Named("a matrix of one element gives [1]", (1, 1)),),
    {
        "axis twice": spoiled(_REPEATED, lambda shape: {"axis1": len(shape) - 1}),
        "axis too high": spoiled(_OUT_OF_RANGE, lambda shape: {"axis2": len(shape)}),
        "a vector": _as_vector,
    },
    min_rank=2,
    features=_diagonal_features,
)

# A vector is no invalid call: NumPy reads it as the rows of a square matrix.
TRIANGLE = moving(
    of_one_input(lambda draft: {"k": _offset(draft["k"], *draft.shape[-2:])}),
    (Factor("k", _OFFSETS),),
    (Named("a matrix of one element keeps both axes", (1, 1)),),
    {},
    min_rank=2,
    features=lambda case: (
        given_or_not(case, "k") | _matrix_features(case.options["k"], *case.first.values.shape[-2:])
    ),
    depth=0.3,
)


_EVENTS: dict[str, Callable[[Shape], Shape]] = {
    "flat": lambda event: (math.prod(event),),
    "reversed": lambda event: event[::-1],
    "padded": lambda event: (1, *event, 1),
}


def _build_reshape_log_det(draft: Draft) -> Case | None:
    event = draft.shape[draft["batch rank"] :]
    if 0 in event:
        return None
    shapes = {"in_event_shape": event, "out_event_shape": _EVENTS[draft["new event"]](event)}
    return draft.case({"x": draft.data(draft.shape)}, **shapes)


RESHAPE_LOG_DET = Form(
    (Factor("batch rank", (0, 1, 2, 3), {1: 1, 2: 2, 3: 3}), Factor("new event", tuple(_EVENTS))),
    _build_reshape_log_det,
    edges=("batch rank", "new event"),
    named=(
        Named("an unbatched input gives 0-D", (2, 3)),
        Named("a batch of one gives [1]", (1, 3), {"batch rank": 1}),
    ),
    invalid={
        "other size": lambda case: replace(
            case.with_options(out_event_shape=(math.prod(case.options["in_event_shape"]) + 1,)),
            invalid="event shapes of different sizes",
        )
    },
    specials=("none", "nan last", "+inf"),
)
