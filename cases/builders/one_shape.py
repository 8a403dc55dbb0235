"""The form of an op whose first input has any shape, and whose others follow that: reductions and losses."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from opconform.cases.builders import operands
from opconform.cases.builders.axes import (
    AXES,
    BAD_AXES,
    OUT_OF_RANGE,
    SINGLE,
    axis_factor,
    chosen_axis,
    focus,
)
from opconform.cases.builders.invalid import Spoil
from opconform.cases.builders.patterns import PATTERNS
from opconform.cases.case import OUTPUT, Case, Tensor
from opconform.cases.domains import DOMAINS
from opconform.cases.recipe import Draft, Factor, Form, Named
from opconform.cases.signature import ANY_AXES, ONE_AXIS, ONE_AXIS_OR_NONE, Input, Signature
from opconform.reference.axes import reduced_length, reduced_shape

_AXES = {ANY_AXES: tuple(AXES), ONE_AXIS: SINGLE, ONE_AXIS_OR_NONE: ("none", *SINGLE)}
_FACTOR_NAMES = {"dtype": "index dtype"}  # "dtype" is the inputs'
_TARGETS = Factor("targets", ("hard", "soft"))
REDUCES = (
    Named("all axes give 0-D", (2, 3)),
    Named("all axes with keepdims give ones, and the backward works", (2, 3), {"keepdims": True}),
    Named("a vector along its axis gives 0-D", (3,), {"axis": "0"}),
    Named("a 0-D input gives 0-D", ()),
)


def _operand(draft: Draft, each: Input, first: Tensor) -> Tensor | None:
    if "broadcasts" in each.words:
        return operands.second_operand(draft, first)
    if "signs" in each.words:
        return operands.signs(draft, draft.shape)
    if "targets" in each.words:
        soft = draft.random.random(draft.shape)
        return draft.tensor(soft if draft[_TARGETS.name] == "soft" else np.rint(soft), simple=(1, 0, 0.5))
    shape = operands.SHAPES.get(draft[each.name])
    return shape and operands.positive(draft, shape(draft.shape))


def _factors(signature: Signature, weights: Mapping[str, Mapping[Any, float]]) -> list[Factor]:
    options = [
        axis_factor(*_AXES[levels[0]])
        if name == "axis"
        else Factor(_FACTOR_NAMES.get(name, name), levels, weights=weights.get(name, {}))
        for name, levels in signature.options.items()
    ]
    optional = [
        Factor(each.name, ("none", *(("same", "last axis") if each.axes else ("0-D",))), {"last axis": 2})
        for each in signature.inputs
        if "weights" in each.words
    ]
    words = {word for each in signature.inputs for word in each.words}
    further = [
        factor for word, factor in (("broadcasts", operands.SECOND), ("targets", _TARGETS)) if word in words
    ]
    return [*options[:1], *optional, *options[1:], *further]


def _needing_elements(case: Case, reason: str) -> Case | None:
    shape, axis = case.first.values.shape, case.options["axis"]
    if 0 not in shape or (axis != () and reduced_length(shape, axis) > 0):
        return case
    # With no result to give either, refusing and returning nothing are both fair.
    return replace(case, invalid=reason) if 0 not in reduced_shape(shape, axis, keepdims=False) else None


def one_shape(
    signature: Signature,
    *,
    output: Factor | None = None,
    weights: Mapping[str, Mapping[Any, float]] | None = None,
    of_nothing: str = "an extreme of nothing",
    finish: Callable[[Case], Case | None] = lambda case: case,
    invalid: Mapping[str, Spoil] | None = None,
    **hints: Any,
) -> Form:
    """`weights` are the shares of an option's levels, and `finish` has the last word on a case.

    The other `hints` are fields of Form.
    """
    (lead, *others), axes = signature.inputs, signature.options.get("axis", (None,))[0]
    output = output or (Factor(OUTPUT, signature.labels) if signature.labels else None)
    factors = [*_factors(signature, weights or {}), *([output] if output else [])]
    names = [name for name in (*signature.options, *[OUTPUT] * bool(output)) if name != "axis"]

    def build(draft: Draft) -> Case | None:
        axis = chosen_axis(draft) if axes else None
        first = draft.data(draft.shape, axis, DOMAINS[lead.kind])
        tensors = {lead.name: first} | {each.name: _operand(draft, each, first) for each in others}
        chosen = {name: draft[_FACTOR_NAMES.get(name, name)] for name in names}
        chosen |= {
            name: list(chosen[name]) for name in draft.op.list_options if isinstance(chosen[name], tuple)
        }
        case = finish(draft.case(tensors, **{"axis": axis} if axes else {}, **chosen))
        return _needing_elements(case, of_nothing) if case and "nonempty" in lead.words else case

    bad_axes = BAD_AXES if axes == ANY_AXES else OUT_OF_RANGE if axes else {}
    usual: dict[str, Any] = {"named": REDUCES, "edges": tuple(factor.name for factor in factors[:2])}
    if axes:
        usual |= {"edges": ("axis", "keepdims", OUTPUT), "focus": focus}
    viewed = [operands.VIEWED] * bool(others)
    form = Form((*factors, *viewed), build, invalid={**bad_axes, **(invalid or {})}, **usual | hints)
    return functools.reduce(
        lambda made, word: PATTERNS[word].added_to(made), lead.words & PATTERNS.keys(), form
    )
