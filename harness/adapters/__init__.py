"""Adapters translate the catalogue's names and options to a framework's own, and repair nothing."""

from collections.abc import Mapping
from dataclasses import replace

from opconform.harness.adapters import array_api, paddle
from opconform.harness.adapters.calls import calls_of
from opconform.harness.adapters.framework import Framework
from opconform.harness.adapters.jax import JAX
from opconform.harness.adapters.mlx import MLX
from opconform.harness.adapters.modes import TORCH_PRELOADS
from opconform.harness.adapters.numpy import NUMPY
from opconform.harness.adapters.tinygrad import TINYGRAD
from opconform.harness.adapters.torch import OPS, TORCH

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


def modules_in(mode: str | None) -> dict[str, list[str]]:
    return MODULES | dict.fromkeys(("ops", "torch"), _TORCH + TORCH_PRELOADS.get(mode or "", []))


def is_builtin(name: str) -> bool:
    return name in MODULES or name.startswith("array-api:")


def adapter(name: str, versions: Mapping[str, str]) -> Framework:
    tables = [name]
    if name.startswith("array-api:"):
        tables, base = ["array-api"], array_api.for_module(name.partition(":")[2])
    elif name == "paddle":
        release, base = paddle.release_of(versions["paddle"]), paddle.for_version(versions["paddle"])
        tables = [f"paddle{min(release[0], 3)}"] + ["paddle3.3"] * (release >= (3, 3))
    else:
        base = {"ops": OPS, "torch": TORCH, "numpy": NUMPY, "jax": JAX, "mlx": MLX, "tinygrad": TINYGRAD}[
            name
        ]
    rows = {op: row for table in tables for op, row in calls_of(table).items()}
    return replace(base, calls={**base.calls, **rows})
