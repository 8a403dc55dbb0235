"""Targets that crash, hang, print, remember and break, and runs that are stopped."""

import json
import signal
import time

import psutil
import pytest

ONLY = ("--dtype", "int64")
SUM = """
def total(x, axis=None, keepdims=False):
{fault}
    return np.sum(x, axis, keepdims=keepdims)

operators = {{"sum": total, "shape": np.shape}}
calls = []
"""


def target_with(project, *lines):
    return project.target(SUM.format(fault="\n".join(f"    {line}" for line in lines)))


@pytest.mark.parametrize(
    ("fault", "check", "summary"),
    [
        ("import ctypes; ctypes.string_at(0)", "crash", "SIGSEGV"),
        ("os.abort()", "crash", "SIGABRT"),
        ("sys.exit(0)", "crash", "exited with status 0"),
        pytest.param("time.sleep(1000)", "timeout", "no answer in 2 s", marks=pytest.mark.slow),
        ("return np.broadcast_to(x.sum(), (10**6, 10**6))", "shape", "[1000000, 1000000]"),
        ("return 'text'", "dtype", "a str, not a tensor"),
    ],
)
def test_a_fault_becomes_a_finding_and_the_run_goes_on(project, fault, check, summary):
    target = target_with(
        project, "if x.shape == (1, 1) and axis is None:", "    print('last words')", f"    {fault}"
    )
    result = project.run(target, *ONLY, "--timeout", 2)
    [finding] = result.findings
    assert (result.status, finding["check"], result.op("shape")["status"]) == (1, check, "pass")
    assert summary in finding["summary"] and finding["case"]["arrays"]["x"]["shape"] == [1, 1]
    assert result.op("sum")["cases"] > 500
    assert check not in ("crash", "timeout") or "last words" in finding["detail"]
    assert result.repro(finding).returncode == (-getattr(signal, summary) if summary.startswith("SIG") else 1)


@pytest.mark.slow
def test_runaway_allocation_is_stopped(project):
    fault = "while x.shape == (1, 0) and axis is None and not keepdims: calls.append(np.ones(1 << 24))"
    [finding] = project.run(target_with(project, fault), *ONLY, "--op", "sum", "--timeout", 100).findings
    assert (finding["check"], finding["symptom"]) == ("crash", "out of memory")


@pytest.mark.parametrize("fault", ["os.abort()", "time.sleep(1000)"])
@pytest.mark.slow
def test_a_target_that_never_answers_ends_the_run(project, fault):
    names = ("sum", "mean", "prod", "min", "max", "all", "any")
    result = project.run(
        project.target(f"operators = dict.fromkeys({names}, lambda x: {fault})"), "--timeout", 0.5
    )
    assert result.status == 2 and not result.report["run"]["complete"]
    assert [each["op"] for each in result.findings] == ["sum", "mean", "prod"]
    assert result.op("any")["status"] == "not-run"


def test_output_from_python_and_c_does_no_harm(project):
    noise = (
        "print('::error::x' * 500)",
        "import ctypes; ctypes.CDLL(None).puts(b'\\xff'); os.write(2, b'\\0' * 9999)",
    )
    result = project.run(target_with(project, *noise), *ONLY)
    assert result.status == 0 and "::error::" not in result.stdout + result.stderr


@pytest.mark.slow
def test_a_target_with_threads_is_reloaded_after_a_crash(project):
    source = "import threading\nthreading.Thread(target=time.sleep, args=[999], daemon=True).start()\n"
    fault = "    if x.shape == (1, 0) and axis is None: os.abort()"
    result = project.run(project.target(source + SUM.format(fault=fault)), *ONLY)
    assert [each["check"] for each in result.findings] == ["crash"] and result.op("shape")["status"] == "pass"


def test_a_fault_that_needs_an_earlier_call_is_reported_with_it(project):
    fault = (
        "calls.append(x.shape)",
        "if x.shape == (0,) and (1,) in calls and axis is None: return np.ones(7, int)",
    )
    result = project.run(target_with(project, *fault), *ONLY)
    [finding] = result.findings
    assert [case["arrays"]["x"]["shape"] for case in finding["after"]] == [[1]] and not finding[
        "intermittent"
    ]
    assert result.repro(finding).returncode == 1


