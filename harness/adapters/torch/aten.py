"""The rows of ATen ops, which follow from their schemas."""

import re
from collections.abc import Collection, Mapping
from typing import Any

from opconform.cases.case import OUTPUT, Case
from opconform.cases.recorded import EXTREME, PREFIX, REAL_STRIDES, TILE
from opconform.harness.adapters.framework import Framework, Given
from opconform.harness.worker import aten_calls
from opconform.harness.worker.aten_calls import DEVICE, GAPS, OVERLOAD
from opconform.reference.lazy import torch
from opconform.reference.record import members

_TORCHS_OWN = re.compile(r"-?torch\.\w+", re.ASCII)  # a dtype, say, or an infinity

_AT_REAL_SIZE = """
def _at_real_size(call, tile, length, real_strides, extreme):
    # Repeats rows to the real length. Of each element's repeats in the result, it gives the extreme.
    def grown(small, strides):
        axis, shape = small.shape.index(tile), [length if n == tile else n for n in small.shape]
        large = small.new_empty(shape) if 0 in strides else small.new_empty_strided(shape, strides)
        for start in range(0, length, tile):
            count = min(tile, length - start)
            large.narrow(axis, start, count).copy_(small.narrow(axis, 0, count))
        return large

    def repeating(*inputs):
        large = call(*[grown(x, strides) if strides else x for x, strides in zip(inputs, real_strides)])
        if length not in large.shape:
            return large
        rows = np.moveaxis(TO_NUMPY, large.shape.index(length), 0)
        small = rows[:tile].copy()
        for start in range(tile, length, tile):
            small[: length - start] = extreme(small[: length - start], rows[start : start + tile])
        return large.new_tensor(np.moveaxis(small, 0, large.shape.index(length)))

    return repeating
"""
EXTREMES = {"highest": "np.maximum", "lowest": "np.minimum"}


def packet_of(op: str) -> Any:
    """None if this torch has no such op."""
    return getattr(torch.ops.aten, op.removeprefix(PREFIX), None) if op.startswith(PREFIX) else None


def _literal(value: Any, tensors: Collection[str]) -> str:
    if isinstance(value, list | tuple):
        return f"[{', '.join(_literal(each, tensors) for each in value)}]"
    if value == DEVICE:
        return f"{next(iter(tensors))}.device"
    return value if isinstance(value, str) and _TORCHS_OWN.fullmatch(value) else repr(value)


def expression(op: str, tensors: Collection[str], options: Mapping[str, Any]) -> str:
    """The call, of tensors that have these names. It gives the one result that OUTPUT names, if any."""
    function, arguments = getattr(packet_of(op), options[OVERLOAD]), []
    for argument in function._schema.arguments:
        name = aten_calls.parameter(argument)
        if listed := members(name, dict.fromkeys(tensors)):
            for place in options.get(GAPS) or ():
                listed.insert(place, "None")
            text = f"[{', '.join(listed)}]"
        else:
            text = name if name in tensors else _literal(options.get(name), tensors)
        if not (argument.has_default_value() or argument.kwarg_only):
            arguments.append(text)
        elif text != "None" or not argument.has_default_value():
            arguments.append(f"{argument.name}={text}")
    call, output = f"torch.ops.{op}.{options[OVERLOAD]}({', '.join(arguments)})", options.get(OUTPUT)
    if isinstance(output, str):
        return f"({call}, {output})[1]"
    return call if output is None else f"{call}[{output}]"


class AtenRow:
    """An adapter's row."""

    def __init__(self, op: str) -> None:
        self._op = op

    def __call__(self, given: Given) -> str:
        options = given.all_options()
        if options[TILE]:
            options = aten_calls.with_lengths(options, dict([options[TILE]]))
        return expression(self._op, given.dtypes, options).replace("{", "{{").replace("}", "}}")


def at_real_size(framework: Framework, case: Case) -> str:
    """The lines that follow the definition of `call`, for a case that stands for a larger one."""
    (tile, length), extreme = case.options[TILE], EXTREMES[case.options[EXTREME]]
    strides = {name: list(each) for name, each in case.options[REAL_STRIDES]}
    source = _AT_REAL_SIZE.replace("TO_NUMPY", framework.to_numpy.format(t="large"))
    real = [*map(strides.get, case.tensors)]
    return f"{source}call = _at_real_size(call, {tile}, {length}, {real}, {extreme})"


def exact_view(name: str, shape: tuple[int, ...], strides: tuple[int, ...], offset: int, gap: float) -> str:
    """An expression for the tensor called `name`, with these very strides. It needs few kernels."""
    compact = [n if stride else 1 for n, stride in zip(shape, strides, strict=True)]
    span = offset + 1 + sum((n - 1) * stride for n, stride in zip(shape, strides, strict=True))
    room = f"{name}.new_full([{span}], {gap}).as_strided({compact}, {list(strides)}, {offset})"
    if compact == list(shape):
        return f"{room}.copy_({name})"
    return (
        f"{room}.copy_({name}[{', '.join(':' if each else ':1' for each in strides)}]).expand({list(shape)})"
    )
