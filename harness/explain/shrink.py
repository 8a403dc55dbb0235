"""Experiments on a failing case: the simplest that still fails, and what happens one change away."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

import numpy as np

from opconform.cases import values
from opconform.cases.case import Case
from opconform.cases.large import MOST_ORDINARY
from opconform.cases.recipe import Factor, Recipe
from opconform.cases.steering import MAX_RANK
from opconform.harness.trials.case_runner import CaseRunner, Trial, cost_of
from opconform.reference.axes import Shape
from opconform.reference.dtypes import FORMATS, Array

_BUDGET = 240  # for each of the three steps, in ordinary calls
_LARGE_TRIES = 12  # further calls of its own size, to shrink a large case
_OTHER_SHAPES = ((), (1,), (3,), (2, 3), (1, 1), (2, 3, 4), (0,), (2, 33))


def _smaller(shape: Shape) -> Iterator[Shape]:
    for axis in range(len(shape)):
        yield shape[:axis] + shape[axis + 1 :]
    for axis in sorted(range(len(shape)), key=lambda each: -shape[each]):
        length = shape[axis]
        tries = {2**power + past for power in range(length.bit_length()) for past in (0, 1)}
        tries |= {length - 1} if length < 16 else set()
        for shorter in sorted(each for each in tries if 0 < each < length) or [1] * (length == 0):
            yield (*shape[:axis], shorter, *shape[axis + 1 :])


def _nearby(shape: Shape) -> Iterator[Shape]:
    yield from _smaller(shape)
    for axis, length in enumerate(shape):
        for other in (length + 1, 2 * length, 2 * length + 1, 0):
            yield (*shape[:axis], other, *shape[axis + 1 :])
    yield from ((2, *shape), (*shape, 2), (1, *shape), *_OTHER_SHAPES)


def _one_digit(array: Array) -> Array:
    with np.errstate(all="ignore"):
        unit = 10.0 ** np.floor(np.log10(np.abs(array)))
        return np.where(np.isfinite(array) & (array != 0), np.rint(array / unit) * unit, array)


class Experiments:
    """Runs variations of one failing case, within a budget."""

    def __init__(
        self, runner: CaseRunner, factors: Sequence[Factor], fails: Callable[[Trial], bool], lucky: bool
    ):
        """`lucky` says that a failure may depend on the numbers drawn, so a pass gets a second try."""
        self._runner, self._factors, self._fails = runner, factors, fails
        self._tries = 2 if lucky else 1
        self._done: dict[str, Trial | None] = {}
        self._lasts: Callable[[], bool] = bool

    @property
    def trials(self) -> list[Trial]:
        return [trial for trial in self._done.values() if trial is not None]

    def shrink(self, start: Trial) -> Trial:
        self._lasts = self._runner.budget(_BUDGET + _LARGE_TRIES * cost_of(start.case))
        best = start
        while isinstance(best.source, Recipe):
            simpler = next(filter(None, map(self._failing, self._simpler(best.source))), None)
            if simpler is None:
                break
            best = simpler
        return best

    def vary(self, smallest: Trial) -> None:
        """Dtypes come first, since the budget may not reach the end."""
        recipe = smallest.source
        if not isinstance(recipe, Recipe):
            return
        self._lasts = self._runner.budget(_BUDGET)
        cheap = [f for f in self._factors if f.name in ("dtype", *values.FACTOR_NAMES)]
        structural = [f for f in self._factors if f not in cheap and f.name in recipe.choices]
        changes = [
            [self._with(recipe, recipe.shape, **{f.name: level}) for level in f.levels] for f in structural
        ]
        shapes = [shape for shape in _nearby(recipe.shape) if len(shape) <= MAX_RANK]
        changes.append([self._with(recipe, shape) for shape in shapes if math.prod(shape) <= MOST_ORDINARY])
        waiting = [self._with(recipe, recipe.shape, **{f.name: level}) for f in cheap for level in f.levels]
        waiting += [each for turn in itertools.zip_longest(*changes) for each in turn if each is not None]
        unique = {each.key: each for each in waiting if each.key not in self._done}
        built = ((each, case) for each in unique.values() if (case := self._runner.op.build(each)))
        for trial in self._runner.run_until(built, self._lasts):
            assert isinstance(trial.source, Recipe)
            self._done[trial.source.key] = trial

    def simplify_values(self, smallest: Trial) -> Trial:
        """Round numbers, and as many equal ones as the failure allows."""
        self._lasts = self._runner.budget(_BUDGET // 2 + cost_of(smallest.case))
        best = smallest

        def attempt(case: Case) -> bool:
            nonlocal best
            trial = self._runner.run(case) if self._lasts() else None
            if trial is None or not self._fails(trial):
                return False
            best = trial
            return True

        plain, cotangent = smallest.case, smallest.case.cotangent
        if plain.first.values.size > 100:  # all at once, since a slow failure affords few attempts
            for name, tensor in plain.tensors.items():
                if tensor.simple:
                    plain = plain.with_tensor(name, np.full(tensor.values.shape, tensor.simple[0]))
            attempt(plain if cotangent is None else replace(plain, cotangent=np.ones(1)))
        if cotangent is not None:
            cotangent = cotangent[: max(1, math.prod(smallest.verdict.expected_shape or ()))]
            counted = cotangent != 0  # masked outputs keep their zero
            forms = (1.0 * counted, np.resize([1.0, 2.0, -1.0], cotangent.shape) * counted, cotangent)
            any(attempt(replace(best.case, cotangent=form)) for form in forms)
        for name in smallest.case.tensors:
            self._simplify_tensor(name, lambda: best.case, attempt)
        return best

    def _simplify_tensor(
        self, name: str, current: Callable[[], Case], attempt: Callable[[Case], bool]
    ) -> None:
        tensor = current().tensors[name]
        simple = [each for each in tensor.simple if each >= 0 or tensor.dtype not in ("uint8", "bool")]

        def accepts(array: Array) -> bool:
            before = current()
            case = before.with_tensor(name, np.reshape(array, tensor.values.shape))
            same = np.array_equal(case.tensors[name].values, before.tensors[name].values, equal_nan=True)
            return same or attempt(case)

        # Making a large candidate costs seconds, also one that the budget then turns away.
        if not (tensor.values.size and simple and self._lasts()):
            return
        size, flat = tensor.values.size, tensor.values.ravel()
        if any(accepts(np.full(size, each)) for each in simple[:2]):
            return
        if size <= 12 and accepts(np.resize(simple, size)):
            return
        if tensor.dtype in FORMATS and (
            accepts(_one_digit(np.full(size, flat[-1]))) or not accepts(_one_digit(flat))
        ):
            accepts(np.rint(current().tensors[name].values) if simple[0] == 1 == max(simple) - 1 else flat)
        spans = [(0, size)]
        for start, stop in spans:  # halves, then quarters, down to single elements
            if not self._lasts():
                return
            array = current().tensors[name].values.ravel().copy()
            if np.isin(array[start:stop], simple).all() and size <= 12:
                continue
            fills = simple if stop - start == 1 else [simple[0], array[start]]
            if not any(
                accepts(np.r_[array[:start], [fill] * (stop - start), array[stop:]]) for fill in fills
            ):
                middle = (start + stop) // 2
                spans += [(start, middle), (middle, stop)] * (stop - start > 1 and len(spans) < 64)

    def _simpler(self, recipe: Recipe) -> Iterator[Recipe]:
        for factor in reversed(self._factors):
            chosen = recipe.choices.get(factor.name)
            place = (
                factor.levels.index(chosen)
                if factor.name in recipe.choices and chosen in factor.levels
                else 0
            )
            for level in factor.levels[: min(place, 3)]:
                changed = self._with(recipe, recipe.shape, **{factor.name: level})
                if changed.choices.get(factor.name, level) == level:
                    yield changed
        for shape in _smaller(recipe.shape):
            yield self._with(recipe, shape)
        # The axis worked along may have to move with the shape.
        if len(recipe.shape) > 1 and "axis" in recipe.choices:
            for axis in self._runner.op.form.factors[0].levels[:3]:
                for shape in ((max(recipe.shape),), (max(recipe.shape), 2), (2, max(recipe.shape))):
                    if (len(shape), math.prod(shape)) < (len(recipe.shape), math.prod(recipe.shape)):
                        yield self._with(recipe, shape, axis=axis)

    def _with(self, recipe: Recipe, shape: Shape, **choices: object) -> Recipe:
        return self._runner.op.recipe(shape, {**recipe.choices, **choices}, recipe.seed, recipe.invalid)

    def _failing(self, recipe: Recipe) -> Trial | None:
        # Seed 0 comes first, so that searches from different seeds meet.
        for seed in dict.fromkeys((0, recipe.seed, 1)[: self._tries + (recipe.seed != 0)]):
            trial = self._run(replace(recipe, seed=seed))
            if trial is not None and self._fails(trial):
                return trial
        return None

    def _run(self, recipe: Recipe) -> Trial | None:
        if recipe.key not in self._done and self._lasts():
            self._done[recipe.key] = self._runner.run(recipe)
        return self._done.get(recipe.key)