def test_errors_after_an_earlier_error_are_not_blamed_on_other_cases(project):
    target = target_with(
        project,
        "if calls: raise RuntimeError('still broken')",
        "if x.ndim == 5: calls.append(1); raise RuntimeError('rank 5')",
    )
    assert [each["summary"] for each in project.run(target, *ONLY).findings] == [
        "raises RuntimeError: rank 5"
    ]


def test_a_fault_that_does_not_repeat_is_intermittent(project):
    fault = "if x.ndim == 4 and not os.path.exists('once'): open('once', 'w').close(); os.abort()"
    [finding] = project.run(target_with(project, fault), *ONLY).findings
    assert (finding["check"], finding["intermittent"]) == ("crash", True)


@pytest.mark.slow
def test_a_timeout_that_does_not_repeat_is_dropped(project):
    fault = "if x.ndim == 4 and not os.path.exists('once'): open('once', 'w').close(); time.sleep(1000)"
    assert project.run(target_with(project, fault), *ONLY, "--timeout", 2).status == 0


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


def is_gone(process):
    try:
        return process.status() == psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return True


@pytest.mark.parametrize("jobs", [1, 2])
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGTERM, signal.SIGKILL])
def test_a_stopped_run_keeps_its_results_and_leaves_no_process(project, stop, jobs):
    target = target_with(
        project,
        "if x.ndim == 0: return np.ones(1, int)",
        "if x.ndim == 6: open('stuck', 'w').close(); sum(range(10**15))",
    )
    arguments = (
        "run",
        target,
        *ONLY,
        "--timeout",
        500,
        "--jobs",
        jobs,
        "--baseline",
        "new.json",
        "--update-baseline",
    )
    with project.start(*arguments) as run:
        wait_until((project.folder / "stuck").exists)
        children = psutil.Process(run.pid).children(recursive=True)
        run.send_signal(stop)
        run.communicate(timeout=100)
    assert len(children) >= 3
    wait_until(lambda: all(map(is_gone, children)))
    assert not (project.folder / "new.json").exists()
    if stop != signal.SIGKILL:
        report = (project.folder / "opconform-report/report.json").read_text()
        assert run.returncode == 128 + stop and '"complete": false' in report and "0-D as [1]" in report


DAEMONS = """
import subprocess
def start_daemon():  # in a session of its own, and its parent exits at once
    subprocess.run(["sh", "-c", "sleep 600 & echo $! >> daemons"], start_new_session=True)

def numel(x):
    if not os.path.exists("called"):
        start_daemon()
        open("called", "w").close()
        {then}
    return x.size

start_daemon()
operators = {{"numel": numel}}
"""


@pytest.mark.parametrize("killed", [False, True])
def test_a_daemon_that_the_target_starts_ends_with_the_run(project, killed):
    target = project.target(DAEMONS.format(then="time.sleep(1000)" if killed else "pass"))
    with project.start("run", target, *ONLY, "--op", "numel", "--examples", 0, "--timeout", 500) as run:
        wait_until((project.folder / "called").exists)
        if killed:
            run.kill()
        run.communicate(timeout=100)
    daemons = (project.folder / "daemons").read_text().split()
    assert len(daemons) == 2 and run.returncode == (-9 if killed else 0)
    wait_until(lambda: not any(psutil.pid_exists(int(pid)) for pid in daemons))


def test_a_killed_job_ends_the_run_with_the_results_so_far(project):
    source = """
    def stuck(x):
        open(f"stuck-{os.getpid()}", "w").close()
        time.sleep(1000)
    operators = {"sum": np.sum, "shape": stuck, "numel": stuck}
    """
    ops = ("--op", "sum", "--op", "shape", "--op", "numel", "--examples", 0)
    with project.start("run", project.target(source), *ONLY, *ops, "--jobs", 2, "--timeout", 500) as run:
        wait_until(lambda: len(list(project.folder.glob("stuck-*"))) == 2)
        descendants = psutil.Process(run.pid).children(recursive=True)
        psutil.Process(run.pid).children()[0].kill()
        stdout, stderr = run.communicate(timeout=100)
    assert run.returncode == 2 and "job process was killed" in stdout and "Traceback" not in stderr
    report = json.loads((project.folder / "opconform-report/report.json").read_text())
    assert [each["op"] for each in report["ops"] if each["status"] == "pass"] == ["sum"]
    wait_until(lambda: all(map(is_gone, descendants)))
