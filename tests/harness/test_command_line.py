import json
import os
import pty
import subprocess
import sys

import pytest
import torch

from opconform import ops

SUM = "operators = {'sum': lambda x, axis=None, keepdims=False: np.sum(x, axis, keepdims=keepdims)}"


def test_list_is_the_catalogue_and_needs_no_torch(project):
    project.environment["PYTHONPROFILEIMPORTTIME"] = "1"
    stdout, stderr = project.start("list", "--json").communicate()
    rows = {row["op"]: row for row in json.loads(stdout)}
    assert set(rows) == set(ops.__all__)
    assert rows["mean"] == {
        "op": "mean",
        "family": "reduction",
        "signature": "(x, axis=None, keepdims=False)",
    }
    assert " numpy\n" in stderr and " torch\n" not in stderr


@pytest.mark.slow
def test_the_starter_file_passes_and_is_never_overwritten(project):
    assert project.cli("init", "mine.py").status == 0
    result = project.run("mine.py", "--dtype", "float32")
    assert (result.status, result.op("softmax")["status"], result.op("sum")["status"]) == (
        0,
        "pass",
        "absent",
    )
    assert {path.name for path in result.out.iterdir()} >= {"report.html", "report.md", "junit.xml"}
    again = project.cli("init", "mine.py")
    assert again.status == 2 and "already exists" in again.stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--op", "logsumexpp"], "did you mean 'logsumexp'"),
        (["--dtype", "flaot32"], "did you mean 'float32'"),
        (["--dtype", "bf16"], "did you mean 'bfloat16'"),
        (["troch"], "did you mean 'torch'"),
        (["missing.py"], "unknown target 'missing.py'"),
        (["numpy", "--mode", "eagre"], "did you mean 'eager'"),
        (["numpy", "--device", "cuda"], "device 'cuda' is not available"),
        (["--follow", "jax"], "choose from numpy, torch"),
        (["--python", "no/where"], "no interpreter"),
        (["--shard", "0/2"], "from 1 to N"),
        (["--timeout", "0"], "above 0"),
        (["--timeout", "1e10"], "at most 9,000,000,000"),
        (["--timeout", "inf"], "at most 9,000,000,000"),
        (["--timeout", "nan"], "above 0"),
        (["--update-baseline"], "needs --baseline"),
        (["--baseline", "none.json"], "add --update-baseline"),
    ],
)
def test_bad_usage_names_its_cause(project, arguments, message):
    result = project.run(*arguments)
    assert result.status == 2 and message in result.stderr and "Traceback" not in result.stderr
    assert not result.out.exists()


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ("import not_installed_anywhere", "No module named 'not_installed_anywhere'"),
        ("sys.exit(0)", "SystemExit"),
        ("os.abort()", "SIGABRT"),
        ("operator = {}", "did you mean 'operators'"),
        ("operators = {'summ': abs}", "did you mean 'sum'"),
        ("operators = {'sum': 3}", "not a function"),
        ("operators = {'sum': lambda x, dim=None: x}", "did you mean 'axis'"),
        ("operators = {'sum': lambda x, keepdim=False: x}", "did you mean 'keepdims'"),
        ("operators = {'matmul': lambda x: x}", "too few arguments"),
        (f"framework = 'nunpy'\n{SUM}", "did you mean 'numpy'"),
    ],
)
def test_a_target_that_cannot_be_used_exits_2(project, source, message):
    result = project.run(project.target(source))
    assert result.status == 2 and message in result.stderr and "Traceback" not in result.stderr


def test_nothing_judged_is_not_a_pass(project):
    target = project.target("def no(x, **_): raise NotImplementedError('later')\noperators = {'sum': no}")
    result = project.run(target, "--dtype", "float32")
    assert (result.status, result.op("sum")["status"]) == (2, "unsupported")
    assert "later" in result.report["run"]["problems"][0]


def test_an_op_asked_for_by_name_must_be_judged(project):
    result = project.run(project.target(SUM), "--op", "sum", "--op", "mean", "--dtype", "int64")
    assert (result.status, result.op("sum")["status"]) == (2, "pass")
    assert "mean was never judged" in result.stdout


def test_a_missing_option_is_unsupported_and_named(project):
    (project.folder / "kernels").mkdir()
    (project.folder / "kernels" / "helper.py").write_text("from numpy import sum as total")
    source = "import helper\noperators = {'sum': lambda x, axis=None: helper.total(x, axis)}"
    result = project.run(project.target(source, "kernels/numpy.py"), "--dtype", "float32")
    assert result.status == 0 and "keepdims" in result.stdout.split("\n\n")[0]
    assert result.op("sum")["counts"]["float32"]["gradient"].keys() == {"unsupported", "unchecked"}


