"""Dtype rules: from the operands' common dtype to the dtype an op works and answers in."""

from collections.abc import Callable

import torch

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


def widened(dtype: torch.dtype) -> torch.dtype:
    return torch.float32 if dtype in HALVES else dtype


def cast(x: torch.Tensor, dtype: torch.dtype) -> torch.Tensor:
    # The comparison is several times cheaper than a `to` that does nothing.
    return x if x.dtype == dtype else x.to(dtype)
