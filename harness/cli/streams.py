"""Keeps a command going when its output has nowhere to go, as in `opconform run | head -1`."""

import io
import sys
from typing import Any

_failures: dict[str, OSError] = {}


class _Outlet(io.FileIO):
    """Drops what cannot be written. Typer and Rich would each turn the error into status 1."""

    def write(self, data: Any, /) -> int:
        try:
            return super().write(data)
        except OSError as error:
            _failures.setdefault(self.name, error)
            return len(data)


def guard() -> None:
    for name in ("stdout", "stderr"):
        stream = getattr(sys, name)
        if stream is None or stream is not getattr(sys, f"__{name}__"):
            continue  # the shell closed it, or a caller of `main` is capturing it
        outlet = _Outlet(stream.fileno(), "w", closefd=False)
        outlet.name = name
        # By line, so that a signal which ends the process loses nothing that was printed.
        guarded = io.TextIOWrapper(
            io.BufferedWriter(outlet), stream.encoding, stream.errors, line_buffering=True
        )
        setattr(sys, name, guarded)


def final_status(status: int) -> int:
    """Findings keep their status. A success whose output was lost is an error."""
    for name, error in list(_failures.items()):
        print(f"opconform: some output was lost: cannot write to {name}: {error.strerror}", file=sys.stderr)
    return status or (2 if _failures else 0)
