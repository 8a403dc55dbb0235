"""Allowances for a convolution by FFT or by Winograd's method, which mix the elements of a tile or a channel.

Both need a stride and a dilation of 1, and more than one tap. Every other call is held to the strict bound.
"""

import math
from typing import Any

import numpy as np

from opconform.reference.allowances.kinds import anything
from opconform.reference.witnesses import OUTPUT, Allowance, Witnesses

_ROUNDINGS = 32


def _may_be_transformed(witnesses: Witnesses) -> bool:
    given = witnesses.arguments
    return bool(
        np.max(given["stride"]) == np.max(given["dilation"]) == 1 < math.prod(given["weight"].shape[2:])
    )


def _rounding(witnesses: Witnesses, subject: str) -> Any:
    """In the accumulator's precision, of the largest sum of magnitudes."""
    if not _may_be_transformed(witnesses):
        return 0
    arrays = {name: x for name, x in witnesses.arguments.items() if isinstance(x, np.ndarray)}
    sizes = {name: np.abs(np.nan_to_num(x, posinf=0, neginf=0)) for name, x in arrays.items()}
    largest = witnesses.run(sizes, np.abs(witnesses.cotangent))[subject].max(initial=0)
    return _ROUNDINGS * witnesses.precision.accumulator_eps * largest


def _beside_a_non_finite(witnesses: Witnesses, subject: str) -> Any:
    """Never in another sample or group. Where NaN is right, it is still required."""
    input, weight, groups = (witnesses.arguments[name] for name in ("input", "weight", "groups"))
    if subject != OUTPUT or not input.size or not _may_be_transformed(witnesses):
        return False
    parts = math.prod(input.shape[: 1 - weight.ndim]) * groups
    is_reached = ~np.isfinite(input).reshape(parts, -1).all(1, keepdims=True)
    return (is_reached & ~np.isnan(witnesses.value).reshape(parts, -1)).reshape(witnesses.value.shape)


TRANSFORMED = (
    Allowance("the rounding of an FFT or a Winograd transform", _rounding, scatters=True),
    anything("a NaN or infinity that such a transform spreads", _beside_a_non_finite, excuses_nan=True),
)
