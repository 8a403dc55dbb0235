"""Ways to spoil a valid call, so that a target must refuse it."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from opconform.cases.case import Case, Tensor
from opconform.reference.axes import Shape

Spoil = Callable[[Case], Case | None]


def spoiled(reason: str, options: Callable[[Shape], Mapping[str, Any] | None], min_rank: int = 0) -> Spoil:
    """Changes options, given the first input's shape."""

    def spoil(case: Case) -> Case | None:
        shape = case.first.values.shape
        changed = None if case.invalid or len(shape) < min_rank else options(shape)
        return None if changed is None else replace(case.with_options(**changed), invalid=reason)

    return spoil


def misshapen(reason: str, name: str, reshape: Callable[[Shape], Shape | None], min_rank: int = 1) -> Spoil:
    """Gives a tensor another shape, from its own."""

    def spoil(case: Case) -> Case | None:
        if case.invalid or name not in case.tensors or case.first.values.ndim < min_rank:
            return None
        tensor = case.tensors[name]
        shape = reshape(tensor.values.shape)
        # 0 is a valid index and label.
        return (
            shape
            if shape is None
            else replace(
                case.with_tensor(name, np.full(shape, tensor.values.dtype.kind == "f")), invalid=reason
            )
        )

    return spoil


def lengthened(name: str, reason: str = "", axis: int = -1) -> Spoil:
    """By one, where the axis is too long to broadcast."""

    def longer(shape: Shape) -> Shape | None:
        if not shape or shape[axis] < 2:
            return None
        return tuple(length + (place == axis % len(shape)) for place, length in enumerate(shape))

    return misshapen(reason or f"a {name} of the wrong length", name, longer)


def with_misfit(reason: str, name: str, shape_for: Callable[[Case], Shape | None]) -> Spoil:
    """Puts ones in the place of an input, which may be an optional one that is not given."""

    def spoil(case: Case) -> Case | None:
        if (shape := shape_for(case)) is None:
            return None
        tensors = {**case.tensors, name: Tensor.of(np.ones(shape), case.dtype)}
        options = {key: value for key, value in case.options.items() if key != name}
        return replace(case, tensors=tensors, options=options, invalid=reason)

    return spoil
