"""Calls of an op, and what can be known about its mathematics."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from opconform.reference.axes import Axis
from opconform.reference.comparison import Grade
from opconform.reference.dtypes import Array, FloatFormat
from opconform.reference.lazy import torch

# By name: arrays and options. A list of arrays is spread over `name_0`, `name_1` and so on. Rules for
# dtypes and conventions also get "dtypes", each array's dtype by name, since all floats are held as float64.
Arguments = Mapping[str, Any]
REQUIRED = inspect.Parameter.empty  # in place of a default


class NoAnswer(Exception):
    """The reference leaves this call out, so nothing about it is judged."""


class Quantity(NamedTuple):
    """Something unique that follows from an op's results. The target works it out, and differentiates it."""

    results: tuple[str, ...]  # their names, in order
    expression: str  # of those names. It may have indexing, `*`, `.mT`, and `@` as its outermost step

    def of(self, results: Sequence[Any]) -> Any:
        """From arrays or tensors."""
        return eval(self.expression, {}, dict(zip(self.results, results, strict=True)))


def members(name: str, names: Mapping[str, Any]) -> list[str]:
    """The keys that hold the list called `name`."""
    found: list[str] = []
    while f"{name}_{len(found)}" in names:
        found.append(f"{name}_{len(found)}")
    return found


def taking_list(name: str, function: Callable[..., Any]) -> Callable[..., Any]:
    """Lets a function with a list parameter be called with `Arguments`."""

    @functools.wraps(function)
    def gathered(**arguments: Any) -> Any:
        arrays = [arguments.pop(each) for each in members(name, arguments)]
        return function(**{name: arrays}, **arguments)

    return gathered


@dataclass(frozen=True, eq=False)
class Call:
    """A case, as a reference sees it."""

    arguments: Arguments
    dtypes: Mapping[str, str]  # of the arrays; the first is the case's
    cotangent: Array | None = None  # flat; repeated to fill the result
    wanted: tuple[str, ...] = ()  # the inputs to differentiate, if not just the usual ones
    tied: tuple[str, ...] = ()  # two inputs that are one tensor, whose gradient goes by the first name
    joined: tuple[str | int, ...] = ()  # several results that are flattened and joined into one
    tangents: Mapping[str, Array] = field(default_factory=dict)  # for a higher derivative

    def transformed(self, function: Callable[..., Any]) -> Callable[..., Any]:
        """`function` of the arguments, in NumPy or torch, with the inputs tied and the results joined."""

        def changed(**arguments: Any) -> Any:
            arguments |= {self.tied[1]: arguments[self.tied[0]]} if self.tied else {}
            if not self.joined:
                return function(**arguments)
            return joined([function(**arguments | {"output": label}) for label in self.joined])

        return changed if self.tied or self.joined else function


def joined(results: Sequence[Any]) -> Any:
    """Arrays or tensors, flat and end to end."""
    if isinstance(results[0], np.ndarray | np.generic) or not isinstance(results[0], torch.Tensor):
        return np.concatenate([np.reshape(each, -1) for each in results])
    return torch.cat([each.reshape(-1) for each in results])


@dataclass(frozen=True, kw_only=True)
class Knowledge:
    """What the judge may be told about an op beyond its values. Of a user's op it knows only the rows."""

    # The axes of the first input that make one row.
    along: Callable[[Arguments], Axis] = lambda arguments: arguments.get("axis")
    # The arguments with harmless numbers wherever the op must not read. The gradient is judged there.
    as_read: Callable[[Arguments], Arguments] = lambda arguments: arguments
    # Where the results are not unique: what this call is judged by in their place.
    quantity: Callable[[Arguments], Quantity] | None = None
    exact: bool = False  # the result's elements are picked, not computed, so no rounding is allowed
    also_right: Callable[[Arguments, Array], bool] | None = None  # another valid result, as at tied indices
    masks: bool = False  # -inf marks an entry to leave out, and the gradient is still defined
    skips_nan: bool = False  # so does NaN
    selects: bool = False  # an order statistic of each row: tied elements may share the gradient
    kinks: bool = False  # piecewise smooth in each element
    # at_ties(arguments, cotangent, observed, precision) grades the flat gradient where neither `selects` nor
    # `kinks` describes the valid ones. It gives None to leave the case to them, or to the usual comparison.
    at_ties: Callable[[Arguments, Array, Array, FloatFormat], Grade | None] | None = None
    # The same where elements of several inputs tie. `observed` has the flat gradients that were asked for.
    at_joint_ties: Callable[[Arguments, Array, Mapping[str, Array], FloatFormat], Grade | None] | None = None
    # For kinks that are not elementwise: by input, a mask (it may broadcast) of the elements whose gradient
    # jumps within a rounding of this call. Any finite gradient passes there.
    near_kink: Callable[[Arguments, FloatFormat], Mapping[str, Array]] | None = None

    @property
    def has_marks(self) -> bool:
        return self.masks or self.skips_nan

    def left_out(self, x: Array) -> Array:
        """Where x holds the mark of an entry to leave out."""
        return np.asarray(self.masks & (x == -np.inf) | self.skips_nan & np.isnan(x))
