"""Which cases an op gets, once it is known which choices the target supports."""

import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from opconform.cases import fixed, strategies
from opconform.cases.case import Manner
from opconform.cases.further import FurtherCases
from opconform.cases.large import MOST_ORDINARY
from opconform.cases.op import MANNER, Op
from opconform.cases.real_sizes import real_recipes
from opconform.cases.recipe import Factor, Recipe
from opconform.cases.recorded import RecordedOp
from opconform.cases.steering import Steering, fit
from opconform.harness.adapters.manners import OF_PURE_FUNCTIONS

_STEERED_STRUCTURES = 200
_FURTHER_LENGTHS = (7, 16, 33, 2, 130, 1025, 64, 4100)
_FILLINGS = 3  # kinds of values for each structure
_FILLINGS_IF_COMPILED = 10


@dataclass(frozen=True)
class Planned:
    """Recipes to run, and how many more were spared."""

    recipes: list[Recipe]
    left_out: int = 0  # to spare a compiler


def _spread(groups: Sequence[list[Recipe]], most: int | None) -> Planned:
    """At most `most` of the groups, taken from all over the list but in its order."""
    kept = range(len(groups))
    if most is not None and most < len(groups):
        kept = sorted(np.random.default_rng(0).permutation(len(groups))[:most])  # type: ignore[assignment]
    recipes = [recipe for index in kept for recipe in groups[index]]
    return Planned(recipes, sum(map(len, groups)) - len(recipes))


def _joined(parts: Sequence[Planned], spared: int) -> Planned:
    distinct = {recipe.key: recipe for part in parts for recipe in part.recipes}
    return Planned(list(distinct.values()), spared + sum(part.left_out for part in parts))


