"""Holds a run to a baseline, and brings a baseline up to date."""

import os
from collections.abc import Iterator
from pathlib import Path

from opconform.cases.declaration import FAMILY
from opconform.harness import baseline as baselines
from opconform.harness.baseline import Baseline, Entry, Judged
from opconform.harness.errors import UsageError
from opconform.harness.settings import Settings
from opconform.reference.dtypes import ALL_DTYPES
from opconform.reports.record import Note, OpResult, Report


def target_name(target: str) -> str:
    """A target file is the same target from any folder, and as a module."""
    return Path(target).name if os.path.isfile(target) else target


def open_baseline(path: Path, settings: Settings, updating: bool) -> Baseline | None:
    """None if there is none yet and this run will write it."""
    if updating and settings.shard:
        raise UsageError("a shard never updates the baseline; update it from a whole run")
    if not path.exists():
        if updating:
            return None
        raise UsageError(f"{path}: no such baseline; add --update-baseline to record one")
    baseline = baselines.read(path)
    wanted = {"target": target_name(settings.target), "device": settings.device, "follow": settings.follow}
    for setting, value in (wanted | {"mode": settings.mode or baseline.mode}).items():
        require_same(path, setting, getattr(baseline, setting), value)
    return baseline


def entries_of(baseline: Baseline | None, op: str) -> list[Entry]:
    return [entry for entry in baseline.findings if entry.op == op] if baseline else []


def require_same(path: Path, setting: str, recorded: str | None, actual: str | None) -> None:
    if recorded != actual:
        raise UsageError(f"{path} was made for {setting} {recorded!r}, and this run has {actual!r}")


def judged_in(result: OpResult, notes: list[Note]) -> Judged:
    def dtypes(*checks: str) -> list[str]:
        counts = result.counts
        return [d for d in counts if any(c in counts[d] and counts[d][c].judged for c in checks)]

    # A valid call that raises is judged too: it is a finding, not a loss of coverage.
    failing = [
        d
        for d, c in result.counts.items()
        if any(c[k].failed for k in ("raises", "crash", "timeout") if k in c)
    ]
    conventions = {
        note.topic: note.choice for note in notes if note.op == result.op and note.kind == "convention"
    }
    judged = [name for name in ALL_DTYPES if name in (*dtypes("value", "shape", "dtype"), *failing)]
    return Judged(judged, dtypes("gradient"), result.options, conventions)


def losses(op: str, before: Judged, now: Judged, status: str, selected: tuple[str, ...]) -> Iterator[str]:
    dtypes = [name for name in before.dtypes if name in (selected or ALL_DTYPES)]
    if dtypes and not now.dtypes:
        yield f"{op} was judged and is now {status}."
        return
    if lost := [name for name in dtypes if name not in now.dtypes]:
        yield f"{op} is no longer judged in {', '.join(lost)}."
    if lost := [name for name in before.gradients if name in now.dtypes and name not in now.gradients]:
        yield f"{op}'s gradient is no longer judged in {', '.join(lost)}."
    gone = [name for name in before.options if name not in now.options]
    # A value, as in "reduction=none", is worth naming only if its option remains, and in all its dtypes.
    lost = [n for n in gone if "=" not in n or (n.partition("=")[0] not in gone and dtypes == before.dtypes)]
    if dtypes and lost:
        yield f"{op} is no longer judged with {', '.join(lost)}."
    for topic, choice in before.conventions.items():
        # Some conventions only arise in some dtypes, so a run of fewer may not meet them.
        current = now.conventions.get(topic, choice if selected else "not judged")
        if current != choice:
            yield f"{op} changed a convention, {topic}: it was {choice!r} and is {current!r}."


def lost_since(baseline: Baseline, report: Report) -> list[str]:
    selected = tuple(report.run.selected_dtypes)
    return [
        sentence
        for result in report.ops
        if result.op in baseline.judged and (report.run.complete or result.status != "not-run")
        for sentence in losses(
            result.op, baseline.judged[result.op], judged_in(result, report.notes), result.status, selected
        )
    ]


def updated(baseline: Baseline | None, report: Report) -> Baseline:
    """Keeps whatever this run did not look at."""
    run = report.run
    fixed = {each.id for each in report.gate.fixed} if report.gate else set()
    gone = {each.op for each in report.ops if each.family == FAMILY and each.status == "absent"}
    entries = [e for e in baseline.findings if e.id not in fixed and e.op not in gone] if baseline else []
    entries += [baselines.entry_for(finding) for finding in report.findings if not finding.known]
    judged = dict(baseline.judged) if baseline else {}
    for result in report.ops:
        now, before = judged_in(result, report.notes), judged.pop(result.op, Judged())
        if run.selected_dtypes:
            now = _merged(before, now, run.selected_dtypes)
        if now.dtypes:
            judged[result.op] = now
    return Baseline(
        format=baselines.FORMAT,
        target=target_name(run.target),
        device=run.device,
        mode=run.mode,
        follow=run.follow,
        findings=entries,
        judged=judged,
    )


def _merged(before: Judged, now: Judged, selected: list[str]) -> Judged:
    def dtypes(old: list[str], new: list[str]) -> list[str]:
        return [name for name in ALL_DTYPES if name in (new if name in selected else old)]

    return Judged(
        dtypes(before.dtypes, now.dtypes),
        dtypes(before.gradients, now.gradients),
        now.options if now.dtypes else before.options,
        dict(sorted((before.conventions | now.conventions).items())),
    )
