"""Several targets side by side, as scoreboard.html and scoreboard.md."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from opconform.reports.accounts import account_text, total
from opconform.reports.files import replace_file
from opconform.reports.html_page import MARKS, render_template
from opconform.reports.markdown import escape, table_head, table_row
from opconform.reports.record import Report, Run
from opconform.reports.tally import OpTally, conventions, tally_ops
from opconform.reports.text import run_title
from opconform.reports.verdict import verdict_of


@dataclass(frozen=True)
class Entry:
    """One cell of a table."""

    text: str
    state: str = ""

    @property
    def marked(self) -> str:
        return f"{MARKS[self.state].symbol} {self.text}" if self.state in MARKS else self.text


@dataclass(frozen=True)
class Table:
    """One table, with a column for each run."""

    title: str
    corner: str
    rows: list[tuple[str, list[Entry]]]


def write_scoreboard(reports: list[Report], out: Path) -> None:
    titles = _distinct_titles([report.run for report in reports])
    tallies = [tally_ops(report) for report in reports]
    tables = [_summary_table(reports, tallies), _op_table(reports, tallies), _convention_table(reports)]
    tables = [table for table in tables if table.rows]
    replace_file(out / "scoreboard.html", render_template("scoreboard.html", titles=titles, tables=tables))
    replace_file(out / "scoreboard.md", _markdown(titles, tables))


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


def _summary_table(reports: list[Report], tallies: list[list[OpTally]]) -> Table:
    columns = [_summary(report, of_report) for report, of_report in zip(reports, tallies, strict=True)]
    names = columns[0] if columns else {}
    return Table("Summary", "", [(name, [column[name] for column in columns]) for name in names])


def _summary(report: Report, tallies: list[OpTally]) -> dict[str, Entry]:
    verdict = verdict_of(report)
    states = Counter(tally.state for tally in tallies)
    failing = states["fail"] + states["known"]
    scalars = Counter(shape.state for tally in tallies for shape in tally.shapes if shape.expected == "0-D")
    gradients = [tally.gradient.counts for tally in tallies]
    values = total(tally.result.values for tally in tallies)
    # A baseline excuses a fault to one team's CI; between targets it is still a fault.
    state = {"PASS": "known" if report.findings else "pass", "FAIL": "fail", "PARTIAL": "partial"}.get(
        verdict.label, "unjudged"
    )
    return {
        "verdict": Entry(verdict.label + (" with known findings" if state == "known" else ""), state),
        "ops that pass": Entry(str(states["pass"])),
        "ops judged in part": Entry(str(states["partial"])),
        "ops that fail": Entry(str(failing)),
        "ops absent or not judged": Entry(
            str(max(len(report.ops) - states["pass"] - states["partial"] - failing, 0))
        ),
        "findings": Entry(str(len(report.findings))),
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


def _op_table(reports: list[Report], tallies: list[list[OpTally]]) -> Table:
    columns = [
        {result.op: Entry(result.status.replace("-", " "), "none") for result in report.ops}
        | {tally.op: _op_entry(tally) for tally in of_report}
        for report, of_report in zip(reports, tallies, strict=True)
    ]
    ops = dict.fromkeys(tally.op for of_report in tallies for tally in of_report)
    rows = [(op, [column.get(op, Entry("not run", "none")) for column in columns]) for op in ops]
    return Table("Ops", "op", rows)


def _op_entry(tally: OpTally) -> Entry:
    if tally.findings:
        names = (found.symptom if found.check == "shape" else found.check for found in tally.findings)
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


def _markdown(titles: list[str], tables: list[Table]) -> str:
    parts = ["# opconform scoreboard\n"]
    for table in tables:
        headers = [table.corner, *map(escape, titles)]
        parts.append(f"\n## {table.title}\n\n{table_head(headers, ['left'] * len(headers))}")
        parts += [table_row(map(escape, [name, *(one.marked for one in row)])) for name, row in table.rows]
    return "".join(parts)
