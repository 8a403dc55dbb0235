"""How every command starts and ends. It stays light, so that Ctrl-C is caught before any slow import."""

import gc
import os
import sys
import traceback

from opconform.harness.cli import signals, streams


def _command_status() -> int:
    from opconform.harness.cli.commands import app
    from opconform.harness.errors import UsageError
    from opconform.reports.files import FileError
    from opconform.reports.text import log_line

    try:
        app(prog_name="opconform")
    except SystemExit as request:
        return int(request.code or 0)
    except (UsageError, FileError) as error:
        print("\n".join(map(log_line, f"opconform: {error}".split("\n"))), file=sys.stderr)
        return 2
    return 0


def main() -> None:
    signals.hold()
    streams.guard()
    # Before NumPy or torch loads: the arrays are small, and the cores go to --jobs.
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
        os.environ.setdefault(name, "1")
    gc.set_threshold(50_000)  # imports and verdicts make many objects that last
    try:
        status = _command_status()
    except Exception:
        print(f"{traceback.format_exc()}opconform: internal error", file=sys.stderr)
        status = 2  # 1 would mean findings
    status = streams.final_status(status)
    gc.freeze()  # or leaving would take a third of a second
    sys.exit(signals.announce() if signals.received else status)
