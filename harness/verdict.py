"""What came of one case."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from enum import Enum, auto

from opconform.reference.comparison import Miss

REVISION = 2  # of the checks; a baseline stores it


class LaterCheck(Enum):
    """What the first revision of the checks let pass: the revision that first saw it, and its name."""

    GRADIENT_AFTER_MUTATION = 2, "the gradient of an op that changes its input"
    FURTHER_GRADIENT = 2, "a second wrong gradient in one call"
    NOT_FINITE = 2, "NaN or infinity inside a wide bound"
    NO_REFUSAL = 2, "a NotImplementedError that is no deliberate refusal"
    DEVICE = 2, "an error that ruins the device"


@dataclass(frozen=True)
class Failure:
    """`aspect` is finer than `check`: failures of one aspect may have one cause."""

    check: str
    aspect: str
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

    @property
    def label(self) -> str:
        return f"{self.check}: {self.symptom}"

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
    """Why a value or a gradient was not judged."""

    REFUSED = auto()  # on purpose, by the target or by its adapter
    NO_OPTION = auto()
    NO_FUNCTION = auto()  # in this release of the framework
    NO_VIEWS = auto()  # the framework has no strides, or no hook to set them
    CONVENTION = auto()  # refusing is one of the accepted outcomes
    FALLBACK = auto()  # something else ran than the compiler or mode under test
    NO_AUTODIFF = auto()
    UNMADE = auto()  # its inputs could not be made
    NO_REFERENCE = auto()  # the user's reference refuses the call
    UNDEFINED = auto()  # at a NaN, an infinity or an overflow
    UNDECIDED = auto()  # the references disagree, or the bound is as large as the answer
    NO_SUBSTANCE = auto()  # right, but no valid call with elements was
    AFTER_FAILURE = auto()  # the call left nothing to judge


@dataclass(frozen=True)
class Excuse:
    why: Why
    text: str
    topic: str = ""  # the option that is missing, or the convention


@dataclass(slots=True)
class Verdict:
    # By check: pass, fail, unjudged, unsupported or unchecked.
    outcomes: dict[str, str] = field(default_factory=dict)
    failures: list[Failure] = field(default_factory=list)
    cleared: set[str] = field(default_factory=set)  # the aspects that could have failed and did not
    no_value: Excuse | None = None
    no_gradient: Excuse | None = None
    expected_shape: tuple[int, ...] | None = None
    observed_shape: tuple[int, ...] | None = None
    observed_dtype: str = ""
    gradient_error: tuple[float, float] | None = None
    choices: dict[str, str] = field(default_factory=dict)  # the conventions that it was judged under
    changed: tuple[str, ...] = ()  # the inputs that the forward pass overwrote

    def record(self, check: str, aspect: str, failure: Failure | None = None) -> None:
        if failure is None:
            self.cleared.add(aspect)
            self.outcomes.setdefault(check, "pass")
        else:
            self.failures.append(failure)
            self.outcomes[check] = "fail"

    def withdraw(self, checks: Iterable[str]) -> None:
        """For a step that fell back from its mode. What it got wrong still stands."""
        for check in checks:
            if self.outcomes.get(check, "fail") != "fail":
                self.outcomes[check] = "unsupported"

    def failure(self, aspect: str) -> Failure | None:
        return next((each for each in self.failures if each.aspect == aspect), None)

    def excuse(self, backward: bool) -> Excuse | None:
        """None if the value, or the gradient, was judged."""
        if any(each.backward == backward and each.check != "mutation" for each in self.failures):
            return None
        if not backward:
            return self.no_value
        if self.outcomes.get("gradient") == "pass":
            return None
        return self.no_gradient or self.no_value or Excuse(Why.AFTER_FAILURE, "the forward pass failed")

    @property
    def unsupported(self) -> str:
        """Why the call or its backward pass was not put to the test at all; empty if both were."""
        run = (Why.UNDEFINED, Why.UNDECIDED, Why.AFTER_FAILURE, Why.NO_AUTODIFF)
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
