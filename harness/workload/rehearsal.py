"""Runs in a process of its own, since a raw ATen kernel may crash on a call that it was not made for."""

from collections.abc import Iterator
from typing import Any

import torch

from opconform.cases.layouts import exact_layout
from opconform.harness.adapters.torch import aten
from opconform.harness.worker import aten_calls
from opconform.harness.worker.aten_calls import Call
from opconform.harness.worker.recorder import as_call, listening, name_of
from opconform.reference.dtypes import repeated

_ROUNDING_IN_FLOAT64 = 1e-10  # as a share of a result's largest element


def _made(described: dict[str, Any], dtype: torch.dtype) -> torch.Tensor:
    tensor = torch.tensor(described["array"], dtype=dtype)
    if not (described["strides"] and tensor.numel()):
        return tensor
    view = aten.exact_view("tensor", tuple(tensor.shape), described["strides"], described["offset"], 1)
    strided: torch.Tensor = eval(view, {"tensor": tensor})
    return strided


def _result(call: Call, tensors: dict[str, torch.Tensor], options: dict[str, Any]) -> Any:
    like = {} if tensors else {aten_calls.LIKE: torch.empty(())}
    return eval(aten.expression(call["op"], like or tensors, options), {"torch": torch, **like, **tensors})


def _grown(tensor: torch.Tensor, tile: int, length: int) -> torch.Tensor:
    if tile not in tensor.shape:
        return tensor.clone()
    return tensor.index_select(tensor.shape.index(tile), torch.arange(length) % tile)


def _is_close(found: torch.Tensor, expected: torch.Tensor, share: float) -> bool:
    """To within this share of the largest element."""
    scale = float(expected.double().nan_to_num(0, 0, 0).abs().max()) if expected.numel() else 0
    return torch.allclose(found.double(), expected.double(), 0, share * scale, equal_nan=True)


def _rounding(tensor: torch.Tensor) -> float:
    """By which another order of summing may change it, as a share of its largest element."""
    return (
        torch.finfo(tensor.dtype).eps * (16 if tensor.itemsize > 2 else 1)
        if tensor.is_floating_point()
        else 0
    )


def _capture(source: Call, wanted: tuple[str, str], cotangent: Any) -> tuple[Call, list[torch.Tensor]]:
    """The first call of the `wanted` op and overload, and the tensors that it gives or writes to."""
    found: list[tuple[Call, list[torch.Tensor]]] = []

    def listener(function: Any, arguments: Any, keywords: Any) -> Any:
        if found or (name_of(function), function._overloadname) != wanted:
            return function(*arguments, **keywords)
        given = aten_calls.bound(function, arguments, keywords)
        call = as_call(function, given)
        for each in call["tensors"].values():
            each["array"] = each["array"].copy()
        returned = function(*arguments, **keywords)
        answers = aten_calls.answers(function, given, returned)
        found.append(
            (call | {"results": aten_calls.outlines(answers)}, [x.clone() for x in answers.values()])
        )
        return returned

    torch.default_generator.manual_seed(0)  # a forward call with dropout must repeat
    tensors = {name: _made(x, getattr(torch, x["dtype"])) for name, x in source["tensors"].items()}
    if source["op"] == wanted[0]:
        with listening(listener):
            _result(source, tensors, source["options"])
        return found[0]
    for name, each in source["tensors"].items():
        if each["wants_gradient"]:
            tensors[name] = tensors[name].detach().requires_grad_()
    if source["op"].endswith("_"):  # autograd lets no one write to a leaf
        tensors["self"] = tensors["self"].clone()
    returned = _result(source, tensors, source["options"])
    output = next(
        x for x in (returned if isinstance(returned, list | tuple) else [returned]) if x.requires_grad
    )
    handed = torch.tensor(repeated(cotangent, tuple(output.shape)), dtype=output.dtype)
    with listening(listener):
        output.backward(handed)
    return found[0]


class Rehearsal:
    """Tries calls in plain torch. Each request names one of the public methods."""

    def __init__(self, setup: dict[str, Any]) -> None:
        torch.set_num_threads(1)

    def run(self, request: dict[str, Any]) -> Iterator[dict[str, Any]]:
        try:
            answer = getattr(self, request["method"])(*request["arguments"])
        except Exception:  # torch does not take the call
            answer = None
        yield {"answer": answer, "done": True}

    def captured(self, source: Call, op: str, overload: str, cotangent: Any, most: int) -> Call | None:
        """The call of `op` that `source` is or that its backward pass makes, if it has at `most` elements."""
        call, answers = _capture(source, (op, overload), cotangent)
        if aten_calls.size([*call["tensors"].values(), *call["results"]]) > most:
            return None
        tensors = source["tensors"]
        if all(
            exact_layout(x["array"].shape, x["strides"], x["offset"]) == "contiguous"
            for x in tensors.values()
        ):
            return call
        # A kernel may count on its callers to rule some strides out, and not check.
        dense = source | {"tensors": {name: each | {"strides": None} for name, each in tensors.items()}}
        _, expected = _capture(dense, (op, overload), cotangent)
        is_alike = all(_is_close(x, y, _rounding(y)) for x, y in zip(answers, expected, strict=True))
        return call if is_alike else None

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
        return _is_close(large, _grown(small, tile, length), _ROUNDING_IN_FLOAT64)
