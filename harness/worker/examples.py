"""Puts a user's example call, and the state of a module, as plain data."""

from __future__ import annotations

import sys
from typing import Any

import numpy as np

from opconform.harness.worker.declarations import plain

_FRAMEWORKS = {"torch": "torch", "numpy": "numpy", "paddle": "paddle", "mlx": "mlx", "tinygrad": "tinygrad"}
_FRAMEWORKS.update(jax="jax", jaxlib="jax")


def _is_tensor(value: Any) -> bool:
    return hasattr(value, "shape") and hasattr(value, "dtype") and not isinstance(value, (np.generic, type))


def _is_list(value: Any) -> bool:
    return isinstance(value, (list, tuple)) and len(value) > 0 and all(map(_is_tensor, value))


def is_module(value: Any) -> bool:
    return isinstance(value, getattr(sys.modules.get("torch.nn"), "Module", ()))


def arguments_of(example: Any) -> dict[Any, Any]:
    """By place, or by keyword. Empty if it is no call."""
    if _is_tensor(example):
        return {None: example}
    return (
        dict(enumerate(example))
        if isinstance(example, (list, tuple))
        else dict(example)
        if isinstance(example, dict)
        else {}
    )


def tensors_of(example: Any) -> list[Any]:
    values = arguments_of(example).values()
    return [each for value in values for each in (value if _is_list(value) else [value]) if _is_tensor(each)]


def framework_of(example: Any) -> str | None:
    kinds = (kind for tensor in tensors_of(example) for kind in type(tensor).__mro__)
    return next(filter(None, (_FRAMEWORKS.get(kind.__module__.partition(".")[0]) for kind in kinds)), None)


def device_of(example: Any) -> str:
    devices = (each.device for each in tensors_of(example) if framework_of(each) == "torch")
    return next((str(each) for each in devices if each.type != "cpu"), "cpu")


def _tensor(tensor: Any) -> dict[str, Any]:
    described = {"dtype": str(tensor.dtype), "strides": list(getattr(tensor, "strides", None) or ())}
    wants_gradient = not getattr(tensor, "stop_gradient", True)
    if framework_of(tensor) == "torch":
        if tensor.layout != sys.modules["torch"].strided or tensor.is_nested or tensor.is_meta:
            return {"dtype": "sparse, nested or meta"}
        described["strides"], wants_gradient = list(tensor.stride()), tensor.requires_grad
        tensor = tensor.detach().cpu().resolve_neg().resolve_conj()
        tensor = tensor.float() if tensor.is_floating_point() and tensor.element_size() < 4 else tensor
    elif isinstance(tensor, np.ndarray):
        described["strides"] = [each // tensor.itemsize for each in tensor.strides]
    array = np.asarray(tensor.numpy() if hasattr(tensor, "numpy") else tensor)
    array = array.astype("float32") if array.dtype.name == "bfloat16" else array
    sendable = array if array.dtype.kind in "biuf" else None
    return {**described, "array": sendable, "wants_gradient": wants_gradient}


def _argument(key: Any, value: Any) -> dict[str, Any]:
    if _is_tensor(value) or _is_list(value):
        brackets = "[]" if isinstance(value, list) else "()" * isinstance(value, tuple)
        return {"key": key, "tensors": [_tensor(each) for each in tensors_of([value])], "brackets": brackets}
    return {"key": key, "value": plain(value), "is_list": isinstance(value, list)}


def described(example: Any) -> list[dict[str, Any]]:
    return [_argument(key, value) for key, value in arguments_of(example).items()]


def state_of(function: Any) -> dict[str, Any] | None:
    """None unless it is a module."""
    if not is_module(function):
        return None
    parameters = {name: {**_tensor(each), "is_parameter": True} for name, each in function.named_parameters()}
    return {
        **parameters,
        **{name: {**_tensor(x), "is_parameter": False} for name, x in function.named_buffers()},
    }
