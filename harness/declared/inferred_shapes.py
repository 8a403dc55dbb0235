"""Which lengths of an example go together and may vary, found by trying the reference on others."""

import bisect
import itertools
import math
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace

import numpy as np

from opconform.cases.builders.filling import resized
from opconform.harness.declared.example import Example
from opconform.harness.declared.inferred_values import Attempt, Reading

Axis = tuple[str, int]  # an input, and a place in its shape
Tied = frozenset[Axis]
Inferred = Mapping[str, tuple[str, str]]  # by input: its shape, and the word for its values

_MOST_ATTEMPTS = 600
_MOST_STEP = 64
_LEAST_COUNT = 4  # a smaller number among the arguments is more likely an axis than a length


@dataclass(frozen=True)
class _Family:
    """Axes whose lengths follow from one number, each as `factor * number + offset`."""

    rules: Mapping[Axis, tuple[int, int]]
    number: int  # in the example

    def lengths(self, number: int) -> dict[Axis, int]:
        return {axis: factor * number + offset for axis, (factor, offset) in self.rules.items()}

    def text(self, axis: Axis, name: str) -> str:
        factor, offset = self.rules[axis]
        return f"{factor}*" * (factor > 1) + name + f"+{offset}" * bool(offset)


class ShapeReader:
    """Any length that cannot be shown to be free stays as the example has it."""

    def __init__(self, example: Example, readings: Mapping[str, Reading], attempt: Attempt) -> None:
        self._example, self._readings, self._attempt = example, readings, attempt
        self._shapes = {name: each.values.shape for name, each in example.tensors.items()}
        self._attempts = 0
        self._families = [self._from_its_least(each) for each in self._find()]

    def shapes(self, taken: Collection[str]) -> tuple[dict[str, str], dict[str, str]]:
        """Each input's shape, and each index's bound, in names that are not `taken`."""
        letters = itertools.chain("nmkpqrstuv", (f"n{number}" for number in itertools.count(1)))
        names = (each for each in letters if each not in taken)
        order = [(name, place) for name, shape in self._shapes.items() for place in range(len(shape))]
        texts = {axis: str(self._length(axis)) for axis in order}
        for family in sorted(self._families, key=lambda each: min(map(order.index, each.rules))):
            name = next(names)
            texts |= {axis: family.text(axis, name) for axis in family.rules}
        shapes = {
            name: f"({', '.join(texts[name, n] for n in range(len(shape)))}{',' * (len(shape) == 1)})"
            for name, shape in self._shapes.items()
        }
        bounds = {name: each.bound for name, each in self._readings.items() if each.bound is not None}
        axes = {name: self._bounding_axis(name, bound) for name, bound in bounds.items()}
        return shapes, {name: texts[axis] if (axis := axes[name]) else str(bounds[name]) for name in bounds}

    def _length(self, axis: Axis) -> int:
        return int(self._shapes[axis[0]][axis[1]])

    def _takes(self, lengths: Mapping[Axis, int], indices: Mapping[str, int] | None = None) -> bool:
        self._attempts += 1
        arrays = {}
        for name, tensor in self._example.tensors.items():
            shape = tuple(lengths.get((name, place), n) for place, n in enumerate(self._shapes[name]))
            array = tensor.values if shape == self._shapes[name] else resized(tensor.values, shape)
            if self._readings[name].bound is not None:
                array = np.full_like(array, (indices or {}).get(name, 0))
            arrays[name] = array
        return self._attempt(arrays) is not None

    def _is_free(self, family: _Family) -> bool:
        """Both ways, since a reference that slices one input to fit another takes any longer one."""
        others = (family.number + 1, family.number - 1 or family.number + 2)
        return self._attempts < _MOST_ATTEMPTS and all(self._takes(family.lengths(n)) for n in others)

    def _is_held(self, axis: Axis) -> bool:
        name, place = axis
        length, shape = self._length(axis), self._shapes[name]
        counts = {each for each in self._example.numbers if each >= _LEAST_COUNT}
        return (
            len(shape) - place <= self._readings[name].held_axes
            or bool({length, math.prod(shape)} & counts)
            or any(
                each.held_from is not None and length >= each.held_from for each in self._readings.values()
            )
        )

    def _tied(self) -> list[Tied]:
        """A kernel may count on equal lengths in like places being equal. A square matrix says little."""
        tied: dict[object, set[Axis]] = defaultdict(set)
        for name, shape in self._shapes.items():
            stands_alone = name in self._example.state or (len(shape) == 2 and shape[0] == shape[1])
            for place, length in enumerate(shape):
                tied[name if stands_alone else len(shape), place, length].add((name, place))
        return [frozenset(each) for each in tied.values() if not any(map(self._is_held, each))]

    def _find(self) -> Iterator[_Family]:
        by_length: dict[int, list[Tied]] = defaultdict(list)
        for each in self._tied():
            by_length[self._length(min(each))].append(each)
        yield from filter(self._is_free, self._batch_of_one(by_length.pop(1, [])))
        by_length.pop(0, None)
        for length, waiting in by_length.items():
            steps = [step for step in range(1, min(length, _MOST_STEP) + 1) if length % step == 0]
            for step, count in itertools.product(steps, range(1, len(waiting) + 1)):
                for chosen in itertools.combinations(list(waiting), count):
                    family = _Family(dict.fromkeys(itertools.chain(*chosen), (step, 0)), length // step)
                    if all(each in waiting for each in chosen) and self._is_free(family):
                        waiting[:] = [each for each in waiting if each not in chosen]
                        yield family
        yield from self._across({n: [*itertools.chain(*each)] for n, each in by_length.items() if each})

    def _batch_of_one(self, ones: list[Tied]) -> list[_Family]:
        """Any other 1 may be there to broadcast, which a kernel need not undo."""
        axes, first = [axis for each in ones for axis in each if axis[1] == 0], next(iter(self._shapes))
        is_batch = (first, 0) in axes and len({len(self._shapes[name]) for name, _ in axes}) == 1
        is_batch = is_batch and all(
            shape[0] == 1 for shape in self._shapes.values() if len(shape) == len(self._shapes[first])
        )
        return [_Family(dict.fromkeys(axes, (1, 0)), 1)] * is_batch

    def _across(self, waiting: dict[int, list[Axis]]) -> Iterator[_Family]:
        """Different lengths that move together, such as d and 2*d, or n and n+1."""
        for lengths in itertools.chain(*(itertools.combinations(sorted(waiting), n) for n in (2, 3))):
            if all(each in waiting for each in lengths):
                axes, common = {axis: n for n in lengths for axis in waiting[n]}, math.gcd(*lengths)
                families = [
                    _Family({axis: (n // unit, 0) for axis, n in axes.items()}, unit)
                    for unit in (common, common // 2)[: 1 + (common % 2 == 0)]
                ]
                families.append(_Family({axis: (1, n - lengths[0]) for axis, n in axes.items()}, lengths[0]))
                for family in itertools.islice(filter(self._is_free, families), 1):
                    yield family
                    for each in lengths:
                        del waiting[each]

    def _from_its_least(self, family: _Family) -> _Family:
        """So that its number is 1 at the least lengths that the reference takes."""
        if family.number == 1 or self._takes(family.lengths(1)):
            return family
        least = bisect.bisect(range(family.number), False, 2, key=lambda n: self._takes(family.lengths(n)))
        rules = {
            axis: (factor, offset + factor * (least - 1)) for axis, (factor, offset) in family.rules.items()
        }
        return replace(family, rules=rules, number=family.number - least + 1)

    def _bounding_axis(self, name: str, bound: int) -> Axis | None:
        """One that lets the index grow with it."""
        for family in self._families:
            longer = family.lengths(family.number + 1)
            for axis in (each for each in sorted(family.rules) if self._length(each) == bound):
                if self._takes(longer, {name: longer[axis] - 1}) and not self._takes(
                    longer, {name: longer[axis]}
                ):
                    return axis
        return None
