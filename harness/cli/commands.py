"""The commands and their flags. Each imports what it needs, so that the light ones start at once."""

import json
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import opconform
from opconform.harness import config
from opconform.harness.cli import signals
from opconform.reports.files import read_report, remove_reports, report_file
from opconform.reports.text import log_line

app = typer.Typer(
    help="Checks tensor operators for shape (0-D or [1]), dtype, values and gradients.",
    add_completion=False,
    no_args_is_help=True,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
)

Reports = Annotated[list[Path], Argument(metavar="REPORT...", help="report.json files, or their folders.")]
Out = Annotated[Path, Option(metavar="DIR", help="Where to write.")]
Python = Annotated[
    str | None, Option(metavar="PATH", help="The target's interpreter or virtual environment.")
]


def _print_version(asked: bool) -> None:
    if asked:
        print(f"opconform {opconform.__version__}")
        raise typer.Exit


@app.callback()
def _options(
    context: typer.Context,
    version: Annotated[bool, Option("--version", callback=_print_version, help="Show the version.")] = False,
) -> None:
    # These two first remove the earlier reports, which not even an early Ctrl-C may leave behind.
    if context.invoked_subcommand not in ("run", "merge"):
        signals.release()


@app.command()
def run(
    context: typer.Context,
    target: Annotated[
        str | None,
        Argument(
            help="ops (default), torch, numpy, jax, paddle, mlx, tinygrad, onnxruntime, "
            "array-api:MODULE or a file."
        ),
    ] = None,
    op: Annotated[list[str] | None, Option(metavar="GLOB", help="An op, glob or family. Repeatable.")] = None,
    dtype: Annotated[list[str] | None, Option(metavar="NAME", help="Only this dtype. Repeatable.")] = None,
    device: Annotated[str | None, Option(metavar="NAME", help="cpu (the default), cuda, ...")] = None,
    mode: Annotated[
        str | None,
        Option(
            metavar="NAME",
            help="eager, compile, dynamic (torch), jit (JAX), static, onednn (Paddle), decomposed (both).",
        ),
    ] = None,
    python: Python = None,
    examples: Annotated[int | None, Option(metavar="N", help="Random cases per op. Default: 200.")] = None,
    seed: Annotated[int | None, Option(metavar="N", help="Default: 0.")] = None,
    jobs: Annotated[int | None, Option(metavar="N", help="Ops checked at once. Default: as fit.")] = None,
    timeout: Annotated[float | None, Option(metavar="SECONDS", help="For one call. Default: 20.")] = None,
    out: Annotated[str | None, Option(metavar="DIR", help="Default: opconform-report.")] = None,
    follow: Annotated[str | None, Option(metavar="numpy|torch", help="Require its conventions.")] = None,
    baseline: Annotated[str | None, Option(metavar="FILE", help="Fail only on what is new.")] = None,
    update_baseline: Annotated[bool, Option("--update-baseline", help="Record this run in it.")] = False,
    strict: Annotated[
        bool | None, Option("--strict/--no-strict", help="Exit 1 on PARTIAL too.", show_default=False)
    ] = None,
    fail_on: Annotated[
        str | None, Option(metavar="high|medium|low", help="The least severity that fails. Default: low.")
    ] = None,
    higher_order: Annotated[
        bool | None,
        Option(
            "--higher-order/--no-higher-order",
            help="Also second derivatives and forward mode.",
            show_default=False,
        ),
    ] = None,
    huge: Annotated[
        bool | None,
        Option("--huge/--no-huge", help="Also inputs past 2^24 and 2^31 elements.", show_default=False),
    ] = None,
    max_cases: Annotated[
        int | None, Option(metavar="N", help="At most N cases an op, the most telling first.")
    ] = None,
    workload: Annotated[
        str | None, Option(metavar="SCRIPT", help="Check the ATen calls that this torch script makes.")
    ] = None,
    shard: Annotated[str | None, Option(metavar="I/N", help="Run part I of N, from 1.")] = None,
    cluster: Annotated[str | None, Option(metavar="ADDRESS", help="Run on this Dask scheduler.")] = None,
) -> None:
    """Check a target and write the reports.

    Exits 0 if it conforms (PASS, or PARTIAL if a real part was not judged), 1 on findings, and 2 if the
    job could not be done.
    """
    remove_reports(config.out_folder(Path.cwd()) if out is None else Path(out))
    signals.release()
    from opconform.harness.cli.run_command import run_command

    flags = {
        name: list(value) if isinstance(value, tuple) else value for name, value in context.params.items()
    }
    raise typer.Exit(run_command(flags))


