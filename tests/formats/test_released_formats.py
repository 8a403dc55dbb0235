"""Files that a release wrote must open whole, and mean the same, in every later one."""

import json
import shutil
from pathlib import Path

import msgspec

from opconform.harness.gate import baseline
from opconform.reports.files import read_report

HERE = Path(__file__).parent


def without_newer_fields(opened, stored):
    if isinstance(stored, dict):
        return {key: without_newer_fields(opened[key], value) for key, value in stored.items()}
    if isinstance(stored, list):
        return [without_newer_fields(*pair) for pair in zip(opened, stored, strict=True)]
    return opened


def test_format_1_opens_whole():
    for name, read in (("report-1.json", read_report), ("baseline-1.json", baseline.read)):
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
