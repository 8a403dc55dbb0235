"""A whole run: from settings to a report."""

import contextlib
import datetime
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import opconform
from opconform.cases.catalogue import CATALOGUE, FAMILIES
from opconform.cases.declaration import FAMILY
from opconform.harness import baseline as baselines
from opconform.harness import gate, jobs
from opconform.harness.cluster import offered_on_cluster, on_cluster
from opconform.harness.errors import Interrupted, UsageError
from opconform.harness.settings import Settings
from opconform.harness.unit import Checker, UnitResult, not_run
from opconform.reports.record import FORMAT, Gate, Note, OpResult, Report, Run

_MOST_SILENT_OPS = 3  # on which every call died or hung, before the run gives up


def unjudged_problems(ops: Sequence[OpResult], asked_for: Sequence[str], is_shard: bool = False) -> list[str]:
    """A run that judged nothing, or not an op that was asked for by name, must not look like a pass."""

    def why(result: OpResult) -> str:
        if result.status == "not-run":
            return "it is not defined for the chosen dtypes"
        return (
            "the target does not have it"
            if result.status == "absent"
            else next(iter(result.unsupported), "the references decide no case")
        )

    def is_unjudged(result: OpResult) -> bool:
        return result.status not in ("pass", "fail")

    def is_wanted(result: OpResult) -> bool:
        return result.op in asked_for or (result.family == FAMILY and result.status == "unsupported")

    problems = [f"{r.op} was never judged: {why(r)}." for r in ops if is_wanted(r) and is_unjudged(r)]
    if not problems and not is_shard and all(map(is_unjudged, ops)):
        telling = min(ops, key=lambda result: result.status == "absent")
        problems.append(f"Nothing was judged. {telling.op}, for one: {why(telling)}.")
    return problems


def distinct(notes: Iterable[Note]) -> list[Note]:
    """Every unit brings the notes about the whole run."""
    return list({(note.op, note.topic, note.text): note for note in notes}.values())


def assemble(
    settings: Settings, names: Sequence[str], units: Sequence[UnitResult], problems: list[str]
) -> Report:
    by_name = {unit.result.op: unit for unit in units}
    ordered = [by_name[name] for name in names if name in by_name]
    ops = [by_name[name].result if name in by_name else not_run(name) for name in names]
    complete = len(ordered) == len(names) and all(unit.complete for unit in ordered)
    run = Run(
        target=settings.target,
        versions=ordered[0].versions if ordered else {},
        device=settings.device,
        mode=ordered[0].mode if ordered else settings.mode or "eager",
        seed=settings.seed,
        complete=complete,
        examples=settings.examples,
        timeout=settings.timeout,
        follow=settings.follow,
        python=settings.python,
        selected_ops=list(settings.ops),
        selected_dtypes=list(settings.dtypes),
        shard=settings.shard,
        opconform=opconform.__version__,
        problems=problems + (unjudged_problems(ops, settings.ops, bool(settings.shard)) if complete else []),
    )
    findings = [finding for unit in ordered for finding in unit.findings]
    return Report(
        format=FORMAT,
        run=run,
        ops=ops,
        findings=findings,
        notes=distinct(n for u in ordered for n in u.notes),
    )


def _start(
    settings: Settings,
    baseline: baselines.Baseline | None,
    job_count: int,
    cluster: str | None,
    stop: jobs.StopFlag,
) -> tuple[list[str], jobs.Results]:
    """The ops of this run, and their results to come."""
    with contextlib.ExitStack() as cleanup:
        loaded, offered = None, list(CATALOGUE)
        try:
            if settings.may_select_declared and cluster is not None:
                offered = offered_on_cluster(settings, cluster, stop)
            elif settings.may_select_declared:
                loaded = cleanup.enter_context(contextlib.closing(Checker(settings, stop.is_set)))
                offered = loaded.offered()
        except Interrupted:
            offered = [pattern for pattern in settings.ops if pattern not in FAMILIES]
        # An op that has gone since the baseline must fail, not vanish.
        names = settings.shard_ops({*offered, *baselines.declared_in(baseline)} - set(CATALOGUE))
        work = [(name, gate.entries_of(baseline, name)) for name in names]
        job_count = min(job_count, len(set(names) & set(offered)))
        if cluster is not None:
            return names, on_cluster(settings, work, cluster, stop)
        if job_count > 1:
            return names, jobs.in_processes(settings, work, job_count, stop)
        cleanup.pop_all()
        return names, jobs.in_this_process(settings, work, stop, loaded)


def run(
    settings: Settings,
    *,
    job_count: int = 1,
    cluster: str | None = None,
    baseline_path: Path | None = None,
    update_baseline: bool = False,
    stop: jobs.StopFlag | None = None,
    on_start: Callable[[int], None] = lambda op_count: None,
    on_result: Callable[[UnitResult], None] = lambda unit: None,
) -> Report:
    """Raises UsageError if the run cannot begin. What goes wrong later is in the report's problems."""
    started, clock = datetime.datetime.now(datetime.UTC), time.monotonic()
    stop = stop or jobs.StopFlag()
    baseline = gate.open_baseline(baseline_path, settings, update_baseline) if baseline_path else None
    names, results = _start(settings, baseline, job_count, cluster, stop)
    on_start(len(names))
    units: list[UnitResult] = []
    problems: list[str] = []
    try:
        with contextlib.closing(results):
            for unit in results:
                if baseline and baseline_path:
                    gate.require_same(baseline_path, "mode", baseline.mode, unit.mode)
                units.append(unit)
                on_result(unit)
                tried = [each.never_answered for each in units if each.result.cases]
                if (
                    len(tried) == _MOST_SILENT_OPS
                    and all(tried)
                    and len(units) < len(names)
                    and not stop.is_set()
                ):
                    problems.append(
                        f"Every call of the first {len(tried)} ops crashed or hung, so the run gave up."
                    )
                    stop.set()
    except Exception as error:
        if not units:
            raise
        problems.append(str(error) if isinstance(error, UsageError) else f"Internal error: {error!r}")
    report = assemble(settings, names, units, problems)
    report.run.started = started.isoformat(timespec="seconds")
    report.run.seconds = round(time.monotonic() - clock, 1)
    if baseline_path is not None:
        fixed = [each for unit in units if unit.complete for each in unit.fixed]
        report.gate = Gate(baseline=str(baseline_path), fixed=sorted(fixed, key=lambda each: each.id))
        report.gate.lost = gate.lost_since(baseline, report) if baseline else []
        if update_baseline and report.run.complete and not report.run.problems:
            baselines.write(baseline_path, gate.updated(baseline, report))
            report.gate.updated = True
    return report
