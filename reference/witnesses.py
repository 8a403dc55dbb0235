"""What the judge works from: one call of a reference, which can be run again, and the op's allowances."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np

from opconform.reference.comparison import Grade, distance
from opconform.reference.dtypes import Array, FloatFormat, repeated
from opconform.reference.record import Arguments, Knowledge

OUTPUT = ""
Run = dict[str, Array]  # the result under OUTPUT, and each gradient under its input's name


@dataclass(frozen=True, eq=False)
class Allowance:
    """Something that sound kernels do, and that the strict bound would fail. A report names it when needed.

    `error` and `non_finite` speak of the result, or of the gradient of the input that they are given the name
    of. What they return broadcasts to its shape.
    """

    name: str  # goes on from "the allowance for"
    error: Callable[[Any, str], Any] | None = None  # on top of the bound; infinite if there is no bound
    formula: Callable[..., Any] | None = None  # whose roundings give the bound, in place of the op's own
    options: Callable[[Arguments], Arguments] | None = None  # that the roundings are sampled with
    non_finite: Callable[[Any, str], Any] | None = None  # a mask of where an infinity will do
    excuses_nan: bool = False  # and there a NaN too
    scatters: bool = False  # its errors have either sign, so it excuses no bias
    decides: bool = True  # if not, a result that needs it is undecided rather than right


class Witnesses(ABC):
    """The two accounts of one call: a value and its gradients, and an independent check of each."""

    def __init__(
        self,
        known: Knowledge,
        arguments: Arguments,
        differentiable: Sequence[str],
        value: Array,
        cotangent: Array | None,
        precision: FloatFormat,
        tangents: Mapping[str, Array],
    ) -> None:
        """With `tangents`, the derivatives in a run are those of the next order."""
        self.tangents = tangents
        self.known, self.arguments, self.value, self.precision = known, arguments, value, precision
        self.inputs: dict[str, Array] = {name: arguments[name] for name in differentiable}
        self.cotangent = repeated(np.zeros(1) if cotangent is None else cotangent, value.shape)
        self._samples: dict[object, Run] = {}

    @property
    @abstractmethod
    def exact(self) -> Run:
        """By torch, in float64. Empty if torch cannot follow this call."""

    @property
    @abstractmethod
    def second_value(self) -> Array | None:
        """By the other library than `value`, if there is one."""

    @abstractmethod
    def run(self, moved: Arguments, cotangent: Array) -> Run:
        """In float64, with some inputs replaced."""

    @abstractmethod
    def rounded(self, sample: int, allowances: Sequence[Allowance]) -> Run:
        """Under coarse, random rounding."""

    @abstractmethod
    def limited(self, largest: float) -> contextlib.AbstractContextManager[object]:
        """A mode for `run` in which a step's result beyond `largest` is infinite."""

    @abstractmethod
    def has_gradients(self) -> bool:
        """Whether the function is differentiable here, as far as its inputs and its result tell."""

    @abstractmethod
    def confirm_gradients(self, have_failed: bool) -> bool:
        """Whether a finite difference bears autograd out."""

    @abstractmethod
    def grade_total(self, name: str, observed: Array, defined: Array, undecided: Grade) -> Grade:
        """For a gradient whose elements cannot be judged: a failure if their sum is wrong all the same."""

    def expected(self, name: str) -> Array:
        return self.value if name == OUTPUT else self.exact[name]

    def movement(self, name: str, sample: int, allowances: Sequence[Allowance] = ()) -> Array:
        """How far each element of the result or of a gradient moves in one sample of roundings. Flat."""
        if not self.exact:
            return np.zeros(self.value.size)
        run, exact = self._sample(sample, allowances), self.exact[name].ravel()
        if name != OUTPUT and (np.isinf(run[OUTPUT]) & np.isfinite(self.value)).any():
            return np.full(exact.shape, np.inf)
        return distance(np.ravel(run[name]) if name in run else np.zeros(exact.shape), exact, self.precision)

    def shift(self, name: str, sample: int, allowances: Sequence[Allowance]) -> Array:
        """The same with its sign, for ordinary numbers."""
        return np.ravel(self._sample(sample, allowances).get(name, 0) - self.exact[name])

    def _sample(self, sample: int, allowances: Sequence[Allowance]) -> Run:
        changing = tuple(each for each in allowances if each.formula or each.options)
        if (sample, changing) not in self._samples:
            self._samples[sample, changing] = self.rounded(sample, changing)
        return self._samples[sample, changing]

    @cached_property
    def near_kink(self) -> Mapping[str, Array]:
        near_kink = self.known.near_kink
        return {} if near_kink is None else near_kink(self.arguments, self.precision)

    @cached_property
    def broadcast_inputs(self) -> dict[str, Array]:
        """Their gradients are the terms that broadcasting sums."""
        shape = np.broadcast_shapes(*(x.shape for x in self.arguments.values() if isinstance(x, np.ndarray)))
        return {name: np.broadcast_to(x, shape) for name, x in self.inputs.items()}
