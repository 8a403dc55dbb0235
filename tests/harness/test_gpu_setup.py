"""What differs on a GPU machine: the number of jobs, TF32 and NCCL's refusals."""

import math
import os
import subprocess
import sys

import pytest

from opconform.harness import adapters
from opconform.harness.adapters.framework import Mode
from opconform.harness.adapters.jax import JAX
from opconform.harness.adapters.torch import TORCH
from opconform.harness.judging.verdict import Why
from opconform.harness.run import capacity, jobs
from opconform.harness.trials import blame
from opconform.harness.trials.spelling import Spelling

V1 = ("4:cpu,cpuacct:{}", "cgroup cgroup rw,cpu,cpuacct")
V2 = ("0::{}", "cgroup2 cgroup2 rw")


@pytest.mark.parametrize(
    ("version", "mounted", "group", "files", "cores"),
    [
        (V2, "/", "/", {"cpu.max": "250000 100000"}, 2.5),
        (V2, "/", "/", {"cpu.max": "max 100000"}, math.inf),
        (V2, "/", "/pod/job", {"pod/cpu.max": "300000 100000", "pod/job/cpu.max": "max 100000"}, 3),
        (V1, "/docker/a", "/docker/a", {"cpu.cfs_quota_us": "50000", "cpu.cfs_period_us": "100000"}, 0.5),
        (V1, "/", "/a", {"a/cpu.cfs_quota_us": "400000", "a/cpu.cfs_period_us": "100000"}, 4),
        (V1, "/", "/", {"cpu.cfs_quota_us": "-1", "cpu.cfs_period_us": "100000"}, math.inf),
    ],
)
def test_the_quota_of_a_container_is_read(tmp_path, version, mounted, group, files, cores):
    (tmp_path / "cgroup").write_text(f"5:memory:/other\n{version[0].format(group)}\n")
    (tmp_path / "mountinfo").write_text(
        f"30 20 0:26 {mounted} {tmp_path}/groups rw shared:4 - {version[1]}\n"
    )
    for name, text in files.items():
        (tmp_path / "groups" / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / "groups" / name).write_text(text + "\n")
    assert capacity.cpu_quota(tmp_path) == cores


GPUS = """\
0, GPU-aa11, 81000, Default
1, GPU-bb22, 7000, Default
2, GPU-cc33, 81000, Exclusive_Process
3, GPU-dd44, [N/A], Default
4, GPU-ee55, 300, Default
"""


@pytest.mark.parametrize(
    ("device", "visible", "quota", "count"),
    [
        ("cpu", None, math.inf, 64),
        ("cpu", None, 2.5, 3),
        ("cuda", None, math.inf, 39),
        ("cuda", None, 16, 16),
        ("cuda:1", None, math.inf, 3),
        ("cuda", "1,0", math.inf, 3),
        ("cuda:1", "GPU-aa11,GPU-bb", math.inf, 3),
        ("cuda:2", None, math.inf, 1),
        ("cuda:3", None, math.inf, 4),
        ("cuda:4", None, math.inf, 1),
        ("cuda:9", "0", math.inf, 4),
        ("toy", None, math.inf, 4),
    ],
)
def test_the_default_jobs_fit_the_machine(tmp_path, monkeypatch, device, visible, quota, count):
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\nprintf '{GPUS}'\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path))
    monkeypatch.delenv("CUDA_VISIBLE_DEVICES", raising=False)
    if visible:
        monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64))
    monkeypatch.setattr(capacity, "cpu_quota", lambda: quota)
    assert jobs.default_jobs(device) == count


AS_IF_ON_CUDA = """
    import os

    def from_numpy(array, dtype, device):
        return torch.tensor(array, dtype=getattr(torch, dtype))

    def device_of(tensor):
        return os.environ["DEVICE"]

    def negative(x):
        if torch.backends.cudnn.allow_tf32 or os.environ.get("TRITON_F32_DEFAULT") != "ieee":
            raise RuntimeError("TF32 is on")
        return -x if x.ndim else (-x)[None]

    operators = {"negative": negative}
"""


@pytest.mark.parametrize(("device", "is_off"), [("cpu", False), ("cuda:1", True)])
def test_only_a_gpu_has_tf32_switched_off(device, is_off):
    for framework in (TORCH, JAX, adapters.adapter("paddle", {"paddle": "2.6.2"})):
        spelling = Spelling(framework, Mode(), device, is_builtin=True)
        assert (framework.full_precision in spelling.setup_source()) == bool(spelling.notes()) == is_off


@pytest.mark.slow
@pytest.mark.parametrize(("device", "symptom"), [("cuda", "0-D as [1]"), ("cpu", "raises RuntimeError")])
def test_tf32_is_off_on_a_gpu_in_the_run_and_in_the_repro(project, device, symptom):
    project.environment["DEVICE"] = device
    target = project.target(AS_IF_ON_CUDA, torch=True)
    result = project.run(target, "--device", device, "--dtype", "int64", "--max-cases", 6)
    [finding] = result.findings
    assert finding["symptom"] == symptom
    assert ("TF32 was switched off" in result.stdout) == ("tf32" in finding["script"]) == (device == "cuda")
    assert ("observed: [1]" if device == "cuda" else "TF32 is on") in result.repro(finding).stderr


@pytest.mark.parametrize(
    ("message", "is_refusal"),
    [
        ("Input tensor data type is not supported for NCCL process group: Short", True),
        ("Unconvertible NCCL type Short", True),
        ("Tensors must be non-overlapping and dense", True),
        ("Unconvertible NCCL type", False),
        ("NCCL error: unhandled cuda error", False),
    ],
)
def test_nccl_may_refuse_a_dtype_or_a_view(message, is_refusal):
    error = {"message": message, "whole_gist": message, "type": "RuntimeError"}
    error |= {"fell_back": False, "not_implemented": False}
    excuse = blame.excuse_for_error(TORCH, error, "forward", "", on_ranks=True)
    assert (excuse and excuse.why) == (Why.REFUSED if is_refusal else None)


@pytest.mark.slow
def test_the_script_for_a_gpu_machine_prints_its_figures(root, tmp_path):
    flags = ("--op=sum", "--op=abs", "--dtype=int64", "--max-cases=10", "--jobs=1")
    command = [sys.executable, root / "scripts" / "check-gpu", "ops-1", "--out", tmp_path]
    done = subprocess.run([*command, "--device=cpu", "--", *flags], capture_output=True, text=True)
    assert done.returncode == 0 and "PASS: ops 1, cases 10, findings 0" in done.stdout
    assert done.stdout.endswith((tmp_path / "figures.md").read_text())
    assert subprocess.run([*command, "--device=meta", "--", *flags], capture_output=True).returncode == 1
