"""One op's record: everything that the harness knows about it is here, or is named here."""

import contextlib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import Any

import numpy as np

from opconform.cases import cotangents, manners, values
from opconform.cases.case import Case, Manner, Tensor
from opconform.cases.layouts import FURTHER_LAYOUTS, LAYOUTS, possible_layout
from opconform.cases.recipe import REAL, Draft, Factor, Form, Recipe
from opconform.cases.signature import ELEMENTWISE, FAMILY, Signature
from opconform.reference.axes import Shape
from opconform.reference.conventions.record import Convention
from opconform.reference.dtypes import FLOATS, FORMATS, INTEGERS, repeated
from opconform.reference.interface import Reference
from opconform.reference.record import REQUIRED, NoAnswer
from opconform.reference.witnesses import Allowance

# The choices that any op's recipe may have besides its own. A recipe leaves out those at their first level.
MANNER = Factor("manner", tuple(Manner))
VARIANT = Factor("variant", tuple(range(1, 17)))
STRIDES = tuple(
    Factor(f"strides of input {place}", ("", *FURTHER_LAYOUTS, *LAYOUTS[:3])) for place in range(5)
)
COTANGENT_STRIDES = Factor("strides of the cotangent", ("", *FURTHER_LAYOUTS))
FURTHER_FACTORS = (*STRIDES, COTANGENT_STRIDES, REAL, MANNER, VARIANT)
_MOST_WITH_GRADIENT = 1 << 22  # elements; beyond them the references need gigabytes


