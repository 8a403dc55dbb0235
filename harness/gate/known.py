"""One op's baseline entries during a run: which failures they cover, and which of them are fixed."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from enum import Enum, auto

from opconform.cases.case import Case
from opconform.cases.manners import RULES
from opconform.cases.recipe import Recipe
from opconform.harness.gate.baseline import Entry
from opconform.harness.gate.recorded import RecordedCases, size_of, subject_of
from opconform.harness.judging import checks, stored
from opconform.harness.judging.conventions import judge_under
from opconform.harness.judging.verdict import Aspect, Failure, Verdict
from opconform.harness.trials.case_runner import CaseRunner, Trial
from opconform.reports.condition import holds
from opconform.reports.record import StoredCase

_TRIES_IF_INTERMITTENT = 8
_MOST_RERUNS = 40  # of cases, to see whether they fail steadily


def run_stored(
    runner: CaseRunner, case: StoredCase, after: Sequence[StoredCase], conventions: dict[str, str]
) -> tuple[Case, Verdict]:
    """In a fresh worker, and under the conventions that the case was first judged by."""
    runner.target.restart()
    for earlier in after:
        runner.target.observe(stored.restore(earlier, runner.op))
    restored = stored.restore(case, runner.op)
    verdict = judge_under(restored, runner.target.observe(restored), conventions)
    runner.target.restart()
    return restored, verdict


def is_cleared(verdict: Verdict, check: str) -> bool:
    """Whether the check was really made, and not just spared by an earlier failure."""
    if check in ("crash", "timeout"):
        return Aspect(check) in verdict.cleared and not verdict.unsupported
    # The case failed once, so the witnesses agree on it: unjudged now means inside a wide bound.
    is_inside = verdict.outcomes.get(check) == "unjudged" and not (verdict.failures or verdict.unsupported)
    return is_inside or verdict.outcomes.get(check) in ("pass", "fail")


def is_unsteady(runner: CaseRunner, failing: Sequence[tuple[Trial, Failure]]) -> bool:
    """Whether a case fails otherwise after other calls, as a read of uninitialised memory does."""
    if any(failure.check == "timeout" for _, failure in failing):
        return True
    is_dear = runner.target.mode.structures is not None or any(f.check == "crash" for _, f in failing)
    most = _MOST_RERUNS // (5 if is_dear else 1)
    runner.fresh()
    for trial, failure in failing[:: -max(1, len(failing) // most)][:most]:
        again = runner.run(trial.source)
        same = [f for f in again.verdict.failures if subject_of(f) == subject_of(failure)] if again else []
        if (
            not same
            or same[0].label != failure.label
            or abs(size_of(same[0].error) - size_of(failure.error)) > 1
        ):
            return True
    return False


class Match(Enum):
    """Why an entry covers a failure."""

    RECORDED = auto()  # this very case failed so before
    CONDITION = auto()
    MORE = auto()  # outside the condition, in a case that the baseline cannot speak for


@dataclass(eq=False)
class WatchedEntry:
    """An entry, and what this run shows of it."""

    entry: Entry
    shown: tuple[Case, Verdict, Failure] | None = None  # its stored case, if that still fails
    cleared: bool = False
    still_fails: bool = False  # one of its recorded cases
    hits: list[tuple[Trial, Failure, Match]] = field(default_factory=list)

    @property
    def labels(self) -> set[str]:
        return {f"{self.entry.check}: {self.entry.symptom}", *self.entry.also}

    @property
    def is_unsteady(self) -> bool:
        return self.entry.unsteady or self.entry.intermittent or bool(self.entry.after)

    @property
    def is_alive(self) -> bool:
        """Once its cases pass, an entry excuses nothing: a failure like it is another fault."""
        entry = self.entry
        is_fixed_in_part = next(iter(entry.case.arrays.values())).dtype not in entry.dtypes
        return bool(
            self.shown or not self.cleared or entry.intermittent or self.still_fails or is_fixed_in_part
        )

    def matches(self, failure: Failure) -> bool:
        numeric = {f"{failure.check}: {symptom}" for symptom in checks.NUMERIC_SYMPTOMS}
        # Wrong numbers that have taken two forms, as uninitialised memory does, may take any.
        takes_any = len(self.labels & numeric) > (not self.is_unsteady)
        return failure.label in self.labels or (failure.label in numeric and takes_any)

    def describes(self, trial: Trial, failure: Failure) -> bool:
        entry = self.entry
        return (
            self.matches(failure) and trial.dtype in entry.dtypes and holds(entry.condition, trial.features)
        )

    def has_check(self, check: str) -> bool:
        return any(label.partition(":")[0] == check for label in self.labels)


class KnownFailures:
    """Says which of an op's entries, if any, covers a failure."""

    def __init__(
        self, runner: CaseRunner, entries: Sequence[Entry], recorded: RecordedCases, dtypes: Sequence[str]
    ) -> None:
        """`dtypes` are those that the baseline has judged."""
        self._runner, self._recorded, self._dtypes = runner, recorded, dtypes
        self.watches = {entry.id: WatchedEntry(entry) for entry in entries}
        self._alive: list[WatchedEntry] = []
        self._by_luck: dict[tuple[Trial, str], WatchedEntry | None] = {}

    def run_stored_cases(self, dtypes: Sequence[str]) -> None:
        for watch in self.watches.values():
            entry = watch.entry
            tries = _TRIES_IF_INTERMITTENT if entry.intermittent else 1
            for _ in range(tries if set(entry.dtypes) & set(dtypes) else 0):
                case, verdict = run_stored(self._runner, entry.case, entry.after, entry.conventions)
                failure = next(filter(watch.matches, verdict.failures), None)
                watch.cleared = is_cleared(verdict, entry.check)
                if failure is not None:
                    watch.shown = case, verdict, failure
                    break
        self._alive = [watch for watch in self.watches.values() if watch.is_alive]

    def review(self, trials: Sequence[Trial]) -> None:
        """Before `covers` is asked about them."""
        for trial, failure in _failures(trials):
            if watch := self._as_recorded(trial, failure):
                watch.still_fails = True
        self._alive = [watch for watch in self.watches.values() if watch.is_alive]
        for trial, failure in _failures(trials):
            key = trial, subject_of(failure)
            unsteady = next((w for w in self._alive if w.is_unsteady and w.matches(failure)), None)
            is_open = key not in self._by_luck and len(self._by_luck) < _MOST_RERUNS
            if unsteady and is_open and not self.match(trial, failure) and failure.check != "timeout":
                self._by_luck[key] = unsteady if is_unsteady(self._runner, [(trial, failure)]) else None
        for trial in trials:  # a finding shows the first failure of its aspect
            if len(trial.verdict.failures) > 1:
                trial.verdict.failures = sorted(
                    trial.verdict.failures, key=lambda f: bool(self.match(trial, f))
                )

    def covers(self, trial: Trial, failure: Failure) -> bool:
        return self.match(trial, failure) is not None

    def gather(self, trials: Sequence[Trial]) -> None:
        for trial, failure in _failures(trials):
            if found := self.match(trial, failure):
                found[0].hits.append((trial, failure, found[1]))

    def match(self, trial: Trial, failure: Failure) -> tuple[WatchedEntry, Match] | None:
        if watch := self._as_recorded(trial, failure):
            return watch, Match.RECORDED
        # The record overrules the condition, unless luck decides which cases fail.
        is_recorded = self._recorded.past_of(trial) is not None
        for watch in self._alive:
            if (watch.is_unsteady or not is_recorded) and watch.describes(trial, failure):
                return watch, Match.CONDITION
        if watch := self._by_luck.get((trial, subject_of(failure))):
            return watch, Match.MORE
        if is_recorded or not self._is_vouched_for(trial):
            return None
        alike = [watch for watch in self._alive if watch.has_check(failure.check)]
        if alike:
            return max(alike, key=lambda w: (w.matches(failure), trial.dtype in w.entry.dtypes)), Match.MORE
        wrong_value = trial.verdict.failure(Aspect.VALUE)
        found = wrong_value and failure.backward and failure.miss and self.match(trial, wrong_value)
        return (found[0], Match.MORE) if found else None

    def _as_recorded(self, trial: Trial, failure: Failure) -> WatchedEntry | None:
        past = self._recorded.past_of(trial)
        identifier, error = past.failures.get(subject_of(failure), ("", 0)) if past else ("", 0)
        watch = self.watches.get(identifier)
        # One wrong number is as good as another: what counts is its size.
        return watch if watch and (watch.matches(failure) or (error and failure.miss)) else None

    def _is_vouched_for(self, trial: Trial) -> bool:
        """Whether other cases, which the baseline does know, would show a change to what this one tries."""
        if trial.outline.manner and RULES[trial.outline.manner].setting:
            return False
        if trial.random:
            return trial.dtype in self._dtypes
        return trial.planned and isinstance(trial.source, Recipe) and self._recorded.has_choices(trial.source)


def _failures(trials: Sequence[Trial]) -> Iterator[tuple[Trial, Failure]]:
    return ((trial, failure) for trial in trials for failure in trial.verdict.failures)
