"""Finding, reading and replacing Python files."""

import contextlib
import os
import stat
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path

from opconform.harness.lint.source import Refused

MAX_BYTES = 2 * 1024 * 1024

_SUFFIXES = (".py", ".pyw")
_SKIPPED_FOLDERS = {"__pycache__", "node_modules", "site-packages"}
_ENVIRONMENT_MARKERS = ("pyvenv.cfg", "conda-meta")


def python_files(path: Path, on_error: Callable[[OSError], None]) -> Iterator[Path]:
    """The path itself, or the Python files under it. Links to folders are not followed."""
    if not os.path.isdir(path):
        yield path
        return
    for folder, subfolders, names in os.walk(path, onerror=on_error):
        subfolders[:] = sorted(name for name in subfolders if not _is_skipped(Path(folder, name)))
        for name in sorted(names):
            if name.lower().endswith(_SUFFIXES) and not name.startswith("."):
                yield Path(folder, name)


def _is_skipped(folder: Path) -> bool:
    is_environment = any(os.path.exists(folder / marker) for marker in _ENVIRONMENT_MARKERS)
    return is_environment or folder.name.startswith(".") or folder.name in _SKIPPED_FOLDERS


def read(path: Path) -> bytes:
    if not stat.S_ISREG(path.stat().st_mode):  # opening a pipe would wait for ever
        raise Refused("not a regular file")
    # A notebook parses as one Python dict, and would pass as clean.
    if path.suffix.lower() not in (*_SUFFIXES, ".pyi", ""):
        raise Refused("not a Python file")
    with path.open("rb") as file:
        content = file.read(MAX_BYTES + 1)
    if len(content) > MAX_BYTES:
        raise Refused(f"too large (the limit is {MAX_BYTES // 2**20} MiB)")
    return content


def replace(path: Path, old: bytes, new: bytes) -> None:
    """Swaps the content in one step, keeping the mode, the owner and any symlink to the file."""
    target = path.resolve()
    status = target.stat()
    if not status.st_mode & 0o222 or not os.access(target, os.W_OK):
        raise Refused("not fixed: the file is read-only")
    descriptor, temporary = tempfile.mkstemp(dir=target.parent, prefix=".opconform-")
    try:
        with os.fdopen(descriptor, "wb") as file:
            file.write(new)
            file.flush()
            os.fsync(descriptor)
        if hasattr(os, "chown"):
            with contextlib.suppress(PermissionError):
                os.chown(temporary, status.st_uid, status.st_gid)
        os.chmod(temporary, stat.S_IMODE(status.st_mode))
        if target.read_bytes() != old:
            raise Refused("not fixed: the file changed while it was being checked")
        os.replace(temporary, target)
    finally:
        Path(temporary).unlink(missing_ok=True)
