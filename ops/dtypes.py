"""Dtype rules: from the operands' common dtype to the dtype an op works and answers in."""

from collections.abc import Callable

import torch
from torch import Tensor

DtypeRule = Callable[[torch.dtype], torch.dtype]

HALVES = (torch.float16, torch.bfloat16)
INTEGERS = (torch.int64, torch.int32, torch.int16, torch.int8, torch.uint8)
SUPPORTED = (torch.float32, torch.float64, *HALVES, *INTEGERS, torch.bool)


def unchanged(dtype: torch.dtype) -> torch.dtype:
    return dtype


def integers_to_int64(dtype: torch.dtype) -> torch.dtype:
    return dtype if dtype.is_floating_point else torch.int64


def integers_to_float64(dtype: torch.dtype) -> torch.dtype:
    return dtype if dtype.is_floating_point else torch.float64


def floating_only(dtype: torch.dtype) -> torch.dtype:
    if not dtype.is_floating_point:
        raise TypeError(f"needs a floating-point input, got {dtype}")
    return dtype


def numbers_only(dtype: torch.dtype) -> torch.dtype:
    if dtype == torch.bool:
        raise TypeError("needs a numeric input, got torch.bool")
    return dtype


def integers_or_bool(dtype: torch.dtype) -> torch.dtype:
    if dtype.is_floating_point:
        raise TypeError(f"needs an integer or bool input, got {dtype}")
    return dtype


def integers_only(dtype: torch.dtype) -> torch.dtype:
    if dtype.is_floating_point or dtype == torch.bool:
        raise TypeError(f"needs an integer input, got {dtype}")
    return dtype


def widened(dtype: torch.dtype) -> torch.dtype:
    return torch.float32 if dtype in HALVES else dtype


def cast(x: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    # The comparison is several times cheaper than a `to` that does nothing.
    return x if x.dtype == dtype else x.to(dtype)


def for_summing(grad: Tensor) -> Tensor:
    """Moving keeps a half a half, but the gradients of an element's copies are added in float32."""
    return cast(grad, widened(grad.dtype))
