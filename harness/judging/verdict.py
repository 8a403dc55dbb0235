"""What came of one case."""

import math
import struct
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum, StrEnum, auto

from opconform.reference.comparison import Miss

REVISION = 2  # of the checks; a baseline stores it


def is_poison(number: float) -> bool:
    """A NaN with more bits set than scalar arithmetic gives it. torch sets all that a bfloat16 has."""
    return math.isnan(number) and int.from_bytes(struct.pack(">d", number)) % 2**45 != 0


class LaterCheck(Enum):
    """What the first revision of the checks let pass: the revision that first saw it, and its name."""

    GRADIENT_AFTER_MUTATION = 2, "the gradient of an op that changes its input"
    FURTHER_GRADIENT = 2, "a second wrong gradient in one call"
    NOT_FINITE = 2, "NaN or infinity inside a wide bound"
    NO_REFUSAL = 2, "a NotImplementedError that is no deliberate refusal"
    DEVICE = 2, "an error that ruins the device"
    FURTHER_CALL = 2, "calls in this manner, with these strides or of this size"
    BIAS = 2, "errors that lean one way"
    OVERRUN = 2, "writes outside a view"


class Death(StrEnum):
    """How a call took its worker with it. The values are symptoms in reports."""

    CRASH = "crash"
    TIMEOUT = "timeout"
    OUT_OF_MEMORY = "out of memory"
    DEVICE_ERROR = "device error"  # the process lives, but can do nothing more


class Aspect(StrEnum):
    """One thing that can be wrong with a call. Only failures of one aspect can have the same cause.

    The values are hashed into the ids of findings, and stored in baselines.
    """

    CRASH = "crash"
    TIMEOUT = "timeout"
    ACCEPTS = "accepts"
    RAISES = "raises"
    FORWARD_MUTATION = "forward mutation"
    TYPE = "type"
    SHAPE = "shape"
    INFERRED_SHAPE = "inferred shape"
    DTYPE = "dtype"
    INFERRED_DTYPE = "inferred dtype"
    DEVICE = "device"
    VALUE = "value"
    BACKWARD_RAISES = "backward raises"
    BACKWARD_MUTATION = "backward mutation"
    GRADIENT_TYPE = "gradient type"
    GRADIENT_SHAPE = "gradient shape"
    GRADIENT_DTYPE = "gradient dtype"
    GRADIENT_DEVICE = "gradient device"
    GRADIENT_VALUE = "gradient value"
    FURTHER_GRADIENT = "further gradient value"  # of a second input, where the first one's is wrong too

    @property
    def check(self) -> str:
        """The check that reports count it under."""
        return _CHECKS.get(self, "gradient" if self in _BACKWARD else self.value)

    @property
    def is_numeric(self) -> bool:
        return self in (Aspect.VALUE, Aspect.GRADIENT_VALUE, Aspect.FURTHER_GRADIENT)

    @property
    def is_fatal(self) -> bool:
        return self in (Aspect.CRASH, Aspect.TIMEOUT)

    @property
    def is_mutation(self) -> bool:
        return self in (Aspect.FORWARD_MUTATION, Aspect.BACKWARD_MUTATION)

    @property
    def is_about_errors(self) -> bool:
        """About whether the call returns at all."""
        return self.is_fatal or self in (Aspect.ACCEPTS, Aspect.RAISES, Aspect.BACKWARD_RAISES)

    @property
    def may_be_backward(self) -> bool:
        return self.is_fatal or self in _BACKWARD


_BACKWARD = frozenset(list(Aspect)[list(Aspect).index(Aspect.BACKWARD_RAISES) :])
_CHECKS = {
    Aspect.FORWARD_MUTATION: "mutation",
    Aspect.BACKWARD_MUTATION: "mutation",
    Aspect.TYPE: "dtype",
    Aspect.INFERRED_SHAPE: "shape",
    Aspect.INFERRED_DTYPE: "dtype",
    Aspect.GRADIENT_DEVICE: "device",
}


@dataclass(frozen=True)
class Failure:
    """One thing that is wrong with one call."""

    aspect: Aspect
    symptom: str
    summary: str
    expected: str = ""
    observed: str = ""
    detail: str = ""
    subject: str = ""  # the input whose gradient or contents are meant; empty for the output
    shape: tuple[int, ...] = ()  # the subject's, as expected
    miss: Miss | None = None
    message: str = ""  # an error without its numbers, for telling errors apart
    backward: bool = False
    later_check: LaterCheck | None = None
    death: Death | None = None

    @property
    def check(self) -> str:
        return self.aspect.check

    @property
    def label(self) -> str:
        return f"{self.check}: {self.symptom}"

    @property
    def shows_poison(self) -> bool:
        """Whether the wrong number is what the worker fills fresh memory with."""
        return self.miss is not None and is_poison(self.miss.observed)

    @property
    def error(self) -> float:
        """Relative to the worst element, or to its bound if that is larger. 0 unless a number is wrong."""
        if self.miss is None:
            return 0.0
        miss = self.miss
        scale = max(abs(miss.expected), miss.bound if math.isfinite(miss.bound) else 0) or 1
        error = abs(miss.observed - miss.expected) / scale
        return error if math.isfinite(error) else math.inf


