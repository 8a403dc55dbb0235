"""A run on Dask that loses its client, its worker or its scheduler."""

import json
import signal
import socket
import subprocess
import sys
import time

import psutil
import pytest
from distributed import Client

TARGET = """
def stuck(x):
    with open({marks!r}, "a") as marks:
        print(os.getpid(), file=marks)
    time.sleep(1000)

operators = {{"sum": np.sum, "shape": stuck, "numel": stuck}}
"""


def wait_until(condition):
    deadline = time.monotonic() + 120
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.05)


class Cluster:
    def __init__(self, project):
        with socket.socket() as probe:
            probe.bind(("127.0.0.1", 0))
            port = probe.getsockname()[1]
        self.address, self._project, self.processes = f"tcp://127.0.0.1:{port}", project, []
        self.scheduler = self._start("scheduler", "--port", str(port))

    def _start(self, *arguments):
        local = ("--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0")
        process = subprocess.Popen(
            [sys.executable, "-m", "dask", *arguments, *local],
            cwd=self._project.folder,
            env=self._project.environment | {"DASK_DISTRIBUTED__SCHEDULER__ALLOWED_FAILURES": "0"},
            stderr=subprocess.DEVNULL,
        )
        self.processes.append(process)
        return process

    def live_worker(self):
        if len(self.processes) == 1 or self.processes[-1].poll() is not None:
            self._start("worker", self.address, "--nthreads", "1", "--no-nanny")
        return self.processes[-1]


@pytest.fixture(scope="module")
def cluster(shared_project):
    cluster = Cluster(shared_project)
    yield cluster
    for process in cluster.processes:
        process.kill()
        process.wait()


def stuck_run(project, cluster, *ops):
    """The run, once one of its ops hangs on the worker, and a file with a line for each op that did."""
    marks = project.folder / "marks"
    cluster.live_worker()
    with Client(cluster.address, timeout=100) as client:
        client.wait_for_workers(1, timeout=100)
    run = project.start(
        *("run", project.target(TARGET.format(marks=str(marks))), "--cluster", cluster.address),
        *("--dtype", "int8", "--examples", 0, "--timeout", 500, *(f"--op={op}" for op in ops)),
    )
    wait_until(lambda: marks.exists() and marks.read_text())
    return run, marks


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_the_workers_drop_a_run_that_is_gone(project, cluster, stop):
    run, marks = stuck_run(project, cluster, "shape", "numel")
    run.send_signal(stop)
    _, stderr = run.communicate(timeout=100)
    assert run.returncode == (130 if stop == signal.SIGINT else -9) and "Traceback" not in stderr
    with Client(cluster.address) as client:
        assert client.submit(abs, -1, priority=-1).result(100) == 1  # the only thread is free again
    assert len(marks.read_text().split()) == 1
    assert psutil.Process(cluster.live_worker().pid).children(recursive=True) == []


# The scheduler goes last, since the tests share it.
@pytest.mark.parametrize(
    ("victim", "message"), [("worker", "every Dask worker"), ("scheduler", "lost the connection to the Dask")]
)
def test_a_killed_part_of_the_cluster_ends_the_run_with_its_results(project, cluster, victim, message):
    run, marks = stuck_run(project, cluster, "sum", "shape")
    assert "sum: pass" in run.stderr.readline()
    process = cluster.scheduler if victim == "scheduler" else cluster.live_worker()
    process.kill()
    process.wait()
    _, stderr = run.communicate(timeout=100)
    report = json.loads((project.folder / "opconform-report/report.json").read_text())
    assert (run.returncode, stderr, report["ops"][0]["status"]) == (2, "", "pass")
    assert message in report["run"]["problems"][0]
    wait_until(lambda: not psutil.pid_exists(int(marks.read_text())))
