"""Cases for a kernel that refuses most lengths, as one does that takes only whole blocks of 128."""

import itertools
from collections.abc import Iterator, Sequence

from opconform.cases.further import FurtherCases
from opconform.cases.op import Op
from opconform.cases.recipe import OWN_SIZE, REAL, Factor, Recipe

_SHAPES = (
    *((128,), (1024,), (4096,), (2, 128), (2, 1024), (16, 16), (64, 64), (128, 128), (256, 256)),
    *((2, 128, 64), (2, 128, 128), (64, 64, 64), (128, 128, 128), (1, 2, 128, 64), (1, 2, 128, 128)),
)
_MOST_DTYPES, _BASES_PER_DTYPE = 4, 3


def round_calls(op: Op, factors: Sequence[Factor]) -> Iterator[Recipe]:
    """Some of which it may take."""
    dtypes, _, _, _, *others = factors
    lengths = [
        {factor.name: level}
        for factor in others
        for level in factor.levels[1:]
        if factor.name == "along" or (type(level) is int and level >= 16 and level.bit_count() == 1)
    ]
    shapes = (*(each.values.shape for each in list(op.example.values())[: not op.is_users]), *_SHAPES)
    for dtype, shape, choices in itertools.product(dtypes.levels[:_MOST_DTYPES], shapes, [{}, *lengths]):
        yield op.recipe(shape, {"dtype": dtype, REAL.name: OWN_SIZE, **choices})


def around(op: Op, factors: Sequence[Factor], taken: Sequence[Recipe]) -> Iterator[Recipe]:
    """Each choice and each length changed alone, and the manners and strides, in calls that it has taken."""
    bases: list[Recipe] = []
    for dtype in factors[0].levels:
        own = sorted((each for each in taken if each.choices["dtype"] == dtype), key=lambda each: each.size)
        bases += sorted(own, key=lambda each: len(each.shape) < 2)[:_BASES_PER_DTYPE]
        for base, factor in itertools.product(bases[-_BASES_PER_DTYPE:][:1] if own else (), factors[1:]):
            yield from (op.recipe(base.shape, {**base.choices, factor.name: each}) for each in factor.levels)
    for base, times in itertools.product(bases, (2, 3)):
        for axis, length in enumerate(base.shape):
            yield op.recipe((*base.shape[:axis], times * length, *base.shape[axis + 1 :]), dict(base.choices))
    if built := [(each, case) for each in bases if (case := op.build(each))]:
        yield from FurtherCases(op, factors, built).of_the_bases()
