"""report.html: one offline file that is complete without its script."""

import base64
import hashlib
import re
from functools import cache
from importlib.resources import files
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from opconform.reports import plot, text
from opconform.reports.accounts import account_text, sides, unjudged_parts
from opconform.reports.record import Report
from opconform.reports.severity import grouped, severity_counts
from opconform.reports.tally import (
    OpTally,
    ShapeOutcome,
    in_check_order,
    in_dtype_order,
    notable_absences,
    ops_with_status,
    symptoms,
    tally_ops,
    worst_ops_first,
)
from opconform.reports.terminal import finding_facts
from opconform.reports.verdict import verdict_of


class Mark(NamedTuple):
    """How a cell's state is drawn and explained."""

    symbol: str
    meaning: str


MARKS = {
    "pass": Mark("✓", "pass"),
    "fail": Mark("✗", "fail"),
    "partial": Mark("◐", "partial: a real part was not judged"),
    "minor": Mark("!", "minor: less severe than --fail-on, or perhaps older than the baseline"),
    "known": Mark("K", "known failure"),
    "unjudged": Mark("?", "unjudged: the references could not decide"),
    "unchecked": Mark("○", "unchecked: the target lacks the hook"),
    "unsupported": Mark("∅", "unsupported by the target"),
    "none": Mark("·", "no case applies"),
}


def _named_cases(tallies: list[OpTally]) -> dict[str, list[tuple[OpTally, ShapeOutcome]]]:
    """Wrong shapes come before the other failures."""
    rows: dict[str, list[tuple[OpTally, ShapeOutcome]]] = {"wrong": [], "right": []}
    pairs = [(tally, shape) for tally in tallies for shape in tally.shapes]
    for tally, shape in sorted(pairs, key=lambda pair: (not pair[1].wrong, not pair[1].finding)):
        rows["wrong" if shape.behaviour.status in ("fail", "refused") else "right"].append((tally, shape))
    return rows


def render_html(report: Report) -> str:
    tallies = worst_ops_first(tally_ops(report))
    new = list(filter(report.is_new, report.findings))
    return render_template(
        "report",
        report=report,
        verdict=verdict_of(report, is_whole=True),
        tallies=tallies,
        checks=in_check_order(check for tally in tallies for check in tally.checks),
        dtypes=in_dtype_order(dtype for tally in tallies for dtype in tally.dtypes),
        shapes=_named_cases(tallies),
        new=grouped(new),
        known=grouped(report.findings_in("known")),
        severities=severity_counts(new),
        absent=notable_absences(report),
        not_run=ops_with_status(report, "not-run"),
    )


def render_template(page: str, **context: object) -> str:
    folder = files("opconform.reports") / "templates"
    script = "".join((folder / f"{name}.js").read_text(encoding="utf-8") for name in ("address", page))
    digest = base64.b64encode(hashlib.sha256(script.encode()).digest()).decode()
    return _environment().get_template(f"{page}.html").render(context, script=script, script_hash=digest)


def anchor(name: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.-]", lambda match: f"~{ord(match[0]):x}~", name)


def _printable_unless_markup(value: object) -> object:
    return text.printable(value) if type(value) is str else value


@cache
def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("opconform.reports"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_printable_unless_markup,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.globals.update(
        marks=MARKS, plot=plot, finding_facts=finding_facts, symptoms=symptoms, sides=sides
    )
    environment.filters.update(
        anchor=anchor,
        counted=text.counted,
        when=text.when_text,
        commas="{:,}".format,
        account=account_text,
        reason=text.reason_text,
        unjudged=unjudged_parts,
        listed=text.listed,
    )
    environment.tests.update(repro_path=text.is_repro_path)
    return environment
