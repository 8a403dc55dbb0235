"""Files that a release wrote must open whole, and mean the same, in every later one."""

import json
import shutil
from pathlib import Path

import msgspec

from opconform.harness.gate import baseline
from opconform.reports.files import read_report
from opconform.reports.html_page import render_html

HERE = Path(__file__).parent


def without_newer_fields(opened, stored):
    if isinstance(stored, dict):
        return {key: without_newer_fields(opened[key], value) for key, value in stored.items()}
    if isinstance(stored, list):
        return [without_newer_fields(*pair) for pair in zip(opened, stored, strict=True)]
    return opened


def test_each_format_opens_whole():
    readers = {
        "report-1.json": read_report,
        "baseline-1.json": baseline.read,
        "baseline-2.json": baseline.read,
    }
    for name, read in readers.items():
        stored, opened = (
            json.loads((HERE / name).read_text()),
            json.loads(msgspec.json.encode(read(HERE / name))),
        )
        assert without_newer_fields(opened, stored) == stored


def test_a_format_1_baseline_still_gates_and_its_report_still_replays(project):
    shutil.copy(HERE / "target.py", project.folder)
    result = project.run(
        "target.py", "--op", "max", "--dtype", "float32", "--baseline", HERE / "baseline-1.json"
    )
    assert result.status == 0 and result.report["gate"]["fixed"] == []
    assert {finding["check"] for finding in result.findings if finding["known"]} == {"shape", "value"}
    assert project.cli("replay", HERE / "report-1.json", result.findings[0]["id"]).status == 1


def test_a_format_2_baseline_still_gates(project):
    shutil.copy(HERE / "target.py", project.folder)
    result = project.run(
        "target.py", "--op", "max", "--dtype", "float32", "--baseline", HERE / "baseline-2.json"
    )
    assert result.status == 0 and result.report["gate"]["fixed"] == [] and result.findings


def test_a_finding_without_a_severity_fails_whatever_the_threshold():
    report = read_report(HERE / "report-1.json")
    report.run.fail_on, report.gate = "high", None
    assert report.exit_status == 1 and "FAIL" in render_html(report)
