"""How many jobs this machine has room for: by its cores, its container's quota and its device's memory."""

import contextlib
import math
import os
import subprocess
from collections.abc import Iterator
from pathlib import Path

_MIB_PER_JOB = 2048  # a context, the workspaces of cuBLAS and cuDNN, and the largest ordinary case
_JOBS_IF_UNKNOWN = 4  # on a device whose memory cannot be read
_QUERY = ("nvidia-smi", "--query-gpu=index,uuid,memory.free,compute_mode", "--format=csv,noheader,nounits")
_QUERY_SECONDS = 20


def _cgroups(process: Path) -> Iterator[Path]:
    """The folders of the process's groups and of all above them, whose limits hold as well."""
    groups = dict(line.split(":", 2)[1:] for line in (process / "cgroup").read_text().splitlines())
    for mount in map(str.split, (process / "mountinfo").read_text().splitlines()):
        root, top, kind, options = Path(mount[3]), Path(mount[4]), mount[-3], mount[-1].split(",")
        for controllers, group in groups.items():
            is_v1 = kind == "cgroup" and "cpu" in options and "cpu" in controllers.split(",")
            if is_v1 or (kind == "cgroup2" and not controllers):
                own = Path(group).relative_to(root) if Path(group).is_relative_to(root) else Path()
                yield from (top / each for each in (own, *own.parents))


def cpu_quota(process: Path = Path("/proc/self")) -> float:
    """In cores; infinite without one. `docker run --cpus` sets it, and leaves every core visible."""
    quotas = [math.inf]
    with contextlib.suppress(OSError, ValueError):
        for folder in _cgroups(process):
            for names in (["cpu.max"], ["cpu.cfs_quota_us", "cpu.cfs_period_us"]):
                with contextlib.suppress(OSError, ValueError):  # no such file, or "max"
                    quota, period = map(int, " ".join((folder / n).read_text() for n in names).split())
                    quotas += [quota / period] if quota > 0 else []
    return min(quotas)


def _room_on_gpus(index: int) -> Iterator[int]:
    """In jobs, on each GPU that may be CUDA's `index`. Asking CUDA itself would spoil the forks to come."""
    visible = os.environ.get("CUDA_VISIBLE_DEVICES")
    name = str(index) if visible is None else visible.split(",")[index].strip()
    table = subprocess.run(_QUERY, capture_output=True, text=True, timeout=_QUERY_SECONDS, check=True).stdout
    for number, uuid, free, mode in (line.split(", ") for line in table.splitlines()):
        if name == number or (name.startswith("GPU-") and uuid.startswith(name)):
            yield int(free) // _MIB_PER_JOB if mode == "Default" else 1


def room_on(device: str) -> int:
    """How many workers can have the device open at once."""
    kind, _, index = device.partition(":")
    if kind in ("cuda", "gpu"):
        with contextlib.suppress(OSError, subprocess.SubprocessError, ValueError, IndexError):
            return min(_room_on_gpus(int(index or 0)))
    return _JOBS_IF_UNKNOWN
