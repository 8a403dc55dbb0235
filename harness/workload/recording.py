"""Has a script's calls recorded, and reads them back."""

import contextlib
import json
import math
import os
import tempfile
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from opconform.harness.errors import UsageError
from opconform.harness.judging.observation import Died, error_text
from opconform.harness.settings import Settings
from opconform.harness.trials.process import TargetProcess, memory_limit
from opconform.harness.worker.aten_calls import Call

_RECORDER = {
    "kind": "module",
    "source": "opconform.harness.worker.recorder",
    "path": [],
    "modules": {},
    "may_fork": False,
}


@contextlib.contextmanager
def recorded(settings: Settings, stopped: Callable[[], bool] = lambda: False) -> Iterator[Settings]:
    """The settings with a recording of their workload, if they have one. Raises UsageError."""
    if settings.workload is None:
        yield settings
        return
    if not os.path.isfile(settings.workload):
        raise UsageError(f"--workload {settings.workload}: no such script")
    with tempfile.TemporaryDirectory(prefix="opconform-") as folder:
        with contextlib.closing(TargetProcess(settings.interpreter(), _RECORDER, 0, stopped)) as process:
            process.memory_limit = memory_limit(huge=True)
            script = os.path.abspath(settings.workload)
            process.start_worker({"executor": "Recorder", "script": script, "folder": folder})
            process.send([{}], math.inf)
            try:
                (reply,) = process.replies(math.inf)
            except Died as death:
                raise UsageError(f"{settings.workload} {death.how}\n{death.output}".strip()) from None
        if "error" in reply:
            raise UsageError(f"{settings.workload} fails in plain torch:\n{error_text(reply['error'])}")
        if not Recording(folder).calls:
            raise UsageError(f"{settings.workload} made no call of a torch op, apart from setting up a model")
        yield replace(settings, recording=folder)


class Recording:
    """The distinct calls of one run of a script. Their values stay on disk until they are needed."""

    def __init__(self, folder: str) -> None:
        self._folder = Path(folder)
        index = json.loads((self._folder / "calls.json").read_bytes())
        self.calls: list[Call] = index["calls"]
        self.surplus: dict[str, int] = index["surplus"]  # by op: the calls that came after the limit
        self.by_op: dict[str, list[Call]] = defaultdict(list)
        for call in self.calls:
            self.by_op[call["op"]].append(call)

    def loaded(self, call: Call) -> Call:
        """With its arrays."""
        tensors = {
            name: {"array": np.load(self._folder / each["file"]), **each} if "array" not in each else each
            for name, each in call["tensors"].items()
        }
        return {**call, "tensors": tensors}
