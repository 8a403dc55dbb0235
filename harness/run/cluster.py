"""Runs units of work on an existing Dask cluster."""

import contextlib
import logging
import tempfile
import threading
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import CancelledError
from dataclasses import replace
from pathlib import Path
from typing import Any

import opconform
from opconform.cases.catalogue import CATALOGUE
from opconform.harness.errors import Interrupted, UsageError
from opconform.harness.gate.baseline import Accepted
from opconform.harness.repro.loading import search_path
from opconform.harness.run.jobs import Results, StopFlag, Work
from opconform.harness.run.unit import OpChecker, UnitResult
from opconform.harness.settings import Settings

_CONNECT_SECONDS = 5
_IDLE_SECONDS = 60  # without any worker, before the run gives up
_FETCH_SECONDS = 10  # for one result, before it is asked for again
_POLL_SECONDS = 0.1

# The target file's path at home, its contents, and the line by which a repro finds it there.
File = tuple[str, bytes, str] | None


@contextlib.contextmanager
def _while_wanted() -> Iterator[Callable[[], bool]]:
    """On a Dask worker: tells whether to stop, since Dask never interrupts a task that has begun.

    The scheduler cancels a client's tasks once that client is gone, however it went.
    """
    from distributed import Reschedule, get_worker

    worker, stop = get_worker(), threading.Event()
    key = worker.get_current_task()

    def stopped() -> bool:
        task = worker.state.tasks.get(key)
        if task is None or task.state == "cancelled" or worker.status.name in ("closing", "closed", "failed"):
            stop.set()
        return stop.is_set()

    with contextlib.suppress(Interrupted):
        yield stopped
    if stop.is_set():
        raise Reschedule  # half an op is no result; if it is still wanted, another worker starts it anew


@contextlib.contextmanager
def _checker(settings: Settings, version: str, file: File) -> Iterator[tuple[OpChecker, str]]:
    """On a Dask worker. Also gives the folder that holds its copy of the file."""
    if version != opconform.__version__:
        raise UsageError(f"a cluster worker has opconform {opconform.__version__}, not {version}")
    with _while_wanted() as stopped, tempfile.TemporaryDirectory() as folder:
        if file is not None:
            copy = Path(folder, Path(file[0]).name)
            copy.write_bytes(file[1])
            settings = replace(settings, target=str(copy))
        with contextlib.closing(OpChecker(settings, stopped)) as checker:
            yield checker, folder


def _offered(settings: Settings, version: str, file: File) -> dict[str, bool]:
    with _checker(settings, version, file) as (checker, _):
        return checker.offered()


def _run_idle_units(
    settings: Settings, work: Sequence[Work], version: str, file: File
) -> dict[str, UnitResult]:
    """Those with nothing to call: the target lacks the op, or the op the dtypes. One load does for all."""
    with _checker(settings, version, file) as (checker, _):
        offered = checker.offered()

        def is_idle(name: str) -> bool:
            if name not in offered or offered[name]:
                return name not in offered
            return bool(settings.dtypes) and set(settings.dtypes).isdisjoint(CATALOGUE[name].dtypes)

        return {name: checker.check(name, accepted) for name, accepted in work if is_idle(name)}


def _run_unit(
    settings: Settings, name: str, accepted: Accepted | None, version: str, file: File
) -> UnitResult:
    with _checker(settings, version, file) as (checker, folder):
        unit = checker.check(name, accepted)
    if file is not None:
        home, here = str(Path(file[0]).parent), search_path(folder, settings.out)
        for finding in unit.findings:
            finding.script, finding.detail = (
                text.replace(here, file[2]).replace(folder, home) for text in (finding.script, finding.detail)
            )
    return unit


def _connect(address: str) -> Any:
    try:
        from distributed import Client
    except ImportError:
        raise UsageError('--cluster needs the dask extra: pip install ".[dask]"') from None
    logging.disable(logging.ERROR)  # Dask, Tornado and asyncio log a lost connection as tracebacks
    try:
        return Client(address, timeout=_CONNECT_SECONDS, set_as_default=False)  # type: ignore[no-untyped-call]
    except (OSError, ValueError) as error:
        raise UsageError(f"no Dask scheduler answers at {address}: {error}") from None


def on_cluster(settings: Settings, work: Sequence[Work], address: str, stop: StopFlag) -> Results:
    for idle in list(_submit(_run_idle_units, settings, [(work,)], address, stop)):
        yield from idle.values()
        yield from _submit(_run_unit, settings, [each for each in work if each[0] not in idle], address, stop)


def offered_on_cluster(settings: Settings, address: str, stop: StopFlag) -> dict[str, bool]:
    """The target's ops. It is loaded there, since this machine may lack what it needs."""
    for names in list(_submit(_offered, settings, [()], address, stop)):
        return dict(names)
    raise Interrupted


def _submit(
    task: Callable[..., Any],
    settings: Settings,
    work: Sequence[tuple[Any, ...]],
    address: str,
    stop: StopFlag,
) -> Generator[Any, None, None]:
    source = settings.load_request()
    file: File = None
    if source["kind"] == "file":
        path = Path(source["source"])
        file = str(path), path.read_bytes(), search_path(str(path.parent), settings.out)
    with _connect(address) as client:
        # Closing the client cancels what is left.
        with _needing_scheduler(address):
            pending = [
                client.submit(task, settings, *each, opconform.__version__, file, pure=False) for each in work
            ]
        last_busy = time.monotonic()
        while pending and not stop.is_set():
            done = [each for each in pending if each.done()]
            for future in sorted(done, key=lambda each: each.status != "finished"):  # results before errors
                if (result := _fetch(future, address)) is None:
                    break
                pending.remove(future)
                yield result
            with _needing_scheduler(address):
                has_workers = not pending or client.nthreads(callback_timeout=_IDLE_SECONDS)
            if has_workers:
                last_busy = time.monotonic()
            elif time.monotonic() > last_busy + _IDLE_SECONDS:
                raise UsageError(f"the cluster at {address} has had no worker for {_IDLE_SECONDS} s")
            time.sleep(_POLL_SECONDS)


@contextlib.contextmanager
def _needing_scheduler(address: str) -> Iterator[None]:
    from distributed.client import ClosedClientError

    try:
        yield
    # A client that is reconnecting or closing by itself has no `scheduler`, or no event loop.
    except (OSError, CancelledError, ClosedClientError, AttributeError, RuntimeError):
        raise UsageError(f"lost the connection to the Dask scheduler at {address}") from None


def _fetch(future: Any, address: str) -> Any:
    """None if the result is not to be had yet, as when the worker that held it has died."""
    from distributed import KilledWorker

    with _needing_scheduler(address):
        try:
            if future.status != "error":
                return future.result(_FETCH_SECONDS)
            error = future.exception(_FETCH_SECONDS).with_traceback(future.traceback(_FETCH_SECONDS))
        except (TimeoutError, KilledWorker):  # the latter shows in `status` by the next try
            return None
    if isinstance(error, KilledWorker):
        raise UsageError(
            f"every Dask worker that was given one of the ops died, the last at {error.last_worker.address}; "
            "see the workers' logs"
        )
    raise error
