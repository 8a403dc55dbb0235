"""Sends Triton kernels to Triton's interpreter where there is no GPU, and keeps it within limits."""

from __future__ import annotations

import importlib
import importlib.util
import math
import os
import sys
import time
from typing import Any

from opconform.harness.worker.watch import FellBack

MOST_PROGRAMS = 256  # of one launch, in a case that may be spared; each takes milliseconds


class Unfaithful(FellBack):
    """The interpreter cannot do this as a GPU would."""


class TooSlow(Unfaithful):
    """The call's time is up."""


class Spared(Unfaithful):
    """The launch has too many programs to be worth its time."""


class Allotment:
    """What the interpreter may spend on the request at hand, and whether it was used."""

    deadline = math.inf
    may_spare = False
    was_used = False

    @classmethod
    def renew(cls, seconds: float, may_spare: bool) -> None:
        """Stops short of `seconds`, after which the harness would take the call for hung."""
        cls.deadline, cls.may_spare, cls.was_used = time.monotonic() + 0.8 * seconds, may_spare, False


class _AfterImport:
    """A finder that leaves the loading of Triton to the others, and then mends its interpreter."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> Any:
        if name != "triton":
            return None
        found = (each.find_spec(name, path) for each in sys.meta_path if each is not self)
        spec: Any = next(filter(None, found), None)
        if spec is not None and spec.origin is not None:
            execute = spec.loader.exec_module

            def execute_and_mend(module: Any) -> None:
                execute(module)
                importlib.import_module("opconform.harness.worker.triton_on_cpu").mend()

            spec.loader.exec_module = execute_and_mend
        return spec


def switch_on() -> None:
    """Before the target is imported. It costs nothing if that never imports Triton."""
    os.environ["TRITON_INTERPRET"] = "1"
    if not any(isinstance(each, _AfterImport) for each in sys.meta_path):
        sys.meta_path.insert(0, _AfterImport())


def is_on() -> bool:
    return "opconform.harness.worker.triton_on_cpu" in sys.modules
