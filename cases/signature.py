"""Which calls of an op are valid: its inputs, options and results. `parsing.py` reads their language."""

import itertools
import math
from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any

from opconform.cases.arithmetic import Expression
from opconform.cases.case import Tensor
from opconform.reference.dtypes import FLOATS, FORMATS

FAMILY = "declared"
BATCH = "..."
ELEMENTWISE = "*"
# In place of a list, for an axis that follows the rank.
ANY_AXES, ONE_AXIS, ONE_AXIS_OR_NONE = "any axes", "one axis", "one axis or None"
# What a kernel does with an input, or asks of it.
OVERWRITTEN, UPDATED, RETURNED, CONTIGUOUS = "overwritten", "updated", "returned", "contiguous"
# Where an input's values come from, if they are not drawn.
LIKE_EXAMPLE, NEAR_EXAMPLE, MADE = "like_example", "near_example", "made"
MOST_ELEMENTS = 2**24  # of one input

Lengths = Mapping[str, Any]  # by name; with the batch axes under BATCH, and the options that set a length


@dataclass(frozen=True)
class Input:
    """One tensor of a call."""

    name: str
    axes: tuple[Expression | None, ...]  # None stands for the batch axes, which all inputs share
    kind: str = "real"
    dtype: str | None = None  # the case's, unless given
    bound: Expression | None = None  # indices stay below it
    also: tuple[int, ...] = ()  # further indices, such as one to ignore
    optional: bool = False
    no_grad: bool = False
    words: frozenset[str] = frozenset()  # all of them, with ELEMENTWISE for the shape (*)

    @property
    def has_gradient(self) -> bool:
        is_float = self.dtype is None or self.dtype in FORMATS
        return is_float and not (self.no_grad or self.words & {UPDATED, RETURNED})

    @property
    def is_drawn(self) -> bool:
        return not self.words & {LIKE_EXAMPLE, NEAR_EXAMPLE, MADE, RETURNED}

    def takes(self, layout: str) -> bool:
        """Nothing can write to an expanded view."""
        if self.words & {CONTIGUOUS, RETURNED}:
            return layout == "contiguous"
        return layout != "expanded" or not self.words & {OVERWRITTEN, UPDATED}

    def shape(self, batch: tuple[int, ...], lengths: Mapping[str, int]) -> tuple[int, ...]:
        return tuple(n for axis in self.axes for n in (batch if axis is None else [axis.value(lengths)]))

    def measure(self, shape: tuple[int, ...]) -> list[tuple[str, Any]] | None:
        """What `shape` says of each axis, by the axis's text; None if the rank does not fit."""
        spare = len(shape) - sum(axis is not None for axis in self.axes)
        if spare < 0 or (spare and None not in self.axes):
            return None
        rest = iter(shape)
        return [
            (BATCH, tuple(next(rest) for _ in range(spare))) if axis is None else (axis.text, next(rest))
            for axis in self.axes
        ]


@dataclass(frozen=True)
class Result:
    """One tensor that a call returns."""

    name: str
    dtype: str | None = None
    no_grad: bool = False


