"""The formula for sampling an image at the points of a grid."""

import functools
import math
from typing import Any

import numpy as np

from opconform.reference.dtypes import Array, FloatFormat
from opconform.reference.formula import Formula, Function
from opconform.reference.formulas.layers.resizing import SHARPNESS, filter_weights, torch_filter_weights
from opconform.reference.formulas.parts import require
from opconform.reference.lazy import torch
from opconform.reference.record import Arguments

PADDINGS = ("zeros", "border", "reflection")
_OFFSETS = {"nearest": (0,), "bilinear": (0, 1), "bicubic": (-1, 0, 1, 2)}


def _positions(points: Any, length: Any, align_corners: bool) -> Any:
    return (points + 1) / 2 * (length - 1) if align_corners else ((points + 1) * length - 1) / 2


def _folded(positions: Any, length: int, padding_mode: str, align_corners: bool) -> Any:
    """Brought into the image, unless there are zeros around it."""
    low, span = (0, length - 1) if align_corners else (-0.5, length)
    if padding_mode == "reflection" and span:
        positions = low + span - abs((positions - low) % (2 * span) - span)
    return positions if padding_mode == "zeros" else positions.clip(0, length - 1)


def _taps(positions: Array, length: int, mode: str, fold: Function) -> tuple[Array, Array]:
    """The points are brought into the image, where the filter is short enough to allow it."""
    positions = positions if mode == "bicubic" else fold(positions)
    if mode == "nearest":
        places, weights = np.rint(positions), np.ones(positions.shape)
    else:
        places = np.floor(positions) + _OFFSETS[mode]
        weights = filter_weights(np.abs(places - positions), SHARPNESS if mode == "bicubic" else None)
        places = fold(places)
    return places, weights * ((places >= 0) & (places < length))


def _torch_taps(positions: Any, length: int, mode: str, fold: Function) -> tuple[Array, Any]:
    """The image is extended instead. Slopes that cancel outside it then leave a rounding, as in a kernel."""
    positions = fold(positions) if mode == "nearest" else positions
    first = positions.detach().round() if mode == "nearest" else positions.detach().floor()
    part, places = positions - first, fold(np.nan_to_num(first.numpy()) + _OFFSETS[mode])
    if mode == "bicubic":
        weights = torch_filter_weights(torch.cat([1 + part, part, 1 - part, 2 - part], -1), SHARPNESS)
    else:
        weights = torch.cat([1 - part, part], -1) if mode == "bilinear" else torch.ones_like(part)
    return places, torch.where(torch.from_numpy((places >= 0) & (places < length)), weights, 0)


def _grid_sample(
    input: Any,
    grid: Any,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool = False,
    *,
    taps: Function = _taps,
) -> Any:
    require(mode in _OFFSETS and padding_mode in PADDINGS, "a known mode and padding")
    batch, channels, *lengths = input.shape
    fits = grid.ndim == input.ndim and (grid.shape[0], grid.shape[-1]) == (batch, len(lengths))
    require(fits and 0 not in lengths, "an image with pixels, and a grid that fits it")
    count = math.prod(grid.shape[1:-1])
    # Each axis of space adds an axis of taps, after those of the batch, the channels and the points.
    places = np.arange(batch * channels).reshape(batch, channels, 1, *[1] * len(lengths))
    weights: Any = 1
    for axis, length in enumerate(lengths):
        positions = _positions(grid[..., -1 - axis].reshape(batch, count, 1), length, align_corners)
        fold = functools.partial(
            _folded, length=length, padding_mode=padding_mode, align_corners=align_corners
        )
        own_places, own_weights = taps(positions, length, mode, fold)
        shape = (batch, 1, count, *(len(_OFFSETS[mode]) if n == axis else 1 for n in range(len(lengths))))
        places = places * length + np.nan_to_num(own_places).clip(0, length - 1).astype(np.int64).reshape(
            shape
        )
        weights = weights * own_weights.reshape(shape)
    terms = input.reshape(-1)[places] * weights
    return terms.sum(tuple(range(3, terms.ndim))).reshape(batch, channels, *grid.shape[1:-1])


def placed(arguments: Arguments, precision: FloatFormat) -> tuple[Array, Array]:
    """Each coordinate in pixels, and how far a kernel's roundings may move it where that has any effect."""
    grid, lengths = arguments["grid"], np.array(arguments["input"].shape[:1:-1])
    positions = _positions(grid, lengths, arguments["align_corners"])
    reach = 1.5 * precision.eps * (np.abs(grid) + 1) * lengths
    is_far_out = np.abs(positions - lengths / 2) > lengths / 2 + 2 + reach
    return positions, np.where(is_far_out & (arguments["padding_mode"] != "reflection"), 0, reach)


def near_a_jump(arguments: Arguments, precision: FloatFormat) -> Array:
    """The coordinates within a rounding of a pixel's centre or, for the nearest pixel, of its edge."""
    positions, reach = placed(arguments, precision)
    positions = positions + (arguments["mode"] == "nearest") / 2
    return np.asarray(np.abs(positions - np.rint(positions)) < reach)


GRID_SAMPLE = Formula(
    _grid_sample,
    functools.partial(_grid_sample, taps=_torch_taps),
    differentiable=("input", "grid"),
    along=lambda _: -1,
    near_kink=lambda given, precision: (
        {} if given["mode"] == "bicubic" else {"grid": near_a_jump(given, precision)}
    ),
)
