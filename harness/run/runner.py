"""A whole run: from settings to a report."""

import contextlib
import datetime
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path

import opconform
from opconform.cases.catalogue import CATALOGUE, FAMILIES
from opconform.cases.signature import FAMILY
from opconform.harness.errors import Interrupted, UsageError
from opconform.harness.explain.groups import in_groups
from opconform.harness.gate import baseline as baselines
from opconform.harness.gate import opening, update
from opconform.harness.run import jobs
from opconform.harness.run.cluster import offered_on_cluster, on_cluster
from opconform.harness.run.unit import OpChecker, UnitResult, not_run
from opconform.harness.settings import Settings
from opconform.reports.files import FileError
from opconform.reports.record import FORMAT, Gate, Note, OpResult, Report, Run
from opconform.reports.text import counted

_MOST_PROBLEMS = 3
_MOST_SILENT_OPS = 3  # on which every call died or hung, before the run gives up


def unjudged_problems(report: Report) -> list[str]:
    """A run that judged nothing, or not an op that was asked for by name, is no pass."""
    ops, asked_for, is_shard = report.ops, report.run.selected_ops, report.run.shard is not None

    def why(result: OpResult) -> str:
        if result.status == "not-run":
            return "it is not defined for the chosen dtypes"
        return (
            "the target does not have it"
            if result.status == "absent"
            else next(iter(result.unsupported), "the references decide no case")
        )

    def is_unjudged(result: OpResult) -> bool:
        return result.status not in ("pass", "partial", "fail")

    def is_wanted(result: OpResult) -> bool:
        return result.op in asked_for or (result.family == FAMILY and result.status == "unsupported")

    problems = [f"{r.op} was never judged: {why(r)}." for r in ops if is_wanted(r) and is_unjudged(r)]
    if not problems and not is_shard and all(map(is_unjudged, ops)):
        telling = min(ops, key=lambda result: result.status == "absent")
        problems.append(f"Nothing was judged. {telling.op}, for one: {why(telling)}.")
    return problems


def unjudged_dtypes(report: Report) -> list[str]:
    """Those that were asked for by name. Only a whole run can tell."""
    if report.run.problems or report.run.shard or not report.run.complete:
        return []
    problems = []
    for dtype in report.run.selected_dtypes:
        having = [result for result in report.ops if dtype in result.counts]
        if not any(
            counts.judged
            for result in having
            for name, counts in result.counts[dtype].items()
            if name != "accepts"
        ):
            reasons = (f"{result.op}: {reason}" for result in having for reason in result.unsupported)
            why = next(reasons, "none of the ops is defined for it")
            problems.append(f"No op was judged in {dtype} ({why}).")
    return problems


def distinct(notes: Iterable[Note]) -> list[Note]:
    """Every unit brings the notes about the whole run."""
    return list({(note.op, note.topic, note.text): note for note in notes}.values())


def _first_few(problems: list[str]) -> list[str]:
    """What keeps one op from running usually keeps them all."""
    rest = len(problems) - _MOST_PROBLEMS
    return problems[:_MOST_PROBLEMS] + [f"The like goes for {counted(rest, 'more op')}."] * (rest > 0)


def assemble(
    settings: Settings, names: Sequence[str], units: Sequence[UnitResult], problems: list[str]
) -> Report:
    by_name = {unit.result.op: unit for unit in units}
    ordered = [by_name[name] for name in names if name in by_name]
    ops = [by_name[name].result if name in by_name else not_run(name) for name in names]
    complete = len(ordered) == len(names) and all(unit.complete for unit in ordered)
    run = Run(
        target=settings.target,
        name=ordered[0].name if ordered else "",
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
        strict=settings.strict,
        fail_on=settings.fail_on,
        higher_order=settings.higher_order,
        huge=settings.huge,
        max_cases=settings.max_cases,
        problems=problems + _first_few([problem for unit in ordered for problem in unit.problems]),
    )
    findings = [finding for unit in ordered for finding in unit.findings]
    report = Report(
        format=FORMAT,
        run=run,
        ops=ops,
        findings=in_groups(findings, {result.op: result.family for result in ops}),
        notes=distinct(n for u in ordered for n in u.notes),
    )
    run.problems += unjudged_problems(report) if complete else []
    return report


def gate_of(path: Path, units: Sequence[UnitResult]) -> Gate:
    results = [unit.gate for unit in sorted(units, key=lambda unit: unit.result.op) if unit.gate]
    return Gate(
        baseline=str(path),
        fixed=sorted((each for result in results for each in result.fixed), key=lambda each: each.id),
        lost=[sentence for result in results for sentence in result.lost],
    )


def _start(
    settings: Settings,
    baseline: baselines.Baseline | None,
    is_updating: bool,
    job_count: int,
    cluster: str | None,
    stop: jobs.StopFlag,
) -> tuple[list[str], list[str], jobs.Results]:
    """The ops of this run, those of them that the target may have, and their results to come."""
    with contextlib.ExitStack() as cleanup:
        loaded, offered = None, dict.fromkeys(CATALOGUE, False)
        try:
            if settings.may_select_declared and cluster is not None:
                offered = offered_on_cluster(settings, cluster, stop)
            elif settings.may_select_declared:
                loaded = cleanup.enter_context(contextlib.closing(OpChecker(settings, stop.is_set)))
                offered = loaded.offered()
        except Interrupted:
            offered = {each: each not in CATALOGUE for each in settings.ops if each not in FAMILIES}
        # An op that has gone since the baseline must fail, not vanish.
        names = settings.shard_ops({*filter(offered.get, offered), *baselines.declared_in(baseline)})
        is_gated = baseline is not None or is_updating
        work = [(name, opening.accepted(baseline, name, is_updating) if is_gated else None) for name in names]
        awaited = [name for name in names if name in offered]
        job_count = min(job_count, len(awaited))
        if cluster is not None:
            return names, awaited, on_cluster(settings, work, cluster, stop)
        if job_count > 1:
            return names, awaited, jobs.in_processes(settings, work, job_count, stop)
        cleanup.pop_all()
        return names, awaited, jobs.in_this_process(settings, work, stop, loaded)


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
    baseline = opening.open_baseline(baseline_path, settings, update_baseline) if baseline_path else None
    names, awaited, results = _start(
        settings, baseline, update_baseline and bool(baseline_path), job_count, cluster, stop
    )
    on_start(len(awaited))
    units: list[UnitResult] = []
    problems: list[str] = []
    try:
        with contextlib.closing(results):
            for unit in results:
                if baseline and baseline_path:
                    opening.require_same(baseline_path, "mode", baseline.mode, unit.mode)
                units.append(unit)
                if unit.result.op in awaited:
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
    for result in report.ops:  # the run may have ended before it got to them
        result.status = result.status if result.op in awaited else "absent"
    report.run.started = started.isoformat(timespec="seconds")
    report.run.seconds = round(time.monotonic() - clock, 1)
    if baseline_path is not None:
        report.gate = gate_of(baseline_path, units)
    if update_baseline or not (report.gate and report.gate.lost):
        report.run.problems += unjudged_dtypes(report)
    if baseline_path and report.gate and update_baseline and report.run.complete and not report.run.problems:
        try:
            results_by_op = {unit.result.op: unit.gate for unit in units if unit.gate}
            update.update(baseline_path, baseline, report.run, results_by_op)
            report.gate.updated = True
        except (UsageError, FileError) as error:
            report.run.problems.append(f"The baseline was not updated: {error}")
    return report
