"""Runs a user's script in plain torch, and writes the first of each distinct ATen call to a folder."""

from __future__ import annotations

import collections
import importlib
import json
import os
import random
import runpy
import sys
from typing import Any, Callable, Iterator

import numpy as np

from opconform.harness.worker import aten_calls
from opconform.harness.worker.aten_calls import Call, Unfit
from opconform.harness.worker.execute import describe_error

torch: Any = importlib.import_module("torch")

INDEX = "calls.json"
MOST_CALLS = 200  # distinct ones of an op
MOST_ELEMENTS = 2**23  # in the inputs of a call that is kept whole
_MOST_NODES = 1 << 16  # of autograd's, whose lines are remembered
_MOST_TOGETHER = 4  # a longer list of an optimizer's tensors is taken one by one
# Building, loading and moving a model is no part of its steps.
_SETTING_UP = ("__init__", "reset_parameters", "load_state_dict", "state_dict", "_apply")
_LOADERS = (os.path.join("torch", "nn", "init.py"), os.path.join("torch", "serialization.py"), "safetensors")


def listening(listener: Callable[[Any, Any, Any], Any]) -> Any:
    """A mode in which `listener(function, arguments, keywords)` makes each ATen call."""

    def dispatch(self: Any, function: Any, types: Any, arguments: Any = (), keywords: Any = None) -> Any:
        return listener(function, arguments, keywords or {})

    base = importlib.import_module("torch.utils._python_dispatch").TorchDispatchMode
    spare_dynamo = classmethod(lambda cls: False)
    return type("Listening", (base,), {"_should_skip_dynamo": spare_dynamo, "__torch_dispatch__": dispatch})()


def name_of(function: Any) -> str:
    return f"{function.namespace}.{function.overloadpacket.__name__}"


def as_call(function: Any, given: dict[str, Any]) -> Call:
    """Without its results. Raises Unfit."""
    tensors, options = aten_calls.split(given)
    return {
        "op": name_of(function),
        "options": {aten_calls.OVERLOAD: function._overloadname, **options},
        "tensors": {name: aten_calls.described(each) for name, each in tensors.items()},
    }


def _key(value: Any) -> Any:
    """What makes a call distinct. Its floats do not, since a step size may change at every step."""
    if isinstance(value, torch.Tensor):
        is_dense = value.layout == torch.strided and not value.is_nested
        return (
            (value.dtype, value.shape, value.stride(), bool(value.storage_offset())) if is_dense else "sparse"
        )
    if isinstance(value, (list, tuple)):
        return tuple(map(_key, value))
    return value if isinstance(value, (int, str, torch.dtype, torch.memory_format)) else type(value)


def _parts(function: Any, given: dict[str, Any]) -> list[dict[str, Any]]:
    first = next(iter(given.values()), None)
    is_batched = function.overloadpacket.__name__.startswith(("_foreach_", "_fused_")) and isinstance(
        first, list
    )
    if not is_batched or len(first or ()) <= _MOST_TOGETHER:
        return [given]
    count = len(first or ())
    lists = [name for name, each in given.items() if isinstance(each, list) and len(each) == count]
    return [{**given, **{name: [given[name][place]] for name in lists}} for place in range(count)]


def _is_meta(value: Any) -> bool:
    if isinstance(value, (list, tuple)):
        return any(map(_is_meta, value))
    return bool(getattr(value, "is_meta", False)) or (
        isinstance(value, torch.device) and value.type == "meta"
    )


