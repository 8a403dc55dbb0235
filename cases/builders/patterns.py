"""Further choices for a form: NaNs, zeros or repeated values all over the rows of its first input."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace

import numpy as np
from numpy.random import Generator

from opconform.cases.case import Case
from opconform.cases.recipe import Draft, Factor, Form
from opconform.reference.axes import as_rows
from opconform.reference.dtypes import Array

_Edit = Callable[[Array, Generator], Array]  # of a matrix of rows


@dataclass(frozen=True)
class Pattern:
    """A factor whose levels rewrite the rows of a case."""

    name: str
    edits: Mapping[str, _Edit]
    floats_only: bool = False

    def added_to(self, form: Form) -> Form:
        def build(draft: Draft) -> Case | None:
            case = form.build(draft)
            if case is None or draft[self.name] not in self.edits or 0 in draft.shape:
                return case
            name, flat = next(iter(case.tensors)), case.first.values.flatten()
            places = as_rows(np.arange(flat.size).reshape(draft.shape), case.options.get("axis"))
            flat[places] = self.edits[draft[self.name]](flat[places], draft.random)
            return case.with_tensor(name, flat.reshape(draft.shape))

        floats_only = frozenset(self.edits if self.floats_only else ())
        factor = Factor(
            self.name, ("as drawn", *self.edits), floats_only=floats_only, weights={"as drawn": 2}
        )
        return replace(form, factors=(*form.factors, factor), build=build)


def _fillings(filler: float) -> dict[str, _Edit]:
    def where(chosen: _Edit) -> _Edit:
        return lambda rows, random: np.where(chosen(rows, random), rows.dtype.type(filler), rows)

    def all_but_one(rows: Array, random: Generator) -> Array:
        return np.asarray(np.arange(rows.shape[1]) != random.integers(rows.shape[1], size=(len(rows), 1)))

    return {
        "scattered": where(lambda rows, random: random.random(rows.shape) < 0.4),
        "the first half": where(lambda rows, _: np.arange(rows.shape[1]) < rows.shape[1] // 2),
        "all but one": where(all_but_one),
        "a whole row": where(lambda rows, _: np.arange(len(rows))[:, None] == len(rows) // 2),
    }


def _resampled(pool: Callable[[int], int]) -> _Edit:
    """Each row is drawn again from its first few elements."""
    return lambda rows, random: np.take_along_axis(
        rows, random.integers(pool(rows.shape[1]), size=rows.shape), 1
    )


# By their word in a signature.
PATTERNS = {
    "nans": Pattern("nans", _fillings(math.nan), floats_only=True),
    "zeros": Pattern("zeros", _fillings(0)),
    "repeats": Pattern(
        "repeats",
        {"some": _resampled(lambda length: length), "many": _resampled(lambda n: math.isqrt(n - 1) + 1)},
    ),
}
