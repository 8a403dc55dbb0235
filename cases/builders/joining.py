"""Forms of the ops that join a list of tensors, or cut one into several."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

from opconform.cases.builders.axes import OUT_OF_RANGE, axis_factor, chosen_axis
from opconform.cases.builders.invalid import Spoil, misshapen, spoiled
from opconform.cases.builders.moving import (
    FROM_FIRST,
    Ways,
    along_axis,
    axis_length,
    axis_place,
    given_or_not,
    marked,
    moving,
    too_large,
)
from opconform.cases.builders.operands import VIEWED
from opconform.cases.builders.reshaping import NEW_AXES, NEW_AXIS_OUT_OF_RANGE
from opconform.cases.case import OUTPUT, Case
from opconform.cases.recipe import Draft, Factor, Named
from opconform.reference.axes import Shape
from opconform.reference.formulas.structure import WIDER, section_lengths

_COUNT = Factor("count", (2, 1, 3, 9), weights={2: 2, 9: 0.5})
_LAST_DTYPE = Factor("last dtype", ("same", "wider"), weights={"same": 4})
_NEW_AXIS = Ways("axis", NEW_AXES)
_MOST_OUTPUTS = 130
_SCALAR = "a 0-D input, which has no axis"

# The length of the n-th tensor along the axis, given the first one's.
_LENGTHS: dict[str, Callable[[int, int], int]] = {
    "same": lambda length, n: length,
    "short": lambda length, n: n,
    "longer": lambda length, n: length + n,
    "one empty": lambda length, n: 2 * (n - 1),
}
_SECTIONS: dict[str, Callable[[int], Any]] = {
    "halves": lambda length: max(-(-length // 2), 1),
    "size 1": lambda length: 1,
    "size 3": lambda length: 3,
    "one, too long": lambda length: length + 1,
    "one length": lambda length: (length,),
    "unequal lengths": lambda length: (length // 4, length - length // 4 - length // 3, length // 3),
    "an empty one first": lambda length: (0, length),
}
_OUTPUT = Factor(OUTPUT, ("first", "last", "middle"))


def _listed(draft: Draft, shapes: Sequence[Shape], axis: Any) -> Case | None:
    if too_large(draft, (sum(map(math.prod, shapes)),)):
        return None
    tensors, start = {}, 0
    for place, shape in enumerate(shapes):
        wider = draft["last dtype"] == "wider" and 0 < place == len(shapes) - 1
        tensors[f"arrays_{place}"] = marked(draft, shape, start, WIDER.get(draft.dtype) if wider else None)
        start += math.prod(shape)
    return draft.case(tensors, axis=axis)


def _list_features(case: Case) -> dict[str, Any]:
    dtypes = {tensor.dtype for tensor in case.tensors.values()}
    return {"tensors": len(case.tensors), "inputs of different dtypes": len(dtypes) > 1}


def _build_stack(draft: Draft) -> Case | None:
    if too_large(draft, (*draft.shape, draft["count"])):
        return None
    return _listed(draft, [draft.shape] * draft["count"], _NEW_AXIS(draft))


def _build_concat(draft: Draft) -> Case | None:
    shape, axis = draft.shape, chosen_axis(draft)
    if not shape:
        case = _listed(draft, [()] * draft["count"], axis)
        return case if case is None or axis is None else replace(case, invalid=_SCALAR)
    at, length = axis_place(draft), _LENGTHS[draft["lengths"]]
    others = [(*shape[:at], length(shape[at], n), *shape[at + 1 :]) for n in range(1, draft["count"])]
    return _listed(draft, [shape, *others], axis)


STACK = moving(
    _build_stack,
    (_NEW_AXIS.factor, _COUNT, _LAST_DTYPE, VIEWED),
    (
        Named("0-D inputs give a vector, and their gradients are 0-D", ()),
        Named("one 0-D input gives [1]", (), {"count": 1}),
    ),
    NEW_AXIS_OUT_OF_RANGE
    | {
        "longer": misshapen("shapes that differ", "arrays_1", lambda s: (*s[:-1], s[-1] + 1)),
        "length 1": misshapen("shapes that only broadcast", "arrays_1", lambda s: (*s[:-1], 1)),
        "another axis": misshapen("ranks that differ", "arrays_1", lambda s: (*s, 1), 0),
    },
    features=_list_features,
)

CONCAT = moving(
    _build_concat,
    (axis_factor(*FROM_FIRST, "none"), _COUNT, Factor("lengths", tuple(_LENGTHS)), _LAST_DTYPE, VIEWED),
    (
        Named("flattened 0-D inputs give a vector, and their gradients are 0-D", (), {"axis": "none"}),
        Named("one input of shape [1] gives [1]", (1,), {"count": 1}),
    ),
    OUT_OF_RANGE
    | {
        "longer across": misshapen("shapes that differ", "arrays_1", lambda s: (*s[:-1], s[-1] + 1), 2),
        "length 1 across": misshapen("shapes that only broadcast", "arrays_1", lambda s: (*s[:-1], 1), 2),
        "another axis": misshapen("ranks that differ", "arrays_1", lambda s: (*s, 1)),
    },
    focus=along_axis,
    features=_list_features,
)


def _cut(draft: Draft, count: int, **options: Any) -> Case | None:
    if not 0 < count <= _MOST_OUTPUTS:
        return None
    output = {"first": 0, "last": count - 1, "middle": count // 2}[draft[OUTPUT]]
    case = draft.case({"x": marked(draft, draft.shape)}, **options, axis=chosen_axis(draft), output=output)
    return case if draft.shape else replace(case, invalid=_SCALAR)


def _build_split(draft: Draft) -> Case | None:
    length = axis_length(draft)
    sections = _SECTIONS[draft["sections"]](length)
    return _cut(draft, len(section_lengths(sections, length)), split_size_or_sections=sections)


def _sections_off_by(excess: int) -> Spoil:
    return spoiled(
        "sections that do not add up", lambda shape: {"split_size_or_sections": (1, shape[0] - 1 + excess)}, 1
    )


def _output_features(case: Case) -> dict[str, Any]:
    return {**given_or_not(case, OUTPUT), "the first result": case.options[OUTPUT] == 0}


def _split_features(case: Case) -> dict[str, Any]:
    length = case.first.values.shape[case.options["axis"]]
    lengths = section_lengths(case.options["split_size_or_sections"], length)
    return {
        **given_or_not(case, "split_size_or_sections"),
        **_output_features(case),
        "sections": len(lengths),
        "unequal sections": len(set(lengths)) > 1,
        "an empty section": 0 in lengths,
    }


UNSTACK = moving(
    lambda draft: _cut(draft, axis_length(draft)),
    (axis_factor(*FROM_FIRST), _OUTPUT),
    (Named("a vector gives 0-D tensors", (3,)), Named("[1] gives one 0-D tensor", (1,))),
    OUT_OF_RANGE,
    focus=lambda choices, rank: (along_axis(choices, rank) + 1) % max(rank, 1),  # the slices may be long
    features=_output_features,
    depth=0.3,
)

SPLIT = moving(
    _build_split,
    (axis_factor(*FROM_FIRST), Factor("sections", tuple(_SECTIONS)), _OUTPUT),
    (Named("sections of one element stay 1-D", (3,), {"sections": "size 1"}),),
    OUT_OF_RANGE | {"too much": _sections_off_by(1), "too little": _sections_off_by(-1)},
    edges=("sections", OUTPUT),
    focus=along_axis,
    features=_split_features,
)
