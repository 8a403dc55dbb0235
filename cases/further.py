"""The fixed cases beyond one plain call of a small input: manners, strides of each operand, and sizes."""

import itertools
import zlib
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from opconform.cases import cotangents, manners
from opconform.cases.array_text import pieces
from opconform.cases.case import Case, Manner
from opconform.cases.fixed import switched
from opconform.cases.large import MOST_ORDINARY
from opconform.cases.layouts import FURTHER_LAYOUTS, LAYOUTS, ranks_of
from opconform.cases.op import COTANGENT_STRIDES, MANNER, STRIDES, VARIANT, Op
from opconform.cases.recipe import Factor, Recipe
from opconform.reference.axes import Shape
from opconform.reference.dtypes import FORMATS

_SHAPES = ((2, 3), (3, 2, 4), (5,), (3, 3), (2, 3, 4, 2), (), (3, 34), (2, 3, 4), (4, 4), (3, 2, 2, 3, 2))
_ODD_SHAPES = ((3, 5), (5,), (3, 5, 3), (3, 3))
_BETWEEN = (12, 24, 40, 48, 80, 96, 100, 160, 192, 200, 320, 384, 640, 768, 1000, 1536, 3000, 5000, 10_000)
_MOST_PIECES = 2000  # in the text of a huge array
# The factors that say which named length is the long one, and which inputs get the chosen numbers.
_PLACINGS = ("along", "other lengths", "unusual", "filled")
_HALVES = ("bfloat16", "float16")

Base = tuple[Recipe, Case]


