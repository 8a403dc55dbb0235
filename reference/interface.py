"""What the harness asks of an op's reference, be it a formula of ours or a user's function."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol

from opconform.reference.comparison import Grade
from opconform.reference.dtypes import Array
from opconform.reference.record import Arguments, Call, Knowledge
from opconform.reference.witnesses import Allowance


class Grader(Protocol):
    """A judge, which for a user's op is in another process."""

    value: Array

    def grade_value(self, observed: Array) -> Grade: ...

    def grade_gradients(self, observed: Mapping[str, Array]) -> Grade: ...


@dataclass(frozen=True, kw_only=True)
class Reference(Knowledge, ABC):
    """Says what is right for one op. A user's raises NoAnswer for the calls that it leaves out."""

    differentiable: tuple[str, ...] = ("x",)
    also_differentiable: tuple[str, ...] = ()  # weights, targets and masks, which a target may refuse
    result_dtype: Callable[[str, Arguments], str] = lambda dtype, arguments: dtype
    # For an op that returns several tensors: their labels, in order. A case judges one of them, whose label
    # is its argument `output`.
    outputs: Callable[[Arguments], Sequence[str | int]] | None = None
    several_if: str = ""  # an option that asks for them; without it the first comes alone, with no label
    plain_indices: bool = False  # an int64 result is indices, in whatever dtype the framework has for them

    @property
    @abstractmethod
    def parameters(self) -> dict[str, Any]:
        """In order, each with its default or REQUIRED."""

    @abstractmethod
    def inputs(self, arguments: Arguments) -> tuple[str, ...]:
        """The arrays of this call that have a gradient."""

    @abstractmethod
    def value(self, call: Call) -> Array: ...

    @abstractmethod
    def judge(
        self, call: Call, precision: str, result_dtype: str, allowances: Sequence[Allowance]
    ) -> Grader: ...

    def has_several(self, options: Arguments) -> bool:
        return self.outputs is not None and bool(options.get(self.several_if, True))

    def labels(self, arguments: Arguments) -> Sequence[str | int]:
        """Empty for an op with one result."""
        return self.outputs(arguments) if self.outputs and self.has_several(arguments) else ()

    def objection(self, call: Call) -> str | None:
        """Why a call that was only guessed to be valid is not to be made."""
        return None

    def allows_dtype(self, call: Call, dtype: str) -> bool:
        """Whether the result may have this dtype in place of `result_dtype`."""
        return False
