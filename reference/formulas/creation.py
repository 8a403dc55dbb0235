"""Formulas for the ops that make a tensor from numbers alone. They ignore the case's stand-in tensor."""

import math
from typing import Any

import numpy as np

from opconform.reference.formula import Formula
from opconform.reference.formulas.parts import require
from opconform.reference.lazy import torch


def _are_whole(*numbers: float | None) -> bool:
    return not any(isinstance(each, float) for each in numbers)


def steps_of(start: float, stop: float | None, step: float) -> tuple[float, int]:
    """The first element of an arange, and their number: negative if the step leads away from the stop."""
    require(step != 0, "a step other than 0")
    start, stop = (0, start) if stop is None else (start, stop)
    is_exact = _are_whole(start, stop, step)
    return start, int(-((start - stop) // step)) if is_exact else math.ceil((stop - start) / step)


def _holds_integers(dtype: str | None, *numbers: float | None) -> bool:
    return _are_whole(*numbers) if dtype is None else "int" in dtype


def _arange(
    start: float,
    stop: float | None = None,
    step: float = 1,
    dtype: str | None = None,
    device: str = "cpu",
    *,
    _like: Any = None,
) -> Any:
    first, count = steps_of(start, stop, step)
    if _holds_integers(dtype, start, stop, step):
        return first + step * np.arange(max(count, 0), dtype=np.int64)
    return (first + step * np.arange(max(count, 0), dtype=np.longdouble)).astype(np.float64)


def _torch_arange(start: float, stop: float | None, step: float, dtype: str | None, **_: Any) -> Any:
    first, count = steps_of(start, stop, step)
    working = torch.int64 if _holds_integers(dtype, start, stop, step) else torch.float64
    return first + step * torch.arange(max(count, 0), dtype=working)


def _linspace(
    start: float,
    stop: float,
    num: int,
    dtype: str | None = None,
    device: str = "cpu",
    endpoint: bool = True,
    *,
    _like: Any = None,
) -> Any:
    return np.linspace(np.longdouble(start), np.longdouble(stop), num, endpoint).astype(np.float64)


def _torch_linspace(start: float, stop: float, num: int, endpoint: bool, **_: Any) -> Any:
    """An endpoint is `stop` itself, and has no error from the steps that lead to it."""
    points = start + torch.arange(num, dtype=torch.float64) * ((stop - start) / max(num - endpoint, 1))
    return torch.cat([points[:-1], points.new_full((1,), stop)]) if endpoint and num > 1 else points


ARANGE = Formula(_arange, _torch_arange, differentiable=())
LINSPACE = Formula(_linspace, _torch_linspace, differentiable=())
