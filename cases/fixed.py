"""The cases that every run has: named behaviours, single choices, edge shapes and invalid calls."""

import itertools
from collections.abc import Iterator, Sequence

from opconform.cases import cotangents, values
from opconform.cases.op import Op
from opconform.cases.recipe import Factor, Recipe

# One element comes before none: a stale cache shows when [0] follows [1].
EDGE_SHAPES = (
    *((), (1,), (0,), (3,)),
    *((1, 1), (1, 3), (3, 1), (2, 3), (0, 3), (3, 0), (1, 0)),
    *((1, 1, 1), (2, 1, 3), (2, 3, 4), (2, 0, 3)),
)
_ORDINARY_SHAPE = (2, 3, 4, 2, 3, 2)


def named(op: Op, dtype: str) -> list[tuple[str, Recipe]]:
    return [(each.name, op.recipe(each.shape, {"dtype": dtype, **each.choices})) for each in op.form.named]


def ordinary(op: Op, dtype: str, factor: Factor, level: object) -> Recipe:
    """An unremarkable call, but for one choice."""
    shape = _ORDINARY_SHAPE[: max(2, factor.min_rank.get(level, 0))]
    return op.recipe(shape, {"dtype": dtype, factor.name: level})


def single_choices(op: Op, factors: Sequence[Factor]) -> Iterator[Recipe]:
    for factor in factors:
        for level in factor.levels if factor.name not in values.FACTOR_NAMES else ():
            yield ordinary(op, factors[0].levels[0], factor, level)


def edges(op: Op, factors: Sequence[Factor]) -> Iterator[Recipe]:
    dtype = factors[0].levels[0]
    crossed = [factor for factor in factors if factor.name in op.form.edges]
    for levels in itertools.product(*(factor.levels for factor in crossed)):
        choices = {"dtype": dtype} | {
            factor.name: level for factor, level in zip(crossed, levels, strict=True)
        }
        for shape in EDGE_SHAPES:
            yield op.recipe(shape, choices)
    for factor in factors:
        for level, shape in itertools.product(factor.levels[1:], ((), (3,))):
            yield op.recipe(shape, {"dtype": dtype, factor.name: level})


def small_crossings(op: Op, factors: Sequence[Factor]) -> Iterator[Recipe]:
    """Every dtype with every layout and kind of values, in rows so short that no error is averaged away."""
    dtypes, kinds, _, layouts, *options = factors
    along = {f.name: f.levels[:2][-1] for f in options if f.name == "axis"}
    for dtype in dtypes.levels:
        for kind in kinds.levels:
            yield op.recipe((12, 2), {"dtype": dtype, "values": kind, **along})
        for choices in op.form.rare:
            yield op.recipe((12, 2), {"dtype": dtype, **choices})
        for layout, (place, shape) in itertools.product(layouts.levels, ((1, (3, 2)), (2, (2, 3)))):
            handed = {cotangents.NUMBERS.name: "mixed", cotangents.LAYOUT.name: "contiguous"}
            if place == 2:
                handed[cotangents.LAYOUT.name] = layout
            yield op.recipe(shape, {"dtype": dtype, "layout": layout, **switched(options, place), **handed})


def crossed_options(op: Op, factors: Sequence[Factor]) -> Iterator[Recipe]:
    crossed = {factor.name: factor.levels for factor in factors if factor.name in op.form.crossed}
    for seed, levels in enumerate(itertools.product(*crossed.values()) if crossed else ()):
        choices = {"dtype": factors[0].levels[0], **dict(zip(crossed, levels, strict=True))}
        yield op.recipe((2, 3, 7, 5), choices, seed)


def long_sums(op: Op, factors: Sequence[Factor]) -> Iterator[Recipe]:
    """In half precision a long sum may stall: one along an axis, or a shared operand's gradient."""
    dtypes, _, _, _, *options = factors
    halves = [each for each in ("bfloat16", "float16") if each in dtypes.levels]
    growing = {"values": "positive", cotangents.NUMBERS.name: "ones", cotangents.LAYOUT.name: "contiguous"}
    if op.family in ("reduction", "statistics"):
        axes = [level for factor in options if factor.name == "axis" for level in factor.levels[:3]]
        for dtype, axis in itertools.product(halves, axes):
            yield op.recipe((4096, 2), {"dtype": dtype, "axis": axis, **growing})
    if len(op.reference.differentiable) > 1:
        for dtype, place, shape in itertools.product(halves[:1], (1, 2), ((4096, 2), (2, 4096))):
            yield op.recipe(shape, {"dtype": dtype, **switched(options, place), **growing})


def confident(op: Op, factors: Sequence[Factor]) -> Iterator[Recipe]:
    for each in op.form.confident:
        yield op.recipe(each.shape, {"dtype": factors[0].levels[0], **each.choices})


def switched(options: Sequence[Factor], place: int) -> dict[str, object]:
    """Every option switched on at once, for the paths that need several."""
    return {factor.name: factor.levels[: place + 1][-1] for factor in options}


def invalid_calls(op: Op, factors: Sequence[Factor]) -> Iterator[Recipe]:
    simplest = {factor.name: factor.levels[0] for factor in factors}
    # The last levels switch on the options and optional inputs, such as a weight of the wrong length.
    elaborate = simplest | {
        f.name: f.levels[-1] for f in factors if f.name in op.form.edges and len(f.levels) == 2
    }
    for way, shape, choices in itertools.product(
        op.form.invalid, ((3,), (2, 3), (), (2, 3, 4)), (simplest, elaborate)
    ):
        yield op.recipe(shape, choices, invalid=way)
