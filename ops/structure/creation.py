"""Evenly spaced numbers. Each is worked out from its place in int64 or float64, and rounded once."""

import math
import sys

import torch
from torch import Tensor

from opconform.ops import arguments
from opconform.ops.structure.casting import named_dtype

Dtype = torch.dtype | str | None
Device = torch.device | str


def _number(op: str, name: str, value: float) -> float:
    """Finite. An integer never passes through a float."""
    real = arguments.number(op, name, value, -sys.float_info.max, sys.float_info.max)
    return value if isinstance(value, int) else real


def _places(count: int, device: Device) -> Tensor:
    return torch.ones(count, dtype=torch.int64, device=device).cumsum(0) - 1


def arange(
    start: float, stop: float | None = None, step: float = 1, dtype: Dtype = None, device: Device = "cpu"
) -> Tensor:
    """`start`, `start + step` and so on, short of `stop`; from 0 to `start` if there is no `stop`.

    Integers give int64 unless `dtype` is given, and any float gives torch's default dtype.
    """
    op = "arange"
    start, stop = (0, start) if stop is None else (start, stop)
    start, stop, step = _number(op, "start", start), _number(op, "stop", stop), _number(op, "step", step)
    if step == 0:
        raise ValueError(f"{op}: step must not be 0")
    is_whole = isinstance(start, int) and isinstance(stop, int) and isinstance(step, int)
    usual = torch.int64 if is_whole else torch.get_default_dtype()
    result = usual if dtype is None else named_dtype(op, dtype)
    count = max(int(-((start - stop) // step)) if is_whole else math.ceil((stop - start) / step), 0)
    if result.is_floating_point:
        return (_places(count, device).double() * float(step) + float(start)).to(result)
    if result == torch.bool or not is_whole:
        raise TypeError(
            f"{op}: {result} needs {'to be a numeric dtype' if is_whole else 'integer arguments'}"
        )
    for end in (start, start + (count - 1) * step)[:count]:
        arguments.fill_value(op, "the element", end, result)
    return (_places(count, device) * step + start).to(result)


def linspace(
    start: float, stop: float, num: int, dtype: Dtype = None, device: Device = "cpu", endpoint: bool = True
) -> Tensor:
    """`num` evenly spaced floats from `start`. The last is `stop` if `endpoint`, and else one step short."""
    op = "linspace"
    start, stop = float(_number(op, "start", start)), float(_number(op, "stop", stop))
    num, endpoint = arguments.integer(op, "num", num), arguments.flag(op, "endpoint", endpoint)
    if num < 0:
        raise ValueError(f"{op}: num must not be negative, got {num}")
    result = torch.get_default_dtype() if dtype is None else named_dtype(op, dtype)
    if not result.is_floating_point:
        raise TypeError(f"{op}: needs a floating-point dtype, got {result}")
    places, steps = _places(num, device).double(), max(num - int(endpoint), 1)
    # Each half counts from its own end, so both ends are exact. In halves, since the span may overflow.
    half_span = stop / 2 - start / 2
    from_start, from_stop = (
        start + 2 * places / steps * half_span,
        stop - 2 * (steps - places) / steps * half_span,
    )
    return torch.where(2 * places < steps, from_start, from_stop).to(result)
