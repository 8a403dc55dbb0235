"""Annotations and the step summary for GitHub Actions."""

from pathlib import Path

from opconform.reports.accounts import gap_sentences
from opconform.reports.files import FileError
from opconform.reports.markdown import render_markdown
from opconform.reports.record import Report
from opconform.reports.tally import lost_coverage, run_problems
from opconform.reports.terminal import describe_finding
from opconform.reports.text import log_line

_MESSAGE_ESCAPES = {"%": "%25", "\n": "%0A"}
_PROPERTY_ESCAPES = {**_MESSAGE_ESCAPES, ":": "%3A", ",": "%2C"}


def annotations(report: Report) -> list[str]:
    """Workflow commands, to be printed one to a line and unwrapped. GitHub shows only the first few."""
    errors = [("could not do its job", log_line(problem)) for problem in run_problems(report)]
    errors += [("lost since the baseline", log_line(sentence)) for sentence in lost_coverage(report)]
    failing, minor = (
        [
            (f"{each.op} {each.check}", describe_finding(each, state=state))
            for each in report.findings_in(state)
        ]
        for state in ("fail", "minor")
    )
    gaps = [("partial", log_line(sentence)) for sentence in gap_sentences(report, known=False)]
    warnings = [(note.op, log_line(note.text)) for note in report.notes if note.kind == "warning"]
    levels = (
        ("error", errors + failing),
        ("error" if report.run.strict else "warning", gaps),
        ("warning", warnings + minor),
    )
    return [
        f"::{level} title=opconform {log_line(title).translate(str.maketrans(_PROPERTY_ESCAPES))}"
        f"::{message.translate(str.maketrans(_MESSAGE_ESCAPES))}"
        for level, items in levels
        for title, message in items
    ]


def append_step_summary(report: Report, path: Path) -> None:
    try:
        with path.open("a", encoding="utf-8") as file:
            file.write(f"\n{render_markdown(report)}\n")
    except OSError as error:
        raise FileError(f"{path}: cannot write the step summary: {error.strerror}") from None
