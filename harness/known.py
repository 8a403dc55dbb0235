"""One op's baseline entries during a run: which failures they cover, and which of them are fixed."""

from collections.abc import Sequence
from dataclasses import dataclass, field

from opconform.cases.case import Case
from opconform.harness import checks, findings, stored
from opconform.harness.baseline import Entry
from opconform.harness.bench import Bench, Trial
from opconform.harness.habits import judge_under
from opconform.harness.verdict import Failure, Verdict
from opconform.reports.condition import holds
from opconform.reports.record import Finding, Fixed, StoredCase

_TRIES_IF_INTERMITTENT = 8


def run_stored(
    bench: Bench, case: StoredCase, after: Sequence[StoredCase], conventions: dict[str, str]
) -> tuple[Case, Verdict]:
    """In a fresh worker, and under the conventions that the case was first judged by."""
    bench.target.restart()
    for earlier in after:
        bench.target.observe(stored.restore(earlier))
    restored = stored.restore(case)
    verdict = judge_under(bench.target, restored, bench.target.observe(restored), conventions)
    bench.target.restart()
    return restored, verdict


def is_cleared(verdict: Verdict, check: str) -> bool:
    """Whether the check was really made, and not just spared by an earlier failure."""
    if check in ("crash", "timeout"):
        return check in verdict.cleared and not verdict.unsupported
    # The case failed once, so the witnesses agree on it: unjudged now means inside a wide bound.
    is_inside = verdict.outcomes.get(check) == "unjudged" and not (verdict.failures or verdict.unsupported)
    return is_inside or verdict.outcomes.get(check) in ("pass", "fail")


@dataclass
class _Watch:
    entry: Entry
    shown: tuple[Case, Verdict, Failure] | None = None
    cleared: bool = False
    hits: list[Trial] = field(default_factory=list)

    def matches(self, failure: Failure) -> bool:
        labels = {f"{self.entry.check}: {self.entry.symptom}", *self.entry.also}
        numeric = {f"{failure.check}: {symptom}" for symptom in checks.NUMERIC_SYMPTOMS}
        # Wrong numbers that have taken two forms, as uninitialised memory does, may take any.
        return failure.label in labels or (failure.label in numeric and len(labels & numeric) > 1)


class Known:
    def __init__(self, bench: Bench, entries: Sequence[Entry]) -> None:
        self._bench = bench
        self._watches = [_Watch(entry) for entry in entries]

    def run_stored_cases(self) -> None:
        for watch in self._watches:
            entry = watch.entry
            for _ in range(_TRIES_IF_INTERMITTENT if entry.intermittent else 1):
                case, verdict = run_stored(self._bench, entry.case, entry.after, entry.conventions)
                failure = next(filter(watch.matches, verdict.failures), None)
                watch.cleared = is_cleared(verdict, entry.check)
                if failure is not None:
                    watch.shown = case, verdict, failure
                    break

    def covers(self, trial: Trial, failure: Failure) -> bool:
        return self._watch_for(trial, failure) is not None

    def conclude(self, trials: Sequence[Trial]) -> tuple[list[Finding], list[Fixed]]:
        for trial in trials:
            for failure in trial.verdict.failures:
                if watch := self._watch_for(trial, failure):
                    watch.hits.append(trial)
                    watch.shown = watch.shown or (trial.case, trial.verdict, failure)
        known, fixed = [], []
        for watch in self._watches:
            entry = watch.entry
            if watch.shown is not None:
                finding = findings.write_again(self._bench.target, entry, *watch.shown)
                finding.hits = max(1, len(set(watch.hits)))
                finding.known, finding.reason = True, entry.reason
                known.append(finding)
            elif watch.cleared and not entry.intermittent:  # a quiet run proves nothing about a flaky fault
                fixed.append(
                    Fixed(id=entry.id, op=entry.op, check=entry.check, summary=entry.summary, when=entry.when)
                )
        return known, fixed

    def _watch_for(self, trial: Trial, failure: Failure) -> _Watch | None:
        for watch in self._watches:
            entry = watch.entry
            # Once its stored case passes, an entry excuses nothing: a failure like it is another fault.
            alive = watch.shown is not None or not watch.cleared or entry.intermittent
            similar = alive and watch.matches(failure) and trial.dtype in entry.dtypes
            if similar and holds(entry.condition, trial.features):
                return watch
        return None
