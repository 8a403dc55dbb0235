"""A command that writes no report leaves no earlier one in its place, however early it ends."""

import shutil
import signal
import subprocess

import pytest

ONE = ("--op", "numel", "--dtype", "int8")
# Stands in for a library that is slow to import, says when it has been reached, and swallows errors.
SLOW_IMPORT = """
import os, sys
try:
    print("importing", flush=True)
    sys.stdin.readline()
except BaseException:
    pass
sys.path.remove(os.path.dirname(__file__))
del sys.modules[__name__]
__import__(__name__)
"""


@pytest.fixture(scope="module")
def earlier(shared_project):
    target = shared_project.target("operators = {'numel': lambda x: x.size + 1}")
    result = shared_project.run(target, *ONE, "--shard", "1/1")
    assert result.findings[0]["repro"] in contents(result.out)
    return result.out


@pytest.fixture
def out(earlier, project):
    return shutil.copytree(earlier, project.folder / "opconform-report")


def contents(folder):
    return {str(path.relative_to(folder)): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def test_a_failed_load_removes_our_files_and_no_others(project, out):
    theirs = {"junit.xml": b'<?xml version="1.0"?><testsuites name="pytest"/>', "repro/mine.py": b"mine"}
    for name, text in theirs.items():
        (out / name).write_bytes(text)
    assert project.run(project.target("import not_installed_anywhere"), *ONE).status == 2
    assert contents(out) == theirs


def test_broken_settings_still_name_the_folder(project, out):
    elsewhere = out.rename(project.folder / "elsewhere")
    (project.folder / "pyproject.toml").write_text("[tool.opconform]\nout = 'elsewhere'\n<<<<<<< HEAD\n")
    assert project.cli("run").status == 2 and contents(elsewhere) == {}


def test_a_command_line_that_does_not_parse_removes_nothing(project, out, earlier):
    assert project.cli("run", "--ot", "other").status == 2 and contents(out) == contents(earlier)


def test_a_failed_merge_removes_earlier_reports_unless_they_are_its_input(project, out, earlier):
    for given in (out, out / "report.json"):
        assert project.cli("merge", given, "missing", "--out", out.name).status == 2
        assert contents(out) == contents(earlier)
    assert project.cli("merge", out, "--out", out).status == 1
    assert contents(out).keys() == contents(earlier).keys()
    assert project.cli("merge", "missing", "--out", out).status == 2 and contents(out) == {}


@pytest.mark.parametrize(
    ("command", "library", "stop"),
    [
        ("run", "typer", signal.SIGINT),
        ("run", "numpy", signal.SIGINT),
        ("run", "numpy", signal.SIGTERM),
        ("run", "numpy", signal.SIGKILL),
        ("list", "typer", signal.SIGINT),
        ("list", "numpy", signal.SIGINT),
    ],
)
def test_a_signal_during_imports(project, out, command, library, stop):
    (project.folder / f"{library}.py").write_text(SLOW_IMPORT)
    with project.start(command, stdin=subprocess.PIPE) as process:
        assert process.stdout.readline() == "importing\n"
        process.send_signal(stop)
        stdout, stderr = process.communicate("\n", timeout=100)
    if stop != signal.SIGKILL:
        assert (process.returncode, stdout) == (128 + stop, "")
        assert stderr.startswith("opconform: stopped by") and stderr.count("\n") == 1
    assert (contents(out) == {}) == (command == "run")


def test_ctrl_c_while_the_target_loads(project, out):
    target = project.target(f"os.kill(int(open('pid').read()), {signal.SIGINT})\ntime.sleep(1000)")
    with project.start("run", target) as process:
        (project.folder / "pid").write_text(str(process.pid))
        stdout, stderr = process.communicate(timeout=100)
    assert process.returncode == 130 and stdout.startswith("INCOMPLETE") and "Traceback" not in stderr
    assert b'"complete": false' in contents(out)["report.json"] and len(contents(out)) == 4
