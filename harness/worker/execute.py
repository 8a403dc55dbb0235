"""Makes one call in the target's framework and reports, without judgement, what came back.

The harness sends every framework-specific step as a line of source, the same that it puts in a repro.
"""

from __future__ import annotations

import functools
import linecache
import operator
import os
import traceback
from typing import Any, Callable, Iterator

import numpy as np

from opconform.harness.worker import watch

_MOST_ELEMENTS = 2_000_000  # of a result that is sent back; no right answer comes near
_PACKAGE = os.path.dirname(__file__)


def describe_error(error: BaseException) -> dict[str, Any]:
    frames = traceback.extract_tb(error.__traceback__)
    theirs = [frame for frame in frames if not frame.filename.startswith((_PACKAGE, "<"))]
    return {
        "type": type(error).__name__,
        "message": str(error)[-6000:],
        "not_implemented": isinstance(error, NotImplementedError),
        "traceback": "".join(traceback.format_list(theirs[-6:])),
    }


def _same(first: Any, second: Any) -> bool:
    if first.dtype == second.dtype and first.tobytes() == second.tobytes():
        return True
    first, second = first.ravel(), second.ravel()
    return first.size == second.size and bool(
        np.all((first == second) | (first != first) & (second != second))
    )


class Executor:
    def __init__(self, user_names: dict[str, Any], setup: dict[str, Any]) -> None:
        self._names: dict[str, Any] = {"np": np, "user": user_names}
        self._defined: dict[str, Any] = {}
        self._makers = setup["makers"]
        exec(setup["source"], self._names)
        self._hooks = {name: self._function(source) for name, source in setup["hooks"].items() if source}
        self._watch = watch.named(setup["watch"], self._names)
        self._infer = setup["infer"] and eval("lambda call, tensors: " + setup["infer"], self._names)

    def _function(self, expression: str) -> Callable[[Any], Any]:
        if expression not in self._defined:
            self._defined[expression] = eval("lambda t: " + expression, self._names)
        return self._defined[expression]  # type: ignore[no-any-return]

    def _define_call(self, source: str) -> Any:
        if source not in self._defined:
            name = f"<opconform call {len(self._defined)}>"
            linecache.cache[name] = (len(source), None, source.splitlines(True), name)  # compilers read it
            exec(compile(source, name, "exec"), self._names)
            self._defined[source] = self._names["call"]
        return self._defined[source]

    def _values(self, tensor: Any) -> Any:
        array = np.asarray(self._hooks["to_numpy"](tensor))
        # Extension types, such as bfloat16, cannot cross as they are.
        return array if array.dtype.kind in "biuf" else array.astype("float64")

    def _read(self, hook: str, tensor: Any) -> Any:
        return self._hooks[hook](tensor) if hook in self._hooks else None

    def _describe(self, result: Any, plain_allowed: bool = False) -> dict[str, Any]:
        if plain_allowed and isinstance(result, (int, tuple, list)) and not isinstance(result, bool):
            array = np.array(result)
            if array.dtype.kind in "iu" or array.size == 0:
                return {"shape": list(array.shape), "values": array.astype("int64")}
        if result is None or not self._hooks["is_tensor"](result):
            return {"foreign": "None" if result is None else "a " + type(result).__name__}
        shape, dtype, device = (self._read(hook, result) for hook in ("shape_of", "dtype_of", "device_of"))
        shape = None if shape is None else [int(length) for length in shape]
        described = {"shape": shape, "dtype": dtype and str(dtype), "device": device and str(device)}
        if functools.reduce(operator.mul, shape or [], 1) <= _MOST_ELEMENTS and described["device"] != "meta":
            values = self._values(result)
            described["values"] = values.ravel()[: _MOST_ELEMENTS + 1] if shape is None else values
        return described

    def _make(self, given: dict[str, Any], array: Any) -> Any:
        tensor = self._function(given["make"])(array.copy())
        return self._function(given["view"])(tensor) if given.get("view") else tensor

    def _viewed(self, cotangent: Any, view: str, values: Any) -> Any:
        """A view that cannot be made is no fault of the op, so it is refused as unsupported."""
        try:
            viewed = self._function(view)(cotangent)
            if _same(self._values(viewed), values) and not self._reshaped(viewed, values):
                return viewed
        except Exception as error:
            raise NotImplementedError("the cotangent cannot be made as a view: " + str(error)) from error
        raise NotImplementedError("the cotangent changes as its view is made")

    def _changed(self, tensors: dict[str, Any], arrays: dict[str, Any]) -> list[str]:
        return [
            name
            for name, tensor in tensors.items()
            if not _same(self._values(tensor), arrays[name]) or self._reshaped(tensor, arrays[name])
        ]

    def _reshaped(self, tensor: Any, array: Any) -> bool:
        shape = self._read("shape_of", tensor)
        return shape is not None and tuple(shape) != array.shape

    def _inferred(self, call: Any, tensors: dict[str, Any]) -> list[int] | None:
        try:
            return [int(each) for each in self._infer(call, list(tensors.values()))] if self._infer else None
        except Exception:  # the shape depends on the data, or the result is no tensor
            return None

    def run(self, request: dict[str, Any]) -> Iterator[dict[str, Any]]:
        """One reply for each stage, so that a crash in the backward pass keeps the forward result."""
        arrays = {name: given["array"] for name, given in request["inputs"].items()}
        made: dict[str, Any] = {}
        stage = "input"
        try:
            tensors = {name: self._make(given, arrays[name]) for name, given in request["inputs"].items()}
            for name, tensor in tensors.items():
                made[name] = self._describe(tensor)
                made[name]["faithful"] = _same(made[name].pop("values", np.empty(0)), arrays[name])
            call = self._define_call(request["call"])
            stage = "forward"
            result = self._watch.forward(call, tensors)
            about = {"fallback": self._watch.fallback(backward=False)}
            if request.get("engine"):
                about["engine"] = self._watch.engine()
            output = self._describe(result, request["plain_allowed"])
            changed = self._changed(tensors, arrays)
            goes_on = bool(request["backward"]) and "values" in output and not changed
            goes_on = goes_on and output["values"].dtype.kind == "f"
            stage = "backward" if goes_on else stage
            yield {
                "inputs": made,
                "output": output,
                "changed": changed,
                "inferred": self._inferred(call, tensors),
                "stage": stage,
                "done": not goes_on,
                **about,
            }
            if goes_on:
                yield self._backward(request["backward"], call, tensors, arrays, output)
        except Exception as error:
            yield {"error": describe_error(error), "inputs": made, "stage": stage, "done": True}

    def _backward(
        self, plan: dict[str, Any], call: Any, tensors: dict[str, Any], arrays: dict[str, Any], output: Any
    ) -> dict[str, Any]:
        # The cotangent fits the output as it came back, so that a wrong shape or dtype hides nothing.
        dtype = next((name for name in self._makers if name in (output["dtype"] or "")), plan["dtype"])
        shape = plan["shape"] if output["shape"] is None else output["shape"]
        pattern, size = plan["cotangent"], functools.reduce(operator.mul, shape, 1)
        array = pattern[:size].reshape(shape) if size <= pattern.size else np.resize(pattern, shape)
        array = array.astype("float32" if dtype == "bfloat16" else dtype)
        cotangent = self._make({"make": self._makers[dtype]}, array)
        before = self._values(cotangent).copy()
        if plan["view"]:
            cotangent = self._viewed(cotangent, plan["view"], before)
        names = plan["inputs"]

        def function(*inputs: Any) -> Any:
            return call(**{**tensors, **dict(zip(names, inputs))})

        leaves = [tensors[name] for name in names]
        gradients = list(self._watch.run(lambda: self._names["vjp"](function, leaves, [cotangent])))
        fallback = self._watch.fallback(backward=True)
        gradients += [None] * (len(names) - len(gradients))
        changed = self._changed(tensors, arrays) + ["cotangent"] * (
            not _same(self._values(cotangent), before)
        )
        described = {name: self._describe(gradient) for name, gradient in zip(names, gradients)}
        return {
            "gradients": described,
            "changed_by_backward": changed,
            "backward_fallback": fallback,
            "done": True,
        }
