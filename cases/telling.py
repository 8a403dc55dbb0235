"""Puts planned cases in the order in which they are likeliest to show a fault, for when few can be run."""

import heapq
import math
from collections import Counter
from collections.abc import Iterator, Sequence

from opconform.cases import values
from opconform.cases.case import OUTPUT
from opconform.cases.op import MANNER, VARIANT, Op
from opconform.cases.recipe import EXAMPLE, REAL, Recipe
from opconform.reference.dtypes import FORMATS

Trait = tuple[str, object]

# What the first case with one level of a choice is worth. Any other choice is an option of the op.
_WORTH = {
    OUTPUT: 12,
    REAL.name: 6,
    "confident": 6,
    "layout": 4,
    MANNER.name: 4,
    "dtype": 3,
    "length": 3,
    "rows": 2,
    "values": 2,
    "rank": 1.5,
    "special": 1,
    "invalid": 0.5,
    "cotangent layout": 1,
    "cotangent": 0.5,
    **dict.fromkeys(("along", "other lengths", "unusual", "viewed"), 0.3),
}
_OF_AN_OPTION, _OF_STRIDES = 3, 1
_LIKELY = {("layout", "transposed"), ("values", "saturated"), ("values", "offset"), (MANNER.name, "frozen")}
# Rounding hides all but gross errors in these numbers.
_BLURRING = ("constant", "offset", "negative offset", "huge offset", "large", "tiny")
_ROWS_PER_COST, _ELEMENTS_PER_COST = 60, 30_000


def _extent(length: int) -> tuple[int, bool]:
    """Between which block sizes it lies, and whether it is one."""
    return sum(length > each for each in (0, 1, 8, 128, 1024, 16_384)), length.bit_count() == 1


def _traits(op: Op, recipe: Recipe) -> tuple[list[Trait], float]:
    """What a case can show, and its cost. One with a NaN, say, shows nothing of its strides."""
    choices, shape = dict(recipe.choices), recipe.shape
    length = shape[op.form.focus(choices, len(shape))] if shape else 1
    rows = recipe.size // max(length, 1)
    cost = math.sqrt(
        1 + (rows / _ROWS_PER_COST + recipe.size / _ELEMENTS_PER_COST) * (REAL.name not in choices)
    )
    variant = choices.pop(VARIANT.name, None)
    dominant: list[Trait] = [("invalid", recipe.invalid)] * bool(recipe.invalid)
    dominant += [("length", "empty")] * (not recipe.size) + [("rank", 0)] * (not shape)
    dominant += [("special", "not finite")] * (choices["special"] in values.NON_FINITE)
    dominant += [("dtype", "whole")] * (choices["dtype"] not in FORMATS and op.dtypes[0] in FORMATS)
    is_confident = any((each.shape, each.name) == (shape, choices["values"]) for each in op.form.confident)
    dominant += [("confident", choices["values"])] * is_confident
    dominant += [("values", choices["values"])] * (choices["values"] in _BLURRING)
    if dominant:
        return dominant[:1], cost
    if min(rows, length) == 1:  # there are no strides to speak of
        choices = {
            name: level for name, level in choices.items() if "layout" not in name and "strides" not in name
        }
    traits: list[Trait] = [
        *choices.items(),
        ("length", _extent(length)),
        ("rows", _extent(rows)),
        ("rank", len(shape)),
    ]
    traits += [(MANNER.name, ("frozen", variant))] * (choices.get(MANNER.name) == "frozen")
    traits += [(REAL.name, shape)] * (REAL.name in choices)
    is_coarse = choices["dtype"] in FORMATS and FORMATS[choices["dtype"]].is_half
    return traits, cost * (1.5 if is_coarse and choices["dtype"] != op.dtypes[0] else 1)


def most_telling_first(op: Op, recipes: Sequence[Recipe]) -> Iterator[Recipe]:
    """The example, and then always the case that adds the most to those before it."""
    described = [_traits(op, recipe) for recipe in recipes]
    seen: Counter[Trait] = Counter()

    def gain(place: int) -> float:
        traits, cost = described[place]
        if recipes[place].choices.get(REAL.name) == EXAMPLE:
            return math.inf
        worths = (_WORTH.get(name, _OF_STRIDES if "strides" in name else _OF_AN_OPTION) for name, _ in traits)
        return (
            sum(w * (1 + (t in _LIKELY)) / (1 + seen[t]) ** 2 for w, t in zip(worths, traits, strict=True))
            / cost
        )

    waiting = sorted((-gain(place), place) for place in range(len(recipes)))
    while waiting:
        _, place = heapq.heappop(waiting)
        if waiting and (now := (-gain(place), place)) > waiting[0]:  # a gain only ever falls
            heapq.heappush(waiting, now)
        else:
            seen.update(described[place][0])
            yield recipes[place]
