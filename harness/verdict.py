"""What came of one case."""

from collections.abc import Iterable
from dataclasses import dataclass, field

from opconform.reference.comparison import Miss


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

    @property
    def label(self) -> str:
        return f"{self.check}: {self.symptom}"


@dataclass(slots=True)
class Verdict:
    outcomes: dict[str, str] = field(
        default_factory=dict
    )  # check to pass, fail, unjudged, unsupported, unchecked
    failures: list[Failure] = field(default_factory=list)
    cleared: set[str] = field(default_factory=set)  # the aspects that could have failed and did not
    unsupported: str = ""
    missing_option: str = ""
    expected_shape: tuple[int, ...] = ()
    observed_shape: tuple[int, ...] | None = None
    observed_dtype: str = ""
    gradient_error: tuple[float, float] | None = None
    choices: dict[str, str] = field(default_factory=dict)  # the conventions that it was judged under

    def record(self, check: str, aspect: str, failure: Failure | None = None) -> None:
        if failure is None:
            self.cleared.add(aspect)
            self.outcomes.setdefault(check, "pass")
        else:
            self.failures.append(failure)
            self.outcomes[check] = "fail"

    def withdraw(self, checks: Iterable[str], reason: str) -> None:
        """For a step that fell back from its mode. What it got wrong still stands."""
        for check in checks:
            if self.outcomes.get(check, "fail") != "fail":
                self.outcomes[check] = "unsupported"
                self.unsupported = self.unsupported or reason

    def failure(self, aspect: str) -> Failure | None:
        return next((each for each in self.failures if each.aspect == aspect), None)

    @property
    def judged(self) -> bool:
        """A right shape alone is no verdict, if the references could not decide on the value."""
        if self.failures:
            return True
        value = self.outcomes.get("value", self.outcomes.get("accepts"))
        return value == "pass" or (value == "unsupported" and self.outcomes.get("gradient") == "pass")
