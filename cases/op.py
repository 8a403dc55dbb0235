"""One op of the catalogue: its reference, the form of its calls and its dtypes."""

import inspect
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any

import numpy as np

from opconform.cases import cotangents, values
from opconform.cases.case import LAYOUTS, Case, possible_layout
from opconform.cases.recipe import Draft, Factor, Form, Recipe, Shape
from opconform.reference.dtypes import FLOATS, FORMATS, INTEGERS, repeated
from opconform.reference.oracle import Oracle
from opconform.reference.record import Arguments, Reference


@dataclass(frozen=True, eq=False)
class Op:
    name: str
    family: str
    reference: Reference
    form: Form
    dtypes: tuple[str, ...] = FLOATS

    @property
    def on_request(self) -> bool:
        """Runs only when --op asks for it."""
        return self.family == "collective"

    @cached_property
    def _parameters(self) -> list[inspect.Parameter]:
        parameters = inspect.signature(self.reference.numpy).parameters.values()
        return [each for each in parameters if each.kind is not each.KEYWORD_ONLY]

    @cached_property
    def required(self) -> tuple[str, ...]:
        return tuple(each.name for each in self._parameters if each.default is each.empty)

    @cached_property
    def defaults(self) -> dict[str, Any]:
        return {each.name: each.default for each in self._parameters if each.default is not each.empty}

    @property
    def signature(self) -> str:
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
                LAYOUTS,
                dict.fromkeys(LAYOUTS[1:], 1) | {"transposed": 2},
                weights={"contiguous": 2.5},
            ),
            *self.form.factors,
            *(cotangents.FACTORS if self.reference.differentiable else ()),
        )

    def changed_options(self, case: Case) -> list[str]:
        """The options that `case` gives a value other than their default."""
        return [
            name
            for name, default in self.defaults.items()
            if name in case.tensors or case.options[name] != default
        ]

    def result_dtype(self, case: Case) -> str:
        return self.reference.result_dtype(case.dtype, case.typed_arguments)

    def result_shape(self, case: Case) -> Shape:
        with np.errstate(all="ignore"):
            return tuple(np.shape(self.reference.numpy(**case.arguments)))

    def allows_dtype(self, case: Case, dtype: str) -> bool:
        """Whether the result may have this dtype instead of `result_dtype`."""
        return False

    def oracle(self, case: Case, arguments: Arguments, precision: str, result_dtype: str) -> Oracle:
        """A user's own op may raise NoAnswer."""
        return Oracle(self.reference, arguments, precision, result_dtype, case.cotangent)

    def recipe(self, shape: Shape, choices: dict[str, Any], seed: int = 0, invalid: str = "") -> Recipe:
        """Takes the simplest level for each choice that is missing or does not fit."""
        dtype, fitted = choices.get("dtype", self.dtypes[0]), {}
        for factor in self.factors:
            level = choices.get(factor.name, factor.levels[0])
            fitted[factor.name] = level if factor.fits(level, len(shape), dtype) else factor.levels[0]
        return Recipe(shape, fitted, seed, invalid)

    def build(self, recipe: Recipe) -> Case | None:
        if len(recipe.shape) < self.form.min_rank:
            return None
        draft = Draft(self.name, recipe)
        with np.errstate(all="ignore"):
            case = self.form.build(draft)
            if case and recipe.invalid:
                return self.form.invalid[recipe.invalid](case)
            if case is None or case.invalid or case.dtype not in FORMATS:
                return case
            if not self.reference.inputs(case.arguments) or self.result_dtype(case) not in FORMATS:
                return case
            return self._with_cotangent(case, draft)

    def _with_cotangent(self, case: Case, draft: Draft) -> Case:
        layout = draft[cotangents.LAYOUT.name]
        if layout != "contiguous":
            layout = possible_layout(layout, self.result_shape(case))
        cotangent = cotangents.pattern(draft.random, case.dtype, draft[cotangents.NUMBERS.name], layout)
        if self.reference.has_marks and self.reference.left_out(case.first.values).any():
            # Nothing downstream can use the output of a masked entry.
            output = np.ravel(self.reference.numpy(**case.arguments))
            cotangent = np.where(np.isfinite(output), repeated(cotangent, output.shape), 0)
            layout = "contiguous" if layout == "expanded" else layout
        return replace(case, cotangent=cotangent, cotangent_layout=layout)
