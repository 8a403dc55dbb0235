"""The further operands of a call, and ways to spoil them."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from opconform.cases import values
from opconform.cases.case import Case, Tensor
from opconform.cases.recipe import Draft, Factor, Shape
from opconform.reference.axes import Axis

Spoiler = Callable[[Case], Case | None]

FINITE = values.specials_without("nan", "inf")
# Which of several operands get the chosen kind of values; the others are ordinary.
FILLED = Factor("filled", ("all", "first", "rest"), weights={"all": 2})


def ordinary(draft: Draft, shape: Shape) -> Tensor:
    """With a zero if the case is about zeros, since some backward passes divide by a weight."""
    array = draft.random.standard_normal(shape)
    if "zero" in draft["special"]:
        array.flat[-1:] = 0
    return draft.tensor(array, simple=values.REAL.simple)


def alike(draft: Draft, shape: Shape, axis: Axis = None, domain: values.Domain = values.REAL) -> Tensor:
    """Of the chosen kind, but finite: with a NaN or infinity in every operand, little else would remain."""
    special = "none" if draft["special"] in values.NON_FINITE else draft["special"]
    array = values.fill(draft.random, shape, axis, draft.dtype, draft["values"], special, domain)
    return draft.tensor(array, simple=domain.simple)


def leading(draft: Draft, shape: Shape, axis: Axis) -> Tensor:
    return ordinary(draft, shape) if draft["filled"] == "rest" else draft.data(shape, axis)


def following(draft: Draft, shape: Shape, axis: Axis) -> Tensor:
    return ordinary(draft, shape) if draft["filled"] == "first" else alike(draft, shape, axis)


def signs(draft: Draft, shape: Shape) -> Tensor:
    return draft.tensor(draft.random.choice([-1, 1], shape), simple=(1, -1))


def reshaped(name: str, reason: str, shape_for: Callable[[Shape], Shape | None]) -> Spoiler:
    """Gives one tensor another shape, given its present one."""

    def spoil(case: Case) -> Case | None:
        shape = shape_for(case.tensors[name].values.shape) if name in case.tensors else None
        return None if shape is None else replace(case.with_tensor(name, np.ones(shape)), invalid=reason)

    return spoil


def lengthened(name: str, reason: str, axis: int = -1) -> Spoiler:
    """By one, where the axis is too long to broadcast."""

    def longer(shape: Shape) -> Shape | None:
        if not shape or shape[axis] < 2:
            return None
        return tuple(length + (place == axis % len(shape)) for place, length in enumerate(shape))

    return reshaped(name, reason, longer)


def with_option(name: str, reason: str, value_for: Callable[[Case], Any]) -> Spoiler:
    return lambda case: replace(case.with_options(**{name: value_for(case)}), invalid=reason)
