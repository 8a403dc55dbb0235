"""Allowances for the ways in which convolutions are computed."""

import math
from typing import Any

import numpy as np

from opconform.reference.allowances.kinds import anything
from opconform.reference.witnesses import OUTPUT, Allowance, Witnesses

_ROUNDINGS = 32


def _magnitudes(witnesses: Witnesses, subject: str) -> Any:
    """For each element, the sum of its finite terms without their signs."""
    arrays = {name: x for name, x in witnesses.arguments.items() if isinstance(x, np.ndarray)}
    sizes = {name: np.abs(np.nan_to_num(x, posinf=0, neginf=0)) for name, x in arrays.items()}
    return witnesses.run(sizes, np.abs(witnesses.cotangent))[subject]


def _may_be_transformed(witnesses: Witnesses) -> bool:
    """An FFT and Winograd's method need a stride and a dilation of 1, and more than one tap."""
    given = witnesses.arguments
    steps = max(np.max(given["stride"]), np.max(given["dilation"]))
    return bool(steps == 1 < math.prod(given["weight"].shape[2:]))


def _transform_rounding(witnesses: Witnesses, subject: str) -> Any:
    """It mixes the elements of a tile or a channel, so each may get the error of the largest."""
    if not _may_be_transformed(witnesses):
        return 0
    return _ROUNDINGS * witnesses.precision.accumulator_eps * _magnitudes(witnesses, subject).max(initial=0)


def _beside_a_non_finite(witnesses: Witnesses, subject: str) -> Any:
    """Never in another sample or group. Where NaN is right, it is still required."""
    input, weight, groups = (witnesses.arguments[name] for name in ("input", "weight", "groups"))
    if subject != OUTPUT or not input.size or not _may_be_transformed(witnesses):
        return False
    parts = math.prod(input.shape[: 1 - weight.ndim]) * groups
    is_reached = ~np.isfinite(input).reshape(parts, -1).all(1, keepdims=True)
    return (is_reached & ~np.isnan(witnesses.value).reshape(parts, -1)).reshape(witnesses.value.shape)


def _columns_overflow(*subjects: str) -> Allowance:
    """im2col keeps the share of each tap, and of each sample, in the dtype before it adds them up."""

    def mask(witnesses: Witnesses, subject: str) -> Any:
        return subject in subjects and _magnitudes(witnesses, subject) > witnesses.precision.largest

    return anything("a tap's share that overflows before others cancel it", mask, excuses_nan=True)


TRANSFORMED = (
    Allowance("the rounding of an FFT or a Winograd transform", _transform_rounding, scatters=True),
    anything(
        "a NaN or infinity that an FFT or a Winograd transform spreads",
        _beside_a_non_finite,
        excuses_nan=True,
    ),
)
OF_CONV = (*TRANSFORMED, _columns_overflow("input", "weight"))
OF_CONV_TRANSPOSE = (*TRANSFORMED, _columns_overflow(OUTPUT, "weight"))
