"""report.md, sized for a pull-request comment."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

from opconform.reports.record import Finding, Report
from opconform.reports.severity import grouped
from opconform.reports.tally import (
    ROW_ALIGNMENT,
    ROW_HEADERS,
    notable_absences,
    tally_ops,
    worst_ops_first,
)
from opconform.reports.terminal import finding_facts
from opconform.reports.text import counted, listed, log_line, when_text
from opconform.reports.verdict import verdict_of

MAX_CHARACTERS = 65_536
_RESERVED_FOR_CUT_NOTICE = 600
_SHARE_OF_EVERY_SECTION = 4_000
_LONGEST_TEXT = 600
_LONGEST_DETAIL_LINES, _LONGEST_SCRIPT_LINES = 12, 24
_MOST_ALIKE = 8
_SHORTENED = " [cut]"

_MARKUP = re.compile(r"[\\`*\[\]<>|&~$#]|(?<![^\W_])_|_(?![^\W_])|^[-+=]|(?<=\d)[.)](?= |$)")
# GitHub finds mentions, references, emoji and addresses after it has undone backslash escapes.
_INSIDE_GITHUB_SHORTHAND = re.compile(
    r"(?<=@)|(?<=#)(?=\d)|(?<=:)(?=//|[\w+-]+:)|(?<=www)(?=\.)", re.IGNORECASE
)
_ICONS = {"PASS": "✅", "FAIL": "❌"}


def escape(text: str) -> str:
    """One line of text that renders as itself, also in a table cell."""
    escaped = _MARKUP.sub(r"\\\g<0>", _shortened(text).strip())
    return _INSIDE_GITHUB_SHORTHAND.sub("&#8288;", escaped)


def _shortened(text: str) -> str:
    line = log_line(text)
    return line if len(line) <= _LONGEST_TEXT else line[:_LONGEST_TEXT] + _SHORTENED


def _fence(text: str, at_least: int) -> str:
    return "`" * max([at_least, *(len(run) + 1 for run in re.findall("`+", text))])


def _code(text: str) -> str:
    line = _shortened(text).strip() or "-"
    fence = _fence(line, 1)
    return f"{fence} {line} {fence}" if "`" in line else f"`{line}`"


def table_row(cells: Iterable[str]) -> str:
    """Unpadded, since padding would spend the size limit on spaces."""
    return f"| {' | '.join(cells)} |\n"


def table_head(headers: Sequence[str], alignment: Sequence[str]) -> str:
    return table_row(headers) + table_row("--:" if side == "right" else ":--" for side in alignment)


@dataclass
class _Section:
    """A heading and its blocks, of which the last may be cut."""

    head: str
    noun: str
    blocks: list[str]
    kept: int = 0

    def keep_up_to(self, allowance: int) -> int:
        """Keep further blocks while they fit, and return the size they take."""
        used = 0
        for block in self.blocks[self.kept :]:
            size = _size(block) + (0 if self.kept else _size(self.head))
            if used + size > allowance:
                break
            used += size
            self.kept += 1
        return used


def _size(text: str) -> int:
    """In bytes, which is within the limit however characters are counted."""
    return len(text.encode())


def render_markdown(report: Report) -> str:
    verdict, gate = verdict_of(report), report.gate
    head = f"## {_ICONS.get(verdict.label, '⚠️')} {verdict.label}: {escape(verdict.title)}\n\n"
    head += f"**{verdict.outcome}** (seed {report.run.seed})\n"
    # Failing ops go first, so that a cut takes passing ones.
    tallies = worst_ops_first(tally_ops(report))
    absent = notable_absences(report)

    problems = _Section("\n### Problems\n\n", "problem", _bullets(verdict.problems))
    accounts = _Section("\n", "account", _bullets(verdict.accounts))
    gaps = _Section("\n### Gaps\n\n", "gap", _bullets(verdict.gaps))
    warnings = [note.text for note in report.notes if note.kind == "warning"]
    caveats = _Section("\nNot covered:\n\n", "caveat", _bullets(warnings + verdict.caveats))
    if absent:
        caveats.blocks += _bullets([f"absent from the target: {listed(absent, 8)}"])
    ops = _Section(
        "\n### Ops\n\n" + table_head(ROW_HEADERS, ROW_ALIGNMENT),
        "op row",
        [table_row(map(escape, tally.row)) for tally in tallies],
    )
    groups = grouped(filter(report.is_new, report.findings))
    blocks = [_finding(first, others, report.state_of(first)) for first, *others in groups]
    new = _Section("\n### Findings\n", "finding" if len(groups) == sum(map(len, groups)) else "group", blocks)
    known = _Section(
        "\n### Known\n\n", "known finding", [_in_one_line(finding) for finding in report.findings_in("known")]
    )
    known.blocks += _bullets(verdict.known_gaps)
    lost = _Section("\n### Lost since the baseline\n\n", "lost item", _bullets(gate.lost if gate else []))
    fixed = _Section(
        "\n### Fixed\n\n",
        "fixed finding",
        _bullets(f"{one.op} {one.check}: {one.summary}, {when_text(one.when)}" for one in gate.fixed)
        if gate
        else [],
    )
    notes = _Section(
        "\n### Notes\n\n", "note", _bullets(f"{note.op or 'run'}: {note.text}" for note in report.notes)
    )

    room = MAX_CHARACTERS - _RESERVED_FOR_CUT_NOTICE - _size(head)
    by_importance = [problems, accounts, caveats, lost, new, gaps, ops, fixed, known, notes]
    for allowance in (_SHARE_OF_EVERY_SECTION, MAX_CHARACTERS):
        for section in by_importance:
            room -= section.keep_up_to(min(allowance, room))
    sections = [accounts, caveats, problems, gaps, new, lost, ops, known, fixed, notes]
    body = "".join(
        section.head + "".join(section.blocks[: section.kept]) for section in sections if section.kept
    )
    return head + _cut_notice(sections) + body


def _cut_notice(sections: list[_Section]) -> str:
    cuts = [
        f"{len(section.blocks) - section.kept:,} of {counted(len(section.blocks), section.noun)}"
        for section in sections
        if section.kept < len(section.blocks)
    ]
    return f"\n> Cut to fit a comment: {', '.join(cuts)}. report.html has them all.\n" if cuts else ""


def _bullets(sentences: Iterable[str]) -> list[str]:
    return [f"- {escape(sentence)}\n" for sentence in sentences]


def _in_one_line(finding: Finding) -> str:
    severity = f" ({escape(finding.severity)})" * bool(finding.severity)
    line = f"- {_code(finding.op)} {escape(finding.check)}{severity}: {escape(finding.summary)}, "
    return (
        line
        + escape(when_text(finding.when))
        + (f" ({escape(finding.reason)})\n" if finding.reason else "\n")
    )


def _folded(title: str, language: str, lines: Sequence[str]) -> str:
    text = "\n".join(map(_shortened, lines))
    fence = _fence(text, 3)
    return f"\n<details><summary>{title}</summary>\n\n{fence}{language}\n{text}\n{fence}\n\n</details>"


def _finding(finding: Finding, alike: Sequence[Finding], state: str) -> str:
    severity = f" ({escape(finding.severity)}{', does not fail the run' * (state == 'minor')})" * bool(
        finding.severity
    )
    lines = [
        f"\n#### {_code(finding.op)} {escape(finding.check)}{severity}: {escape(finding.summary)}\n",
        f"- {escape(when_text(finding.when))} ({escape(', '.join(finding.dtypes))})",
        f"- smallest: {_code(finding.call)}",
        *(f"- {escape(label)}: {escape(text)}" for label, text in finding_facts(finding)),
    ]
    if finding.repro:
        lines.append(f"- repro: {_code(finding.repro)}")
    if alike:
        lines.append("- likely the same cause:")
        lines += [f"  {_in_one_line(each).rstrip()}" for each in alike[:_MOST_ALIKE]]
        lines += [f"  - and {len(alike) - _MOST_ALIKE} more"] * (len(alike) > _MOST_ALIKE)
    script = finding.script.rstrip().split("\n")
    if finding.script and len(script) <= _LONGEST_SCRIPT_LINES and list(map(_shortened, script)) == script:
        lines.append(_folded("Repro", "python", script))
    detail = finding.detail.strip().split("\n")
    if finding.detail.strip():
        title = "Detail" + f", last {_LONGEST_DETAIL_LINES} lines" * (len(detail) > _LONGEST_DETAIL_LINES)
        lines.append(_folded(title, "text", detail[-_LONGEST_DETAIL_LINES:]))
    return "\n".join(lines) + "\n"
