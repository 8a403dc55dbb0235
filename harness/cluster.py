"""Runs units of work on an existing Dask cluster."""

import contextlib
import tempfile
import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import opconform
from opconform.harness.baseline import Entry
from opconform.harness.errors import UsageError
from opconform.harness.jobs import Results, StopFlag, Work
from opconform.harness.settings import Settings
from opconform.harness.unit import Checker, UnitResult

_CONNECT_SECONDS = 5
_IDLE_SECONDS = 60  # without any worker, before the run gives up
_POLL_SECONDS = 0.1


def _run_unit(
    settings: Settings, name: str, entries: Sequence[Entry], version: str, file: tuple[str, bytes] | None
) -> UnitResult:
    """On a Dask worker. `file` is the target file's path at home, and its contents."""
    if version != opconform.__version__:
        raise UsageError(f"a cluster worker has opconform {opconform.__version__}, not {version}")
    with tempfile.TemporaryDirectory() as folder:
        if file is not None:
            copy = Path(folder, Path(file[0]).name)
            copy.write_bytes(file[1])
            settings = replace(settings, target=str(copy))
        with contextlib.closing(Checker(settings)) as checker:
            unit = checker.check(name, entries)
        for finding in unit.findings if file else ():
            home = str(Path(file[0]).parent) if file else folder
            finding.script, finding.detail = (
                text.replace(folder, home) for text in (finding.script, finding.detail)
            )
    return unit


def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise UsageError('--cluster needs the dask extra: pip install ".[dask]"') from None
    try:
        return Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise UsageError(f"no Dask scheduler answers at {address}: {error}") from None


def on_cluster(settings: Settings, work: Sequence[Work], address: str, stop: StopFlag) -> Results:
    source = settings.load_request()
    file = (source["source"], Path(source["source"]).read_bytes()) if source["kind"] == "file" else None
    with _connect(address) as client:
        pending = [
            client.submit(_run_unit, settings, *each, opconform.__version__, file, pure=False)
            for each in work
        ]
        last_busy = time.monotonic()
        while pending and not stop.is_set():
            for future in [each for each in pending if each.done()]:
                pending.remove(future)
                yield future.result()
            if client.nthreads():
                last_busy = time.monotonic()
            elif time.monotonic() > last_busy + _IDLE_SECONDS:
                raise UsageError(f"the cluster at {address} has had no worker for {_IDLE_SECONDS} s")
            time.sleep(_POLL_SECONDS)
