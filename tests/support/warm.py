"""Runs the command line or a script in a new process that is forked from one with torch imported.

The import takes longer than most runs in the tests.
"""

import multiprocessing
import os
import runpy
import sys
import tempfile
from pathlib import Path

from opconform.harness.cli import main

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["torch", "hypothesis.strategies", "opconform.harness.cli.run_command"])


def _main(script, arguments, folder, environment, outputs):
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    for descriptor, path in enumerate(outputs, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND), descriptor)
    sys.argv = [script or "opconform", *arguments]
    if script is None:
        main()
    sys.path[0] = os.path.dirname(script)
    runpy.run_path(script, run_name="__main__")


def run(arguments, folder, environment, script=None):
    """The exit status, stdout and stderr of the command line, or of the script."""
    with tempfile.TemporaryDirectory() as scratch:
        outputs = Path(scratch, "stdout"), Path(scratch, "stderr")
        process = _FORKS.Process(target=_main, args=(script, arguments, folder, environment, outputs))
        process.start()
        try:
            process.join(500)
            assert process.exitcode is not None, f"still running: {arguments}"
        finally:
            process.kill()
        return process.exitcode, *(each.read_text() for each in outputs)
