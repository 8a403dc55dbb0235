"""Steers the search towards the pairs and triples of choices that have not been tried yet."""

import itertools
import math
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from numpy.random import Generator

from opconform.cases import values
from opconform.cases.large import MOST_ORDINARY
from opconform.cases.op import Op
from opconform.cases.recipe import Factor, Recipe
from opconform.reference.axes import Shape
from opconform.reference.dtypes import Array

MAX_RANK = 6

# The length of the axis that the op works along, or of another axis.
_POWERS = {"medium": (8, 16, 32, 64), "wide": (128, 256, 512, 1024), "very wide": (2048, 4096)}
_ACROSS = ("one row", "no rows", "many rows")
_EXTENT = Factor(
    "extent",
    ("short", "length 1", "empty", *_POWERS, *_ACROSS),
    dict.fromkeys(("length 1", "empty", *_POWERS), 1) | dict.fromkeys(_ACROSS, 2),
    weights={"short": 2, "empty": 0.3, "no rows": 0.3},
)
_PARITY = Factor("parity", ("even", "odd"), {"odd": 1})
_CANDIDATES = 24
_SHORT = (2,) * 18 + (3,) * 15 + (1,) * 6 + (4,) * 7 + (5,) * 4
_CORE = {"dtype", "extent", "values", "special"}  # most hard faults need three of these at once


def _shape(random: Generator, rank: int, focus: int, extent: str, odd: bool) -> Shape:
    if rank == 0:
        return ()
    lengths = [_SHORT[int(draw * len(_SHORT))] for draw in random.random(rank)]
    lengths[focus] = 2 * int(random.integers(1, 4)) + odd
    axis = (focus + int(random.integers(1, rank))) % rank if extent in _ACROSS else focus
    if extent in ("length 1", "one row", "empty", "no rows"):
        lengths[axis] = int(extent in ("length 1", "one row"))
    elif extent != "short":
        power = int(random.choice(_POWERS.get(extent, (128, 1024, 4096))))
        lengths[axis] = power + (int(random.choice([-1, 1, 1])) if odd else 0)
    return fit(lengths, axis)


def fit(lengths: list[int], keep: int) -> Shape:
    """Shortens the other axes until the array is of a manageable size."""
    while math.prod(lengths) > MOST_ORDINARY:
        lengths[max((i for i in range(len(lengths)) if i != keep), key=lengths.__getitem__)] -= 1
    return tuple(lengths)


def _extent(shape: Shape, focus: int) -> tuple[str, int]:
    if not shape:
        return "short", 0
    length, others = shape[focus], shape[:focus] + shape[focus + 1 :]
    tests = {
        "empty": length == 0,
        "no rows": 0 in others,
        "many rows": max(others, default=0) > 100,
        "very wide": length > 2000,
        "wide": length > 100,
        "medium": length > 7,
        "length 1": length == 1,
        "one row": 1 in others,
    }
    extent = next((name for name, holds in tests.items() if holds), "short")
    return extent, max(others) if extent == "many rows" else length


