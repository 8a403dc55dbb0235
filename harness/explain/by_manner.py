"""Explains the failures of plain calls first, and then those that only one manner of calling has."""

import contextlib
from collections.abc import Callable, Sequence

from opconform.cases import manners
from opconform.cases.case import Manner
from opconform.cases.op import FURTHER_FACTORS, MANNER
from opconform.cases.recipe import Factor
from opconform.harness.errors import Interrupted
from opconform.harness.explain.causes import RARE, Cause
from opconform.harness.explain.triage import Triage
from opconform.harness.judging.features import MANNER_FEATURE
from opconform.harness.judging.verdict import Aspect, Failure, Verdict
from opconform.harness.trials.case_runner import CaseRunner, Trial
from opconform.reports.condition import Term

# Their forward pass is the plain call.
_ONLY_BACKWARD = (
    *(Manner.WEIGHTS, Manner.SECOND_BACKWARD, Manner.OVERLAPPING, Manner.NESTED),
    *(Manner.SECOND_DERIVATIVE, Manner.FORWARD_MODE),
)


def _accounts_for(plain: Verdict, failure: Failure, manner: Manner) -> bool:
    """Whether a plain call fails in the same way, or before it gets that far."""
    is_by_input = manner in (Manner.FROZEN, Manner.WEIGHTS) and bool(failure.subject)
    for each in plain.failures:
        is_earlier = each.aspect.is_about_errors and (failure.backward or not each.backward)
        is_earlier |= each.aspect.is_fatal or (
            each.aspect in (Aspect.SHAPE, Aspect.DTYPE) and failure.backward
        )
        is_earlier |= each.aspect is Aspect.VALUE and failure.backward and failure.aspect.is_numeric
        is_alike = (each.check, each.backward) == (failure.check, failure.backward)
        if is_earlier or (is_alike and (not is_by_input or each.subject == failure.subject)):
            return True
    return False


class TriageByManner:
    """One triage for the plain calls, and one for each group of manners."""

    def __init__(
        self, runner: CaseRunner, factors: Sequence[Factor], is_known: Callable[[Trial, Failure], bool]
    ) -> None:
        self._runner, self._factors, self._is_known = runner, factors, is_known
        self._triages: dict[str, Triage] = {}
        self._plain_trials: dict[Trial, list[Trial]] = {}
        self._groups: dict[tuple[Trial, Aspect], str] = {}
        self._searched: Sequence[Trial] = ()

    def explain(self, trials: Sequence[Trial]) -> None:
        """Can be called again as `trials` grows."""
        self._triage("").explain([trial for trial in trials if not trial.outline.group])
        for triage in self._concerned(trials):
            triage.explain(trials)

    def test_conditions(self) -> None:
        for triage in list(self._triages.values()):
            triage.test_conditions()

    def sweep_up(self, trials: Sequence[Trial]) -> None:
        for triage in self._concerned(trials):
            triage.sweep_up(trials)

    def conclude(self) -> list[Cause]:
        causes = []
        for group, triage in self._triages.items():
            for cause in self._without_echoes(triage.conclude()):
                for region in (r for each in (cause, *cause.consequences) for r in each.regions if group):
                    region.terms = [Term(MANNER_FEATURE, "==", group), *region.terms]
                cause.group = group
                cause.only_unrecorded = not group and self._passes_while_recorded(cause)
                causes.append(cause)
        return causes

    def _concerned(self, trials: Sequence[Trial]) -> list[Triage]:
        self._searched = trials
        groups = dict.fromkeys(["", *(trial.outline.group for trial in trials if trial.verdict.failures)])
        return [self._triage(group) for group in groups]

    def _triage(self, group: str) -> Triage:
        if group not in self._triages:
            levels = tuple(name for name, rules in manners.RULES.items() if rules.group == group)
            further = [Factor(MANNER.name, levels) if f is MANNER and group else f for f in FURTHER_FACTORS]

            def is_not_ours(trial: Trial, failure: Failure) -> bool:
                is_foreign = trial.outline.group != group and bool(group)
                return is_foreign or self._is_known(trial, failure) or self._blamed(trial, failure) != group

            self._triages[group] = Triage(self._runner, [*self._factors, *further], is_not_ours, group)
        return self._triages[group]

    def _blamed(self, trial: Trial, failure: Failure) -> str:
        """The trial's group, unless the plain call has this failure too."""
        group, key = trial.outline.group, (trial, failure.aspect)
        if group and key not in self._groups:
            manner = trial.case.manner
            is_plain = (manner in _ONLY_BACKWARD and not failure.backward) or self._comes_and_goes(failure)
            is_plain = is_plain or any(
                _accounts_for(each.verdict, failure, manner) for each in self._plainly(trial)
            )
            self._groups[key] = "" if is_plain else group
        return self._groups.get(key, "")

    def _comes_and_goes(self, failure: Failure) -> bool:
        """Plain calls fail so, and one more proves nothing: a corrupted heap kills any call."""
        if failure.aspect.is_fatal:
            return any(t.verdict.failure(failure.aspect) for t in self._searched if not t.outline.group)
        causes = (cause for cause in self._triage("").causes if cause.aspect.check == failure.check)
        return any(each.intermittent or each.after for each in causes)

    def _plainly(self, trial: Trial) -> list[Trial]:
        if trial not in self._plain_trials:
            self._plain_trials[trial] = []
            with contextlib.suppress(Interrupted):  # whatever is running notices that itself
                again = map(self._runner.run, manners.plain_calls(trial.case))
                self._plain_trials[trial] = list(filter(None, again))
        return self._plain_trials[trial]

    def _without_echoes(self, causes: list[Cause]) -> list[Cause]:
        """One result's wrong gradient also shows where all are joined, in a call named after another."""
        separate = list(causes)
        for echo in (each for each in causes if each.smallest.outline.manner is Manner.JOINT):
            parts = self._plain_trials.get(echo.smallest, [])
            failing = [each for each in parts if each.verdict.failure(echo.aspect)]
            unjoined = [each for each in echo.failing if each.outline.manner is not Manner.JOINT]
            for root in (each for each in separate if each is not echo and each.aspect is echo.aspect):
                if any(map(root.covers, failing)) and all(map(root.covers, unjoined)):
                    root.consequences += [echo, *echo.consequences]
                    separate.remove(echo)
                    break
        return separate

    def _passes_while_recorded(self, cause: Cause) -> bool:
        """A plain forward call is one in which no input wants a gradient."""
        dtypes = {trial.dtype for trial in cause.failing}
        verdicts = [
            trial.verdict
            for trial in self._searched
            if trial.outline.manner is Manner.RECORDED
            and trial.dtype in dtypes
            and any(region.covers(trial) for region in cause.regions)
        ]
        is_steady = not (cause.failure.backward or cause.intermittent or cause.after)
        plain = [
            t
            for t in self._searched
            if not t.outline.group and t.dtype in dtypes and cause.aspect in t.verdict.cleared
        ]
        is_sharp = sum(any(r.covers(t) for r in cause.regions) for t in plain) <= len(cause.failing) / 4
        passes = len(verdicts) >= RARE and all(cause.aspect in each.cleared for each in verdicts)
        return is_steady and is_sharp and passes
