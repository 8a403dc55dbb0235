"""Fresh recipes a few changes away from given ones."""

import math
from collections.abc import Iterator, Sequence
from typing import Any

from numpy.random import Generator

from opconform.cases.large import MOST_ORDINARY
from opconform.cases.op import FURTHER_FACTORS, STRIDES, Op
from opconform.cases.recipe import Factor, Recipe
from opconform.cases.steering import MAX_RANK
from opconform.reference.axes import Shape

_LONGEST = 5000  # of an axis that is drawn anew
_COMMON_STRIDES = 8  # the levels after these are all permutations


def _pick(random: Generator, choices: Sequence[Any]) -> Any:
    return choices[int(random.random() * len(choices))]


def _other_length(random: Generator, length: int) -> int:
    near = (length + 1, length - 1, 2 * length, length // 2, round(length * random.uniform(0.5, 2)))
    anew = (0, 1, 2, 3, int(random.integers(2, 18)), int(_LONGEST ** random.random()))
    power = 2 ** int(random.integers(2, 11))
    return max(0, int(_pick(random, (*near, *anew, power, power + 1))))


def _other_shape(random: Generator, shape: Shape) -> Shape:
    lengths, axis, draw = list(shape), int(random.random() * len(shape)), random.random()
    if not shape or draw < 0.25:
        for _ in range(min(_pick(random, (1, 1, 2, 3)), MAX_RANK - len(shape))):
            lengths.insert(int(random.integers(len(lengths) + 1)), _pick(random, (1, 2, 2, 3)))
    elif draw < 0.4:
        del lengths[axis]
    elif draw < 0.5:
        lengths.insert(int(random.integers(len(lengths))), lengths.pop(axis))
    else:
        lengths[axis] = _other_length(random, lengths[axis])
    return tuple(lengths)


def neighbours(
    op: Op, factors: Sequence[Factor], parents: Sequence[Recipe], random: Generator
) -> Iterator[Recipe]:
    """Without end. Only `factors` change, and of the further ones only those that bear on the parent."""
    while True:
        parent: Recipe = _pick(random, parents)
        is_view = any(
            parent.choices.get(each.name, "contiguous") != "contiguous"
            for each in factors
            if "layout" in each.name
        )
        free = [
            each
            for each in factors
            if each.name in parent.choices or (is_view and each in FURTHER_FACTORS[:2])
        ]
        shape, choices = parent.shape, dict(parent.choices)
        for _ in range(_pick(random, (1, 1, 2, 2, 3, 5))):
            if random.random() < 0.4:
                shape = _other_shape(random, shape)
            else:
                factor: Factor = _pick(random, free)
                is_common = factor in STRIDES and random.random() < 0.7
                choices[factor.name] = _pick(random, factor.levels[: _COMMON_STRIDES if is_common else None])
        if math.prod(shape) <= max(MOST_ORDINARY, 2 * parent.size):
            yield op.recipe(shape, choices, int(random.integers(2**31)), parent.invalid)