class Plan:
    """Makes the fixed and the random recipes of one op."""

    def __init__(
        self, op: Op, factors: Sequence[Factor], structures: int | None, sparing: bool = False, sizes: int = 0
    ) -> None:
        """`structures` limits the new shapes and options, for a target that compiles each.

        Where one compiled graph serves many shapes, each of those structures is tried at `sizes` more.
        """
        self._sizes = sizes
        self._op, self._factors, self._sparing = op, factors, sparing
        self._structures = None if structures is None else round(structures * op.form.depth)
        self._steered = round(_STEERED_STRUCTURES * op.form.depth)
        self._fillings = _FILLINGS if structures is None else _FILLINGS_IF_COMPILED
        self.steering = Steering(op, factors)
        self.zero_d: set[str] = set()  # the keys of the edges that are never rationed

    def fixed(self) -> Planned:
        """The same for every seed, so that most findings and all conventions are too."""
        random = np.random.default_rng(zlib.crc32(self._op.name.encode()))
        dtype = self._factors[0].levels[0]
        named = Planned([recipe for _, recipe in fixed.named(self._op, dtype)])
        named = _joined([named, Planned(list(real_recipes(self._op, self._factors)))], 0)
        if self._sparing:
            return _joined([named, self._few(random)], 0)
        count = self._share(0.4) or self._steered
        parts = [
            named,
            Planned(list(fixed.single_choices(self._op, self._factors))),
            _spread(list(self.steering.groups(random, count, self._fillings)), None),
            self._edges(self._share(0.3)),
        ]
        if self._structures is None:
            crossings = (fixed.small_crossings, fixed.crossed_options, fixed.long_sums, fixed.confident)
            parts += [Planned(list(each(self._op, self._factors))) for each in crossings]
        parts.append(_spread(self._by_structure(fixed.invalid_calls(self._op, self._factors)), None))
        if not isinstance(self._op, RecordedOp):  # its calls are made as the script makes them
            parts.append(self._rationed(self._further.by_default(), 0.2))
        return _joined(parts, max(self._steered * _FILLINGS - count * self._fillings, 0))

    def under(self, setting: str) -> Planned:
        """The fixed cases that one setting adds."""
        return self._rationed(self._further.under(setting), 0.2 if self._sparing else 0.4)

    @cached_property
    def _further(self) -> FurtherCases:
        return FurtherCases(self._op, self._factors)

    def _rationed(self, recipes: list[Recipe], fraction: float) -> Planned:
        if self._structures is not None:
            pure = (Manner.PLAIN, *OF_PURE_FUNCTIONS)
            recipes = [
                r for r in recipes if r.size <= MOST_ORDINARY and r.choices.get(MANNER.name, "") in pure
            ]
        return _spread(self._by_structure(recipes), self._share(fraction))

    def random(self, examples: int, seed: int) -> Planned:
        """Structures from hypothesis, each filled again with the kinds of values that it has not had."""
        seed = zlib.crc32(f"{seed} {self._op.name}".encode())
        random = np.random.default_rng(seed)
        wanted = examples
        if self._structures is not None:
            wanted = min(examples, max(1, round(self._structures * 0.15 * examples / 200)) * self._fillings)
        recipes: list[Recipe] = []

        def take(recipe: Recipe) -> bool:
            if self._op.build(recipe) is not None:
                recipes.extend([recipe, *self.steering.variants(random, recipe, self._fillings - 1)])
            return len(recipes) >= wanted

        # Some draws make no case, and an empty array has just one filling.
        strategies.random_recipes(self._op, self._factors, 2 * -(-wanted // self._fillings), seed, take)
        return _joined([Planned(recipes[:wanted])], examples - wanted)

    def _edges(self, most: int | None) -> Planned:
        """Those with a 0-D input or result or an empty list, and `most` structures of the others."""
        groups = self._by_structure(fixed.edges(self._op, self._factors))
        if most is None:
            return _spread(groups, None)
        zero_d: list[Recipe] = []
        others: list[list[Recipe]] = []
        for group in groups:
            case = self._op.build(group[0])
            is_odd = case and (not group[0].shape or any(each in ((), []) for each in case.options.values()))
            if case and (is_odd or not (case.invalid or self._op.result_shape(case))):
                zero_d += group
            elif case:
                others.append(group)
        self.zero_d = {recipe.key for recipe in zero_d}
        return _joined([Planned(zero_d), _spread(others, most)], 0)

    def _few(self, random: np.random.Generator) -> Planned:
        """Further values cost no compilation."""
        edges = self._edges(self._share(0.1))
        refilled = [
            variant
            for recipe in {each.structure: each for each in edges.recipes}.values()
            if all(recipe.choices[factor.name] in factor.levels for factor in self._factors)
            for variant in self.steering.variants(random, recipe, _FILLINGS)
        ]
        groups = list(self.steering.groups(random, self._share(0.3) or 1, self._fillings))
        invalid = self._by_structure(filter(self._op.build, fixed.invalid_calls(self._op, self._factors)))
        parts = [edges, Planned(refilled), _spread(groups, None), _spread(invalid, self._share(0.15))]
        ordinary = [recipe for _, recipe in fixed.named(self._op, self._factors[0].levels[0])]
        parts.append(
            Planned([r for each in (*ordinary, *(g[0] for g in groups)) for r in self._resized(each)])
        )
        return _joined(parts, max(self._steered * _FILLINGS - len(groups) * self._fillings, 0))

    def _resized(self, recipe: Recipe) -> list[Recipe]:
        """Lengths of 0 and 1 stay, since a compiler treats them apart. Each other is the longest in turn."""
        free = [axis for axis, length in enumerate(recipe.shape) if length > 1]
        found = []
        for turn, longest in enumerate(_FURTHER_LENGTHS[: self._sizes] if free else ()):
            lengths = [2 + (turn + axis) % 5 if axis in free else n for axis, n in enumerate(recipe.shape)]
            lengths[free[-1 - turn % len(free)]] = longest
            found.append(replace(recipe, shape=fit(lengths, free[-1 - turn % len(free)]), seed=turn))
        return found

    def _share(self, fraction: float) -> int | None:
        return None if self._structures is None else max(1, round(self._structures * fraction))

    def _by_structure(self, recipes: Iterable[Recipe]) -> list[list[Recipe]]:
        groups: dict[str, dict[str, Recipe]] = {}
        for recipe in recipes:
            groups.setdefault(recipe.structure, {})[recipe.key] = recipe
        return [list(group.values()) for group in groups.values()]
