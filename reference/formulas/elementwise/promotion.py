"""The dtype in which operands meet."""

import functools
from typing import Any

import numpy as np

from opconform.reference.dtypes import FORMATS, Array
from opconform.reference.lazy import torch
from opconform.reference.record import Arguments

OPERANDS = ("x1", "x2")


def promote(first: str, second: str) -> str:
    """The array API's rule within a kind. An integer leaves a float as it is, as in torch and JAX."""
    floats = {name for name in (first, second) if name in FORMATS}
    if len(floats) == 2:
        return "float64" if "float64" in floats else "float32"
    return floats.pop() if floats else np.promote_types(first, second).name


def operand_dtypes(arguments: Arguments) -> list[str]:
    """Of the operands that are tensors."""
    return [dtype for name, dtype in arguments["dtypes"].items() if name != "condition"]


def has_float_scalar(arguments: Arguments) -> bool:
    return any(isinstance(arguments.get(name), float) for name in OPERANDS)


def promoted(dtype: str, arguments: Arguments) -> str:
    """A Python scalar takes the dtype of the tensor beside it, unless it is of a higher kind."""
    common = functools.reduce(promote, operand_dtypes(arguments))
    return "float64" if common not in FORMATS and has_float_scalar(arguments) else common


def floating(dtype: str, arguments: Arguments) -> str:
    common = promoted(dtype, arguments)
    return common if common in FORMATS else "float64"


def boolean(dtype: str, arguments: Arguments) -> str:
    return "bool"


def wide_arrays(*operands: Any, as_floats: bool = False) -> tuple[Array, ...]:
    """Arrays and Python scalars, broadcast, and all as float64, int64 or bool."""
    arrays = [np.asarray(each) for each in operands]
    kinds = {each.dtype.kind for each in arrays}
    dtype = np.float64 if as_floats or "f" in kinds else np.bool_ if kinds == {"b"} else np.int64
    wide: list[Array] = [each.astype(dtype, copy=False) for each in arrays]
    return tuple(wide if len({each.shape for each in wide}) == 1 else np.broadcast_arrays(*wide))


def wide_tensors(*operands: Any, as_floats: bool = False) -> tuple[Any, ...]:
    """The same for torch."""
    tensors = [
        each
        if isinstance(each, torch.Tensor)
        else torch.scalar_tensor(each, dtype=torch.float64 if isinstance(each, float) else torch.int64)
        for each in operands
    ]
    dtypes = {each.dtype for each in tensors}
    if as_floats or torch.float64 in dtypes:
        dtype = torch.float64
    else:
        dtype = torch.bool if dtypes == {torch.bool} else torch.int64
    wide = [each.to(dtype) for each in tensors]
    return tuple(wide if len({each.shape for each in wide}) == 1 else torch.broadcast_tensors(*wide))  # type: ignore[no-untyped-call]
