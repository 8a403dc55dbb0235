"""Where the windows of a convolution or a pooling lie. NumPy slides them, and torch looks them up."""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from opconform.reference.axes import Shape
from opconform.reference.dtypes import Array
from opconform.reference.formulas.parts import require
from opconform.reference.lazy import torch

PerAxis = int | tuple[int, ...]


class Slide(NamedTuple):
    """The windows along one axis."""

    length: int
    kernel: int
    stride: int
    padding: int  # before the first element
    dilation: int
    windows: int

    @property
    def span(self) -> int:
        return self.dilation * (self.kernel - 1) + 1

    @property
    def taps(self) -> Array:
        """By window and tap, the position that it reads."""
        starts = np.arange(self.windows) * self.stride - self.padding
        return np.asarray(starts[:, None] + np.arange(self.kernel) * self.dilation)


def per_axis(value: Any, axes: int, least: int) -> tuple[Any, ...]:
    values = value if isinstance(value, tuple) else (value,)
    require(len(values) in (1, axes), f"one number, or {axes}")
    require(all(each is None or each >= least for each in values), f"numbers of at least {least}")
    return values * (axes // len(values))


def spatial(input: Any, axes: int) -> Shape:
    require(input.ndim - axes in (1, 2), f"channels and {axes} more axes, after a batch axis at most")
    require(0 not in input.shape[-axes:], "spatial axes that are not empty")
    return tuple(input.shape[-axes:])


def slides(
    lengths: Shape,
    kernel: PerAxis,
    stride: PerAxis,
    padding: PerAxis | str,
    dilation: PerAxis,
    ceil_mode: bool = False,
) -> list[Slide]:
    axes, found = len(lengths), []
    kernels, strides, dilations = (per_axis(each, axes, 1) for each in (kernel, stride, dilation))
    paddings = per_axis(0 if padding in ("same", "valid") else padding, axes, 0)
    for length, k, s, p, d in zip(lengths, kernels, strides, paddings, dilations, strict=True):
        require(padding != "same" or s == 1, "a stride of 1 for the same length")
        both = d * (k - 1) if padding == "same" else 2 * p  # an odd one goes behind
        count = (math.ceil if ceil_mode else math.floor)((length + both - d * (k - 1) - 1) / s) + 1
        count -= ceil_mode and (count - 1) * s >= length + p  # it would start behind the input
        require(count > 0, "room for a window")
        found.append(Slide(length, k, s, both // 2, d, count))
    return found


def counts(along: Sequence[Slide]) -> Shape:
    return tuple(each.windows for each in along)


def slid(x: Array, along: Sequence[Slide], fill: Any = 0) -> Array:
    """The spatial axes give way to one of windows and one of taps."""
    outer = x.shape[: -len(along)]
    ends = [max(s.padding + s.length, (s.windows - 1) * s.stride + s.span) for s in along]
    padded: Any = np.full((*outer, *ends), fill, x.dtype)
    padded[(..., *(slice(s.padding, s.padding + s.length) for s in along))] = x
    view: Any = sliding_window_view(padded, [s.span for s in along], tuple(range(len(outer), x.ndim)))
    kept = [slice(0, s.windows * s.stride, s.stride) for s in along]
    view = view[(..., *kept, *(slice(None, None, s.dilation) for s in along))]
    return np.reshape(view, (*outer, math.prod(counts(along)), math.prod(s.kernel for s in along)))


def slid_places(shape: Shape, along: Sequence[Slide]) -> Array:
    """The flat position of each tap in an array of this shape, or its size for one in the padding."""
    return slid(np.arange(math.prod(shape)).reshape(shape), along, math.prod(shape))


def table(lengths: Shape, taps: Sequence[Array]) -> Any:
    """From each axis's taps: by window and tap, a flat position, or the size for one in the padding."""
    places, outside = np.zeros((1, 1), np.int64), np.zeros((1, 1), bool)
    for length, along in zip(lengths, taps, strict=True):
        along, shape = along[:, None], (len(places) * len(along), -1)
        places = (places[:, None, :, None] * length + along).reshape(shape)
        outside = (outside[:, None, :, None] | (along < 0) | (along >= length)).reshape(shape)
    return torch.from_numpy(np.where(outside, math.prod(lengths), places))


def table_of(along: Sequence[Slide]) -> Any:
    return table(tuple(each.length for each in along), [each.taps for each in along])


def looked_up(x: Any, axes: int, places: Any, fill: float = 0) -> Any:
    """As `slid`, of a tensor."""
    rows = torch.constant_pad_nd(x.flatten(-axes), (0, 1), fill)
    return torch.unflatten(rows.gather(-1, places.flatten().expand(*rows.shape[:-1], -1)), -1, places.shape)
