"""Holds one op to the baseline, and works out what an update should store for it."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from msgspec.structs import replace

from opconform.harness.explain import findings
from opconform.harness.explain.causes import Cause
from opconform.harness.explain.example import Examiner
from opconform.harness.gate import losses
from opconform.harness.gate.baseline import Accepted, Entry, Judged, entry_for
from opconform.harness.gate.known import KnownFailures, Match, WatchedEntry, is_unsteady
from opconform.harness.gate.recorded import Owners, RecordedCases, has_grown, record_of, subject_of
from opconform.harness.judging import stored
from opconform.harness.judging.verdict import REVISION, Failure
from opconform.harness.repro.script import Shown
from opconform.harness.search.op_search import OpSearch
from opconform.harness.trials.case_runner import CaseRunner, Trial
from opconform.reference.dtypes import ALL_DTYPES
from opconform.reports.record import BASELINE_TOPIC, Finding, Fixed, Note, OpResult
from opconform.reports.text import counted

_BY_CONDITION = (
    "The baseline is from a release of opconform that ran other cases, so its conditions decide what is "
    "known, and a fault that grows is not seen. Update it."
)


@dataclass
class GateResult:
    """What a baseline makes of one op."""

    fixed: list[Fixed] = field(default_factory=list)
    lost: list[str] = field(default_factory=list)
    entries: list[Entry] = field(default_factory=list)  # these two are for an update
    judged: Judged = field(default_factory=Judged)


def _error_text(error: float) -> str:
    return f"{error:.2g}" if error < 1e300 else "NaN or infinite"


class OpGate:
    """Follows one op's search, and says what is known, new, fixed and lost."""

    def __init__(self, runner: CaseRunner, search: OpSearch, accepted: Accepted) -> None:
        self._runner, self._search, self._accepted = runner, search, accepted
        self._before = accepted.judged or Judged()
        self._recorded = RecordedCases(runner.op, self._before.cases)
        self.known = KnownFailures(runner, accepted.entries, self._recorded, self._before.dtypes)
        self._shown: list[tuple[WatchedEntry, Finding, Failure]] = []

    def after_fixed_cases(self) -> None:
        self._recorded.recall_fixed(self._search)
        self.known.review(self._search.trials)

    def after_random_cases(self) -> None:
        self._recorded.recall_random(self._search)
        self.known.review(self._search.trials)

    def old_findings(self, examiner: Examiner) -> list[Finding]:
        """The entries that still fail. One whose error has grown is not known."""
        self.known.gather(self._search.trials)
        for watch in self.known.watches.values():
            shown, growth = watch.shown, self._growth(watch)
            if growth and growth[0] is not None:
                shown = growth[0][0].case, growth[0][0].verdict, growth[0][1]
            elif shown is None and watch.hits:
                trial, failure, _ = min(
                    watch.hits, key=lambda hit: (hit[1].check != watch.entry.check, hit[0].features["size"])
                )
                shown = trial.case, trial.verdict, failure
            if shown is not None:
                target, entry = self._runner.target, self._brought_up_to_date(watch)
                after = [stored.restore(each, self._runner.op) for each in entry.after]
                example = examiner.examine(
                    Shown(*shown, after, not entry.intermittent), [hit[:2] for hit in watch.hits]
                )
                finding = findings.write_again(target, entry, example)
                finding.hits = max(1, len({trial for trial, _, _ in watch.hits}))
                finding.known, finding.reason = not growth, watch.entry.reason
                finding.since_baseline = growth[1] if growth else ""
                self._shown.append((watch, finding, shown[2]))
        return [finding for _, finding, _ in self._shown]

    def remark_on(self, cause: Cause) -> str:
        """What the baseline can tell about a new finding."""
        if self._accepted.judged is None:
            return f"it has no record of {self._runner.op.name}"
        revision = min((record.revision for record in self._before.cases), default=1)
        checks = [failure.later_check for t in cause.failing if (failure := t.verdict.failure(cause.aspect))]
        if checks[0] and all(check and check.value[0] > revision for check in checks):
            return f"it predates the check for {checks[0].value[1]}, so the fault may be older"
        pasts = [past for trial in set(cause.failing) if (past := self._recorded.past_of(trial))]
        passed = sum(past.has_passed(cause.failure.backward) for past in pasts)
        if passed:
            return f"{counted(passed, 'case')} that passed now {'fails' if passed == 1 else 'fail'}"
        if revision < REVISION:
            return "it predates some of today's checks and cases, so the fault may be older"
        return "" if pasts else "only cases that it did not run show this, so the fault may be older"

    def is_beyond_the_record(self, cause: Cause) -> bool:
        """Whether only the luck of a seed has shown it, while every recorded case is as it was."""
        planned = [trial for each in (cause, *cause.consequences) for trial in each.failing if trial.planned]
        return bool(planned) and all(
            trial.random and self._recorded.has_dtype(trial.dtype) and not self._recorded.past_of(trial)
            for trial in planned
        )

    def notes(self) -> Iterator[Note]:
        op = self._runner.op.name
        planned = self._search.factors[0].levels
        if any(each in self._before.dtypes and not self._recorded.has_dtype(each) for each in planned):
            yield Note(op="", kind="info", topic=BASELINE_TOPIC, text=_BY_CONDITION)
        for watch in self.known.watches.values():
            if more := [(trial, failure) for trial, failure, match in watch.hits if match is Match.MORE]:
                trial, failure = min(more, key=lambda each: each[0].features["size"])
                text = (
                    f"{watch.entry.id} may be wider than its entry says: it is taken to cover "
                    f"{counted(len({trial for trial, _ in more}), 'further case')}, such as "
                    f"{stored.call_text(trial.case)}, where {failure.summary}."
                )
                yield Note(op=op, kind="info", topic=BASELINE_TOPIC, text=text)

    def conclude(self, result: OpResult, new: Sequence[tuple[Cause, Finding]]) -> GateResult:
        """Also marks the gaps in `result` that the baseline has."""
        search, conventions = self._search, self._runner.conventions
        for gap in result.gaps:
            gap.known = gap.gap in self._before.gaps
        gate = GateResult(fixed=list(self._fixed()))
        now = losses.judged_in(search.trials, search.options, conventions, result)
        before = losses.as_far_as_tried(self._before, now, search) if search.is_cut else self._before
        gate.lost = list(losses.since(result, before, now, search.dtypes, conventions.fitting))
        if now.dtypes:
            gate.lost += losses.refused_cases(result.op, search.trials, self._recorded, self._before, now)
        if self._accepted.is_updating:
            fixed_trials = [trial for trial in search.trials if not trial.random]
            gate.judged = losses.judged_in(fixed_trials, search.fixed_options, conventions, result)
            gate.entries, owners = self._entries(new)
            if gate.judged.dtypes:
                gate.judged.cases = [record_of(self._runner.op, search, owners)]
        return gate

    def _growth(self, watch: WatchedEntry) -> tuple[tuple[Trial, Failure] | None, str] | None:
        """The smallest case whose error has grown (None for the stored one), and words for that."""
        if watch.is_unsteady:
            return None
        grown = []
        for trial, failure, match in watch.hits:
            past = self._recorded.past_of(trial) if match is Match.RECORDED else None
            if past and has_grown(before := past.failures[subject_of(failure)][1], failure.error):
                grown.append((trial, failure, before))
        case, before, now = None, watch.entry.error, watch.shown[2].error if watch.shown else 0
        if not has_grown(before, now):
            if not grown:
                return None
            trial, failure, before = min(grown, key=lambda each: each[0].features["size"])
            case, now = (trial, failure), failure.error
        others = f", and tenfold or more in {counted(len(grown), 'case')}" * (len(grown) > 1)
        return case, f"its relative error grew from {_error_text(before)} to {_error_text(now)}{others}"

    def _is_over(self, watch: WatchedEntry) -> bool:
        """Its stored case passes. A quiet run proves nothing about a flaky fault."""
        is_flaky = watch.entry.intermittent or (watch.is_unsteady and bool(watch.hits))
        return watch.cleared and watch.shown is None and not is_flaky

    def _dtypes_left(self, watch: WatchedEntry) -> list[str]:
        hit = {trial.dtype for trial, _, _ in watch.hits}
        kept = set(watch.entry.dtypes) - set(self._search.dtypes if self._is_over(watch) else ())
        return [name for name in ALL_DTYPES if name in kept | hit]

    def _brought_up_to_date(self, watch: WatchedEntry) -> Entry:
        labels = {failure.label for _, failure, _ in watch.hits} - watch.labels
        return replace(watch.entry, dtypes=self._dtypes_left(watch), also=watch.entry.also + sorted(labels))

    def _fixed(self) -> Iterator[Fixed]:
        for watch in self.known.watches.values():
            entry, left = watch.entry, self._dtypes_left(watch)
            if gone := [name for name in entry.dtypes if name not in left]:
                summary = entry.summary + f" (in {', '.join(gone)} only)" * bool(left)
                yield Fixed(id=entry.id, op=entry.op, check=entry.check, summary=summary, when=entry.when)

    def _entries(self, new: Sequence[tuple[Cause, Finding]]) -> tuple[list[Entry], Owners]:
        """As an update stores them, and which failures belong to each."""
        entries = {id_: self._brought_up_to_date(watch) for id_, watch in self.known.watches.items()}
        failing = {id_: [hit[:2] for hit in watch.hits] for id_, watch in self.known.watches.items()}
        for watch, finding, failure in self._shown:
            entries[finding.id] = replace(entry_for(finding, failure.error), unsteady=watch.entry.unsteady)
        for cause, finding in new:
            entries[finding.id] = entry_for(finding, cause.failure.error)
            failing[finding.id] = [
                (trial, failure)
                for each in (cause, *cause.consequences)
                for trial in dict.fromkeys(each.failing)
                for failure in trial.verdict.failures
                if trial.planned and failure.aspect == each.aspect and not self.known.covers(trial, failure)
            ]
        for entry in entries.values():
            if not (entry.unsteady or entry.intermittent or entry.after):
                entry.unsteady = is_unsteady(self._runner, failing[entry.id])
        owners = {(t, subject_of(f)): id_ for id_, pairs in failing.items() for t, f in pairs}
        return [entry for entry in entries.values() if entry.dtypes], owners
