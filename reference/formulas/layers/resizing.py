"""Formulas for the ops that give an image another size.

The two witnesses of `interpolate` share where each new pixel lies. Kernels keep that in float32 or better
whatever the dtype, so it stays out of the sampled roundings, and has an allowance instead.
"""

import functools
import math
from typing import Any, NamedTuple

import numpy as np

from opconform.reference.dtypes import Array
from opconform.reference.formula import Formula, Function
from opconform.reference.formulas.parts import moving, require
from opconform.reference.lazy import torch

NEAREST = ("nearest", "nearest-exact")
FILTERS = {"linear": 1, "bilinear": 2, "trilinear": 3, "bicubic": 2}  # each for so many axes of space
SHARPNESS = -0.75  # the slope of Keys's cubic at 1
_ANTIALIASED_SHARPNESS = -0.5  # as in Pillow


class _Axis(NamedTuple):
    """Neighbours in the result lie `over / under` pixels of the input apart."""

    length: int
    new_length: int
    over: float
    under: float

    def positions(self, offset: float) -> Array:
        """Divided last, so that one which is a whole number comes out as one."""
        return np.asarray((np.arange(self.new_length) + offset) * self.over / self.under)


def for_each_axis(option: Any, count: int) -> tuple[Any, ...]:
    return tuple(option) if isinstance(option, tuple | list) else (option,) * count


def new_lengths(lengths: tuple[int, ...], size: Any, scale_factor: Any) -> tuple[int, ...]:
    require((size is None) != (scale_factor is None), "either size or scale_factor")
    given = for_each_axis(scale_factor if size is None else size, len(lengths))
    require(len(given) == len(lengths), "a number for each axis of space")
    return tuple(math.floor(n * by) for n, by in zip(lengths, given, strict=True)) if size is None else given


def filter_weights(distances: Array, sharpness: float | None) -> Any:
    """Of the triangle, or else of Keys's cubic. Factored, so that they are accurate near their roots."""
    d = np.minimum(distances, 1 if sharpness is None else 2)
    if sharpness is None:
        return 1 - d
    return (d - 1) * np.where(d < 1, (sharpness + 2) * d * d - d - 1, sharpness * (d - 2) ** 2)


def torch_filter_weights(d: Any, sharpness: float | None) -> Any:
    if sharpness is None:
        return (1 - d).clamp(min=0)
    inner = ((sharpness + 2) * d - (sharpness + 3)) * d * d + 1
    return torch.where(d <= 1, inner, torch.where(d < 2, (((d - 5) * d + 8) * d - 4) * sharpness, 0))


def _nearest_taps(axis: _Axis, mode: str, slip: float | None) -> tuple[Array, Array]:
    positions, step = axis.positions(0.5 * (mode != "nearest"))[:, None], axis.over / axis.under
    places = np.floor(positions)
    if not slip or (step * 256).is_integer():  # such a step is exact in float32, and so are its multiples
        return places, np.ones(places.shape)
    edges = np.rint(positions)
    is_open = (np.abs(positions - edges) < slip * positions) * 1.0
    return np.hstack([places, edges - 1, edges]), np.hstack([np.ones(places.shape), is_open, is_open])


def _area_taps(axis: _Axis) -> tuple[Array, Array]:
    edges = np.arange(axis.new_length + 1)[:, None] * axis.length
    starts, stops = edges[:-1] // axis.new_length, -(-edges[1:] // axis.new_length)
    places = starts + np.arange((stops - starts).max())
    return places, (places < stops) / (stops - starts)


