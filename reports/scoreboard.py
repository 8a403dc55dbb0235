"""Several targets side by side, as scoreboard.html and scoreboard.md."""

import os
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from urllib.parse import quote

from opconform.reports.accounts import account_text, total
from opconform.reports.files import replace_file
from opconform.reports.html_page import MARKS, anchor, render_template
from opconform.reports.markdown import escape, table_head, table_row
from opconform.reports.record import Report, Run
from opconform.reports.severity import severity_text
from opconform.reports.tally import FINDING_STATES, OpTally, conventions, symptoms, tally_ops
from opconform.reports.text import run_title
from opconform.reports.verdict import verdict_of


@dataclass(frozen=True)
class Entry:
    """One cell of a table."""

    text: str
    state: str = ""
    link: str = ""

    @property
    def marked(self) -> str:
        return f"{MARKS[self.state].symbol} {self.text}" if self.state in MARKS else self.text


@dataclass(frozen=True)
class Table:
    """One table, with a column for each run."""

    title: str
    corner: str
    rows: list[tuple[str, list[Entry]]]


def write_scoreboard(reports: list[Report], out: Path, folders: Sequence[Path] = ()) -> None:
    """`folders` are those of the reports, whose pages are linked where they exist."""
    titles = _distinct_titles([report.run for report in reports])
    pages = [_link_to(folder / "report.html", out) for folder in folders] or [""] * len(reports)
    tallies = [tally_ops(report) for report in reports]
    ops = _op_table(reports, tallies, pages)
    summary = _summary_table(reports, tallies, len(ops.rows))
    tables = [table for table in (summary, ops, _convention_table(reports)) if table.rows]
    heads = [Entry(title, link=page) for title, page in zip(titles, pages, strict=True)]
    replace_file(out / "scoreboard.html", render_template("scoreboard", heads=heads, tables=tables))
    replace_file(out / "scoreboard.md", _markdown(heads, tables))


def _link_to(page: Path, out: Path) -> str:
    return f"./{quote(os.fsencode(os.path.relpath(page.resolve(), out.resolve())))}" if page.is_file() else ""


def _distinct_titles(runs: list[Run]) -> list[str]:
    """Where two titles are the same, add what tells the runs apart."""
    details: list[Callable[[int], str]] = [
        lambda index: ", ".join(
            f"{name} {version}" for name, version in list(runs[index].versions.items())[1:]
        ),
        lambda index: f"seed {runs[index].seed}",
        lambda index: runs[index].started,
        lambda index: f"run {index + 1}",
    ]
    titles = [run_title(run) for run in runs]
    for detail in details:
        for title in set(titles):
            twins = [index for index, other in enumerate(titles) if other == title]
            if len({detail(index) for index in twins}) > 1:
                for index in twins:
                    titles[index] = f"{title}, {detail(index)}".removesuffix(", ")
    return titles


def _summary_table(reports: list[Report], tallies: list[list[OpTally]], op_count: int) -> Table:
    columns = [
        _summary(report, of_report, op_count) for report, of_report in zip(reports, tallies, strict=True)
    ]
    names = columns[0] if columns else {}
    return Table("Summary", "", [(name, [column[name] for column in columns]) for name in names])


def _summary(report: Report, tallies: list[OpTally], op_count: int) -> dict[str, Entry]:
    """`op_count` is of the ops that any run has."""
    verdict = verdict_of(report)
    states = Counter(tally.state for tally in tallies)
    failing = sum(states[state] for state in FINDING_STATES)
    scalars = Counter(shape.state for tally in tallies for shape in tally.shapes if shape.expected == "0-D")
    gradients = [tally.gradient.counts for tally in tallies]
    values = total(tally.result.values for tally in tallies)
    # A baseline excuses a fault to one team's CI; between targets it is still a fault.
    state = {"PASS": "known" if report.findings else "pass", "FAIL": "fail", "PARTIAL": "partial"}.get(
        verdict.label, "unjudged"
    )
    return {
        "verdict": Entry(
            verdict.label
            + f" with {'minor' if report.findings_in('minor') else 'known'} findings" * (state == "known"),
            state,
        ),
        "ops that pass": Entry(str(states["pass"])),
        "ops judged in part": Entry(str(states["partial"])),
        "ops that fail": Entry(str(failing)),
        "ops absent, not run or not judged": Entry(
            str(op_count - states["pass"] - states["partial"] - failing)
        ),
        "findings": Entry(f"{len(report.findings)} ({severity_text(report.findings)})".removesuffix(" ()")),
        "cases judged": Entry(
            account_text(values).replace(" judged", "")
            if values.planned
            else f"{sum(result.cases for result in report.ops):,}"
        ),
        "named 0-D results right": _share(scalars["pass"], scalars["pass"] + scalars["fail"]),
        "gradient cases right": _share(
            sum(counts.judged - counts.failed for counts in gradients),
            sum(counts.judged for counts in gradients),
        ),
        "not covered": Entry(
            "; ".join(verdict.problems + (verdict.gaps + verdict.known_gaps)[:3] + verdict.caveats) or "-"
        ),
    }


def _share(right: int, judged: int) -> Entry:
    if not judged:
        return Entry("not checked", "unchecked")
    return Entry(f"{right:,} of {judged:,}", "pass" if right == judged else "fail")


def _op_table(reports: list[Report], tallies: list[list[OpTally]], pages: list[str]) -> Table:
    columns = [
        {result.op: Entry(result.status.replace("-", " "), "none") for result in report.ops}
        | {
            tally.op: replace(_op_entry(tally), link=page and f"{page}#op-{anchor(tally.op)}")
            for tally in of_report
        }
        for report, of_report, page in zip(reports, tallies, pages, strict=True)
    ]
    ops = dict.fromkeys(tally.op for of_report in tallies for tally in of_report)
    rows = [(op, [column.get(op, Entry("not run", "none")) for column in columns]) for op in ops]
    return Table("Ops", "op", rows)


def _op_entry(tally: OpTally) -> Entry:
    if tally.findings:
        pairs = (pair for finding in tally.findings for pair in symptoms(finding))
        names = (symptom if check == "shape" else check for check, symptom in pairs)
        return Entry(", ".join(dict.fromkeys(names)), tally.state)
    if tally.state == "pass" and tally.gradient.state not in ("pass", "none"):
        return Entry("pass, gradient not checked", "pass")
    return Entry(tally.state, tally.state)


def _convention_table(reports: list[Report]) -> Table:
    columns = [conventions(report) for report in reports]
    keys = dict.fromkeys(key for column in columns for key in column)
    rows = [
        (": ".join(filter(None, key)), [Entry(column.get(key, "-")) for column in columns]) for key in keys
    ]
    return Table("Conventions", "op and topic", rows)


def _markdown(heads: list[Entry], tables: list[Table]) -> str:
    parts = ["# opconform scoreboard\n"]
    for table in tables:
        headers = [
            table.corner,
            *(f"[{escape(each.text)}]({each.link})" if each.link else escape(each.text) for each in heads),
        ]
        parts.append(f"\n## {table.title}\n\n{table_head(headers, ['left'] * len(headers))}")
        parts += [table_row(map(escape, [name, *(one.marked for one in row)])) for name, row in table.rows]
    return "".join(parts)
