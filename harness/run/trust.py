"""Which programs a report may have `replay` run: those that this user has named in `opconform run`.

The record is in the user's state folder, where no report, archive or repository can put anything.
"""

import contextlib
import datetime
import hashlib
import json
import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from opconform.harness import adapters
from opconform.harness.errors import UsageError
from opconform.harness.settings import Settings
from opconform.reports.record import Run

_PLAIN_DEVICE = re.compile(r"[A-Za-z]\w*(:\d+)?", re.ASCII)  # others may hold a path or a host
_SECONDS_TO_WRITE = 5  # from the end of a run to its report.json


def _folder() -> Path:
    state = os.environ.get("XDG_STATE_HOME") or os.path.expanduser("~/.local/state")
    return Path("/", state, "opconform", "named")  # never relative to a folder that someone else filled


def _entries(settings: Settings) -> Iterator[tuple[str, str]]:
    """For each setting that needs trust, its name and what it means from this folder.

    Links are not resolved: a link's own folder decides what a target imports, and which venv is used.
    """
    if settings.target not in adapters.MODULES:
        request = settings.load_request()
        yield "target", json.dumps([request["kind"], request["source"], *request["path"]])
    if settings.interpreter() != sys.executable:
        yield "python", json.dumps(["python", settings.interpreter()])
    if not _PLAIN_DEVICE.fullmatch(settings.device):
        yield "device", json.dumps(["device", settings.device])


def _file(entry: str) -> Path:
    """One for each entry, so that runs at the same time need no lock."""
    return _folder() / hashlib.sha256(entry.encode()).hexdigest()


def remember(settings: Settings) -> None:
    """Never fails a run: the home may be read-only, and the interpreter may exist only on a cluster."""
    with contextlib.suppress(OSError, UsageError):
        for _, entry in _entries(settings):
            _folder().mkdir(0o700, parents=True, exist_ok=True)
            _file(entry).write_text(entry + "\n")


def never_named(settings: Settings) -> list[str]:
    """The settings that the record does not vouch for."""
    return [name for name, entry in _entries(settings) if not os.path.exists(_file(entry))]


def predates_the_record(file: Path, run: Run) -> bool:
    """Whether this user's own run wrote `file`, under a release that kept no record.

    The kernel sets a file's ctime, so a copy, a checkout or an unpacked archive has that of its arrival.
    """
    installed = os.stat(__file__).st_ctime
    try:
        written, ended = file.lstat(), datetime.datetime.fromisoformat(run.started).timestamp() + run.seconds
    except (OSError, ValueError, OverflowError):
        return False
    is_in_place = -1 < written.st_ctime - ended < _SECONDS_TO_WRITE
    return is_in_place and written.st_uid == os.getuid() and written.st_ctime < installed
