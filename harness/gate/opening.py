"""Opens the baseline for a run, and hands each op its part."""

import os
from pathlib import Path

from msgspec import UNSET, UnsetType

from opconform.harness.errors import UsageError
from opconform.harness.gate import baseline as baselines
from opconform.harness.gate.baseline import Accepted, Baseline
from opconform.harness.settings import Settings


def target_name(target: str) -> str:
    """A target file is the same target from any folder, and as a module."""
    return Path(target).name if os.path.isfile(target) else target


def workload_name(script: str | None) -> str | UnsetType:
    return UNSET if script is None else Path(script).name


def open_baseline(path: Path, settings: Settings, updating: bool) -> Baseline | None:
    """None if there is none yet and this run will write it."""
    if updating and settings.shard:
        raise UsageError("a shard never updates the baseline; update it from a whole run")
    if not path.exists():
        if updating:
            return None
        raise UsageError(f"{path}: no such baseline; add --update-baseline to record one")
    baseline = baselines.read(path)
    wanted = {"target": target_name(settings.target), "device": settings.device, "follow": settings.follow}
    for setting, value in (wanted | {"mode": settings.mode or baseline.mode}).items():
        require_same(path, setting, getattr(baseline, setting), value)
    require_same(path, "workload", baseline.workload or None, workload_name(settings.workload) or None)
    return baseline


def accepted(baseline: Baseline | None, op: str, is_updating: bool = False) -> Accepted:
    if baseline is None:
        return Accepted([], None, is_updating)
    return Accepted(
        [entry for entry in baseline.findings if entry.op == op], baseline.judged.get(op), is_updating
    )


def require_same(path: Path, setting: str, recorded: str | None, actual: str | None) -> None:
    if recorded != actual:
        raise UsageError(f"{path} was made for {setting} {recorded!r}, and this run has {actual!r}")
