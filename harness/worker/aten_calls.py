"""One ATen call as plain data: its arrays with their dtypes and strides, and its other arguments."""

from __future__ import annotations

import importlib
import keyword
import math
import sys
from typing import Any, Dict, Iterator

import numpy as np

# "op", "options", "tensors" and "results". A tensor has its "array", "dtype", "strides" and so on.
Call = Dict[str, Any]

OVERLOAD, GAPS, LIKE = "overload", "gaps", "like"  # the last is an input for an op that has none
DEVICE = "torch.device"  # as an option: the device under test
DTYPES = ("float32", "float64", "float16", "bfloat16", "int64", "int32", "int16", "int8", "uint8", "bool")
_TAKEN = ("output", "result", "call", "axis", "dtypes", "tile", "extreme", OVERLOAD, GAPS, LIKE)
_STATISTICS = ("running_mean", "running_var")  # batch norm updates these, though its schema does not say so
_MOST_CUT = 100_000  # elements that a cut aims for, in the tensors that it shortens
_PRIMES = (251, 127, 61, 31, 13, 11, 7, 5, 3, 2)  # they line up with no block


class Unfit(Exception):
    """The call cannot be put as plain data. The text says what it has."""


def _torch() -> Any:
    return sys.modules.get("torch") or importlib.import_module("torch")


def parameter(argument: Any) -> str:
    """Our name for an argument of a schema."""
    return str(argument.name) + "_" * (keyword.iskeyword(argument.name) or argument.name in _TAKEN)


def is_written(schema: Any, argument: Any) -> bool:
    is_statistic = argument.name in _STATISTICS and "backward" not in schema.name
    return is_statistic or bool(argument.alias_info and argument.alias_info.is_write)


def bound(function: Any, arguments: Any, keywords: Any) -> dict[str, Any]:
    """The arguments that were given, by our names for them."""
    listed = function._schema.arguments
    given = {**{each.name: value for each, value in zip(listed, arguments)}, **keywords}
    return {parameter(each): given[each.name] for each in listed if each.name in given}


def _option(value: Any) -> Any:
    torch = _torch()
    if isinstance(value, (list, tuple)):
        return [_option(each) for each in value]
    if isinstance(value, float) and not math.isfinite(value):
        return "-" * (value < 0) + f"torch.{abs(value)}"
    if value is None or isinstance(value, (bool, int, float, str)):
        return value
    if isinstance(value, torch.device):
        return DEVICE
    if isinstance(value, (torch.dtype, torch.layout, torch.memory_format)):
        return str(value)
    raise Unfit(f"an argument of type {type(value).__name__}")


def split(given: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Tensors and options. A list is spread over `name_0` and so on, and GAPS has its places of None."""
    tensor, tensors, options = _torch().Tensor, {}, {}
    for name, value in given.items():
        members = (
            [each for each in value if isinstance(each, tensor)] if isinstance(value, (list, tuple)) else []
        )
        if isinstance(value, tensor):
            tensors[name] = value
        elif members:
            tensors.update({f"{name}_{place}": each for place, each in enumerate(members)})
            if len(members) < len(value):
                options[GAPS] = [place for place, each in enumerate(value) if each is None]
        elif value is not None:
            options[name] = _option(value)
    return tensors, options


def outline(tensor: Any) -> dict[str, Any]:
    """All but its values. Raises Unfit."""
    torch, dtype = _torch(), str(tensor.dtype).partition(".")[2]
    if tensor.layout != torch.strided or tensor.is_nested:
        raise Unfit("a sparse or nested tensor")
    if type(tensor).__torch_dispatch__ is not torch.Tensor.__torch_dispatch__:
        raise Unfit("a tensor subclass")
    if dtype not in DTYPES:
        raise Unfit(f"a {dtype} tensor")
    return {
        "dtype": dtype,
        "shape": list(tensor.shape),
        "strides": list(tensor.stride()),
        "offset": tensor.storage_offset(),
        "wants_gradient": tensor.requires_grad,
    }


def described(tensor: Any) -> dict[str, Any]:
    """The array may share the tensor's memory."""
    wide = tensor.detach().float() if str(tensor.dtype) == "torch.bfloat16" else tensor
    return {**outline(tensor), "array": wide.numpy(force=True)}


def answers(function: Any, given: dict[str, Any], returned: Any) -> dict[Any, Any]:
    """What there is to judge: each written input by its name, and each other tensor by its place."""
    tensor, schema = _torch().Tensor, function._schema
    names = [parameter(each) for each in schema.arguments if is_written(schema, each)]
    written = split({name: given[name] for name in names if name in given})[0]
    found: dict[Any, Any] = {}
    for place, each in enumerate(returned) if isinstance(returned, (list, tuple)) else [(None, returned)]:
        if isinstance(each, tensor) and not any(each is other for other in written.values()):
            # What a device has no use for, such as the batch's statistics in inference, is its own affair.
            is_spare = (
                len(schema.returns) > 1
                and place
                and (not each.numel() or schema.returns[place].name == "buffer")
            )
            found.update({} if is_spare else {place: each})
    return {**found, **written}


def outlines(answers: dict[Any, Any]) -> list[dict[str, Any]]:
    """A call's "results". Raises Unfit."""
    return [{"output": label, **outline(each)} for label, each in answers.items()]


def numbers_in(options: Any) -> Iterator[int]:
    for each in options.values() if isinstance(options, dict) else options:
        yield from numbers_in(each) if isinstance(each, (list, tuple)) else [each] * (type(each) is int)


def with_lengths(options: dict[str, Any], lengths: dict[int, int]) -> dict[str, Any]:
    """Each old length becomes its new one, in the options whose names say that they are lengths."""

    def changed(value: Any) -> Any:
        if isinstance(value, (list, tuple)):
            return type(value)(map(changed, value))
        return lengths.get(value, value) if type(value) is int else value

    def is_length(name: str) -> bool:
        is_named = any(word in name for word in ("size", "shape", "length", "num_"))
        return (is_named and name != "kernel_size") or name in ("N", "C", "end", "n", "m", "steps")

    return {name: changed(value) if is_length(name) else value for name, value in options.items()}


def size(tensors: Any) -> int:
    return sum(int(np.prod(each["shape"])) for each in tensors)


def cuts(call: Call, results: Any = ()) -> Iterator[Call]:
    """The call with a few rows in place of one length: each that no input has twice, the longest first."""
    shapes = [each["shape"] for each in call["tensors"].values()]
    taken = {*numbers_in(shapes), *numbers_in(call["options"])}
    for length in sorted(
        set(numbers_in(shapes)) if size(call["tensors"].values()) > 1 else taken, reverse=True
    ):
        having = {name: each for name, each in call["tensors"].items() if length in each["shape"]}
        fitting = [each for each in _PRIMES if each not in taken and 2 * each <= length]
        if not fitting or any(each["shape"].count(length) > 1 for each in having.values()):
            continue
        row = size([*having.values(), *(each for each in results if length in each["shape"])]) // length
        tile = next((n for n in fitting if row * n <= _MOST_CUT), fitting[-1])
        rows, tensors = np.linspace(0, length - 1, tile).astype(int), dict(call["tensors"])
        for name, each in having.items():
            array = each["array"].take(rows, each["shape"].index(length))
            tensors[name] = {**each, "array": array, "shape": list(array.shape), "strides": None, "offset": 0}
        yield {
            **call,
            "tensors": tensors,
            "options": with_lengths(call["options"], {length: tile}),
            "tile": [tile, length],
            "real_strides": {name: each["strides"] for name, each in having.items()},
        }
