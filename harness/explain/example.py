"""The experiments on the one case that a finding shows."""

import contextlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

from opconform.harness.errors import Interrupted
from opconform.harness.explain import confirm, severity
from opconform.harness.explain.causes import Cause
from opconform.harness.explain.opinions import TARGET, SecondOpinions
from opconform.harness.explain.severity import Showing
from opconform.harness.judging.verdict import Failure
from opconform.harness.repro.script import Shown
from opconform.harness.repro.shorten import shortest
from opconform.harness.trials.case_runner import Trial
from opconform.harness.trials.target import Target
from opconform.reports.record import Opinion
from opconform.reports.severity import Grounds

_MOST_WEIGHED = 300  # failures, for a severity
_MOST_ASKED = 8  # further cases, before an answer counts as one that the libraries share


@dataclass(frozen=True)
class Example:
    """All that has to be run for a finding."""

    shown: Shown
    code: str  # of its repro
    grounds: Grounds
    graver: Showing | None  # if the case that is shown is less bad
    opinions: list[Opinion]
    in_eager: str


def _is_shared(opinions: Sequence[Opinion]) -> bool:
    return {each.agrees_with for each in opinions} - {""} == {TARGET}


def _spread(failures: Sequence[tuple[Trial, Failure]]) -> list[Showing]:
    """Some of each symptom, and of those with plain numbers, since either may be rare and the worst."""
    kinds: dict[object, list[tuple[Trial, Failure]]] = {}
    for trial, failure in failures:
        features = trial.features
        is_tame = features["finite"] and not features["empty"] and float(features["magnitude"]) < 50
        kinds.setdefault((failure.label, failure.shows_poison, is_tame), []).append((trial, failure))
    step = len(failures) // _MOST_WEIGHED + 1
    return [
        (trial.case, failure)
        for kind in kinds.values()
        for trial, failure in sorted(kind, key=lambda each: each[0].features["size"])[::step]
    ]


class Examiner:
    """Weighs a failure, asks the other libraries about it, and finds its shortest repro."""

    def __init__(self, target: Target, opinions: SecondOpinions) -> None:
        self._target, self._opinions = target, opinions

    def of_cause(self, cause: Cause) -> Example:
        failure = replace(cause.failure, summary=cause.failure.summary + cause.remark)
        smallest, after = cause.smallest, [trial.case for trial in cause.after]
        failures = [
            (trial, found)
            for each in (cause, *cause.consequences)
            for trial in each.failing
            if (found := trial.verdict.failure(each.aspect))
        ]
        return self.examine(
            Shown(smallest.case, smallest.verdict, failure, after, not cause.intermittent), failures
        )

    def examine(self, shown: Shown, others: Sequence[tuple[Trial, Failure]] = ()) -> Example:
        """`others` are the further failures with its cause."""
        case, failure, target = shown.case, shown.failure, self._target
        showings = [(case, failure), *_spread(others)]
        (grounds, worst), opinions, may_vary = severity.grounds_of(showings), [], False
        poisoned = next((each for each in showings if each[1].shows_poison), None)
        with contextlib.suppress(Interrupted):
            opinions = self._opinions.of(case, failure)
            if poisoned and grounds.rank > Grounds.UNOWNED.rank and severity.is_unwritten(target, *poisoned):
                grounds, worst = Grounds.UNOWNED, poisoned
            may_vary = failure.shows_poison and grounds.rank <= Grounds.UNOWNED.rank
            if shown.is_steady and not (shown.after or may_vary or case.is_huge):
                may_vary = severity.reads_stray_memory(target, case, failure)
            if may_vary:
                grounds = min(grounds, Grounds.UNOWNED, key=lambda each: each.rank)
            elif grounds.rank > Grounds.UNOWNED.rank and grounds.severity != "low" and _is_shared(opinions):
                asked = (
                    self._opinions.of(*each)
                    for each in (worst, *showings[:: len(showings) // _MOST_ASKED + 1])
                )
                if all(_is_shared(each) or not any(o.agrees_with for o in each) for each in asked):
                    grounds = Grounds.SHARED
        code = shortest(target, shown, may_vary)
        in_eager = (
            confirm.in_eager(target, case, shown.verdict, failure, shown.after) if shown.is_steady else ""
        )
        is_milder = (
            severity.grounds_of(showings[:1])[0].severity != grounds.severity != "low" and not may_vary
        )
        return Example(shown, code, grounds, worst if is_milder else None, opinions, in_eager)