@dataclass(frozen=True, eq=False)
class Op:
    """From the catalogue, or from a user's declaration."""

    name: str
    reference: Reference
    form: Form
    dtypes: tuple[str, ...] = FLOATS
    allow: Sequence[Allowance] = ()  # tried in this order
    conventions: Sequence[Convention] = ()
    family: str = FAMILY
    signature: Signature | None = None  # None if its form is written by hand
    list_options: tuple[str, ...] = ()  # any other option with several values is a tuple
    is_metadata: bool = False  # a Python value will do as its result, and so will a tensor on any device
    drops_axes: bool = False  # its `axis` is spoken of as a reduction's, though it only moves elements
    on_ranks: bool = False  # called by two processes together, and only if --op asks for it
    in_place: bool = False  # its result may be left in its input
    # The rest are for a user's op.
    call: str = ""  # the template of its function's call
    withheld: frozenset[tuple[str | None, str]] = frozenset()  # results and inputs that have no gradient
    example: Mapping[str, Tensor] = field(default_factory=dict)  # the one call that it is known to take
    most_cases: int | None = None  # where each is dear, or all are alike

    @property
    def is_users(self) -> bool:
        return self.family == FAMILY

    @property
    def is_elementwise(self) -> bool:
        return self.signature is not None and ELEMENTWISE in self.signature.lead.words

    def takes_any_values(self, name: str) -> bool:
        """Whether this input may hold the first input's values, as far as a signature tells."""
        inputs = self.signature.inputs if self.signature else ()
        return not self.is_users or any(x.name == name and x.kind == "real" and x.is_drawn for x in inputs)

    @cached_property
    def required(self) -> tuple[str, ...]:
        return tuple(name for name, default in self.reference.parameters.items() if default is REQUIRED)

    @cached_property
    def defaults(self) -> dict[str, Any]:
        return {
            name: default for name, default in self.reference.parameters.items() if default is not REQUIRED
        }

    @property
    def usage(self) -> str:
        options = [f"{name}={default!r}".replace("'", '"') for name, default in self.defaults.items()]
        return f"({', '.join([*self.required, *options])})"

    @cached_property
    def factors(self) -> tuple[Factor, ...]:
        rarely = dict.fromkeys(values.NON_FINITE, 0.5)
        return (
            Factor("dtype", self.dtypes, weights={"float32": 2, "bool": 0.3} | dict.fromkeys(INTEGERS, 0.3)),
            Factor("values", self.form.kinds, floats_only=values.FLOAT_KINDS, weights={"plain": 3}),
            Factor(
                "special", self.form.specials, floats_only=values.NON_FINITE, weights={"none": 5} | rarely
            ),
            Factor(
                "layout",
                LAYOUTS if self.form.has_input else LAYOUTS[:1],
                dict.fromkeys(LAYOUTS[1:], 1) | {"transposed": 2},
                weights={"contiguous": 2.5},
            ),
            *self.form.factors,
            *(cotangents.FACTORS if self.reference.differentiable else ()),
        )

    def changed_options(self, case: Case) -> list[str]:
        """Those away from their default. A user's function may have other defaults, so it gets them all."""
        listed = self.signature.options if self.signature and self.is_users else ()
        return [
            name
            for name, default in self.defaults.items()
            if name in case.tensors or name in listed or case.options[name] != default
        ]

    def result_dtype(self, case: Case) -> str:
        return self.reference.result_dtype(case.dtype, case.typed_arguments)

    def result_shape(self, case: Case) -> Shape:
        """() if a user's reference has no answer."""
        with np.errstate(all="ignore"), contextlib.suppress(NoAnswer):
            return tuple(self.reference.value(case.call).shape)
        return ()

    def recipe(self, shape: Shape, choices: dict[str, Any], seed: int = 0, invalid: str = "") -> Recipe:
        """Takes the simplest level for each choice that is missing or does not fit."""
        dtype, fitted = choices.get("dtype", self.dtypes[0]), {}
        for factor in self.factors:
            level = choices.get(factor.name, factor.levels[0])
            fitted[factor.name] = level if factor.fits(level, len(shape), dtype) else factor.levels[0]
        further = FURTHER_FACTORS if choices.get(MANNER.name) else FURTHER_FACTORS[:-2]
        fitted |= {each.name: choices[each.name] for each in further if choices.get(each.name)}
        return Recipe(shape, fitted, seed, invalid)

    def build(self, recipe: Recipe) -> Case | None:
        case = self._plain(recipe)
        if case is None or len(recipe.choices) == len(self.factors):
            return case and self._as_declared(case)
        with np.errstate(all="ignore"):
            case = self._as_declared(self._with_strides(case, recipe))
            if MANNER.name not in recipe.choices:
                return case
            manner, number = recipe.choices[MANNER.name], recipe.choices[VARIANT.name]
            return manners.applied(case, manner, number, lambda alike: self._other(case, recipe, alike))

    def _as_declared(self, case: Case) -> Case:
        """Without the layouts that an input does not take."""
        inputs = self.signature.inputs if self.signature and self.is_users else ()
        changed = {
            each.name: replace(tensor, layout="contiguous")
            for each in inputs
            if (tensor := case.tensors.get(each.name)) and not each.takes(tensor.layout)
        }
        return replace(case, tensors={**case.tensors, **changed}) if changed else case

    def _with_strides(self, case: Case, recipe: Recipe) -> Case:
        tensors = dict(case.tensors)
        for factor, (name, tensor) in zip(STRIDES, case.tensors.items(), strict=False):
            if kind := recipe.choices.get(factor.name):
                tensors[name] = replace(tensor, layout=possible_layout(kind, tensor.values.shape))
        if (kind := recipe.choices.get(COTANGENT_STRIDES.name)) and case.cotangent is not None:
            case = replace(case, cotangent_layout=possible_layout(kind, self.result_shape(case)))
        return replace(case, tensors=tensors)

    def _other(self, case: Case, recipe: Recipe, alike: bool) -> Case | None:
        """A second valid call with other numbers, and unless `alike` with other lengths and options."""
        shape, choices = recipe.shape, dict(recipe.choices) | {"layout": "contiguous"}
        candidates = [self.recipe(shape, choices, recipe.seed + attempt) for attempt in range(1, 7)]
        if not alike:
            longer = tuple(length + 1 for length in shape)
            turned = {
                f.name: (*f.levels, f.levels[0])[f.levels.index(choices[f.name]) + 1]
                for f in self.form.factors
            }
            changes = [(longer, turned), (shape, turned), (longer, choices)]
            candidates = [self.recipe(new, choices | change, recipe.seed + 1) for new, change in changes]
        for other in filter(None, map(self._plain, candidates)):
            is_valid = not other.invalid and (other.cotangent is None) == (case.cotangent is None)
            if is_valid and (not alike or other.outline == case.outline):
                return other
        return None

    def _plain(self, recipe: Recipe) -> Case | None:
        if len(recipe.shape) < self.form.min_rank:
            return None
        draft = Draft(self, recipe)
        with np.errstate(all="ignore"):
            case = self.form.build(draft)
            if case and recipe.invalid:
                return self.form.invalid[recipe.invalid](case)
            is_too_large = recipe.size > _MOST_WITH_GRADIENT and not draft.real
            if case is None or case.invalid or case.dtype not in FORMATS or is_too_large:
                return case
            if not self.reference.inputs(case.arguments) or self.result_dtype(case) not in FORMATS:
                return case
            return self._with_cotangent(case, draft)

    def _with_cotangent(self, case: Case, draft: Draft) -> Case:
        layout = draft[cotangents.LAYOUT.name]
        if layout != "contiguous":
            layout = possible_layout(layout, self.result_shape(case))
        cotangent = cotangents.pattern(draft.random, case.dtype, draft[cotangents.NUMBERS.name], layout)
        if self.reference.left_out(case.first.values).any():
            # Nothing downstream can use the output of a masked entry.
            output = np.ravel(self.reference.value(case.call))
            cotangent = np.where(np.isfinite(output), repeated(cotangent, output.shape), 0)
            layout = "contiguous" if layout == "expanded" else layout
        return replace(case, cotangent=cotangent, cotangent_layout=layout)
