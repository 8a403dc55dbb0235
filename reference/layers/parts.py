"""What several of these references are built from."""

import math
from typing import Any

import numpy as np

from opconform.reference.comparison import last_place
from opconform.reference.dtypes import Array, FloatFormat
from opconform.reference.lazy import torch


def blur(size: Any) -> Any:
    """Zero, but under coarse rounding the error that a number of this size would have."""
    size = size.detach().nan_to_num(0, 0, 0)
    return size * 1.0 - size * 1.0


def is_rounding() -> bool:
    return bool(blur(torch.ones((), dtype=torch.float64)))


def as_passed(option: float) -> float:
    """Under coarse rounding, in float32: many kernels take a scalar option that way, whatever the dtype."""
    return float(np.float32(option)) if is_rounding() else option


def unless_overflowed(divisor: Any) -> Any:
    """NaN for an infinity, which would otherwise vanish in a quotient and leave the bound tight."""
    return torch.where(divisor.isinf(), math.nan, 1.0) * divisor


def with_gradient(value: Any, x: Any) -> Any:
    """Zero, but with `value` as its gradient by each element of x."""
    return value * (x - x.detach())


def within_rounding(gap: Array, size: Array, terms: int, precision: FloatFormat) -> Array:
    """Whether a kernel may get the sign of `gap` wrong, when it comes from sums of this size and length."""
    return np.asarray(
        np.abs(gap) <= 2 * last_place(size, precision) + terms * precision.accumulator_eps * size
    )


def p_norm(rows: Array, p: float) -> Array:
    """Along the last axis."""
    sizes = np.abs(rows)
    if abs(p) == math.inf:
        return np.asarray(sizes.max(-1, initial=0) if p > 0 else sizes.min(-1))
    return np.asarray(np.sum(sizes**p, -1) ** (1 / p))


def torch_p_norm(rows: Any, p: float) -> Any:
    """Along the last axis. The gradient at a norm of 0 is NaN, and so is not graded."""
    sizes = rows.abs()
    if p == 1 or rows.shape[-1] == 0:
        return sizes.sum(-1)
    if abs(p) == math.inf:
        return sizes.amax(-1) if p > 0 else sizes.amin(-1)
    total = sizes.pow(p).sum(-1)
    if p == 2:
        return total.sqrt()
    # 1 / p is rounded too.
    return total.pow(1 / p + blur(torch.full_like(total, 1 / (8 * p))))


def p_norm_kinks(rows: Array, p: float, precision: FloatFormat, terms: int = 0) -> Array:
    """The elements where the slope of `p_norm` jumps: at zero, or among rivals for the extreme."""
    if abs(p) != math.inf or not rows.size:
        return np.asarray((rows == 0) & (p == 1))
    extreme = p_norm(rows, p)[..., None]
    rivals = within_rounding(np.abs(rows) - extreme, extreme, terms, precision)
    return np.asarray(rivals & ((rivals.sum(-1, keepdims=True) > 1) | (extreme == 0)))


def require(holds: object, what: str) -> None:
    if not holds:
        raise ValueError(f"the call needs {what}")