def _filter_taps(
    axis: _Axis, mode: str, align_corners: bool, antialias: bool, weigh: Function, slip: float | None
) -> tuple[Array, Any]:
    positions = (axis.positions(0) if align_corners else axis.positions(0.5) - 0.5)[:, None]
    is_cubic, width = mode == "bicubic", max(axis.over / axis.under, 1) if antialias else 1
    reach = math.ceil((1 + is_cubic) * width) + bool(slip)
    places = np.floor(positions) + np.arange(1 - reach, reach + 1)
    distances = np.abs(places - positions) / width
    if antialias:  # the filter is cut off at the edge, where otherwise the last pixel repeats
        distances[(places < 0) | (places >= axis.length)] = 2
    weights = weigh(distances, (_ANTIALIASED_SHARPNESS if antialias else SHARPNESS) if is_cubic else None)
    if antialias:
        weights = weights / weights.sum(-1)[:, None]
    if slip is None:
        return places, weights
    return places, abs(weights) + torch.from_numpy(slip * (np.abs(positions) + 1) / width**2)


def _weighted_sums(x: Array, axis: int, places: Array, weights: Array) -> Any:
    return np.moveaxis((np.moveaxis(x, axis, -1)[..., places] * weights).sum(-1), -1, axis)


def _torch_weighted_sums(x: Any, axis: int, places: Array, weights: Any) -> Any:
    picked = x.index_select(axis, torch.from_numpy(places.ravel())).unflatten(axis, places.shape)
    return (picked * torch.as_tensor(weights)[(..., *[None] * (x.ndim - 1 - axis))]).sum(axis + 1)


def _interpolate(
    input: Any,
    size: Any = None,
    scale_factor: Any = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
    *,
    copies: str = "",
    slip: float | None = None,
    weigh: Function = filter_weights,
    summed: Function = _weighted_sums,
) -> Any:
    """With a `slip`, each weight is the largest that so large a relative error of a position can make it."""
    lengths = tuple(input.shape[2:])
    require(mode in (*NEAREST, "area") or FILTERS.get(mode) == len(lengths), "a mode for this rank")
    wanted = new_lengths(lengths, size, scale_factor)
    require(lengths and min(lengths + wanted) > 0, "pixels in the input and in the result")
    scales = for_each_axis(None if recompute_scale_factor else scale_factor, len(lengths))
    for place, (length, new, scale) in enumerate(zip(lengths, wanted, scales, strict=True), 2):
        is_copied = {"axis": new == length, "image": wanted == lengths}.get(copies)
        axis = _Axis(length, new, *((length, new) if scale is None or is_copied else (1, scale)))
        if align_corners:
            axis = _Axis(length, new, length - 1, max(new - 1, 1))
        if mode in FILTERS:
            places, weights = _filter_taps(axis, mode, bool(align_corners), antialias, weigh, slip)
        else:
            places, weights = _nearest_taps(axis, mode, slip) if mode in NEAREST else _area_taps(axis)
        input = summed(input, place, places.clip(0, length - 1).astype(np.int64), weights)
    return input


def _pixel_shuffle(input: Array, upscale_factor: int) -> Any:
    require(input.ndim > 2 and upscale_factor > 0, "three axes and a positive factor")
    *batch, channels, height, width = input.shape
    blocks = upscale_factor**2
    require(channels % blocks == 0, "channels that fill whole blocks")
    result = np.empty(
        (*batch, channels // blocks, height * upscale_factor, width * upscale_factor), input.dtype
    )
    for block, (row, column) in enumerate(np.ndindex(upscale_factor, upscale_factor)):
        result[..., row::upscale_factor, column::upscale_factor] = input[..., block::blocks, :, :]
    return result


def _torch_pixel_shuffle(input: Any, upscale_factor: int) -> Any:
    blocks = input.unflatten(-3, (input.shape[-3] // upscale_factor**2, upscale_factor, upscale_factor))
    return blocks.movedim((-4, -3), (-3, -1)).flatten(-4, -3).flatten(-2)


INTERPOLATE = Formula(
    _interpolate,
    functools.partial(
        _interpolate,
        weigh=lambda distances, sharpness: torch_filter_weights(torch.from_numpy(distances) * 1, sharpness),
        summed=_torch_weighted_sums,
    ),
    differentiable=("input",),
    along=lambda _: -1,
)
PIXEL_SHUFFLE = moving(
    _pixel_shuffle,
    _torch_pixel_shuffle,
    differentiable=("input",),
    along=lambda _: -1,
)
