"""Ops that copy a tensor's elements in another order, or more than once."""

from collections.abc import Sequence

import torch
from torch import Tensor

from opconform.ops import arguments
from opconform.ops.arguments import Axis, fill_value, integers, one_axis, rank_of, whole_numbers
from opconform.ops.autograd import Gradients, apply, mover
from opconform.ops.dtypes import for_summing
from opconform.ops.indexing.slices import axis_or_all, pick, picker
from opconform.ops.shapes import Axes, Shape, same_shape, spliced, unbroadcast

_PAD_MODES = ("constant", "reflect", "replicate", "circular")
Widths = tuple[tuple[int, int, int], ...]  # an axis, and how much to add before and after it


def _flipped(x: Tensor, axes: Axes) -> Tensor:
    if x.numel() == 0 or len(axes) == 0:
        return x.clone()
    for axis in axes:
        x = x.index_select(axis, torch.arange(x.shape[axis] - 1, -1, -1, device=x.device))
    return x


def _rolled(x: Tensor, shifts: tuple[int, ...], axes: Axes | None) -> Tensor:
    if x.numel() == 0 or len(shifts) == 0:
        return x.clone()
    if axes is None:
        return _rolled(x.reshape(-1), shifts, (0,)).reshape(x.shape)
    for shift, axis in zip(shifts, axes, strict=True):
        length = x.shape[axis]
        x = x.index_select(axis, (torch.arange(length, device=x.device) - shift % length) % length)
    return x


def _aligned(shape: Shape, counts: Shape) -> list[tuple[int, int]]:
    """Each axis's count and length, with ones in front of whichever has fewer."""
    extra = len(counts) - len(shape)
    return list(zip((1,) * -extra + counts, (1,) * extra + tuple(shape), strict=True))


def _tiled_shape(shape: Shape, counts: Shape) -> Shape:
    return tuple([count * length for count, length in _aligned(shape, counts)])


def _tile_axes(shape: Shape, counts: Shape) -> tuple[Shape, Shape]:
    """The shapes of x and of the result, with each axis's copies on an axis of their own."""
    pairs = _aligned(shape, counts)
    return tuple([n for _, length in pairs for n in (1, length)]), tuple([n for pair in pairs for n in pair])


def _tile(x: Tensor, counts: Shape) -> Tensor:
    single, copies = _tile_axes(x.shape, counts)
    tiled = x.new_empty(_tiled_shape(x.shape, counts))
    tiled.view(copies).copy_(x.reshape(single))
    return tiled


def _tile_backward(grad: Tensor, wanted: object, x: Tensor, counts: Shape) -> Gradients:
    single, copies = _tile_axes(x.shape, counts)
    return [unbroadcast(for_summing(grad).reshape(copies), single).reshape(x.shape)]


def _padded_shape(shape: Shape, widths: Widths, mode: str, value: float) -> Shape:
    for axis, before, after in widths:
        length, widest = shape[axis], max(before, after)
        if widest > 0 and mode != "constant":
            needed = {"reflect": widest + 1, "replicate": 1, "circular": widest}[mode]
            if length < needed:
                raise ValueError(f"{mode} padding of {widest} needs a length of {needed}, got {length}")
        shape = spliced(shape, axis, (before + length + after,))
    return shape


def _sources(length: int, before: int, after: int, mode: str, device: torch.device) -> Tensor:
    """For each place along a padded axis, the place that it copies."""
    places = torch.arange(-before, length + after, device=device)
    if mode == "reflect":
        return length - 1 - (length - 1 - places.abs()).abs()
    return places % length if mode == "circular" else places.clamp(0, length - 1)


def _interior(padded: Tensor, widths: Widths) -> Tensor:
    for axis, before, after in widths:
        padded = padded.narrow(axis, before, padded.shape[axis] - before - after)
    return padded


def _pad(x: Tensor, widths: Widths, mode: str, value: float) -> Tensor:
    if mode == "constant" or len(widths) == 0 or x.numel() == 0:
        padded = x.new_full(_padded_shape(tuple(x.shape), widths, mode, value), value)
        _interior(padded, widths).copy_(x)
        return padded
    for axis, before, after in widths:
        x = x.index_select(axis, _sources(x.shape[axis], before, after, mode, x.device))
    return x


