"""`opconform run`: progress, signals, and where the results go."""

import contextlib
import os
import re
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TextColumn, TimeElapsedColumn
from rich.text import Text

from opconform.harness import config
from opconform.harness.cli import signals
from opconform.harness.errors import UsageError
from opconform.harness.run import jobs, runner, trust
from opconform.harness.run.unit import UnitResult
from opconform.reports import github
from opconform.reports.files import write_reports
from opconform.reports.record import Report
from opconform.reports.terminal import print_summary
from opconform.reports.text import counted, log_line


def publish(report: Report, out: Path) -> None:
    try:
        write_reports(report, out)
    finally:
        print_summary(report, Console(), out)
    if os.environ.get("GITHUB_ACTIONS") == "true":
        for line in github.annotations(report):
            print(line)
        if summary := os.environ.get("GITHUB_STEP_SUMMARY"):
            github.append_step_summary(report, Path(summary))


def _early_lines(unit: UnitResult) -> list[str]:
    """A whole framework takes many minutes, and its first faults are found in seconds."""
    return [
        log_line(f"  found ({each.severity}): {each.call}: {each.summary}")
        for each in unit.findings
        if not each.known
    ]


@contextlib.contextmanager
def _progress() -> Iterator[tuple[Callable[[int], None], Callable[[UnitResult], None]]]:
    """What to call with the number of ops, and then with each result."""
    done = total = 0

    def count(op_count: int) -> None:
        nonlocal total
        total = op_count

    def log(unit: UnitResult) -> None:
        nonlocal done
        done, result = done + 1, unit.result
        if result.status != "absent":
            print(
                f"[{done}/{total}] {result.op}: {result.status}, {counted(result.cases, 'case')}",
                *_early_lines(unit),
                sep="\n",
                file=sys.stderr,
            )

    console = Console(stderr=True)
    if not console.is_terminal or console.is_dumb_terminal:
        yield count, log
        return
    columns = (BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), TextColumn("{task.description}"))
    # No refresh thread: the jobs are forked from this process.
    with Progress(*columns, console=console, transient=True, auto_refresh=False) as bar:
        task = bar.add_task("loading the target", total=None)
        bar.refresh()

        def advance(unit: UnitResult) -> None:
            for line in _early_lines(unit):
                console.print(Text(line), no_wrap=True, overflow="ellipsis")
            bar.update(task, advance=1, description=f"{unit.result.op}: {unit.result.status}", refresh=True)

        yield (lambda op_count: bar.update(task, total=op_count, refresh=True)), advance


def _shard(text: str | None) -> tuple[int, int] | None:
    if text is None:
        return None
    match = re.fullmatch(r"(\d{1,6})/(\d{1,6})", text.strip())
    if not match or not 1 <= int(match[1]) <= int(match[2]):
        raise UsageError(f"--shard {text}: expected I/N with I from 1 to N, such as 1/4")
    return int(match[1]), int(match[2])


def _require_writable(folder: Path) -> None:
    """Before the run rather than after it, and without making the folder."""
    existing = next(each for each in (folder, *folder.absolute().parents) if each.exists())
    try:
        tempfile.TemporaryFile(dir=existing).close()
    except OSError as error:
        raise UsageError(f"cannot write to {folder}: {error.strerror}") from None


def run_command(flags: dict[str, Any]) -> int:
    given = config.read(Path.cwd()) | {
        name: value for name, value in flags.items() if value not in (None, [])
    }
    out = Path(given.get("out", config.DEFAULT_OUT))
    baseline = Path(given["baseline"]) if "baseline" in given else None
    update, cluster = given["update_baseline"], given.get("cluster")
    settings = config.settings_from(given | {"shard": _shard(given.get("shard")), "out": str(out)})
    # Under --huge, one job takes most of the memory.
    job_count = (
        given["jobs"] if "jobs" in given else 1 if settings.huge else jobs.default_jobs(settings.device)
    )
    if job_count < 1:
        raise UsageError("jobs must be at least 1")
    if update and baseline is None:
        raise UsageError("--update-baseline needs --baseline FILE")
    for folder in [out] + ([baseline.parent] if baseline and update else []):
        _require_writable(folder)
    stop = jobs.StopFlag()
    signals.wind_down(stop.set)
    with _progress() as (on_start, on_result):
        report = runner.run(
            settings,
            job_count=job_count,
            cluster=cluster,
            baseline_path=baseline,
            update_baseline=update,
            stop=stop,
            on_start=on_start,
            on_result=on_result,
        )
    trust.remember(settings)
    publish(report, out)
    return report.exit_status
