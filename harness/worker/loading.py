"""Imports a target and says what it offers."""

from __future__ import annotations

import base64
import contextlib
import importlib
import importlib.util
import inspect
import os
import pickle
import platform
import sys
from importlib.machinery import SourceFileLoader
from typing import Any

HOOKS = ("from_numpy", "to_numpy", "shape_of", "dtype_of", "device_of", "view", "vjp")


def _import_file(path: str) -> Any:
    sys.path.insert(0, os.path.dirname(path))
    # Under a name of our own: a file called torch.py or ops.py must not stand in for that module.
    loader = SourceFileLoader("opconform_target", path)
    spec = importlib.util.spec_from_loader(loader.name, loader)
    assert spec is not None
    module = sys.modules[loader.name] = importlib.util.module_from_spec(spec)
    loader.exec_module(module)
    return module


def _parameters(function: Any) -> list[list[Any]] | None:
    try:
        parameters = inspect.signature(function).parameters.values()
    except (TypeError, ValueError):
        return None
    return [[each.name, each.kind.name, each.default is not each.empty] for each in parameters]


def _version(name: str) -> str:
    version = getattr(importlib.import_module(name), "__version__", None)
    if version is None and sys.version_info >= (3, 8):
        from importlib import metadata

        try:
            return metadata.version(name.split(".")[0])
        except metadata.PackageNotFoundError:
            pass
    return str(version or "unknown")


def load(request: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The user's names, if there is a target file, and a description for the harness."""
    sys.path.extend(request["path"])
    names: dict[str, Any] = {}
    if request["kind"] == "file":
        names = vars(_import_file(request["source"]))
    elif request["kind"] == "module":
        names = vars(importlib.import_module(request["source"]))
    elif request["kind"] == "pickle":
        names = pickle.loads(base64.b64decode(request["source"]))
    framework = request["source"] if request["kind"] == "builtin" else names.get("framework")
    modules: list[str] = []
    if isinstance(framework, str):
        family, _, module = framework.partition(":")
        modules = [module] if family == "array-api" else request["modules"].get(framework, [])
    versions = {name.split(".")[0]: _version(name) for name in [*modules[:1], "numpy"]}
    for name in modules[1:]:
        with contextlib.suppress(ImportError):  # only a head start, and not every release has them
            importlib.import_module(name)
    operators = names.get("operators")
    return names, {
        "framework": framework if framework is None else str(framework),
        "versions": {**versions, "python": platform.python_version()},
        "hooks": [name for name in HOOKS if callable(names.get(name))],
        "names": sorted(name for name in names if not name.startswith("_")),
        "operators": None
        if not isinstance(operators, dict)
        else {
            str(op): {"callable": callable(f), "parameters": _parameters(f)} for op, f in operators.items()
        },
    }
