"""What a run has judged of one op, and what the baseline's run judged that this one does not."""

from collections import Counter
from collections.abc import Collection, Iterator, Mapping, Sequence

from msgspec.structs import replace

from opconform.harness.explain.contrast import when_of
from opconform.harness.gate.baseline import Judged
from opconform.harness.gate.recorded import RecordedCases
from opconform.harness.judging.checks import NO_AUTODIFF
from opconform.harness.judging.conventions import ConventionTracker
from opconform.harness.search.account import is_refused
from opconform.harness.search.op_search import OpSearch
from opconform.harness.trials.case_runner import Trial
from opconform.reference.dtypes import ALL_DTYPES
from opconform.reports.record import OpResult
from opconform.reports.text import counted, reason_text, when_text


def judged_in(
    trials: Sequence[Trial], options: Collection[str], conventions: ConventionTracker, result: OpResult
) -> Judged:
    def dtypes(*checks: str) -> list[str]:
        found = {
            trial.dtype
            for trial in trials
            if result.cases and any(trial.verdict.outcomes.get(check) in ("pass", "fail") for check in checks)
        }
        return [name for name in ALL_DTYPES if name in found]

    return Judged(
        # A valid call that raises is judged too: it is a finding, not a loss of coverage.
        dtypes("value", "shape", "dtype", "raises", "crash", "timeout"),
        dtypes("gradient"),
        sorted(options),
        {note.topic: note.choice for note in conventions.notes()},
        {gap.gap: reason_text(gap) for gap in reversed(result.gaps)},
    )


def as_far_as_tried(before: Judged, now: Judged, search: OpSearch) -> Judged:
    """What a search that was cut short has not got to is not lost."""
    refused = [trial for trial in search.trials if trial.verdict.unsupported]
    dtypes = {trial.dtype for trial in refused if is_refused(trial, False)}
    gradients = {trial.dtype for trial in refused if is_refused(trial, True)}
    gradients |= {trial.dtype for trial in search.trials if trial.verdict.no_gradient is NO_AUTODIFF}
    return replace(
        before,
        dtypes=[name for name in before.dtypes if name in (*now.dtypes, *dtypes)],
        gradients=[name for name in before.gradients if name in gradients],
        options=[name for name in before.options if name in search.refused_options],
        conventions={topic: each for topic, each in before.conventions.items() if topic in now.conventions},
    )


def since(
    result: OpResult, before: Judged, now: Judged, selected: Sequence[str], fitting: Mapping[str, list[str]]
) -> Iterator[str]:
    """`fitting` has the outcomes of each convention that the fixed cases leave open."""
    op, dtypes = result.op, [name for name in before.dtypes if name in selected]
    if dtypes and not now.dtypes:
        yield f"{op} was judged and is now {result.status}."
        return
    if lost := [name for name in dtypes if name not in now.dtypes]:
        yield f"{op} is no longer judged in {', '.join(lost)}."
    if lost := [name for name in before.gradients if name in now.dtypes and name not in now.gradients]:
        yield f"{op}'s gradient is no longer judged in {', '.join(lost)}."
    gone = [name for name in before.options if name not in now.options]
    if dtypes != before.dtypes:  # an option, or a value of one, may be for the other dtypes only
        gone = [n for n in gone if "=" not in n and (n in result.missing_options or not before.cases)]
    # A value, as in "reduction=none", is worth naming only if its option remains.
    lost = [name for name in gone if "=" not in name or name.partition("=")[0] not in gone]
    if dtypes and lost:
        yield f"{op} is no longer judged with {', '.join(lost)}."
    for topic, choice in before.conventions.items():
        # Some conventions only arise in some dtypes, so a run of fewer may not meet them.
        current = now.conventions.get(topic, "not judged" if dtypes == before.dtypes else choice)
        if current != choice and choice not in fitting.get(topic, ()):
            yield f"{op} changed a convention, {topic}: it was {choice!r} and is {current!r}."


def refused_cases(
    op: str, trials: Sequence[Trial], recorded: RecordedCases, before: Judged, now: Judged
) -> Iterator[str]:
    """Those that passed. `since` tells of a whole dtype, option or gradient."""
    for backward, dtypes in ((False, now.dtypes), (True, now.gradients)):
        passed = [
            trial
            for trial in trials
            if trial.outline.is_valid
            and trial.dtype in dtypes
            and (past := recorded.past_of(trial))
            and past.has_passed(backward)
            and not (backward and is_refused(trial, False))
        ]
        excuses = {trial: trial.verdict.excuse(backward) for trial in passed if is_refused(trial, backward)}
        texts = {
            t: excuse.text for t, excuse in excuses.items() if excuse and excuse.topic not in before.options
        }
        if texts:
            when = when_of(list(texts), [trial for trial in passed if trial not in excuses])
            text = Counter(texts.values()).most_common(1)[0][0]
            subject = f"{op}'s gradient" if backward else op
            yield (
                f"{subject} is no longer judged in {counted(len(texts), 'case')} that passed"
                f"{', ' + when_text(when) if when else ''} ({text})."
            )
