"""Terms that change nothing in float64, and under coarse rounding stand for a sound kernel's errors."""

import math
from typing import Any

from opconform.reference.lazy import torch
from opconform.reference.overflow import is_bounding


def rounding_of(size: Any) -> Any:
    """Zero, but for one rounding of a number of this size."""
    finite = torch.where(size.isfinite(), size.detach(), 0)
    ones = torch.ones_like(finite)
    return (ones * 1 - ones) * finite


def rounding_in_slope(x: Any, size: Any) -> Any:
    """Zero, whose derivative by x is `rounding_of(size)`."""
    finite = torch.where(x.isfinite(), x, 0)
    return (finite - finite.detach()) * rounding_of(size)


def gradient_times(x: Any, factor: Any) -> Any:
    """x itself, with its gradient multiplied by `factor`."""
    if not x.requires_grad:
        return x
    same = x.view_as(x)
    same.register_hook(lambda gradient: gradient * factor.detach())
    return same


def not_differentiable(x: Any, where: Any) -> Any:
    """x itself, with a gradient of NaN in those places, so that they are not graded."""
    return gradient_times(x, torch.ones_like(x).masked_fill(where, math.nan))


def over_a_square(x: Any, root: Any) -> Any:
    """x itself, whose gradient is lost where the square of `root` leaves the dtype's range.

    Over too large a square it falls to 0, which excuses no NaN. Over too small a one it overflows.
    """
    square = root.detach().square()
    if not is_bounding():
        return not_differentiable(x, (4 / square).isinf())
    return gradient_times(x, 4 / square * square / 4)  # with room for the cotangent
