"""A case: everything needed to make one call again."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from opconform.reference.dtypes import FORMATS, Array, represent
from opconform.reference.record import Call

if TYPE_CHECKING:
    from opconform.cases.op import Op

LAYOUTS = ("contiguous", "transposed", "sliced", "expanded", "padded")
OUTPUT = "output"  # the option that says which of several results a case judges
_MOST_ELEMENTS = 1_000_000  # in a stored array; far more than any case has


def least_rank(layout: str) -> int:
    """For a view."""
    return 2 if layout == "transposed" else 1


def possible_layout(layout: str, shape: tuple[int, ...]) -> str:
    """Contiguous, unless an array of this shape can have `layout`."""
    return "contiguous" if 0 in shape or len(shape) < least_rank(layout) else layout


@dataclass(frozen=True, eq=False)
class Tensor:
    """One input of a case."""

    values: Array
    dtype: str
    layout: str = "contiguous"
    simple: tuple[float, ...] = ()  # valid stand-ins for any element, for shrinking

    @classmethod
    def of(
        cls, values: Any, dtype: str, layout: str = "contiguous", simple: tuple[float, ...] = ()
    ) -> "Tensor":
        """Rounds to `dtype`, and drops a layout that the shape cannot have."""
        array = represent(values, dtype)
        layout = possible_layout(layout, array.shape)
        if layout == "expanded":
            array = np.broadcast_to(array[-1:], array.shape).copy()
        return cls(array, dtype, layout, simple)

    def with_values(self, values: Any) -> "Tensor":
        return Tensor.of(values, self.dtype, self.layout, self.simple)


@dataclass(frozen=True, eq=False)
class Case:
    """One call of an op, with its numbers."""

    op: "Op"
    tensors: Mapping[str, Tensor]  # the first one's dtype is the case's
    options: Mapping[str, Any] = field(default_factory=dict)  # every other parameter, and OUTPUT
    cotangent: Array | None = None  # flat; repeated to fill the output. None if there is no gradient
    invalid: str = ""  # why the call must be refused
    cotangent_layout: str = "contiguous"

    @property
    def first(self) -> Tensor:
        return next(iter(self.tensors.values()))

    @property
    def dtype(self) -> str:
        return self.first.dtype

    @property
    def arguments(self) -> dict[str, Any]:
        return {name: tensor.values for name, tensor in self.tensors.items()} | dict(self.options)

    @property
    def call(self) -> Call:
        return Call(
            self.arguments, {name: tensor.dtype for name, tensor in self.tensors.items()}, self.cotangent
        )

    @property
    def typed_arguments(self) -> dict[str, Any]:
        """For the rules on result dtypes and conventions."""
        return self.arguments | {"dtypes": {name: tensor.dtype for name, tensor in self.tensors.items()}}

    def with_tensor(self, name: str, values: Any) -> "Case":
        return replace(self, tensors={**self.tensors, name: self.tensors[name].with_values(values)})

    def with_options(self, **options: Any) -> "Case":
        return replace(self, options={**self.options, **options})


def number_text(value: Any, dtype: str) -> str:
    """The shortest text that reads back as the same value of `dtype`."""
    if dtype not in FORMATS:
        return str(int(value))
    if dtype == "float64" or not math.isfinite(value):
        return repr(float(value))
    shortened = (float(f"{value:.{digits}g}") for digits in range(1, 18))
    return repr(next((each for each in shortened if represent(each, dtype) == value), float(value)))


def exact_text(value: Any, dtype: str) -> str:
    """With the sign of a NaN, on which a kernel that looks at bits depends."""
    return "-nan" if math.isnan(value) and math.copysign(1, value) < 0 else number_text(value, dtype)


def values_to_text(values: Array, dtype: str) -> str:
    flat = np.ravel(values)
    starts = run_starts(flat)
    runs = zip(flat[starts].tolist(), np.diff(starts, append=flat.size).tolist(), strict=True)
    return " ".join(exact_text(value, dtype) + f"*{count}" * (count > 1) for value, count in runs)


def run_starts(flat: Array) -> Array:
    """Where each run of identical values begins. NaNs of one sign are alike, and -0 is not 0."""
    before, after = flat[:-1], flat[1:]
    same = ((before == after) | np.isnan(before) & np.isnan(after)) & (
        np.signbit(before) == np.signbit(after)
    )
    return np.flatnonzero(np.r_[flat.size > 0, ~same])


def values_from_text(text: str, dtype: str, shape: tuple[int, ...]) -> Array:
    runs = [word.partition("*") for word in text.split()]
    counts = [int(count or 1) for _, _, count in runs]
    if min([*counts, *shape, 0]) < 0 or not sum(counts) == math.prod(shape) <= _MOST_ELEMENTS:
        raise ValueError(f"{sum(counts)} values do not fit shape {list(shape)}, or are over {_MOST_ELEMENTS}")
    numbers = [float(number) if dtype in FORMATS else int(number) for number, _, _ in runs]
    return represent(np.repeat(np.array(numbers), counts), dtype).reshape(shape)