class Recorder:
    """Serves one request, which names the script and the folder."""

    def __init__(self, setup: dict[str, Any]) -> None:
        self._script, self._folder, self._pid = setup["script"], setup["folder"], os.getpid()
        self._calls: list[Call] = []
        self._places: dict[Any, int] = {}  # in `_calls`, by key
        self._distinct: collections.Counter[str] = collections.Counter()
        self._surplus: collections.Counter[str] = collections.Counter()
        self._nodes: collections.OrderedDict[int, tuple[int, int | None]] = collections.OrderedDict()
        self._last_node = torch.autograd._get_sequence_nr() - 1
        self._files = 0

    def run(self, request: dict[str, Any]) -> Iterator[dict[str, Any]]:
        sys.argv[:] = [self._script]
        sys.path.insert(0, os.path.dirname(self._script))
        os.environ["TORCHDYNAMO_DISABLE"] = "1"
        for seed in (random.seed, np.random.seed, torch.manual_seed):  # so that a gate sees the same calls
            seed(0)
        try:
            with listening(self._make):
                runpy.run_path(self._script, run_name="__main__")
        except BaseException as error:
            if not (isinstance(error, SystemExit) and error.code in (0, None)):
                yield {"error": describe_error(error), "done": True}
                return
        with open(os.path.join(self._folder, INDEX), "w", encoding="utf-8") as file:
            json.dump({"calls": self._calls, "surplus": self._surplus}, file)
        yield {"done": True}

    def _make(self, function: Any, arguments: Any, keywords: Any) -> Any:
        is_aside = getattr(function, "namespace", "prim") in ("prim", "profiler") or os.getpid() != self._pid
        if is_aside or _is_meta([*arguments, *keywords.values()]):
            return function(*arguments, **keywords)
        new, place = [], None
        parts = _parts(function, aten_calls.bound(function, arguments, keywords))
        for given in parts:
            key = function, tuple(given), _key(list(given.values()))
            if key not in self._places and not self._is_setting_up():
                if self._distinct[name_of(function)] == MOST_CALLS:
                    self._surplus[name_of(function)] += 1
                    continue
                self._distinct[name_of(function)] += 1
                self._places[key] = len(self._calls)
                self._calls.append(self._kept(function, given))
                new.append((self._calls[-1], given))
            place = self._places.get(key)
        self._note_node(place)
        try:
            returned = function(*arguments, **keywords)
        except Exception:  # which the script may go on from
            for call, _ in new:
                call["unfit"] = "plain torch refuses it"
            raise
        for call, given in new:
            own = returned
            if len(parts) > 1 and returned is not None:
                own = [returned[[each is given for each in parts].index(True)]]
            try:
                call["results"] = aten_calls.outlines(aten_calls.answers(function, given, own))
            except Unfit as what:
                call["unfit"] = f"it gives {what}"
        return returned

    def _kept(self, function: Any, given: dict[str, Any]) -> Call:
        """Before the call, which may change its inputs."""
        node = torch._C._current_autograd_node()
        line, forward = self._nodes.get(node._sequence_nr(), (0, None)) if node else (0, None)
        origin = {"line": line or self._line(), "is_backward": bool(line), "forward": forward}
        try:
            call = as_call(function, given)
        except Unfit as what:
            return {"op": name_of(function), "unfit": f"it takes {what}", **origin}
        is_whole = aten_calls.size(call["tensors"].values()) <= MOST_ELEMENTS
        cuts = () if is_whole else aten_calls.cuts(call)
        small = [
            self._saved(each) for each in cuts if aten_calls.size(each["tensors"].values()) <= MOST_ELEMENTS
        ]
        return {**self._saved(call, is_whole), "cuts": small, "is_whole": is_whole, **origin}

    def _saved(self, call: Call, with_values: bool = True) -> Call:
        tensors = {name: dict(each) for name, each in call["tensors"].items()}
        for each in tensors.values():
            array = each.pop("array")
            if with_values:
                self._files += 1
                each["file"] = f"{self._files}.npy"
                np.save(os.path.join(self._folder, each["file"]), np.asarray(array, order="C"))
        return {**call, "tensors": tensors}

    def _note_node(self, place: int | None) -> None:
        """Autograd has made the node for this call just now, if it needs one."""
        latest = torch.autograd._get_sequence_nr() - 1
        if latest != self._last_node:
            self._nodes[latest], self._last_node = (self._line(), place), latest
            if len(self._nodes) > _MOST_NODES:
                self._nodes.popitem(last=False)

    @staticmethod
    def _frames() -> Iterator[Any]:
        frame: Any = sys._getframe()
        while frame is not None:
            yield frame
            frame = frame.f_back

    def _line(self) -> int:
        return next((each.f_lineno for each in self._frames() if each.f_code.co_filename == self._script), 0)

    def _is_setting_up(self) -> bool:
        return any(
            (each.f_code.co_name in _SETTING_UP and isinstance(each.f_locals.get("self"), torch.nn.Module))
            or each.f_code.co_name == "from_pretrained"
            or (
                each.f_code.co_filename != self._script
                and any(x in each.f_code.co_filename for x in _LOADERS)
            )
            for each in self._frames()
        )
