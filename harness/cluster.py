"""Runs units of work on an existing Dask cluster."""

import contextlib
import tempfile
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

import opconform
from opconform.harness.baseline import Accepted
from opconform.harness.errors import Interrupted, UsageError
from opconform.harness.jobs import Results, StopFlag, Work
from opconform.harness.settings import Settings
from opconform.harness.unit import Checker, UnitResult

_CONNECT_SECONDS = 5
_IDLE_SECONDS = 60  # without any worker, before the run gives up
_POLL_SECONDS = 0.1

File = tuple[str, bytes] | None  # the target file's path at home, and its contents


@contextlib.contextmanager
def _checker(settings: Settings, version: str, file: File) -> Iterator[tuple[Checker, str]]:
    """On a Dask worker. Also gives the folder that holds its copy of the file."""
    if version != opconform.__version__:
        raise UsageError(f"a cluster worker has opconform {opconform.__version__}, not {version}")
    with tempfile.TemporaryDirectory() as folder:
        if file is not None:
            copy = Path(folder, Path(file[0]).name)
            copy.write_bytes(file[1])
            settings = replace(settings, target=str(copy))
        with contextlib.closing(Checker(settings)) as checker:
            yield checker, folder


def _offered(settings: Settings, version: str, file: File) -> list[str]:
    with _checker(settings, version, file) as (checker, _):
        return checker.offered()


def _run_unit(
    settings: Settings, name: str, accepted: Accepted | None, version: str, file: File
) -> UnitResult:
    with _checker(settings, version, file) as (checker, folder):
        unit = checker.check(name, accepted)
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
    return _submit(_run_unit, settings, work, address, stop)


def offered_on_cluster(settings: Settings, address: str, stop: StopFlag) -> list[str]:
    """The target's ops. It is loaded there, since this machine may lack what it needs."""
    for names in list(_submit(_offered, settings, [()], address, stop)):
        return list(names)
    raise Interrupted


def _submit(
    task: Callable[..., Any],
    settings: Settings,
    work: Sequence[tuple[Any, ...]],
    address: str,
    stop: StopFlag,
) -> Generator[Any, None, None]:
    source = settings.load_request()
    file = (source["source"], Path(source["source"]).read_bytes()) if source["kind"] == "file" else None
    with _connect(address) as client:
        pending = [
            client.submit(task, settings, *each, opconform.__version__, file, pure=False) for each in work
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
