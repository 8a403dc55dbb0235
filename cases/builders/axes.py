"""The ways to write an axis, right and wrong."""

from collections.abc import Callable, Mapping
from typing import Any

from opconform.cases.builders.invalid import spoiled
from opconform.cases.recipe import Draft, Factor
from opconform.reference.axes import Axis, reduced_axes

# Each way to write an axis: the least rank it needs, and the axis for a given rank.
AXES: dict[str, tuple[int, Callable[[int], Axis]]] = {
    "none": (0, lambda rank: None),
    "-1": (0, lambda rank: -1),
    "0": (0, lambda rank: 0),
    "last": (2, lambda rank: rank - 1),
    "first, negative": (2, lambda rank: -rank),
    "middle": (3, lambda rank: rank // 2),
    "middle, negative": (3, lambda rank: -2),
    "1": (4, lambda rank: 1),
    "2": (6, lambda rank: 2),
    "(-1,)": (1, lambda rank: (-1,)),
    "every axis": (2, lambda rank: tuple(range(rank))),
    "first and last": (2, lambda rank: (0, -1)),
    "last two, reversed": (3, lambda rank: (-1, rank - 2)),
    "first two": (3, lambda rank: (1, 0)),
    "()": (0, lambda rank: ()),
}
SINGLE = tuple(name for name, (_, axis) in AXES.items() if isinstance(axis(6), int))
KEEPDIMS = Factor("keepdims", (False, True))


def axis_factor(*levels: str) -> Factor:
    return Factor("axis", levels, {level: AXES[level][0] for level in levels}, weights={"none": 2, "()": 0.3})


def chosen_axis(draft: Draft) -> Axis:
    return AXES[draft["axis"]][1](len(draft.shape))


def single_axis(draft: Draft) -> int:
    """For a form whose levels are among SINGLE."""
    axis = chosen_axis(draft)
    assert isinstance(axis, int)
    return axis


def focus(choices: Mapping[str, Any], rank: int) -> int:
    return max(reduced_axes(AXES[choices["axis"]][1](rank), rank), default=rank - 1)


OUT_OF_RANGE = {
    "axis too high": spoiled("an axis out of range", lambda shape: {"axis": max(len(shape), 1)}),
    "axis too low": spoiled("an axis out of range", lambda shape: {"axis": -max(len(shape), 1) - 1}),
}
BAD_AXES = OUT_OF_RANGE | {
    "axis twice": spoiled("a repeated axis", lambda shape: {"axis": (0, 0)}, 1),
    "axis twice, once negative": spoiled("a repeated axis", lambda shape: {"axis": (len(shape) - 1, -1)}, 1),
}
