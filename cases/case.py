"""A case: everything needed to make one call again."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from enum import StrEnum, auto
from typing import TYPE_CHECKING, Any

import numpy as np

from opconform.cases.large import MOST_ORDINARY
from opconform.cases.layouts import LAYOUTS, possible_layout
from opconform.reference.backward import TANGENT
from opconform.reference.dtypes import FORMATS, Array, repeated, represent
from opconform.reference.record import Call

if TYPE_CHECKING:
    from opconform.cases.op import Op

OUTPUT = "output"  # the option that says which of several results a case judges
# An op without an input gets this one tensor, which is no argument. It has the result's shape and dtype, and
# is made on the device, so it stands for the result wherever a case's first input would.
LIKE = "_like"
DEVICE = "device"  # the option of such an op that --device sets
_DIRECTION = np.array([1, -0.5, 0.75, 1.5, -1.25, 0.25, -2])  # exact in every dtype


class Manner(StrEnum):
    """How a call is made. `manners.py` says what each means. The values are stored."""

    PLAIN = ""
    RECORDED = auto()
    FROZEN = auto()
    WEIGHTS = auto()
    NO_GRAD = auto()
    INFERENCE = auto()
    SECOND_BACKWARD = auto()
    OVERLAPPING = auto()
    NESTED = auto()
    JOINT = auto()
    LATER_CALL = auto()
    STALE = auto()
    TWICE = auto()
    OUT = auto()
    IN_PLACE = auto()
    NUMBERS = auto()
    THREADS = auto()
    SECOND_DERIVATIVE = auto()
    FORWARD_MODE = auto()
    TILED_24 = auto()
    TILED_31 = auto()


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
    manner: Manner = Manner.PLAIN
    operands: tuple[str, ...] = ()  # the inputs that the manner is about
    other: "Case | None" = None  # a second call that it needs
    out: Tensor | None = None
    may_be_spared: bool = False  # if it turns out to be slow, since nobody has asked for its size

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
        dtypes, manner = {name: tensor.dtype for name, tensor in self.tensors.items()}, self.manner
        if not manner:
            return Call(self.arguments, dtypes, self.cotangent)
        return Call(
            self.arguments,
            dtypes,
            self.cotangent,
            wanted=self.differentiated,
            tied=self.operands if manner is Manner.TWICE else (),
            joined=self.differentiable_results if manner is Manner.JOINT else (),
            tangents=self.tangents,
        )

    @property
    def differentiated(self) -> tuple[str, ...]:
        """The inputs whose gradients are asked for."""
        inputs, manner = self.op.reference.inputs, self.manner
        if manner is Manner.JOINT:
            reached = {
                n for each in self.differentiable_results for n in inputs(self.arguments | {OUTPUT: each})
            }
            return tuple(name for name in self.tensors if name in reached)
        if manner in (Manner.FORWARD_MODE, Manner.WEIGHTS):
            return self.operands
        unwanted = {Manner.FROZEN: self.operands, Manner.TWICE: self.operands[1:]}.get(manner, ())
        return tuple(name for name in inputs(self.arguments) if name not in unwanted)

    @property
    def differentiable_results(self) -> tuple[str | int, ...]:
        """The labels of those among several results that have a gradient."""
        reference = self.op.reference
        calls = (self.with_options(**{OUTPUT: each}) for each in reference.labels(self.arguments))
        return tuple(
            each.options[OUTPUT]
            for each in calls
            if reference.inputs(each.arguments) and self.op.result_dtype(each) in FORMATS
        )

    @property
    def tangents(self) -> dict[str, Array]:
        """By input, the direction in which a higher derivative is taken; empty for any other manner."""
        if self.manner not in (Manner.SECOND_DERIVATIVE, Manner.FORWARD_MODE):
            return {}
        shapes = {name: self.tensors[name].values.shape for name in self.differentiated}
        drawn = {name: repeated(np.roll(_DIRECTION, -2 * n), shapes[name]) for n, name in enumerate(shapes)}
        as_read = self.op.reference.as_read(self.arguments | drawn)  # a symmetric matrix must stay so
        return {name: as_read[name] for name in drawn}

    @property
    def derivatives(self) -> tuple[str, ...]:
        """What the backward pass gives: an array for each of these inputs, or the result's tangent."""
        names = () if self.manner is Manner.FORWARD_MODE else self.differentiated
        return names + (TANGENT,) * (self.manner in (Manner.SECOND_DERIVATIVE, Manner.FORWARD_MODE))

    @property
    def is_large(self) -> bool:
        """Beyond any ordinary case, which a builder may make a few times as large as its recipe."""
        return self.is_huge or any(each.values.size > 3 * MOST_ORDINARY for each in self.tensors.values())

    @property
    def elements(self) -> int:
        return sum(each.values.size for each in self.tensors.values())

    @property
    def has_further_layout(self) -> bool:
        tensors = (*self.tensors.values(), *filter(None, [self.out]))
        return not {self.cotangent_layout, *(each.layout for each in tensors)} <= set(LAYOUTS)

    @property
    def is_huge(self) -> bool:
        return self.manner in (Manner.TILED_24, Manner.TILED_31) or self.first.values.size > 2**24

    @property
    def outline(self) -> object:
        """All but its numbers and strides."""
        return {name: (each.values.shape, each.dtype) for name, each in self.tensors.items()}, self.options

    @property
    def overwritten(self) -> tuple[str, ...]:
        """The inputs that the call is meant to change."""
        declared = self.op.signature.overwritten if self.op.signature else ()
        return (self.operands if self.manner in (Manner.OUT, Manner.IN_PLACE) else ()) + declared

    @property
    def typed_arguments(self) -> dict[str, Any]:
        """For the rules on result dtypes and conventions."""
        return self.arguments | {"dtypes": {name: tensor.dtype for name, tensor in self.tensors.items()}}

    def with_tensor(self, name: str, values: Any) -> "Case":
        is_shared = self.manner is Manner.TWICE and name in self.operands
        changed = dict.fromkeys(
            self.operands if is_shared else [name], self.tensors[name].with_values(values)
        )
        return replace(self, tensors={**self.tensors, **changed})

    def on(self, device: str) -> "Case":
        """Tensors are made on the device by others, but an op without any has to be told."""
        return self if self.op.form.has_input else self.with_options(**{DEVICE: device})

    def with_options(self, **options: Any) -> "Case":
        return replace(self, options={**self.options, **options})
