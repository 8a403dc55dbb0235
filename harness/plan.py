"""Which cases an op gets, once it is known which choices the target supports."""

import zlib
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np

from opconform.cases import fixed, strategies
from opconform.cases.op import Op
from opconform.cases.recipe import Factor, Recipe
from opconform.cases.steering import Steering

_STEERED_STRUCTURES = 200
_FILLINGS = 3  # kinds of values for each structure
_FILLINGS_IF_COMPILED = 10


@dataclass(frozen=True)
class Planned:
    recipes: list[Recipe]
    left_out: int = 0  # to spare a compiler


def _spread(groups: Sequence[list[Recipe]], most: int | None) -> Planned:
    """At most `most` of the groups, taken from all over the list but in its order."""
    kept = range(len(groups))
    if most is not None and most < len(groups):
        kept = sorted(np.random.default_rng(0).permutation(len(groups))[:most])  # type: ignore[assignment]
    recipes = [recipe for index in kept for recipe in groups[index]]
    return Planned(recipes, sum(map(len, groups)) - len(recipes))


class Plan:
    def __init__(
        self, op: Op, factors: Sequence[Factor], structures: int | None, sparing: bool = False
    ) -> None:
        """`structures` limits the new shapes and options, for a target that compiles each."""
        self._op, self._factors, self._sparing = op, factors, sparing
        self._structures = None if structures is None else round(structures * op.form.depth)
        self._steered = round(_STEERED_STRUCTURES * op.form.depth)
        self._fillings = _FILLINGS if structures is None else _FILLINGS_IF_COMPILED
        self.steering = Steering(op, factors)

    def fixed(self) -> Planned:
        """The same for every seed, so that most findings and all conventions are too."""
        random = np.random.default_rng(zlib.crc32(self._op.name.encode()))
        if self._sparing:
            return self._few(random)
        count = self._share(0.4) or self._steered
        parts = [
            _spread(list(self.steering.groups(random, count, self._fillings)), None),
            _spread(self._by_structure(fixed.edges(self._op, self._factors)), self._share(0.45)),
            _spread(self._by_structure(fixed.invalid_calls(self._op, self._factors)), None),
        ]
        if self._structures is None:
            crossings = (fixed.small_crossings, fixed.long_sums)
            parts[2:2] = [Planned(list(each(self._op, self._factors))) for each in crossings]
        spared = max(self._steered * _FILLINGS - count * self._fillings, 0)
        return Planned([r for part in parts for r in part.recipes], spared + sum(p.left_out for p in parts))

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
        return Planned(recipes[:wanted], examples - wanted)

    def _few(self, random: np.random.Generator) -> Planned:
        """The edges with a 0-D input or result first. Further values cost no compilation."""
        zero_d: list[list[Recipe]] = []
        others: list[list[Recipe]] = []
        for group in self._by_structure(fixed.edges(self._op, self._factors)):
            if case := self._op.build(group[0]):
                is_zero_d = not group[0].shape or not (case.invalid or self._op.result_shape(case))
                (zero_d if is_zero_d else others).append(group)
        invalid = self._by_structure(filter(self._op.build, fixed.invalid_calls(self._op, self._factors)))
        edges = [_spread(zero_d, self._share(0.3)), _spread(others, self._share(0.1))]
        refusals = _spread(invalid, self._share(0.15))
        recipes = [recipe for part in edges for recipe in part.recipes]
        for recipe in [
            each for each in recipes if all(each.choices[f.name] in f.levels for f in self._factors)
        ]:
            recipes += self.steering.variants(random, recipe, _FILLINGS)
        groups = list(self.steering.groups(random, self._share(0.3) or 1, self._fillings))
        recipes += [recipe for group in groups for recipe in group]
        spared = max(self._steered * _FILLINGS - len(groups) * self._fillings, 0)
        return Planned(recipes + refusals.recipes, spared + sum(p.left_out for p in (*edges, refusals)))

    def _share(self, fraction: float) -> int | None:
        return None if self._structures is None else max(1, round(self._structures * fraction))

    def _by_structure(self, recipes: Iterable[Recipe]) -> list[list[Recipe]]:
        groups: dict[str, dict[str, Recipe]] = {}
        for recipe in recipes:
            groups.setdefault(recipe.structure, {})[recipe.key] = recipe
        return [list(group.values()) for group in groups.values()]
