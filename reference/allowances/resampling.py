"""Allowances for the ops that resample an image."""

from typing import Any

import numpy as np

from opconform.reference.dtypes import FORMATS
from opconform.reference.formulas.layers.grids import near_a_jump
from opconform.reference.formulas.layers.resizing import FILTERS, NEAREST
from opconform.reference.witnesses import OUTPUT, Allowance, Witnesses

_SINGLE = FORMATS["float32"].eps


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


def _of_halfway_points(witnesses: Witnesses, subject: str) -> Any:
    arguments = witnesses.arguments
    if arguments["mode"] != "nearest" or subject == "grid":
        return 0
    is_open, space = (
        near_a_jump(arguments, witnesses.precision).any(-1)[:, None],
        arguments["input"].shape[2:],
    )
    axes = tuple(range(-len(space), 0))
    if subject == OUTPUT:
        return 2 * is_open * np.abs(arguments["input"]).max(axes, keepdims=True)
    return np.abs(is_open * witnesses.cotangent).sum(axes, keepdims=True)


ROUNDED_POSITIONS = (
    Allowance("weights from a rounded position", _of_weights, scatters=True),
    Allowance("either pixel, at an edge that float32 cannot place", _of_neighbours),
)
HALFWAY_POINT = Allowance("either pixel, for a point halfway between two", _of_halfway_points)
