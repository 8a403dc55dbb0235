"""report.html: one offline file that is complete without its script."""

import base64
import hashlib
import re
from functools import cache
from importlib.resources import files
from typing import NamedTuple

from jinja2 import Environment, PackageLoader, StrictUndefined

from opconform.reports import plot, text
from opconform.reports.accounts import account_text, sides
from opconform.reports.record import Report
from opconform.reports.tally import (
    in_check_order,
    in_dtype_order,
    known_findings,
    new_findings,
    ops_with_status,
    symptoms,
    tally_ops,
    worst_first,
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
    "known": Mark("K", "known failure"),
    "unjudged": Mark("?", "unjudged: the references could not decide"),
    "unchecked": Mark("○", "unchecked: the target lacks the hook"),
    "unsupported": Mark("∅", "unsupported by the target"),
    "none": Mark("·", "no case applies"),
}


def render_html(report: Report) -> str:
    tallies = worst_first(tally_ops(report))
    script = (files("opconform.reports") / "templates" / "report.js").read_text(encoding="utf-8")
    return render_template(
        "report.html",
        report=report,
        verdict=verdict_of(report),
        tallies=tallies,
        checks=in_check_order(check for tally in tallies for check in tally.checks),
        dtypes=in_dtype_order(dtype for tally in tallies for dtype in tally.dtypes),
        new=new_findings(report),
        known=known_findings(report),
        absent=ops_with_status(report, "absent"),
        not_run=ops_with_status(report, "not-run"),
        scatter=plot.scatter(tallies),
        script=script,
        script_hash=base64.b64encode(hashlib.sha256(script.encode()).digest()).decode(),
    )


def render_template(name: str, **context: object) -> str:
    return _environment().get_template(name).render(context)


def _anchor(name: str) -> str:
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
        anchor=_anchor,
        counted=text.counted,
        when=text.when_text,
        commas="{:,}".format,
        account=account_text,
        reason=text.reason_text,
    )
    environment.tests.update(repro_path=text.is_repro_path)
    return environment
