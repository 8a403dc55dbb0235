"""Collectives between two real processes."""

import time

import psutil
import pytest

from opconform.cases.catalogue import CATALOGUE
from opconform.cases.fixed import invalid_calls
from opconform.harness.settings import Settings

COLLECTIVES = Settings(ops=("collective",)).selected_ops()


def test_they_run_only_on_request():
    assert len(COLLECTIVES) == 7 and not set(COLLECTIVES) & set(Settings().selected_ops())


def assert_0d_on_every_rank(loaded, name):
    for named in CATALOGUE[name].form.named:
        verdict = loaded.verdict(name, named.shape, **named.choices)
        assert verdict.judged and not verdict.failures and verdict.observed_shape == named.shape, verdict


def test_our_own(load):
    ops = load("ops")
    for name in COLLECTIVES:
        assert_0d_on_every_rank(ops, name)
        op = CATALOGUE[name]
        last = {factor.name: factor.levels[-1] for factor in op.form.factors}
        for shape, choices in (((0, 3), {}), ((2, 3), last | {"dtype": "int16", "layout": "sliced"})):
            verdict = ops.verdict(name, shape, **choices)
            assert verdict.judged and not verdict.failures, verdict
        for way in {recipe.invalid for recipe in invalid_calls(op, op.factors)}:
            assert ops.verdict(name, (3,), invalid=way).outcomes == {"accepts": "pass"}


def test_torch(load):
    torch = load("torch")
    for name in COLLECTIVES:
        assert_0d_on_every_rank(torch, name)
    assert "Invalid scalar type" in torch.verdict("all_reduce", (3,), dtype="int16").unsupported


@pytest.mark.slow
@pytest.mark.frameworks
def test_paddle(load):
    paddle = load("paddle", "paddle3")
    assert_0d_on_every_rank(paddle, "dist_scatter")
    assert "does not support" in paddle.verdict("all_to_all", ()).unsupported


SCATTER = """
    import torch.distributed as dist

    def scatter(arrays, src=0):
        result = ops.dist_scatter(arrays, src)
        return torch.atleast_1d(result) if dist.get_rank() == 1 else result

    operators = {"dist_scatter": scatter}
"""


@pytest.mark.slow
def test_a_scatter_that_returns_one_element_is_caught(project):
    result = project.run(project.target(SCATTER, torch=True), "--op", "collective", "--dtype", "float32")
    [finding] = result.findings
    assert (result.status, finding["symptom"]) == (1, "0-D as [1]")
    assert "0-D" in finding["when"] and "on_rank_" in finding["when"]
    ended = result.repro(finding)
    assert (ended.returncode, ended.stdout) == (1, "expected: [], observed: [1]\n")


# A transport of the user's own: files in the folder that the ranks share.
BROADCAST = """
    import itertools, os, time
    import numpy as np
    framework = "numpy"
    calls = itertools.count()

    def broadcast(x, src=0):
        with open({pids!r}, "a") as log:
            print(os.getpid(), file=log)
        rank, path = int(os.environ["RANK"]), os.path.join(os.environ["OPCONFORM_RANKS"], str(next(calls)))
        if rank == src and x.ndim == 0 and not os.path.exists({fixed!r}):
            {fault}
        if rank == src:
            np.save(path + ".new.npy", x)
            os.rename(path + ".new.npy", path)
        while not os.path.exists(path):
            time.sleep(0.001)
        return np.load(path)

    operators = dict(broadcast=broadcast)
"""


@pytest.mark.parametrize(
    ("fault", "aspect", "summary"),
    [
        ("os.abort()", "crash", "died with SIGABRT on rank 1"),
        ("time.sleep(1000)", "timeout", "gave no answer"),
        ("raise IndexError('no axis')", "raises", "IndexError: no axis"),
    ],
)
@pytest.mark.slow
def test_a_rank_that_fails_is_a_finding_and_leaves_no_process(load, tmp_path, fault, aspect, summary):
    pids, fixed = tmp_path / "pids", tmp_path / "fixed"
    source = BROADCAST.format(fault=fault, pids=str(pids), fixed=str(fixed))
    own = load(source, timeout=3 if aspect == "timeout" else 120)
    finding = own.finding(own.trial("broadcast", (), src=1), aspect)
    assert summary in finding.summary
    assert own.verdict("broadcast", (3,), src=1).outcomes["value"] == "pass"
    assert own.repro(finding)[0] == 1
    fixed.touch()
    assert own.repro(finding)[0] == 0
    own.checker.close()
    deadline = time.monotonic() + 30
    while any(map(is_alive, map(int, set(pids.read_text().split())))):
        assert time.monotonic() < deadline
        time.sleep(0.1)


def is_alive(pid):
    try:
        return psutil.Process(pid).status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False
