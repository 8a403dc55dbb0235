"""The further operands of a call."""

from collections.abc import Callable

import numpy as np

from opconform.cases import values
from opconform.cases.case import Tensor
from opconform.cases.recipe import Draft, Factor
from opconform.reference.axes import Axis, Shape

FINITE = values.specials_without("nan", "inf")
VIEWED = Factor("viewed", ("all", "first", "rest"), weights={"all": 2})  # which inputs get the layout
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


# The shape of a further operand, given the first one's.
SHAPES: dict[str, Callable[[Shape], Shape]] = {
    "same": lambda shape: shape,
    "last axis": lambda shape: shape[-1:],
    "one column": lambda shape: (*shape[:-1], 1),
    "0-D": lambda shape: (),
    "larger": lambda shape: (2, *shape) if len(shape) < 6 else shape,
}
SECOND = Factor(
    "second shape", tuple(SHAPES), {"last axis": 2, "one column": 1, "0-D": 1}, weights={"same": 6}
)


def positive(draft: Draft, shape: Shape) -> Tensor:
    return draft.tensor(draft.random.uniform(0.25, 3, shape), simple=(1, 2))


def second_operand(draft: Draft, first: Tensor) -> Tensor:
    """Equal to the first in places when ties are wanted, since that is where these losses have a kink."""
    shape = SHAPES[draft["second shape"]](draft.shape)
    special = "none" if draft["special"] in values.NON_FINITE else draft["special"]
    array = values.fill(draft.random, shape, None, draft.dtype, draft["values"], special, values.REAL)
    if shape == draft.shape and "twice" in special:
        array = np.where(draft.random.random(shape) < 0.5, first.values, array)
    return draft.tensor(array, simple=values.REAL.simple)
