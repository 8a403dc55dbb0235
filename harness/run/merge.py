"""Puts the shards of one run together."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from opconform.cases.catalogue import CATALOGUE
from opconform.harness.errors import UsageError
from opconform.harness.explain.groups import in_groups
from opconform.harness.run.runner import distinct, unjudged_dtypes, unjudged_problems
from opconform.reports.files import read_report
from opconform.reports.record import FORMAT, Gate, Report

_SHARED = (
    "target",
    "device",
    "seed",
    "examples",
    "follow",
    "selected_ops",
    "selected_dtypes",
    "strict",
    "fail_on",
    "higher_order",
    "huge",
    "max_cases",
    "workload",
    "opconform",
)
_SHARED_IF_RUN = ("versions", "mode")  # an empty shard never loads the target


def _check_fit(shards: list[tuple[Path, Report]]) -> None:
    for path, report in shards:
        if report.run.shard is None:
            raise UsageError(f"{path} is not a shard; it was made without --shard")
    for names, group in (
        (_SHARED, shards),
        (_SHARED_IF_RUN, [each for each in shards if each[1].run.versions]),
    ):
        for path, report in group[1:]:
            for name in names:
                first, other = getattr(group[0][1].run, name), getattr(report.run, name)
                if first != other:
                    raise UsageError(f"{path} has {name} {other!r}, but {group[0][0]} has {first!r}")
    if len({report.gate is None for _, report in shards}) > 1:
        raise UsageError("some shards were run with a baseline and some without")
    places = [report.run.shard for _, report in shards if report.run.shard]
    count = places[0][1]
    if any(total != count for _, total in places):
        raise UsageError(f"the shards are from different splits: {', '.join(f'{i}/{n}' for i, n in places)}")
    for index in range(1, min(count, len(places) + 1) + 1):
        if (given := places.count((index, count))) != 1:
            raise UsageError(f"shard {index}/{count} is {'given more than once' if given else 'missing'}")


def merge(paths: Sequence[Path]) -> Report:
    shards = [(path, read_report(path)) for path in paths]
    _check_fit(shards)
    reports = [report for _, report in shards]
    order = {name: place for place, name in enumerate(CATALOGUE)}

    def gathered(field: str) -> list:  # type: ignore[type-arg]
        items = [item for report in reports for item in getattr(report, field)]
        return sorted(items, key=lambda item: (order.get(item.op, len(order)), item.op))

    ops, runs = gathered("ops"), [report.run for report in reports]
    complete = all(run.complete for run in runs)
    problems = [problem for run in runs for problem in run.problems]
    run = replace(
        max(runs, key=lambda each: len(each.versions)),
        shard=None,
        complete=complete,
        started=min(run.started for run in runs),
        seconds=max(run.seconds for run in runs),
        problems=list(dict.fromkeys(problems)),
    )
    findings = in_groups(gathered("findings"), {result.op: result.family for result in ops})
    merged = Report(format=FORMAT, run=run, ops=ops, findings=findings, notes=distinct(gathered("notes")))
    if gates := [report.gate for report in reports if report.gate]:
        fixed = sorted((each for gate in gates for each in gate.fixed), key=lambda each: each.id)
        merged.gate = Gate(
            baseline=gates[0].baseline, fixed=fixed, lost=sorted(s for g in gates for s in g.lost)
        )
    run.problems += [each for each in unjudged_problems(merged) if complete and each not in problems]
    run.problems += [] if merged.gate and merged.gate.lost else unjudged_dtypes(merged)
    return merged