@dataclass(frozen=True)
class Signature:
    """Which calls of an op are valid."""

    name: str
    inputs: tuple[Input, ...]
    options: Mapping[str, tuple[Any, ...]] = field(default_factory=dict)
    lengths: Mapping[str, tuple[int, ...]] = field(default_factory=dict)  # the only ones allowed
    dtypes: tuple[str, ...] = FLOATS
    results: tuple[Result, ...] = (Result("result"),)
    checks_shapes: bool = False
    requires: Expression | None = None
    cases: tuple[Lengths, ...] = ()  # real sizes. The example's, if there is one, come first
    overwrites_cotangent: bool = False
    example: Mapping[str, Tensor] = field(default_factory=dict)  # its options are the first of each

    @property
    def largest_given(self) -> int:
        """The most elements of an input, at the sizes that a user has asked for."""
        shapes = (x.shape(each[BATCH], each) for each in self.cases for x in self.inputs)
        return max(map(math.prod, shapes), default=0)

    def having(self, *words: str) -> tuple[str, ...]:
        """The inputs with any of these words."""
        return tuple(each.name for each in self.inputs if each.words.intersection(words))

    @cached_property
    def overwritten(self) -> tuple[str, ...]:
        return self.having(OVERWRITTEN, UPDATED)

    @cached_property
    def returned(self) -> tuple[str, ...]:
        return self.having(RETURNED)

    @property
    def named_lengths(self) -> list[str]:
        sizes = (size for each in self.inputs for size in (*each.axes, each.bound) if size is not None)
        return list(dict.fromkeys(name for size in sizes for name in size.names))

    @property
    def dimensions(self) -> list[str]:
        """The named lengths that no option sets."""
        return [name for name in self.named_lengths if name not in self.options]

    @cached_property
    def lead(self) -> Input:
        """The input whose dtype is the case's: the first without a dtype of its own, or else the first."""
        given = (each for each in self.inputs if not (each.optional or RETURNED in each.words))
        return min(given, key=lambda each: each.dtype is not None)

    @property
    def labels(self) -> tuple[str, ...]:
        """Empty if the op returns one tensor."""
        return tuple(each.name for each in self.results) if len(self.results) > 1 else ()

    def result(self, label: str | None) -> Result:
        return self.results[self.labels.index(label) if label else 0]

    def measure(self, shapes: Mapping[str, tuple[int, ...]]) -> dict[str, Any] | None:
        """The length of each axis by its text; None if the shapes are not as declared."""
        found: dict[str, Any] = {}
        for each in (each for each in self.inputs if each.name in shapes and MADE not in each.words):
            measured = each.measure(shapes[each.name])
            if measured is None or any(found.setdefault(text, n) != n for text, n in measured):
                return None
        fixed = all(int(text) == n for text, n in found.items() if text.isdigit())
        listed = all(self.lists(name, found[name]) for name in self.lengths if name in found)
        return found if fixed and listed else None

    def lists(self, name: str, length: int) -> bool:
        return length in self.lengths[name] or any(case[name] == length for case in self.cases)

    def solve(self, shapes: Mapping[str, tuple[int, ...]], options: Lengths) -> Lengths | None:
        """Lengths that give these shapes, if they can be worked out one axis at a time."""
        measured = Signature(self.name, self.inputs).measure(shapes)
        if measured is None:
            return None
        lengths = {BATCH: measured.get(BATCH, ()), **options}
        axes = [axis for each in self.inputs for axis in each.axes if axis and axis.text in measured]
        while unsolved := [axis for axis in axes if set(axis.names) - set(lengths)]:
            axis = min(unsolved, key=lambda each: (len(set(each.names) - set(lengths)), len(each.text)))
            *others, name = dict.fromkeys(each for each in axis.names if each not in lengths)
            lengths |= dict.fromkeys(others, 1)
            wanted = measured[axis.text]
            tries = itertools.chain([wanted], range(8 * wanted + 64))
            lengths[name] = next((n for n in tries if axis.value(lengths | {name: n}) == wanted), 0)
        return lengths if all(axis.value(lengths) == measured[axis.text] for axis in axes) else None

    def has_shapes(self, lengths: Mapping[str, Any]) -> bool:
        sizes = (size for each in self.inputs for size in (*each.axes, each.bound) if size is not None)
        return all(size.value(lengths) >= 0 for size in sizes)

    def is_met(self, lengths: Mapping[str, Any]) -> bool:
        return self.requires is None or self.requires.value(lengths) == 1

    def allows(self, shapes: Mapping[str, tuple[int, ...]], options: Mapping[str, Any]) -> bool:
        listed = all(options.get(name) in levels for name, levels in self.options.items())
        return (
            listed and options.get("output") in (self.labels or [None]) and self.measure(shapes) is not None
        )
