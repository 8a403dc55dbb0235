"""The same findings from one job, several, shards or a cluster."""

import socket
import subprocess
import sys

import pytest

TARGET = """
def total(x, axis=None):
    if os.path.exists("worker") and os.path.exists("../kill me"):
        os.remove("../kill me")
        os.kill(int(open("worker").read()), 9)
        time.sleep(1000)
    return np.atleast_1d(np.sum(x, axis))

operators = {"sum": total, "numel": lambda x: x.size + (x.ndim == 3), "shape": np.shape}
"""
RUN = ("target.py", "--dtype", "int32", "--op", "s[uh]*", "--op", "numel", "--seed", 3)


def essence(result):
    report = result.report
    return result.status, report["ops"], report["findings"], report["notes"]


@pytest.fixture(scope="module")
def local(shared_project):
    shared_project.target(TARGET)
    return shared_project.run(*RUN, examples=20)


def test_jobs_change_nothing(local, shared_project):
    assert len(local.findings) == 2
    assert essence(shared_project.run(*RUN, examples=20, jobs=2, out="jobs")) == essence(local)


@pytest.mark.slow
def test_shards_merge_into_the_whole_run(local, shared_project):
    for index in (1, 2):
        shared_project.run(*RUN, "--shard", f"{index}/2", examples=20, out=f"shard{index}")
    assert shared_project.run(*RUN, "--shard", "9/9", examples=21, out="other").status == 0

    def merge(*shards):
        return shared_project.cli("merge", *shards, "--out", "merged", out="merged")

    assert essence(merge("shard2", "shard1")) == essence(local)
    for shards, message in [
        (["shard1"], "2/2 is missing"),
        (["shard1", "shard1", "shard2"], "more than once"),
        (["shard1", "other"], "examples 21"),
    ]:
        refused = merge(*shards)
        assert refused.status == 2 and message in refused.stderr


def free_address():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return f"tcp://127.0.0.1:{probe.getsockname()[1]}"


@pytest.mark.slow
def test_a_cluster_that_loses_a_worker_gives_the_local_report(local, shared_project, tmp_path):
    from distributed import Client

    address, processes = free_address(), []

    def start(folder, *arguments):
        (tmp_path / folder).mkdir()
        command = [
            sys.executable,
            "-m",
            "dask",
            *arguments,
            "--no-dashboard",
            "--dashboard-address",
            "127.0.0.1:0",
        ]
        processes.append(subprocess.Popen(command, cwd=tmp_path / folder, stderr=subprocess.DEVNULL))

    try:
        start("scheduler", "scheduler", "--host", "127.0.0.1", "--port", address.rpartition(":")[2])
        for name in "ab":
            start(name, "worker", address, "--host", "127.0.0.1", "--nthreads", "1", "--no-nanny")
        with Client(address, timeout=100) as client:
            client.wait_for_workers(2, timeout=100)
        # Whichever worker gets `sum` first is killed in the middle of it.
        (tmp_path / "kill me").touch()
        for name, worker in zip("ab", processes[1:], strict=True):
            (tmp_path / name / "worker").write_text(str(worker.pid))
        remote = shared_project.run(*RUN, "--cluster", address, examples=20, out="cluster")
        assert sorted(str(worker.poll()) for worker in processes[1:]) == ["-9", "None"]
        assert essence(remote) == essence(local)
    finally:
        for process in processes:
            process.kill()
            process.wait()


def test_an_address_that_does_not_answer_exits_2(project):
    result = project.run("numpy", "--cluster", free_address())
    assert result.status == 2 and "no Dask scheduler answers" in result.stderr