class FurtherCases:
    """Plans one op's further cases, as variations of a few ordinary calls."""

    def __init__(self, op: Op, factors: Sequence[Factor], bases: Sequence[Base] = ()) -> None:
        """`bases` are the ordinary calls, for a target that refuses the usual ones."""
        self._op, self._random = op, np.random.default_rng(zlib.crc32(op.name.encode()))
        self._options = [
            replace(each, levels=tuple(level for level in each.levels if level not in each.degenerate))
            for each in factors[4:]
            if each.name not in (f.name for f in cotangents.FACTORS)
        ]
        self._has_gradients, self._has_views = cotangents.NUMBERS in factors, len(factors[3].levels) > 1
        dtypes, self._kinds, self._specials = (each.levels for each in factors[:3])
        floats = [each for each in dtypes if each in FORMATS] or list(dtypes)
        self._all_dtypes, self._dtypes = dtypes, [floats[0], *floats]
        self._has_rows = not op.is_elementwise and op.family not in ("ternary", "structure")
        self._bases = list(bases or self._ordinary(_SHAPES, self._dtypes, 20))

    def by_default(self) -> list[Recipe]:
        if self._op.on_ranks:
            return []
        return [*self.of_the_bases(), *self._between(), *self._large(), *self._channels_last()]

    def of_the_bases(self) -> list[Recipe]:
        return [*self._in_manners("", self._bases), *(self._strided() if self._has_views else ())]

    def under(self, setting: str) -> list[Recipe]:
        if self._op.on_ranks:
            return []
        self._random = np.random.default_rng(zlib.crc32(f"{self._op.name} {setting}".encode()))
        if setting == manners.HIGHER_ORDER:
            wide = [each for each in self._dtypes[1:] if each not in _HALVES] or self._dtypes
            return list(self._in_manners(setting, list(self._ordinary(_SHAPES, wide, 30))))
        narrowest = [each for each in (*_HALVES, "uint8", "bool") if each in self._all_dtypes] or self._dtypes
        tiles = list(self._ordinary(_ODD_SHAPES, narrowest[:1], 12))
        return [*self._in_manners(setting, tiles), *self._past_2_to_the_24()]

    def _choices(self, number: int) -> dict[str, Any]:
        """The plainest options first, then all switched on, then any."""
        if number < 3:
            return switched(self._options, number)
        return {each.name: each.levels[self._random.integers(len(each.levels))] for each in self._options}

    def _ordinary(self, shapes: Sequence[Shape], dtypes: Sequence[str], count: int) -> Iterator[Base]:
        """Valid calls with plain numbers. A shape that the drawn options do not fit gets a few more draws."""
        for number, shape in enumerate(itertools.islice(itertools.cycle(shapes), count)):
            dtype = dtypes[(number + number // len(shapes)) % len(dtypes)] if shape else dtypes[0]
            for attempt in (number, 3, 3, 0):
                recipe = self._op.recipe(shape, self._choices(attempt) | {"dtype": dtype}, number)
                case = self._op.build(recipe)
                if case and not case.invalid and all(each.values.size for each in case.tensors.values()):
                    yield recipe, case
                    break

    def _in_manners(self, setting: str, bases: Sequence[Base]) -> Iterator[Recipe]:
        for manner, rules in manners.RULES.items():
            needs_gradients = rules.has_backward and manner not in (
                Manner.STALE,
                Manner.TWICE,
                Manner.IN_PLACE,
            )
            if rules.setting != setting or not rules.cases or (needs_gradients and not self._has_gradients):
                continue
            counted = [
                (recipe, count) for recipe, case in bases if (count := len(manners.variants_of(manner, case)))
            ]
            # Each variant in turn, and all of them on the two calls that have the most.
            chosen = [(each, turn % count) for turn, (each, count) in enumerate(counted[: rules.cases])]
            for recipe, count in sorted(counted, key=lambda each: -each[1])[: min(rules.cases, 2)]:
                chosen += [(recipe, number) for number in range(count)]
            for turn, (recipe, number) in enumerate(chosen):
                choices = {MANNER.name: manner, VARIANT.name: number + 1}
                yield self._with(recipe, **choices)
                if manner is Manner.IN_PLACE:
                    yield self._with(recipe, **choices, **{STRIDES[0].name: ("column", "offset")[turn % 2]})

    def _strided(self) -> Iterator[Recipe]:
        """Each operand alone in each layout and at each rank, and then all at once."""
        places = [*STRIDES, *[COTANGENT_STRIDES] * self._has_gradients]
        for factor, by_rank in zip(places, map(self._by_rank, places), strict=True):
            for layout in FURTHER_LAYOUTS:
                lowest, highest = ranks_of(layout)
                fitting = [bases for rank, bases in by_rank.items() if lowest <= rank <= highest]
                if factor is COTANGENT_STRIDES:
                    fitting = fitting[-1:] * (highest != 4)
                yield from (self._with(self._pick(each)[0], **{factor.name: layout}) for each in fitting)
        any_layout = (*LAYOUTS[:3], *FURTHER_LAYOUTS[:3], *FURTHER_LAYOUTS[4:7])
        for recipe, case in [base for base in self._bases if len(base[1].tensors) > 1][:10]:
            layouts = (any_layout[self._random.integers(len(any_layout))] for _ in case.tensors)
            yield self._with(recipe, **dict(zip((each.name for each in STRIDES), layouts, strict=False)))

    def _channels_last(self) -> Iterator[Recipe]:
        """Each level of each option, with the others switched on so that there are several channels."""
        plain = switched(self._options, 1) | {"dtype": self._dtypes[0], STRIDES[0].name: "channels-last"}
        for factor in self._options if self._op.form.takes_images and self._has_views else ():
            yield from (self._op.recipe((2, 3, 4, 5), plain | {factor.name: each}) for each in factor.levels)

    def _by_rank(self, factor: Factor) -> dict[int, list[Base]]:
        """The calls that have this operand. Strides mean nothing along an axis of length 1."""
        found: dict[int, dict[int, list[Base]]] = defaultdict(lambda: defaultdict(list))
        for base in self._bases:
            case = base[1]
            if factor is COTANGENT_STRIDES:
                shapes = [] if case.cotangent is None else [self._op.result_shape(case)]
            else:
                shapes = [each.values.shape for each in case.tensors.values()][STRIDES.index(factor) :]
            for shape in shapes[:1]:
                found[len(shape)][shape.count(1)].append(base)
        return {rank: by_ones[min(by_ones)] for rank, by_ones in sorted(found.items())}

    def _pick(self, bases: Sequence[Base]) -> Base:
        return bases[int(self._random.integers(len(bases)))]

    def _between(self) -> Iterator[Recipe]:
        """Lengths that are neither a power of 2 nor next to one, and enough half results to show a bias."""
        for number, length in enumerate(_BETWEEN):
            rows = min((3, 5, 7, 17, 33)[number % 5], max(MOST_ORDINARY // 2 // length, 1 + (length < 6000)))
            choices = self._choices(number % 4) | {"dtype": self._dtypes[number % len(self._dtypes)]}
            yield self._along(length, rows, choices)
        for dtype, number in itertools.product(_HALVES, range(3)):
            if dtype in self._dtypes:
                yield self._along(5, 99, self._choices(number) | {"dtype": dtype})

    def _large(self) -> Iterator[Recipe]:
        """Rows past 16,384, 65,536 and 131,072 elements. An op that has no rows gets fewer."""
        wide, half = self._dtypes[0], next((each for each in _HALVES if each in self._dtypes), None)
        threads = {MANNER.name: Manner.THREADS, VARIANT.name: 1}
        plain = {"dtype": wide}
        along = plain | {name: level for name, level in self._choices(1).items() if name not in _PLACINGS}
        sizes: list[tuple[int, int, dict[str, Any]]] = [(140_009, 1, plain), (1_100, 65, along | threads)]
        if self._has_rows:
            sizes[0] = (140_009, 1, along | {"special": "-inf in the first half"})
            sizes += [
                (140_009, 1, along | {"dtype": half or wide, "values": "positive"}),
                (70_001, 1, along | {"values": "constant"}),
                (70_001, 1, plain | threads),
                (35_003, 1, plain | threads | {"special": "zeros before the last"}),
                (17_011, 3, along | {"values": "offset"}),
                # In a narrower dtype, the bound on so long a sum is wider than the row's spread.
                (
                    70_001,
                    1,
                    along | {"dtype": "float64" if "float64" in self._dtypes else wide, "values": "offset"},
                ),
                (2, 70_001, along),
            ]
        for factor in (each for each in self._options if each.name == _PLACINGS[0]):
            sizes += [(17_011, 1, plain | {factor.name: dimension}) for dimension in factor.levels[1:]]
        return itertools.starmap(self._along, sizes)

    def _past_2_to_the_24(self) -> Iterator[Recipe]:
        """One real row, for what tiles cannot show: counts, positions and long sums."""
        if self._has_rows:
            choices = {"dtype": self._dtypes[0], "values": "positive"}
            sample = self._op.build(self._along(140_009, 1, choices))
            arrays = [each.values for each in sample.tensors.values()] if sample else []
            if arrays and all(
                len(list(itertools.islice(pieces(x), _MOST_PIECES))) < _MOST_PIECES for x in arrays
            ):
                yield self._along(2**24 + 2**20 + 1, 1, choices)

    def _along(self, length: int, rows: int, choices: dict[str, Any]) -> Recipe:
        """`length` is that of the axis which the op works along."""
        for name, levels in (("values", self._kinds), ("special", self._specials)):
            if choices.get(name, levels[0]) not in levels:
                choices = choices | {name: levels[0]}
        for rank in range(max(self._op.form.min_rank, 1 + (rows > 1)), 5):
            focus = self._op.form.focus(self._op.recipe((2,) * rank, choices).choices, rank)
            shape = [1] * rank
            shape[focus - 1] = rows
            shape[focus] = length
            recipe = self._op.recipe(tuple(shape), choices)
            if self._op.build(self._op.recipe(tuple(min(each, 6) for each in shape), choices)):
                break
        return recipe

    def _with(self, recipe: Recipe, **choices: Any) -> Recipe:
        return self._op.recipe(recipe.shape, {**recipe.choices, **choices}, recipe.seed)