class Steering:
    """Remembers which pairs and triples of choices have been planned, and picks recipes with new ones."""

    def __init__(self, op: Op, factors: Sequence[Factor]) -> None:
        self._op = op
        rank = Factor(
            "rank", tuple(range(op.form.min_rank, MAX_RANK + 1)), weights={0: 0.3, 1: 2, 2: 3, 3: 2}
        )
        self._factors = (factors[0], rank, _EXTENT, _PARITY, *factors[1:])
        sizes = [len(factor.levels) for factor in self._factors]
        self._groups = [g for size in (2, 3) for g in itertools.combinations(range(len(sizes)), size)]
        # A row of level indices times `_strides`, plus `_offsets`, numbers its combination in every group.
        self._strides = np.zeros((len(sizes), len(self._groups)))  # floats, which multiply faster
        for column, group in enumerate(self._groups):
            for place, member in enumerate(group):
                self._strides[member, column] = math.prod(sizes[later] for later in group[place + 1 :])
        self._sizes = np.array([math.prod(sizes[member] for member in group) for group in self._groups])
        self._offsets = np.cumsum(self._sizes) - self._sizes
        core = [sum(self._factors[member].name in _CORE for member in group) for group in self._groups]
        self._worth = np.array(
            [(4 if len(g) == 2 else 1) * 2.0**n for g, n in zip(self._groups, core, strict=True)]
        )
        self._planned = np.zeros(self._sizes.sum(), bool)
        self._judged = np.zeros_like(self._planned)
        dtypes, ranks = factors[0].levels, rank.levels
        self._fits = [
            np.array([[[factor.fits(level, r, d) for level in factor.levels] for r in ranks] for d in dtypes])
            for factor in self._factors
        ]
        shares = [np.array([f.weights.get(level, 1.0) for level in f.levels]) for f in self._factors]
        # By factor, dtype and rank: the running share of the levels that fit, padded with ones.
        self._thresholds = np.ones((len(sizes), len(dtypes), len(ranks), max(sizes)))
        # The shares also damp the score, or the rare levels would win every time for being new.
        self._damping = np.ones((len(sizes), max(sizes)))
        for column, (fits, share) in enumerate(zip(self._fits, shares, strict=True)):
            totals = np.cumsum(fits * share, -1)
            self._thresholds[column, ..., : len(share)] = totals / np.maximum(totals[..., -1:], 1e-9)
            self._damping[column, : len(share)] = np.minimum(share, 1) ** 0.15

    def groups(self, random: Generator, count: int, variants: int) -> Iterator[list[Recipe]]:
        """Structures, each filled with several kinds of values."""
        for _ in range(count):
            rows = np.zeros((_CANDIDATES, len(self._factors)), int)
            choices = self._best(random, rows, ([0], [1], list(range(2, len(self._factors)))))
            rank = choices["rank"]
            fitted = self._op.recipe((2,) * rank, choices).choices
            shape = _shape(
                random, rank, self._op.form.focus(fitted, rank), choices["extent"], choices["parity"] == "odd"
            )
            recipe = self._op.recipe(shape, choices, int(random.integers(2**31)))
            yield [recipe, *self.variants(random, recipe, variants - 1)]

    def variants(self, random: Generator, recipe: Recipe, count: int) -> Iterator[Recipe]:
        free = [i for i, factor in enumerate(self._factors) if factor.name in values.FACTOR_NAMES]
        row = self._row(recipe)
        self._planned[self._combinations(row)] = True
        for _ in range(0 if 0 in recipe.shape else count):
            choices = self._best(random, np.tile(row, (_CANDIDATES, 1)), (free,))
            yield self._op.recipe(recipe.shape, {**choices}, int(random.integers(2**31)))

    def mark_judged(self, recipe: Recipe) -> None:
        if all(recipe.choices.get(f.name, f.levels[0]) in f.levels for f in self._factors):
            self._judged[self._combinations(self._row(recipe))] = True

    def coverage(self) -> tuple[int, int, int, int]:
        """Pairs judged and possible, then triples. A few, such as "empty and odd", never occur."""
        counts = {2: [0, 0], 3: [0, 0]}
        allowed = [np.asarray(fits, float) for fits in self._fits]
        allowed[0] = allowed[0] * np.eye(len(allowed[0]))[:, None, :]
        allowed[1] = allowed[1] * np.eye(allowed[1].shape[1])[None]
        for group, offset, size in zip(self._groups, self._offsets, self._sizes, strict=True):
            formula = "dra,drb->ab" if len(group) == 2 else "dra,drb,drc->abc"
            possible = np.einsum(formula, *(allowed[member] for member in group)).ravel() > 0
            counts[len(group)][0] += int((self._judged[offset : offset + size] & possible).sum())
            counts[len(group)][1] += int(possible.sum())
        return counts[2][0], counts[2][1], counts[3][0], counts[3][1]

    def _combinations(self, rows: Array) -> Array:
        return np.asarray((rows @ self._strides).astype(np.intp) + self._offsets)

    def _best(self, random: Generator, rows: Array, stages: Sequence[list[int]]) -> dict[str, Any]:
        """Redraws columns of each row, a stage at a time, and takes the row with the most that is new."""
        draws = random.random((len(self._factors), len(rows), 1))
        damping = 1.0
        for free in stages:
            columns = np.array(free)[:, None]
            levels = (self._thresholds[columns, rows[:, 0], rows[:, 1]] < draws[free]).sum(-1)
            rows[:, free] = levels.T
            damping = damping * self._damping[columns, levels].prod(0)
        combinations = self._combinations(rows)
        best = int((~self._planned[combinations] @ self._worth * damping).argmax())
        self._planned[combinations[best]] = True
        return {
            factor.name: factor.levels[index] for factor, index in zip(self._factors, rows[best], strict=True)
        }

    def _row(self, recipe: Recipe) -> Array:
        rank = len(recipe.shape)
        extent, length = _extent(recipe.shape, self._op.form.focus(recipe.choices, rank))
        levels = {**recipe.choices, "extent": extent, "parity": _PARITY.levels[length % 2]}
        levels["rank"] = min(rank, MAX_RANK)  # a declared op may have more lengths
        return np.array([factor.levels.index(levels[factor.name]) for factor in self._factors])