def _pad_backward(
    grad: Tensor, wanted: object, x: Tensor, widths: Widths, mode: str, value: float
) -> Gradients:
    if mode == "constant" or x.numel() == 0:
        return [_interior(grad, widths)]
    grad = for_summing(grad)
    for axis, before, after in widths:
        sources = _sources(x.shape[axis], before, after, mode, grad.device)
        grad = grad.new_zeros(spliced(grad.shape, axis, (x.shape[axis],))).index_add(axis, sources, grad)
    return [grad]


_FLIP = mover("flip", same_shape, _flipped, lambda grad, wanted, x, axes: [_flipped(grad, axes)])
_ROLL = mover(
    "roll",
    same_shape,
    lambda x, shifts, axes: _rolled(x, shifts, axes).detach(),  # ends the view of a flat copy
    lambda grad, wanted, x, shifts, axes: [_rolled(grad, tuple([-shift for shift in shifts]), axes)],
)
_TILE = mover("tile", _tiled_shape, _tile, _tile_backward)
_REPEAT = picker("repeat")
_PAD = mover("pad", _padded_shape, _pad, _pad_backward)


def flip(x: Tensor, axis: Axis = None) -> Tensor:
    """Reverses the order of the elements along the given axes, or along all."""
    return apply(_FLIP, {"x": x}, axes=arguments.axes("flip", x, axis))


def roll(x: Tensor, shift: int | Sequence[int], axis: Axis = None) -> Tensor:
    """Shifts the elements round the given axes, or round the flattened x. One shift serves every axis."""
    rank, shifts = rank_of("roll", x), integers("roll", "shift", shift)
    given = (0,) if axis is None else integers("roll", "axis", axis)
    axes = tuple([one_axis("roll", "axis", each, max(rank, 1)) for each in given])
    if not isinstance(shift, (tuple, list)):
        shifts *= len(axes)
    if len(shifts) != len(axes):
        raise ValueError(f"roll: shift {shift} and axis {axis} differ in length")
    if axis is None or rank == 0:
        return apply(_ROLL, {"x": x}, shifts=(sum(shifts),), axes=None)
    return apply(_ROLL, {"x": x}, shifts=shifts, axes=axes)


def tile(x: Tensor, repetitions: Sequence[int]) -> Tensor:
    """Copies of the whole of x, side by side. The counts line up with the last axes."""
    return apply(_TILE, {"x": x}, counts=arguments.lengths("tile", "repetitions", repetitions))


def repeat(x: Tensor, repeats: int | Tensor, axis: int | None = None) -> Tensor:
    """Each slice along `axis`, or each element, several times in a row: one count for all, or one each."""
    first, span, length = axis_or_all("repeat", x, axis)
    if not isinstance(repeats, Tensor):
        count = arguments.integer("repeat", "repeats", repeats)
        if count < 0:
            raise ValueError(f"repeat: repeats must not be negative, got {count}")
        return pick(_REPEAT, x, torch.arange(length * count, device=x.device) // max(count, 1), first, span)
    counts = whole_numbers("repeat", "repeats", repeats)
    if tuple(counts.shape) not in ((), (1,), (length,)):
        raise ValueError(f"repeat: repeats has shape {list(counts.shape)}, for a length of {length}")
    counts = counts.expand(length)
    arguments.refuse_elements(counts < 0, counts, "repeat: repeats must not be negative")
    ends = counts.cumsum(0)
    total = int(ends[-1]) if length else 0
    # A place copies the slice whose number is that of the runs which have ended by then.
    ended = ends.new_zeros(total + 1).index_add(0, ends, torch.ones_like(ends))
    return pick(_REPEAT, x, ended.cumsum(0)[:total], first, span)


def pad(x: Tensor, pad: Sequence[int], mode: str = "constant", value: float = 0) -> Tensor:
    """Adds `pad[0]` elements before the last axis and `pad[1]` after, then likewise for earlier axes."""
    rank, flat = rank_of("pad", x), arguments.lengths("pad", "pad", pad)
    if len(flat) % 2 or len(flat) > 2 * rank:
        raise ValueError(f"pad: pad must hold two widths for each of up to {rank} axes, got {list(flat)}")
    value = fill_value("pad", "value", value, x.dtype)
    if arguments.choice("pad", "mode", mode, _PAD_MODES) != "constant" and value != 0:
        raise ValueError(f"pad: mode {mode!r} takes no value")
    widths = tuple([(rank - 1 - at // 2, flat[at], flat[at + 1]) for at in range(0, len(flat), 2)])
    return apply(_PAD, {"x": x}, widths=widths, mode=mode, value=value)
