"""junit.xml: a suite for each op, a test for each check, and one suite for the run itself."""

from collections import Counter
from pathlib import Path
from typing import NamedTuple
from xml.etree import ElementTree

from opconform.reports.accounts import account_sentences, gap_sentences
from opconform.reports.record import Finding, Report
from opconform.reports.tally import OpTally, lost_coverage, ops_with_status, run_problems, tally_ops
from opconform.reports.terminal import describe_finding
from opconform.reports.text import log_line, run_title, when_text


class _Test(NamedTuple):
    """One testcase element."""

    name: str
    outcome: str = ""  # failure, error or skipped; empty for a pass
    message: str = ""
    body: str = ""


def render_junit(report: Report) -> str:
    tallies = tally_ops(report)
    accounts = {tally.op: account_sentences([tally.result]) for tally in tallies}
    suites = [("run", _run_tests(report))]
    suites += [(tally.op, _op_tests(tally)) for tally in tallies]
    suites += [(op, [_Test("all", "skipped", "not run")]) for op in ops_with_status(report, "not-run")]
    root = ElementTree.Element(
        "testsuites",
        _totals([test for _, tests in suites for test in tests]),
        name=log_line(f"opconform {run_title(report.run)}"),
        time=f"{report.run.seconds:.3f}",
    )
    for name, tests in suites:
        classname = log_line(f"{report.run.target}.{name}")
        suite = ElementTree.SubElement(root, "testsuite", _totals(tests), name=log_line(name))
        for test in tests:
            case = ElementTree.SubElement(suite, "testcase", classname=classname, name=log_line(test.name))
            if test.outcome:
                outcome = ElementTree.SubElement(case, test.outcome, message=log_line(test.message))
                outcome.text = "\n".join(map(log_line, test.body.split("\n")))
        if sentences := accounts.get(name):
            ElementTree.SubElement(suite, "system-out").text = "\n".join(map(log_line, sentences))
    ElementTree.indent(root)
    return '<?xml version="1.0" encoding="utf-8"?>\n' + ElementTree.tostring(root, encoding="unicode") + "\n"


def _totals(tests: list[_Test]) -> dict[str, str]:
    outcomes = Counter(test.outcome for test in tests)
    return {
        "tests": str(len(tests)),
        "failures": str(outcomes["failure"]),
        "errors": str(outcomes["error"]),
        "skipped": str(outcomes["skipped"]),
    }


def _run_tests(report: Report) -> list[_Test]:
    def unless_any(name: str, outcome: str, sentences: list[str]) -> _Test:
        return _Test(name, outcome, sentences[0], "\n".join(sentences)) if sentences else _Test(name)

    tests = [unless_any("complete", "error", run_problems(report))]
    unrecorded = [
        f"{each.op}: {each.summary}; it may be older than the baseline" for each in report.unrecorded_findings
    ]
    if gaps := gap_sentences(report, known=False) + unrecorded:
        tests.append(unless_any("no gaps", "failure" if report.run.strict else "skipped", gaps))
    if report.gate:
        tests.append(unless_any("baseline coverage", "failure", lost_coverage(report)))
    return tests


def _op_tests(tally: OpTally) -> list[_Test]:
    tests = []
    states = {id(finding): state for state, findings in tally.by_state.items() for finding in findings}
    for check in tally.checks:
        cell = tally.cell(check)
        body = "\n\n".join(_with_detail(finding, states[id(finding)]) for finding in cell.findings)
        message = "; ".join(
            f"{found.summary}, {when_text(found.when)}" + f" ({found.severity})" * bool(found.severity)
            for found in cell.findings
        )
        if cell.state == "pass":
            tests.append(_Test(check))
        elif cell.state == "fail":
            tests.append(_Test(check, "failure", message or cell.description, body))
        elif cell.state != "none":
            tests.append(_Test(check, "skipped", f"{cell.state}: {message or cell.description}", body))
    if tally.state == "fail" and not any(test.outcome == "failure" for test in tests):
        tests.append(_Test("all", "failure", "the op failed"))
    return tests or [_Test("all", "" if tally.state == "pass" else "skipped", tally.state)]


def _with_detail(finding: Finding, state: str) -> str:
    return f"{describe_finding(finding, Path(), state=state)}\n{finding.detail}".rstrip()
