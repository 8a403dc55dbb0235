"""Ops that resample an image, (N, C, ...). Each new pixel is a weighted sum of a few old ones, its taps."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from opconform.ops import arguments
from opconform.ops.autograd import Gradients, Operator, apply, mover
from opconform.ops.dtypes import floating_only
from opconform.ops.shapes import Shape, spliced

_FILTERS = {"linear": 1, "bilinear": 2, "trilinear": 3, "bicubic": 2}  # each for so many axes of space
_MODES = ("nearest", "nearest-exact", "area", *_FILTERS)
_SHARPNESS, _ANTIALIASED_SHARPNESS = -0.75, -0.5


def _cubic(d: Tensor, sharpness: float) -> Tensor:
    """Keys's filter, at distances up to 2."""
    return (d - 1) * torch.where(d <= 1, (sharpness + 2) * d * d - d - 1, sharpness * (d - 2) * (d - 2))


def _cubic_slope(d: Tensor, sharpness: float) -> Tensor:
    inner = (3 * (sharpness + 2) * d - 2 * (sharpness + 3)) * d
    return torch.where(d <= 1, inner, sharpness * (d - 2) * (3 * d - 4))


def _lengths_of_space(shape: Shape) -> Shape:
    if not 3 <= len(shape) <= 5 or 0 in shape[2:]:
        raise ValueError(f"input must be (N, C, ...) with 1 to 3 axes of pixels, got shape {list(shape)}")
    return shape[2:]


def _resized_shape(
    shape: Shape, size: Shape | None, scales: Sequence[float] | None, mode: str, **options: Any
) -> Shape:
    lengths = _lengths_of_space(shape)
    if _FILTERS.get(mode, len(lengths)) != len(lengths):
        raise ValueError(f"mode {mode!r} is for an input of rank {_FILTERS[mode] + 2}, got {list(shape)}")
    if len(size or scales or ()) != len(lengths):
        raise ValueError(f"size or scale_factor needs a number for each of {len(lengths)} axes of space")
    new = size or tuple([math.floor(n * scale) for n, scale in zip(lengths, scales or (), strict=True)])
    if min(new) < 1:
        raise ValueError(f"the result needs pixels, but would have {list(new)}")
    return (*shape[:2], *new)


