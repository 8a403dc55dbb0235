"""Run as a script, in the target's interpreter, where opconform need not be installed."""

import importlib.util
import os
import signal
import sys


def _die_with_the_harness(lifeline: int, control: int) -> None:
    """A process of its own, since a target stuck in C code would hold up any thread or signal handler."""
    if os.fork() == 0:
        os.close(control)
        os.read(lifeline, 1)  # returns when the harness is gone, however it went
        os.killpg(0, signal.SIGKILL)
    os.close(lifeline)


def _main(package_folder: str, lifeline: int, control: int) -> None:
    _die_with_the_harness(lifeline, control)
    here = os.path.realpath(os.path.dirname(__file__))
    sys.path[:] = [entry for entry in sys.path if os.path.realpath(entry) != here]
    # The package alone: the folder around it holds libraries built for another interpreter.
    spec = importlib.util.spec_from_file_location("opconform", os.path.join(package_folder, "__init__.py"))
    assert spec is not None and spec.loader is not None
    sys.modules["opconform"] = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(sys.modules["opconform"])
    importlib.import_module("opconform.harness.worker.host").main(control)


if __name__ == "__main__":
    _main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
