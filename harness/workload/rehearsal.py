"""Runs in a process of its own, since a raw ATen kernel may crash on a call that it was not made for."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import torch

from opconform.harness.adapters.torch import aten
from opconform.harness.worker import aten_calls
from opconform.harness.worker.aten_calls import Call
from opconform.harness.worker.recorder import as_call, listening, name_of
from opconform.reference.dtypes import repeated


def _made(described: dict[str, Any], dtype: torch.dtype) -> torch.Tensor:
    tensor = torch.tensor(described["array"], dtype=dtype)
    if not (described["strides"] and tensor.numel()):
        return tensor
    view = aten.exact_view("tensor", tuple(tensor.shape), described["strides"], described["offset"], 0)
    strided: torch.Tensor = eval(view, {"tensor": tensor})
    return strided


def _result(call: Call, tensors: dict[str, torch.Tensor], options: dict[str, Any]) -> Any:
    like = {} if tensors else {aten_calls.LIKE: torch.empty(())}
    return eval(aten.expression(call["op"], like or tensors, options), {"torch": torch, **like, **tensors})


def _grown(tensor: torch.Tensor, tile: int, length: int) -> torch.Tensor:
    if tile not in tensor.shape:
        return tensor.clone()
    return tensor.index_select(tensor.shape.index(tile), torch.arange(length) % tile)


class Rehearsal:
    """Tries calls in plain torch. Each request names one of the public methods."""

    def __init__(self, setup: dict[str, Any]) -> None:
        torch.set_num_threads(1)

    def run(self, request: dict[str, Any]) -> Iterator[dict[str, Any]]:
        torch.default_generator.manual_seed(0)  # a forward call with dropout must repeat
        try:
            answer = getattr(self, request["method"])(*request["arguments"])
        except Exception:  # torch does not take the call
            answer = None
        yield {"answer": answer, "done": True}

    def captured(
        self, source: Call, op: str, overload: str, cotangent: Any, most_elements: int
    ) -> Call | None:
        """The call of `op` that `source` is, or that its backward pass makes."""
        found: list[Call] = []

        def listener(function: Any, arguments: Any, keywords: Any) -> Any:
            if found or (name_of(function), function._overloadname) != (op, overload):
                return function(*arguments, **keywords)
            given = aten_calls.bound(function, arguments, keywords)
            call = as_call(function, given)
            for each in call["tensors"].values():
                each["array"] = each["array"].copy()
            returned = function(*arguments, **keywords)
            found.append(call | {"results": aten_calls.results(function, given, returned)})
            return returned

        tensors = {name: _made(x, getattr(torch, x["dtype"])) for name, x in source["tensors"].items()}
        if source["op"] == op:
            with listening(listener):
                _result(source, tensors, source["options"])
        else:
            for name, each in source["tensors"].items():
                if each["wants_gradient"]:  # by way of a step, since autograd lets no one write to a leaf
                    tensors[name] += torch.zeros((), requires_grad=True)
            returned = _result(source, tensors, source["options"])
            outputs = returned if isinstance(returned, list | tuple) else [returned]
            output = next(each for each in outputs if each.requires_grad)
            handed = torch.tensor(repeated(cotangent, tuple(output.shape)), dtype=output.dtype)
            with listening(listener):
                output.backward(handed)
        is_small = (
            found and aten_calls.size([*found[0]["tensors"].values(), *found[0]["results"]]) <= most_elements
        )
        return found[0] if is_small else None

    def repeats(self, cut: Call, output: int | str | None) -> bool:
        """Whether repeating the rows of a cut call does nothing but repeat the rows of this result."""
        tile, length = cut["tile"][0], 2 * cut["tile"][0] + 1
        tensors = {
            name: _made(x, torch.float64 if "float" in x["dtype"] else getattr(torch, x["dtype"]))
            for name, x in cut["tensors"].items()
        }
        options = cut["options"] | {"output": output}
        longer = {name: _grown(each, tile, length) for name, each in tensors.items()}
        large = _result(cut, longer, aten_calls.with_lengths(options, {tile: length})).double()
        small = _result(cut, tensors, options).double()
        if list(small.shape).count(tile) != 1 or _grown(small, tile, length).shape != large.shape:
            return False
        scale = float(small.nan_to_num(0, 0, 0).abs().max())
        return bool(np.allclose(_grown(small, tile, length), large, 1e-9, 1e-11 * scale, equal_nan=True))