def _resizing_taps(
    length: int, new: int, scale: float | None, like: Tensor, mode: str, align_corners: bool, antialias: bool
) -> tuple[Tensor, Tensor]:
    """Their places and their weights, with a row for each new pixel."""
    steps = torch.arange(new, device=like.device)[:, None]
    if mode == "area":
        starts, stops = steps * length // new, ((steps + 1) * length + new - 1) // new
        places = starts + torch.arange(-(-length // new) + bool(length % new), device=like.device)
        return places.clamp_max(length - 1), (places < stops).to(like.dtype) / (stops - starts)
    over, under = (length, new) if scale is None else (1, scale)
    if align_corners:
        over, under = length - 1, max(new - 1, 1)
    offset = 0 if align_corners or mode == "nearest" else 0.5
    # By a tensor, or CUDA would multiply by the reciprocal, and miss a position that is a whole number.
    positions = (steps.double() + offset) * over / steps.new_full((1,), under, dtype=torch.float64)
    if mode not in _FILTERS:
        return positions.long().clamp_max(length - 1), like.new_ones(new, 1)
    positions, radius = positions - offset, 2 if mode == "bicubic" else 1
    width = max(over / under, 1) if antialias else 1
    reach = math.ceil(radius * width)
    places = positions.floor().long() + torch.arange(1 - reach, reach + 1, device=like.device)
    d = ((places - positions).abs() / width).clamp_max(radius)
    weights = 1 - d if radius == 1 else _cubic(d, _ANTIALIASED_SHARPNESS if antialias else _SHARPNESS)
    if antialias:
        weights = weights * ((places >= 0) & (places < length))
        weights = weights / weights.sum(-1, keepdim=True)
    return places.clamp(0, length - 1), weights.to(like.dtype)


def _taps_by_axis(
    shape: Shape,
    like: Tensor,
    size: Shape | None,
    scales: Sequence[float] | None,
    recompute: bool,
    **how: Any,
) -> list[tuple[int, Tensor, Tensor]]:
    """Each axis with its places, and with its weights lined up to multiply what those pick."""
    resized, found = _resized_shape(shape, size, scales, **how), []
    for axis in range(2, len(shape)):
        scale = None if scales is None or recompute else scales[axis - 2]
        places, weights = _resizing_taps(shape[axis], resized[axis], scale, like, **how)
        found.append((axis, places, weights.reshape(*weights.shape, *[1] * (len(shape) - 1 - axis))))
    return found


def _resize(x: Tensor, **options: Any) -> Tensor:
    for axis, places, weights in _taps_by_axis(tuple(x.shape), x, **options):
        picked = x.index_select(axis, places.flatten()).reshape(spliced(x.shape, axis, places.shape))
        x = (picked * weights).sum(axis + 1)
    return x


def _resize_backward(grad: Tensor, wanted: object, x: Tensor, **options: Any) -> Gradients:
    for axis, places, weights in _taps_by_axis(tuple(x.shape), grad, **options):
        terms = (grad.unsqueeze(axis + 1) * weights).flatten(axis, axis + 1)
        total = grad.new_zeros(spliced(grad.shape, axis, (x.shape[axis],)))
        grad = total.index_add(axis, places.flatten(), terms)
    return [grad]


class _GridTaps(NamedTuple):
    """Along one axis of the image. Each is of shape (N, points, taps)."""

    places: Tensor
    outside: Tensor
    weights: Tensor
    slopes: Tensor  # of the weights, by the point's coordinate


def _grid_taps(points: Tensor, length: int, mode: str, padding: str, align_corners: bool) -> _GridTaps:
    span = length - align_corners
    positions = (points[..., None] * span + (length - 1)) / 2
    is_remote = (positions < -3) | (positions > length + 2)
    if padding != "reflection":  # beyond the filter's reach nothing changes, and an index could overflow
        positions = torch.where(is_remote, positions.detach().clamp(-3, length + 2), positions)
    first = positions.detach().round() if mode == "nearest" else positions.detach().floor()
    part = positions - first
    if mode == "nearest":
        offsets, weights, slopes = (0, 1), torch.ones_like(part), torch.zeros_like(part)
    elif mode == "bilinear":
        ones = torch.ones_like(part)
        offsets, weights, slopes = (0, 2), torch.cat([1 - part, part], -1), torch.cat([-ones, ones], -1)
    else:
        d = torch.cat([1 + part, part, 1 - part, 2 - part], -1)
        signs = 1 - 2 * (torch.arange(4, device=d.device) // 2)
        offsets, weights, slopes = (-1, 3), _cubic(d, _SHARPNESS), _cubic_slope(d, _SHARPNESS) * signs
    places = first.nan_to_num(0, 0, 0).long() + torch.arange(*offsets, device=first.device)
    if padding == "reflection":
        places = places % max(2 * span, 1)
        places = torch.minimum(places, span + length - 1 - places)
    outside = ((places < 0) | (places >= length)) & (padding == "zeros")
    return _GridTaps(places.clamp(0, length - 1), outside, weights, slopes * (span / 2))


def _crossed(taps: Sequence[Tensor]) -> list[Tensor]:
    """One tensor for each axis of the image, shaped to broadcast to (N, 1, points, taps, taps, ...)."""
    return [
        each.reshape(len(each), 1, each.shape[1], *[1] * axis, each.shape[2], *[1] * (len(taps) - 1 - axis))
        for axis, each in enumerate(taps)
    ]


def _product(factors: Sequence[Tensor]) -> Tensor:
    product, *others = _crossed(factors)
    for each in others:
        product = product * each
    return product.flatten(3)


def _gathered(x: Tensor, grid: Tensor, **options: Any) -> tuple[list[_GridTaps], Tensor, Tensor, Tensor]:
    """The taps by axis; then of all together the places, which are outside, and the pixels."""
    points, lengths = grid.flatten(1, -2), x.shape[2:]
    taps = [_grid_taps(points[..., -1 - axis], length, **options) for axis, length in enumerate(lengths)]
    places, *later = _crossed([each.places for each in taps])
    for length, each in zip(lengths[1:], later, strict=True):
        places = places * length + each
    outside = ~_product([~each.outside for each in taps])
    places = places.flatten(2).expand(-1, x.shape[1], -1)
    pixels = x.flatten(2).gather(2, places).reshape(*x.shape[:2], *outside.shape[2:])
    return taps, places, outside, pixels.masked_fill(outside, 0)


def _sampled_shape(input: Shape, grid: Shape, **options: Any) -> Shape:
    axes = len(_lengths_of_space(input))
    if len(grid) != len(input) or grid[0] != input[0] or grid[-1] != axes:
        raise ValueError(f"a grid of shape {list(grid)} does not fit an input of shape {list(input)}")
    return (*input[:2], *grid[1:-1])


def _sample(x: Tensor, grid: Tensor, **options: Any) -> Tensor:
    taps, _, _, pixels = _gathered(x, grid, **options)
    sums = (pixels * _product([each.weights for each in taps])).sum(-1)
    return sums.reshape(*x.shape[:2], *grid.shape[1:-1])


def _sample_backward(grad: Tensor, wanted: object, x: Tensor, grid: Tensor, **options: Any) -> Gradients:
    taps, places, outside, pixels = _gathered(x, grid, **options)
    grad, weights = grad.flatten(2)[..., None], [each.weights for each in taps]
    terms = (grad * _product(weights)).masked_fill(outside, 0).flatten(2)
    by_input = grad.new_zeros(x.flatten(2).shape).scatter_add(2, places, terms)
    pulls = (grad * pixels).sum(1, keepdim=True)
    by_axis = [
        (pulls * _product([*weights[:axis], each.slopes, *weights[axis + 1 :]])).sum(-1)
        for axis, each in enumerate(taps)
    ]
    return by_input.reshape(x.shape), torch.stack(by_axis[::-1], -1).reshape(grid.shape)


def _shuffled_shape(shape: Shape, factor: int) -> Shape:
    if factor < 1:
        raise ValueError(f"upscale_factor must be positive, got {factor}")
    if len(shape) < 3 or shape[-3] % factor**2:
        raise ValueError(f"input must be (..., C * {factor**2}, H, W), got shape {list(shape)}")
    return (*shape[:-3], shape[-3] // factor**2, shape[-2] * factor, shape[-1] * factor)


def _shuffle(x: Tensor, factor: int) -> Tensor:
    shape = _shuffled_shape(tuple(x.shape), factor)
    blocks = x.reshape(math.prod(shape[:-2]), factor, factor, *x.shape[-2:]).permute(0, 3, 1, 4, 2)
    # A copy even for a factor of 1, and no view, so that the result may be changed in place.
    return blocks.clone(memory_format=torch.contiguous_format).view(shape).detach()


def _shuffle_backward(grad: Tensor, wanted: object, x: Tensor, factor: int) -> Gradients:
    blocks = grad.reshape(math.prod(grad.shape[:-2]), x.shape[-2], factor, x.shape[-1], factor)
    return [blocks.permute(0, 2, 4, 1, 3).reshape(x.shape)]


_INTERPOLATE = Operator("interpolate", _resized_shape, _resize, _resize_backward, floating_only, linear=True)
_GRID_SAMPLE = Operator("grid_sample", _sampled_shape, _sample, _sample_backward, floating_only)
_PIXEL_SHUFFLE = mover("pixel_shuffle", _shuffled_shape, _shuffle, _shuffle_backward)


def interpolate(
    input: Tensor,
    size: int | Sequence[int] | None = None,
    scale_factor: float | Sequence[float] | None = None,
    mode: str = "nearest",
    align_corners: bool | None = None,
    recompute_scale_factor: bool | None = None,
    antialias: bool = False,
) -> Tensor:
    """Resizes the 1 to 3 axes of space of (N, C, ...), to `size` or by `scale_factor`, rounded down.

    New pixels lie 1 / scale_factor apart, unless `recompute_scale_factor` takes that from the lengths.
    """
    name = _INTERPOLATE.name
    axes, mode = arguments.tensor(name, "input", input).ndim - 2, arguments.choice(name, "mode", mode, _MODES)
    is_aligned = align_corners is not None and arguments.flag(name, "align_corners", align_corners)
    recompute = arguments.flag(name, "recompute_scale_factor", recompute_scale_factor or False)
    if (size is None) == (scale_factor is None):
        raise ValueError(f"{name}: give either size or scale_factor")
    if (is_aligned or arguments.flag(name, "antialias", antialias)) and mode not in _FILTERS:
        raise ValueError(f"{name}: mode {mode!r} takes neither align_corners nor antialias")
    if is_aligned and antialias:
        raise ValueError(f"{name}: antialias needs align_corners=False")
    given = scale_factor if size is None else size
    each_axis = given if isinstance(given, (tuple, list)) else (given,) * axes
    scales = [arguments.number(name, "scale_factor", each, 0) for each in each_axis] if size is None else None
    return apply(
        _INTERPOLATE,
        {"input": input},
        size=None if size is None else arguments.lengths(name, "size", each_axis),
        scales=scales,
        recompute=recompute,
        mode=mode,
        align_corners=is_aligned,
        antialias=antialias,
    )


def grid_sample(
    input: Tensor,
    grid: Tensor,
    mode: str = "bilinear",
    padding_mode: str = "zeros",
    align_corners: bool = False,
) -> Tensor:
    """Samples (N, C, ...) at the points of (N, ..., axes): x first, and from -1 to 1 across the image."""
    name = _GRID_SAMPLE.name
    return apply(
        _GRID_SAMPLE,
        {"input": input, "grid": grid},
        mode=arguments.choice(name, "mode", mode, ("bilinear", "nearest", "bicubic")),
        padding=arguments.choice(name, "padding_mode", padding_mode, ("zeros", "border", "reflection")),
        align_corners=arguments.flag(name, "align_corners", align_corners),
    )


def pixel_shuffle(input: Tensor, upscale_factor: int) -> Tensor:
    """From (..., C * r * r, H, W) to (..., C, H * r, W * r): r * r channels fill a block, row by row."""
    factor = arguments.integer(_PIXEL_SHUFFLE.name, "upscale_factor", upscale_factor)
    return apply(_PIXEL_SHUFFLE, {"input": input}, factor=factor)
