"""Allowances for the ops that resample an image."""

from typing import Any

import numpy as np

from opconform.reference.dtypes import FORMATS, Array
from opconform.reference.formulas.layers.grids import near_a_jump, placed
from opconform.reference.formulas.layers.resizing import FILTERS, NEAREST
from opconform.reference.witnesses import OUTPUT, Allowance, Witnesses

_SINGLE = FORMATS["float32"].eps
_MOST_GAIN = 2  # the sizes of a bicubic filter's weights add up to less


def _of_slipped_positions(witnesses: Witnesses, subject: str) -> Any:
    """The op is linear, so on magnitudes it gives the most that a few roundings of a position can cost."""
    sizes, cotangent = {"input": np.abs(witnesses.arguments["input"])}, np.abs(witnesses.cotangent)
    slipped, firm = (witnesses.run(sizes | {"slip": slip}, cotangent)[subject] for slip in (4 * _SINGLE, 0))
    return np.abs(slipped - firm)


def _of_weights(witnesses: Witnesses, subject: str) -> Any:
    share = witnesses.precision.accumulator_eps / _SINGLE
    return share * _of_slipped_positions(witnesses, subject) if witnesses.arguments["mode"] in FILTERS else 0


def _of_neighbours(witnesses: Witnesses, subject: str) -> Any:
    return _of_slipped_positions(witnesses, subject) if witnesses.arguments["mode"] in NEAREST else 0


def _of_any_pixel(witnesses: Witnesses, subject: str, coordinates: Array) -> Any:
    """The points with one of these coordinates may read anywhere in their image, but nothing else."""
    input, points = witnesses.arguments["input"], np.asarray(coordinates.any(-1))
    space = tuple(range(2, input.ndim))
    if subject == OUTPUT:
        return 2 * _MOST_GAIN * points[:, None] * np.abs(input).max(space, keepdims=True)
    if subject == "input":
        return _MOST_GAIN * np.abs(points[:, None] * witnesses.cotangent).sum(space, keepdims=True)
    return np.where(points[..., None] & (witnesses.arguments["mode"] != "nearest"), np.inf, 0)


def _of_halfway_points(witnesses: Witnesses, subject: str) -> Any:
    is_near = near_a_jump(witnesses.arguments, witnesses.precision)
    return _of_any_pixel(witnesses, subject, is_near & (witnesses.arguments["mode"] == "nearest"))


def _of_coarse_points(witnesses: Witnesses, subject: str) -> Any:
    return _of_any_pixel(witnesses, subject, placed(witnesses.arguments, witnesses.precision)[1] >= 1)


ROUNDED_POSITIONS = (
    Allowance("weights from a rounded position", _of_weights, scatters=True),
    Allowance("either pixel, at an edge that float32 cannot place", _of_neighbours),
)
ROUNDED_POINTS = (
    Allowance("either pixel, for a point halfway between two", _of_halfway_points),
    Allowance("a point that the dtype cannot place within a pixel", _of_coarse_points),
)
