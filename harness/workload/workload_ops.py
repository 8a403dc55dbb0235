"""The ops of a workload, and what the report says of its calls."""

import contextlib
import os
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from functools import cached_property

from opconform.cases.op import Op
from opconform.cases.recipe import Recipe
from opconform.cases.recorded import FAMILY
from opconform.harness.errors import UsageError
from opconform.harness.judging.verdict import Why
from opconform.harness.settings import Settings
from opconform.harness.trials.case_runner import Trial
from opconform.harness.workload import subjects
from opconform.harness.workload.form import CALL, Builder, where
from opconform.harness.workload.op import aten_op, dtype_of, why_not_judged
from opconform.harness.workload.plain_torch import PlainTorch
from opconform.harness.workload.recording import Recording
from opconform.reference.dtypes import FORMATS
from opconform.reports.record import LEFT_OUT, REFUSED, Calls, Finding, OpResult, Reason
from opconform.reports.text import listed

_OTHER_FLOATS = ("float32", "bfloat16", "float16")
_GAP = "value, recorded call"


class WorkloadOps:
    """Makes one op after another from the recording. Without one, an op serves only to replay a case."""

    def __init__(self, settings: Settings, stopped: Callable[[], bool]) -> None:
        self._settings, self._stopped = settings, stopped
        self._script = os.path.normpath(settings.workload or "")
        self._recording = Recording(settings.recording) if settings.recording else None
        self._sorted = subjects.Sorted()
        self._cleanup = contextlib.ExitStack()

    def close(self) -> None:
        self._cleanup.close()

    @cached_property
    def _plain(self) -> PlainTorch:
        return self._cleanup.enter_context(contextlib.closing(PlainTorch(self._stopped)))

    def names(self) -> list[str]:
        return sorted(self._recording.by_op) if self._recording else []

    def op(self, name: str) -> Op | None:
        """None if none of its calls can be judged."""
        recording, selected = self._recording, self._settings.dtypes
        if recording is None:
            if reason := why_not_judged(name):
                raise UsageError(f"{name} cannot be judged: {reason}")
            return aten_op(name, Builder.empty_form(), _OTHER_FLOATS, frozenset(FORMATS))
        self._sorted = subjects.sort(recording.by_op[name], recording, self._plain)
        recorded = list(dict.fromkeys(dtype_of(each.recorded) for each in self._sorted.subjects))
        if not recorded:
            return None
        others = (*_OTHER_FLOATS, *(each for each in selected if each in FORMATS))
        dtypes = list(dict.fromkeys([*recorded, *others * bool(FORMATS.keys() & recorded)]))
        form = Builder(self._sorted.subjects, recording, self._plain).form(self._script, selected)
        return aten_op(name, form, dtypes, frozenset(recorded))

    def _trials(self, named: Sequence[tuple[str, Trial]]) -> Iterator[tuple[subjects.Subject, Trial]]:
        for _, trial in named:
            assert isinstance(trial.source, Recipe)
            yield self._sorted.subjects[trial.source.choices[CALL]], trial

    def locate(self, finding: Finding, named: Sequence[tuple[str, Trial]]) -> None:
        """Adds the lines whose calls fail so; or if only calls around them do, all the lines of its op."""
        failing = [
            subject.recorded
            for subject, trial in self._trials(named)
            if any(failure.check == finding.check for failure in trial.verdict.failures)
        ]
        calls = failing or [each.recorded for each in self._sorted.subjects]
        places = listed(dict.fromkeys(where(call, self._script) for call in calls), 2)
        remark = f"called by {places}" + ", whose own calls do not show it" * (not failing)
        finding.summary += f"; {remark}"
        first, second, rest = finding.script.split("\n", 2)
        comment = f"# {finding.op} is {remark}".encode("unicode_escape").decode()
        finding.script = "\n".join([first, second, comment, rest])

    def account(self, name: str, result: OpResult | None, named: Sequence[tuple[str, Trial]]) -> OpResult:
        """Adds what became of the recorded calls of the latest op. `result` is None if it had no case."""
        assert self._recording is not None
        result = result or OpResult(op=name, family=FAMILY, status="unsupported")
        calls, tried = self._recording.by_op[name], dict(self._trials(named))
        reasons = {id(call): omission.reason for call, omission in self._sorted.omitted}
        is_refused = False
        for subject in self._sorted.subjects:
            trial = tried.get(subject)
            excuse = trial and trial.verdict.excuse(backward=False)
            if trial is None or (excuse and not trial.verdict.failures):
                reasons.setdefault(id(subject.recorded), excuse.text if excuse else "it was not run")
                is_refused |= bool(excuse and excuse.why not in (Why.UNDECIDED, Why.UNDEFINED))
        by_rows = {id(each.recorded) for each in self._sorted.subjects if each.extreme} - set(reasons)
        result.calls = Calls(
            len(calls), len(calls) - len(reasons), len(by_rows), dict(Counter(reasons.values()))
        )
        if is_refused and result.values and not result.gaps:  # even a whole dtype, if the script uses it
            for reason in result.values.reasons:
                reason.gap = _GAP * (reason.outcome == REFUSED)
            result.status = "partial" if result.status == "pass" and result.gaps else result.status
        omitted = Counter(omission for _, omission in self._sorted.omitted)
        if surplus := self._recording.surplus.get(name):
            omitted[subjects.Omission(f"calls after the first {len(calls)} distinct ones", True)] = surplus
        for (text, is_gap), count in omitted.items():
            result.leave_out(Reason(LEFT_OUT, count, text, gap=_GAP * is_gap))
            result.unsupported |= {text: count} if result.status == "unsupported" else {}
        return result
