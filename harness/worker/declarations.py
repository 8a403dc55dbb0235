"""Puts a target file's declarations as plain data, with each reference pickled for the harness."""

from __future__ import annotations

import importlib
import importlib.util
import os
import sys
import sysconfig
from typing import Any

import numpy as np

from opconform.harness.worker import pickling

TARGET_MODULE = "opconform_target"
_LIBRARIES = ("numpy", "scipy", "torch", "opconform", "cloudpickle", "__main__")
_MOST_ITEMS = 100_000
_MOST_DEPTH = 8


def plain(value: Any, depth: int = 0) -> Any:
    if isinstance(value, np.generic):
        value = value.item()
    if value is None or type(value) in (bool, int, float, str):
        return value
    if value is Ellipsis:
        return "..."
    if depth < _MOST_DEPTH and isinstance(value, dict):
        return {str(key): plain(each, depth + 1) for key, each in value.items()}
    if depth < _MOST_DEPTH and isinstance(value, (list, tuple, range)):
        return [plain(each, depth + 1) for each in value[:_MOST_ITEMS]]
    return {"__object__": repr(value)[:200]}


def _cloudpickle(path: str) -> Any:
    """The harness's copy, which is pure Python, unless the target has imported its own."""
    if "cloudpickle" not in sys.modules:
        spec = importlib.util.spec_from_file_location("cloudpickle", path)
        assert spec is not None and spec.loader is not None
        sys.modules["cloudpickle"] = importlib.util.module_from_spec(spec)
        spec.loader.exec_module(sys.modules["cloudpickle"])
    return sys.modules["cloudpickle"]


def _own_modules() -> list[Any]:
    installed = tuple(sysconfig.get_path(name) for name in ("purelib", "platlib", "stdlib"))
    files = (
        (module, vars(module).get("__file__"))
        for module in list(sys.modules.values())
        if type(module) is type(sys)
    )
    return [
        module
        for module, file in files
        if isinstance(file, str)
        and file.endswith(".py")
        and not file.startswith(installed)
        and module.__name__.partition(".")[0] not in _LIBRARIES
        and sys.modules.get(module.__name__) is module
    ]


def pickled(parts: dict[str, Any], harness: dict[str, Any]) -> dict[str, Any]:
    """The user's code travels by value, so that the harness need not import what the kernel does."""
    ours, theirs = ".".join(map(str, sys.version_info[:2])), harness["python"]
    if ours != theirs:
        return {"problem": f"it is in Python {ours} and opconform in {theirs}; use one version for both"}
    cloudpickle, problem = _cloudpickle(harness["cloudpickle"]), None
    target = [sys.modules[TARGET_MODULE]] if TARGET_MODULE in sys.modules else []
    for modules in (_own_modules(), target):  # a module that holds a compiled kernel may only travel by name
        try:
            sent = {name: pickling.dumps(cloudpickle, part, modules, True) for name, part in parts.items()}
            return {"pickled": sent, "folders": [os.path.abspath(each) for each in sys.path]}
        except Exception as error:
            problem = f"{type(error).__name__}: {error}"
    return {"problem": problem}
