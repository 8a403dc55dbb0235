"""What the harness needs to know about an op's mathematics."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from opconform.reference.axes import Axis
from opconform.reference.comparison import Grade
from opconform.reference.dtypes import Array, FloatFormat

# By name: arrays and options. A list of arrays is spread over `name_0`, `name_1` and so on. Rules for
# dtypes and conventions also get "dtypes", each array's dtype by name, since all floats are held as float64.
Arguments = Mapping[str, Any]


class NoAnswer(Exception):
    """A user's reference leaves this call out, so nothing about it is judged."""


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


def _same_dtype(dtype: str, arguments: Arguments) -> str:
    return dtype


def _given_axis(arguments: Arguments) -> Axis:
    axis: Axis = arguments.get("axis")
    return axis


@dataclass(frozen=True)
class Reference:
    """Two witnesses of one op, both in float64.

    `numpy` is as accurate as it can be made, and its signature is the op's (keyword-only parameters
    aside, which select a convention). `torch` gives the gradient, and is also run under coarse rounding
    to bound the error: so it spells out the textbook formula, with the cancellations that a sound
    kernel may have.
    """

    numpy: Callable[..., Any]
    torch: Callable[..., Any]
    differentiable: tuple[str, ...] = ("x",)
    result_dtype: Callable[[str, Arguments], str] = _same_dtype
    along: Callable[[Arguments], Axis] = _given_axis  # the axes of the first input that make one row
    selects: bool = False  # an order statistic of each row: tied elements may share the gradient
    kinks: bool = False  # piecewise smooth in each element
    masks: bool = False  # -inf marks an entry to leave out, and the gradient is still defined
    skips_nan: bool = False  # so does NaN
    exact: bool = False  # the result's elements are picked, not computed, so no rounding is allowed
    # at_ties(arguments, cotangent, observed, precision) grades the flat gradient where neither `selects` nor
    # `kinks` describes the valid ones. It gives None to leave the case to them, or to the usual comparison.
    at_ties: Callable[[Arguments, Array, Array, FloatFormat], Grade | None] | None = None
    # For kinks that are not elementwise: by input, a mask (it may broadcast) of the elements whose gradient
    # jumps within a rounding of this call. Any finite gradient passes there.
    near_kink: Callable[[Arguments, FloatFormat], Mapping[str, Array]] | None = None
    exact_inputs: bool = False  # the op jumps, so the result at a moved input is no sound kernel's
    conserves: bool = False  # in each row, the gradient sums to the cotangent at any offset
    in_range: Callable[[Arguments, FloatFormat], bool] | None = None  # if false, no bound holds
    # Where no sound kernel avoids a NaN or infinity, though the torch witness's own steps do: a mask (it may
    # broadcast) by input for its gradient, and under "" for the result.
    unavoidable: Callable[[Arguments, FloatFormat], Mapping[str, Array]] | None = None
    # For an op that returns several tensors: their labels, in order. A case judges one of them, and both
    # witnesses get its label as the keyword-only `output`.
    outputs: Callable[[Arguments], Sequence[str | int]] | None = None
    also_right: Callable[[Arguments, Array], bool] | None = None  # another valid result, as at tied indices
    plain_indices: bool = False  # an int64 result is indices, in whatever dtype the framework has for them

    @property
    def has_marks(self) -> bool:
        return self.masks or self.skips_nan

    def left_out(self, x: Array) -> Array:
        """Where x holds the mark of an entry to leave out."""
        return np.asarray(self.masks & (x == -np.inf) | self.skips_nan & np.isnan(x))

    def inputs(self, arguments: Arguments) -> tuple[str, ...]:
        """The arrays of this call that have a gradient: not a Python scalar, None or an integer array."""
        names = (each for name in self.differentiable for each in members(name, arguments) or [name])
        return tuple(n for n in names if getattr(getattr(arguments.get(n), "dtype", 0), "kind", "") == "f")
