"""What the harness needs to know about an op's mathematics."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

from opconform.reference.axes import Axis
from opconform.reference.dtypes import FloatFormat

Arguments = Mapping[str, Any]  # by name: arrays and options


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
    conserves: bool = False  # in each row, the gradient sums to the cotangent at any offset
    in_range: Callable[[Arguments, FloatFormat], bool] | None = None  # false if some order overflows