@app.command("list")
def list_ops(as_json: Annotated[bool, Option("--json", help="As a JSON list.")] = False) -> None:
    """Show the catalogue of ops."""
    from tabulate import tabulate

    from opconform.cases.catalogue import CATALOGUE

    rows = [{"op": op.name, "family": op.family, "signature": op.usage} for op in CATALOGUE.values()]
    print(json.dumps(rows, indent=2) if as_json else tabulate(rows, headers="keys"))


@app.command()
def init(file: Path) -> None:
    """Write a starter target file."""
    from opconform.harness.cli.starter import write_starter

    write_starter(file)
    print(log_line(f"Wrote {file}. Check it with: opconform run {file}"))


@app.command()
def replay(
    report: Path,
    finding: Annotated[str, Argument(metavar="ID")],
    target: Annotated[str | None, Option(metavar="NAME", help="Another target than the report's.")] = None,
    python: Python = None,
    device: Annotated[str | None, Option(metavar="NAME", help="Another device than the report's.")] = None,
) -> None:
    """Run one stored finding again. Exits 1 if it is still there.

    A target or interpreter that you have never given to `run` must be named with its flag.
    """
    from opconform.harness.run.replay import replay as replay_finding
    from opconform.reports.terminal import describe_finding

    shown = replay_finding(report, finding, target, python, device)
    print(log_line(f"FIXED  {finding}: its case passes now") if shown is None else describe_finding(shown))
    raise typer.Exit(int(shown is not None))


@app.command()
def diff(old: Path, new: Path) -> None:
    """Show what changed between two reports. Exits 1 on a regression."""
    from opconform.reports.diff import compare, render

    changes = compare(read_report(old), read_report(new))
    print(render(changes))
    raise typer.Exit(changes.exit_status)


@app.command()
def merge(reports: Reports, out: Out) -> None:
    """Put the shards of one run together. Exits as that run would."""
    remove_reports(out, inputs=reports)
    signals.release()
    from opconform.harness.cli.run_command import publish
    from opconform.harness.run.merge import merge as merge_shards

    report = merge_shards(reports)
    signals.hold()  # or half of the files might be those of a shard
    publish(report, out)
    raise typer.Exit(report.exit_status)


@app.command()
def scoreboard(reports: Reports, out: Out) -> None:
    """Set several targets side by side."""
    from opconform.reports.scoreboard import write_scoreboard

    loaded = [read_report(each) for each in reports]
    signals.hold()  # or a temporary file might stay
    write_scoreboard(loaded, out, [report_file(each).parent for each in reports])
    print(log_line(f"Wrote {out / 'scoreboard.html'} and {out / 'scoreboard.md'}"))


@app.command()
def lint(
    paths: Annotated[list[Path], Argument(metavar="PATH...")],
    fix: Annotated[bool, Option("--fix", help="Make the rewrites that are right under both shapes.")] = False,
) -> None:
    """Find code that breaks when [1] becomes 0-D."""
    from opconform.harness.lint.command import lint_paths

    signals.wind_down(sys.exit)  # unwinds, so that --fix leaves no temporary file among the sources
    raise typer.Exit(lint_paths(paths, fix))
