"""Keeps a user's torch reference in float64, whatever dtypes it names."""

import contextlib
from collections.abc import Iterator
from typing import Any

import torch
from torch.overrides import TorchFunctionMode

from opconform.reference.dtypes import FLOAT8, FloatFormat

_NARROW = {torch.float32: "float32", torch.float16: "float16", torch.bfloat16: "bfloat16"}
_CASTS = {torch.Tensor.float: "float32", torch.Tensor.half: "float16", torch.Tensor.bfloat16: "bfloat16"}
_FLOAT8 = {getattr(torch, name): each for name, each in FLOAT8.items()}


def _quantised(x: torch.Tensor, to: FloatFormat) -> torch.Tensor:
    """Still in float64, and by steps whose choices can be watched. Casts differ on what is too large."""
    unit = torch.exp2(torch.frexp(x.detach()).exponent.double() - to.bits).clamp(min=to.underflow)
    nearest = (x / unit).round() * unit
    return nearest.masked_fill(x.abs() > to.largest * (1 + to.eps / 4), torch.nan)


class Widening(TorchFunctionMode):
    """`named` gets the narrower dtypes that the reference asked for."""

    def __init__(self, named: set[str]) -> None:
        super().__init__()
        self._named = named

    def __torch_function__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        if func in _CASTS:
            self._named.add(_CASTS[func])
            return args[0].double()
        dtypes = (each for each in (*args, *(kwargs or {}).values()) if isinstance(each, torch.dtype))
        if func in (torch.Tensor.to, torch.Tensor.type) and (to := _FLOAT8.get(next(dtypes, None))):
            return _quantised(args[0].double(), to)
        return func(*map(self._wide, args), **{key: self._wide(each) for key, each in (kwargs or {}).items()})

    def _wide(self, value: Any) -> Any:
        if isinstance(value, torch.Tensor):  # a constant that was made beforehand
            return value.double() if value.dtype in _NARROW else value
        if isinstance(value, torch.dtype) and value in _NARROW:
            self._named.add(_NARROW[value])
            return torch.float64
        return value


@contextlib.contextmanager
def standing_for(dtype: str) -> Iterator[None]:
    """float64 is the default, and `finfo(x.dtype)` speaks of the dtype that it stands for."""
    finfo, default = torch.finfo, torch.get_default_dtype()

    def meant(given: torch.dtype = torch.float32) -> Any:
        return finfo(getattr(torch, dtype) if given == torch.float64 else given)

    vars(torch)["finfo"] = meant
    torch.set_default_dtype(torch.float64)
    try:
        yield
    finally:
        vars(torch)["finfo"] = finfo
        torch.set_default_dtype(default)
