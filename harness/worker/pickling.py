"""Pickles a user's code for another process, with the kernels and operators that pickle alone cannot."""

from __future__ import annotations

import base64
import dis
import functools
import importlib
import inspect
import io
import sys
from typing import Any, Iterable

_TORCHS_OWN = ("aten", "prims")
_OF_A_CUSTOM_OP = ("_abstract_fn", "_backward_fn", "_setup_context_fn")


def _is_from(value: Any, module: str, *kinds: str) -> bool:
    return isinstance(value, tuple(getattr(sys.modules.get(module), kind, ()) for kind in kinds))


def is_custom_op(value: Any) -> bool:
    """One of torch.library's, as against torch's own."""
    if _is_from(value, "torch._ops", "OpOverload", "OpOverloadPacket"):
        return str(value).partition(".")[0] not in _TORCHS_OWN
    if _is_from(value, "torch._ops", "_OpNamespace"):
        return value.name not in _TORCHS_OWN
    return _is_from(value, "torch._library.custom_ops", "CustomOpDef")


def calls_a_custom_op(function: Any) -> bool:
    """Itself, or as far as its own code shows."""
    function = getattr(function, "func", function)
    function = getattr(getattr(function, "__self__", function), "forward", function)
    if is_custom_op(function) or not hasattr(function, "__code__"):
        return is_custom_op(function)
    found = inspect.getclosurevars(function)
    named = (*found.nonlocals.values(), *found.globals.values())
    words = [each.argval for each in dis.get_instructions(function) if each.opcode in dis.hasname]
    return any(map(is_custom_op, named)) or any(
        words[place : place + 2] == ["torch", "ops"] and library not in _TORCHS_OWN
        for place, library in enumerate(words[2:])
    )


def custom_ops_of(modules: Iterable[Any]) -> list[Any]:
    names = {"__main__", *(each.__name__ for each in modules)}
    defined = getattr(sys.modules.get("torch._library.custom_ops"), "OPDEFS", {})
    return [each for each in defined.values() if each._init_fn.__module__ in names]


def _define(namespace: str, name: str, schema: str) -> Any:
    """Its functions come later, since they may refer to it."""
    return importlib.import_module("torch._library.custom_ops").CustomOpDef(namespace, name, schema, _define)


def _implement(operator: Any, state: dict[str, Any]) -> None:
    for device, kernel in state.pop("kernels").items():
        operator.register_kernel(device)(kernel)
    vars(operator).update(state)


def _registered(wrapped: Any) -> Any:
    """The user's own function, from inside the wrappers that torch keeps it in."""
    wrapped = getattr(wrapped, "__wrapped__", wrapped)
    return dict(zip(wrapped.__code__.co_freevars, wrapped.__closure__))["fn"].cell_contents


def _operator(path: str) -> Any:
    return functools.reduce(getattr, path.split("."), importlib.import_module("torch").ops)


def _jit(function: Any, options: dict[str, Any]) -> Any:
    return importlib.import_module("triton").jit(function, **options)


def _reduced(value: Any, on_the_cpu: bool) -> Any:
    if _is_from(value, "torch._library.custom_ops", "CustomOpDef"):
        state = {name: getattr(value, name) for name in (*_OF_A_CUSTOM_OP, "_init_fn")}
        state["kernels"] = {device: _registered(each) for device, each in value._backend_fns.items()}
        return _define, (value._namespace, value._name, value._schema), state, None, None, _implement
    if _is_from(value, "torch._ops", "OpOverload", "OpOverloadPacket"):
        return _operator, (str(value),)
    if _is_from(value, "triton.runtime.jit", "JITFunction"):
        return _jit, (value.fn, {"do_not_specialize": value.do_not_specialize})
    if _is_from(value, "triton.runtime.interpreter", "InterpretedFunction"):
        return _jit, (value.fn, {})
    if on_the_cpu and _is_from(value, "torch", "device"):
        return type(value), ("cpu",)
    if on_the_cpu and _is_from(value, "torch", "Tensor") and value.device.type != "cpu":
        moved = value.detach().cpu()
        return (
            type(value)(moved, False) if _is_from(value, "torch.nn", "Parameter") else moved
        ).__reduce_ex__(4)
    return NotImplemented


def dumps(cloudpickle: Any, value: Any, by_value: Iterable[Any], on_the_cpu: bool = False) -> str:
    """As text. The code of the modules in `by_value` travels too."""

    def reducer_override(pickler: Any, each: Any) -> Any:
        reduced = _reduced(each, on_the_cpu)
        return cloudpickle.Pickler.reducer_override(pickler, each) if reduced is NotImplemented else reduced

    file, modules = io.BytesIO(), list(by_value)
    for module in modules:
        cloudpickle.register_pickle_by_value(module)
    try:
        type("Pickler", (cloudpickle.Pickler,), {"reducer_override": reducer_override})(file).dump(value)
    finally:
        for module in modules:
            cloudpickle.unregister_pickle_by_value(module)
    return base64.b64encode(file.getvalue()).decode()
