import json
import os
import re
import subprocess
import sys

import pytest

from opconform.reports.files import MAX_MEBIBYTES, FileError, read_report, write_atomic, write_reports
from opconform.reports.json_text import render_json


def test_a_written_folder_reads_back_the_same(samples, tmp_path):
    report, out = samples.mixed(), tmp_path / "new" / "out"
    write_reports(report, out)
    assert read_report(out) == read_report(out / "report.json") == report
    assert set(os.listdir(out)) == {"report.json", "report.html", "report.md", "junit.xml", "repro"}
    assert [(out / one.repro).read_text() for one in report.findings] == [
        one.script for one in report.findings
    ]


def test_json_is_strict_and_keeps_numbers_on_one_line(samples):
    report = samples.typical()
    report.findings[0].case.options["margin"] = float("inf")
    text = render_json(report)
    assert json.loads(text, parse_constant=pytest.fail)["findings"][0]["case"]["options"]["margin"] == "inf"
    assert not re.search(r"^\s*[-\d.e]+,?$", text, re.MULTILINE)


def test_hostile_text_can_be_written_and_read(samples, tmp_path):
    write_reports(samples.hostile(), tmp_path)
    assert read_report(tmp_path).run.problems == [samples.HOSTILE.replace("\udc80", r"\udc80") + "problem"]


def test_bom_crlf_and_unknown_fields_are_fine(samples, tmp_path):
    text = render_json(samples.typical()).replace('"format": 1,', '"format": 1, "later": [{}],')
    (tmp_path / "report.json").write_bytes(text.replace("\n", "\r\n").encode("utf-8-sig"))
    assert read_report(tmp_path) == samples.typical()


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "line 1, column 1"),
        (b'{"format": 1,\n "run": {"tar', "line 2.*truncated"),
        (b'{"format": 1,\n\n<<<<<<< HEAD', "line 3"),
        (b'{"format": 1,\n"run": "\xff"}', "line 2.*not UTF-8"),
        (b"[]", "not a valid report.*top level"),
        (b'{"format": 1, "entries": []}', "missing required field `run`"),
        (b'{"format": 1, "run": {"target": 3}}', r"\$\.run\.target"),
        (b'{"format": 2, "run": "changed"}', "format 2.*upgrade"),
        (b'{"format": 0}', "no format 0"),
        (b'{"format": 1, "x": ' + b"[" * 100 + b"]" * 100 + b"}", "nested"),
        (b'{"format": 1, "x": ' + b"[" * 1_000_000, "nested"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_file_is_named_with_the_place(tmp_path, data, message):
    (tmp_path / "bad.json").write_bytes(data)
    with pytest.raises(FileError, match=rf"bad\.json: .*{message}"):
        read_report(tmp_path / "bad.json")


def test_brackets_in_strings_are_not_nesting(samples, tmp_path):
    report = samples.passing(target='\\"' + "[" * 200)
    write_reports(report, tmp_path)
    assert read_report(tmp_path) == report


def test_missing_and_oversized_files(tmp_path):
    with pytest.raises(FileError, match=r"report\.json: cannot read"):
        read_report(tmp_path)
    with (tmp_path / "report.json").open("wb") as file:
        file.truncate((MAX_MEBIBYTES << 20) + 1)
    with pytest.raises(FileError, match="limit is 64 MiB"):
        read_report(tmp_path)


def test_write_atomic_keeps_permissions_and_links(tmp_path):
    (tmp_path / "ordinary").write_text("")
    path, link = tmp_path / "file", tmp_path / "link"
    write_atomic(path, "one")
    assert path.stat().st_mode == (tmp_path / "ordinary").stat().st_mode
    path.chmod(0o640)
    link.symlink_to(path)
    write_atomic(link, "two")
    assert (path.read_text(), path.stat().st_mode & 0o777, link.is_symlink()) == ("two", 0o640, True)


def test_a_failed_write_leaves_nothing_behind(tmp_path):
    (tmp_path / "folder").mkdir()
    with pytest.raises(FileError, match="folder: cannot write"):
        write_atomic(tmp_path / "folder", "text")
    assert os.listdir(tmp_path) == ["folder"]


@pytest.mark.parametrize("previous_is_readable", [True, False])
def test_only_our_own_unchanged_scripts_are_removed(samples, tmp_path, previous_is_readable):
    first = samples.typical()
    write_reports(first, tmp_path)
    (tmp_path / first.findings[0].repro).write_text("edited")
    (tmp_path / "repro" / "mine.py").write_text("mine")
    if not previous_is_readable:
        (tmp_path / "report.json").write_text("{")
    write_reports(samples.passing(), tmp_path)
    kept = first.findings[:1] if previous_is_readable else first.findings
    assert {f"repro/{name}" for name in os.listdir(tmp_path / "repro")} == {"repro/mine.py"} | {
        finding.repro for finding in kept
    }


@pytest.mark.parametrize(
    "repro", ["../outside.py", "repro/../../outside.py", "{tmp}/outside.py", "repro/outside.py"]
)
def test_nothing_outside_the_folder_is_written_or_removed(samples, tmp_path, repro):
    out, outside = tmp_path / "out", tmp_path / "outside.py"
    out.mkdir()
    (out / "repro").symlink_to(tmp_path)
    report = samples.report([samples.op("sum")], [samples.finding("sum", repro=repro.format(tmp=tmp_path))])
    with pytest.raises(FileError, match="did not write"):
        write_reports(report, out)
    assert not outside.exists()
    assert read_report(out) == report
    outside.write_text(report.findings[0].script)
    write_reports(samples.passing(), out)
    assert outside.exists()


def test_reports_import_neither_torch_nor_the_harness():
    code = (
        "import sys; from opconform.reports import diff, github, scoreboard;"
        "print([name for name in ('torch', 'numpy', 'opconform.harness') if name in sys.modules])"
    )
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "[]"
