"""Adapters translate the catalogue's names and options to a framework's own, and repair nothing."""

import importlib
from collections.abc import Mapping

from opconform.harness.adapters.framework import Framework

# The first backward pass imports the second of these, which would take a second in every fresh worker.
_TORCH = ["torch", "torch.fx.experimental.symbolic_shapes"]

# What each built-in target imports before workers are forked. The first one's version is reported.
MODULES = {
    "ops": _TORCH,
    "torch": _TORCH,
    "numpy": ["numpy"],
    "jax": ["jax"],
    "paddle": ["paddle"],
    "mlx": ["mlx.core", "mlx.nn"],
    "tinygrad": ["tinygrad", "tinygrad.runtime.ops_cpu", "tinygrad.mixin.gradient"],
}


def is_builtin(name: str) -> bool:
    return name in MODULES or name.startswith("array-api:")


def adapter(name: str, versions: Mapping[str, str]) -> Framework:
    if name.startswith("array-api:"):
        return importlib.import_module(f"{__name__}.array_api").for_module(name.partition(":")[2])  # type: ignore[no-any-return]
    if name == "paddle":
        return importlib.import_module(f"{__name__}.paddle").for_version(versions["paddle"])  # type: ignore[no-any-return]
    return getattr(importlib.import_module(f"{__name__}.{'torch' if name == 'ops' else name}"), name.upper())  # type: ignore[no-any-return]