class Why(Enum):
    """The kinds of excuse."""

    REFUSED = auto()  # on purpose, by the target or by its adapter
    NO_OPTION = auto()
    NO_FUNCTION = auto()  # in this release of the framework
    NO_VIEWS = auto()  # the framework has no strides, or no hook to set them
    CONVENTION = auto()  # refusing is one of the accepted outcomes
    FALLBACK = auto()  # something else ran than the compiler or mode under test
    NOT_OFFERED = auto()  # a manner of calling that a target need not have
    NO_ROOM = auto()  # for a huge input, or for many programs in an interpreter
    TOO_SLOW = auto()  # on a large one
    NO_AUTODIFF = auto()
    UNMADE = auto()  # its inputs could not be made
    NO_REFERENCE = auto()  # the user's reference refuses the call
    UNDEFINED = auto()  # at a NaN, an infinity or an overflow, or outside the reference's domain
    UNDECIDED = auto()  # the references disagree, or the bound is as large as the answer
    NO_SUBSTANCE = auto()  # right, but no valid call with elements was
    AFTER_FAILURE = auto()  # the call left nothing to judge


@dataclass(frozen=True)
class Excuse:
    """Why a value or a gradient was not judged, with words for the report."""

    why: Why
    text: str
    topic: str = ""  # the option that is missing, or the convention


@dataclass(slots=True)
class Verdict:
    """All that is right and wrong with one call."""

    # By check: pass, fail, unjudged, unsupported or unchecked.
    outcomes: dict[str, str] = field(default_factory=dict)
    failures: list[Failure] = field(default_factory=list)
    cleared: set[Aspect] = field(default_factory=set)  # the aspects that could have failed and did not
    no_value: Excuse | None = None
    no_gradient: Excuse | None = None
    expected_shape: tuple[int, ...] | None = None
    observed_shape: tuple[int, ...] | None = None
    observed_dtype: str = ""
    gradient_error: tuple[float, float] | None = None  # and its bound, where their ratio is highest
    gradient_size: float = 0  # of the largest element that is expected
    choices: dict[str, str] = field(default_factory=dict)  # the conventions that it was judged under
    allowances: tuple[str, ...] = ()  # the names of those that it needed
    changed: tuple[str, ...] = ()  # the inputs that the forward pass overwrote

    def record(self, aspect: Aspect, failure: Failure | None = None) -> None:
        if failure is None:
            self.cleared.add(aspect)
            self.outcomes.setdefault(aspect.check, "pass")
        else:
            self.failures.append(failure)
            self.outcomes[aspect.check] = "fail"

    def withdraw(self, checks: Iterable[str]) -> None:
        """For a step that fell back from its mode. What it got wrong still stands."""
        for check in checks:
            if self.outcomes.get(check, "fail") != "fail":
                self.outcomes[check] = "unsupported"

    def failure(self, aspect: Aspect) -> Failure | None:
        return next((each for each in self.failures if each.aspect == aspect), None)

    def excuse(self, backward: bool) -> Excuse | None:
        """None if the value, or the gradient, was judged."""
        if any(each.backward == backward and not each.aspect.is_mutation for each in self.failures):
            return None
        if not backward:
            return self.no_value
        if self.outcomes.get("gradient") == "pass":
            return None
        return self.no_gradient or self.no_value or Excuse(Why.AFTER_FAILURE, "the forward pass failed")

    @property
    def unsupported(self) -> str:
        """Why the call or its backward pass was not put to the test at all; empty if both were."""
        run = (Why.UNDEFINED, Why.UNDECIDED, Why.AFTER_FAILURE, Why.NO_AUTODIFF, Why.NOT_OFFERED)
        if self.no_value and self.no_value.why not in run:
            return self.no_value.text
        return (
            f"backward: {self.no_gradient.text}"
            if self.no_gradient and self.no_gradient.why not in run
            else ""
        )

    @property
    def judged(self) -> bool:
        """A right shape alone is no verdict, if the references could not decide on the value."""
        if self.failures:
            return True
        value = self.outcomes.get("value", self.outcomes.get("accepts"))
        return value == "pass" or (value == "unsupported" and self.outcomes.get("gradient") == "pass")
