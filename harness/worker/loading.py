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

from opconform.harness.worker import declarations, examples, file_settings, interpreting, pickling

HOOKS = ("from_numpy", "to_numpy", "shape_of", "dtype_of", "device_of", "view", "vjp")


def _import_file(path: str) -> Any:
    sys.path.insert(0, os.path.dirname(path))
    # Under a name of our own: a file called torch.py or ops.py must not stand in for that module.
    loader = SourceFileLoader(declarations.TARGET_MODULE, path)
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


def _function(function: Any) -> dict[str, Any]:
    if examples.is_module(function):
        return {
            "callable": True,
            "parameters": _parameters(function.forward),
            "state": examples.state_of(function),
        }
    if pickling.is_custom_op(function):
        return {"callable": True, "parameters": _parameters(getattr(function, "_init_fn", function))}
    forward = getattr(getattr(function, "__self__", None), "forward", None)
    if getattr(function, "__name__", "") != "apply" or forward is None:
        return {"callable": callable(function), "parameters": _parameters(function)}
    # A torch.autograd.Function's `apply` takes the parameters of `forward`, by position only.
    parameters = _parameters(forward) or []
    owner = next(
        each for each in function.__self__.__mro__ if "setup_context" in vars(each) or each is object
    )
    takes_context = owner is object or owner.__module__.startswith("torch.")
    kinds = {"POSITIONAL_OR_KEYWORD": "POSITIONAL_ONLY"}
    if takes_context and parameters and parameters[0][1] in kinds:
        del parameters[0]
    return {"callable": True, "parameters": [[n, kinds.get(kind, kind), d] for n, kind, d in parameters]}


def _operator(given: Any, request: dict[str, Any]) -> dict[str, Any]:
    if not isinstance(given, dict):
        return {"callable": callable(given), "parameters": _parameters(given)}
    example = examples.arguments_of(given.get("example"))
    constants = {key: value for key, value in example.items() if not examples.tensors_of([value])}
    parts = {"reference": given.get("reference"), "constants": constants, "make": given.get("make", {})}
    return {
        "declaration": declarations.plain({key: None if key == "example" else given[key] for key in given}),
        "function": _function(given.get("function")),
        "reference": _function(given.get("reference")),
        "example": examples.described(given["example"]) if "example" in given else None,
        "is_own_reference": (given.get("function") == given.get("reference")) is True,
        "sent": {
            **declarations.pickled(parts, request["harness"]),
            "library": examples.framework_of(given.get("example")),
        },
    }


def _with_custom_ops(operators: dict[str, Any]) -> list[str]:
    functions = {
        op: each.get("function") if isinstance(each, dict) else each for op, each in operators.items()
    }
    found = [
        op for op, each in functions.items() if "torch" in sys.modules and pickling.calls_a_custom_op(each)
    ]
    if found:
        importlib.import_module("torch._dynamo")  # or each fresh worker would, at its first call
    return found


def _version(name: str) -> str:
    version = getattr(importlib.import_module(name), "__version__", None)
    if version is None and sys.version_info >= (3, 8):
        from importlib import metadata

        try:
            return metadata.version(name.split(".")[0])
        except metadata.PackageNotFoundError:
            pass
    return str(version or "unknown")


def _has_gradients_off() -> bool:
    """As after the usual first line of a script for inference."""
    asks = (getattr(sys.modules.get(name), "is_grad_enabled", None) for name in ("torch", "paddle"))
    return any(ask is not None and not ask() for ask in asks)


def load(request: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The user's names, if there is a target file, and a description for the harness."""
    sys.path.extend(request["path"])
    names: dict[str, Any] = {}
    if request.get("interprets"):
        interpreting.switch_on()
    if request["kind"] == "file":
        names = vars(_import_file(request["source"]))
    elif request["kind"] == "module":
        names = vars(importlib.import_module(request["source"]))
    elif request["kind"] == "pickle":
        names = pickle.loads(base64.b64decode(request["source"]))
    framework = (
        request["source"] if request["kind"] == "builtin" else names.get("extends") or names.get("framework")
    )
    operators = names["operators"] if isinstance(names.get("operators"), dict) else {}
    if framework is None and "from_numpy" not in names:
        calls = (each.get("example") for each in operators.values() if isinstance(each, dict))
        framework = next(filter(None, map(examples.framework_of, calls)), None)
    modules: list[str] = []
    if isinstance(framework, str):
        family, _, module = framework.partition(":")
        modules = [module] if family == "array-api" else request["modules"].get(framework, [])
    versions = {name.split(".")[0]: _version(name) for name in [*modules[:1], "numpy"]}
    for name in modules[1:]:
        with contextlib.suppress(ImportError):  # only a head start, and not every release has them
            importlib.import_module(name)
    return names, {
        "framework": framework if framework is None else str(framework),
        "versions": {**versions, "python": platform.python_version()},
        "hooks": [name for name in HOOKS if callable(names.get(name))],
        **file_settings.read(names),
        "wrap": {"callable": callable(names.get("wrap")), "parameters": _parameters(names.get("wrap"))},
        "own_framework": declarations.plain(names.get("framework")),
        "gradients_off": _has_gradients_off(),
        "names": sorted(name for name in names if not name.startswith("_")),
        "dicts": sorted(name for name, value in names.items() if isinstance(value, dict)),
        "operators": {str(op): _operator(each, request) for op, each in operators.items()},
        "custom_ops": _with_custom_ops(operators),
    }
