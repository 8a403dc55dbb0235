"""Runs the command line in a new process that is forked from one with torch imported.

The import takes longer than most runs in the tests.
"""

import multiprocessing
import os
import sys
import tempfile
from pathlib import Path

from opconform.harness.cli import main

_FORKS = multiprocessing.get_context("forkserver")
_FORKS.set_forkserver_preload(["torch", "hypothesis.strategies", "opconform.harness.cli.run_command"])


def _main(arguments, folder, environment, outputs):
    os.chdir(folder)
    os.environ.clear()
    os.environ.update(environment)
    for descriptor, path in enumerate(outputs, 1):
        os.dup2(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND), descriptor)
    sys.argv = ["opconform", *arguments]
    main()


def run(arguments, folder, environment):
    """The exit status, stdout and stderr."""
    with tempfile.TemporaryDirectory() as scratch:
        outputs = Path(scratch, "stdout"), Path(scratch, "stderr")
        process = _FORKS.Process(target=_main, args=(arguments, folder, environment, outputs))
        process.start()
        try:
            process.join(500)
            assert process.exitcode is not None, f"still running: {arguments}"
        finally:
            process.kill()
        return process.exitcode, *(each.read_text() for each in outputs)