def test_settings_come_from_pyproject_and_flags_win(project):
    settings = "[tool.opconform]\r\ntarget = 'target'\r\ndtype = 'int8'\r\nseed = 7\r\nexamples = 5\r\n"
    (project.folder / "pyproject.toml").write_text(settings, encoding="utf-8-sig")
    project.target(SUM)
    run = project.run("--seed", 8).report["run"]
    assert (run["target"], run["selected_dtypes"], run["seed"], run["examples"]) == ("target", ["int8"], 8, 0)


@pytest.mark.parametrize(
    ("line", "message"),
    [("exampels = 5", "did you mean 'examples'"), ("seed = 'x'", "$.seed"), ("a =", "line 2")],
)
def test_bad_settings_name_the_file_and_the_place(project, line, message):
    (project.folder / "pyproject.toml").write_text(f"[tool.opconform]\n{line}\n")
    result = project.run()
    assert result.status == 2 and message in result.stderr and "pyproject.toml" in result.stderr


def test_a_huge_timeout_in_pyproject_is_refused(project):
    (project.folder / "pyproject.toml").write_text("[tool.opconform]\ntimeout = 1e300\n")
    result = project.run()
    assert result.status == 2 and "timeout must be" in result.stderr


@pytest.mark.parametrize(
    ("name", "start", "arguments"),
    [
        ("pyproject.toml", "[tool.opconform]", ["run"]),
        ("known.json", "{", ["run", "numpy", "--baseline", "known.json"]),
        ("report.json", "{", ["diff", "report.json", "report.json"]),
    ],
)
def test_a_merge_conflict_is_named_with_its_line(project, name, start, arguments):
    (project.folder / name).write_text(f"{start}\n<<<<<<< HEAD\n1\n=======\n2\n>>>>>>> theirs\n")
    result = project.cli(*arguments)
    assert result.status == 2 and name in result.stderr and "merge conflict marker at line 2" in result.stderr


def with_closed_pipe(project, streams, *arguments):
    reading, writing = os.pipe()
    os.close(reading)
    with open(writing) as pipe:
        return subprocess.run(
            [sys.executable, "-m", "opconform", *arguments],
            cwd=project.folder,
            env=project.environment,
            text=True,
            **{name: pipe if name in streams else subprocess.PIPE for name in ("stdout", "stderr")},
        )


@pytest.mark.parametrize("arguments", [["list"], ["--help"], ["diff", "a", "b"]])
def test_a_closed_pipe_is_not_a_finding(project, arguments):
    assert with_closed_pipe(project, ["stdout", "stderr"], *arguments).returncode == 2


@pytest.mark.parametrize(("stream", "wrong_by", "status"), [("stdout", 0, 2), ("stderr", 1, 1)])
def test_a_run_outlasts_a_closed_pipe(project, stream, wrong_by, status):
    target = project.target(f"operators = {{'numel': lambda x: x.size + {wrong_by}}}")
    arguments = ("run", target, "--op", "numel", "--dtype", "int8", "--examples", "0", "--timeout", "9e9")
    result = with_closed_pipe(project, [stream], *arguments)
    report = json.loads((project.folder / "opconform-report/report.json").read_text())
    assert (result.returncode, report["run"]["complete"]) == (status, True)
    assert stream == "stderr" or result.stderr.endswith("cannot write to stdout: Broken pipe\n")


def test_a_terminal_gets_a_progress_bar_and_a_log_plain_lines(project):
    arguments = ["run", project.target(SUM), "--dtype", "int8", "--examples", "0", "--op", "sum"]
    ours, theirs = pty.openpty()
    command, environment = (
        [sys.executable, "-m", "opconform", *arguments],
        project.environment | {"TERM": "xterm"},
    )
    subprocess.run(
        command, cwd=project.folder, env=environment, stdout=subprocess.DEVNULL, stderr=theirs, check=True
    )
    assert "━" in os.read(ours, 4000).decode(errors="replace")
    log = project.cli(*arguments)
    assert "[1/1] sum: pass" in log.stderr and "\x1b" not in log.stdout + log.stderr


def test_a_finding_is_shown_as_soon_as_its_op_is_done(project):
    source = "operators = {'sum': lambda x: np.atleast_1d(x.sum()), 'numel': np.size}"
    lines = project.run(project.target(source), "--dtype", "float64").stderr.splitlines()
    assert "sum: fail" in lines[0] and "numel: pass" in lines[2]
    assert lines[1] == "  found (high): sum(float64[], axis=None): the result has shape [1], not [] (0-D)"


def test_cuda_is_used_or_refused_but_never_swapped_for_the_cpu(project):
    result = project.run("--device", "cuda", "--op", "numel")
    assert result.status == (0 if torch.cuda.is_available() else 2)
    assert result.status == 0 or "device 'cuda' is not available to ops" in result.stderr


@pytest.mark.cuda
@pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA GPU")
def test_ops_conform_on_cuda(project):
    result = project.run("--device", "cuda", jobs=4)
    assert (result.status, result.findings, result.report["run"]["device"]) == (0, [], "cuda")
