"""Sliding windows for any number of spatial axes: where they lie, reading them, and the transpose of that."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from opconform.ops import arguments
from opconform.ops.shapes import Shape

PerAxis = int | Sequence[int]


class Slide(NamedTuple):
    """The windows along one axis."""

    length: int
    kernel: int
    stride: int
    padding: int  # before the first element
    dilation: int
    windows: int


def per_axis(op: str, name: str, value: object, axes: int, least: int) -> Shape:
    given = arguments.integers(op, name, value)
    if len(given) not in (1, axes):
        raise ValueError(f"{op}: {name} must be one integer or {axes}, got {value!r}")
    if min(given) < least:
        raise ValueError(f"{op}: {name} must be at least {least}, got {value!r}")
    return given * (axes // len(given))


def spatial(shape: Sequence[int], axes: int) -> Shape:
    if len(shape) - axes not in (1, 2):
        raise ValueError(
            f"input must have {axes + 1} axes, or {axes + 2} with a batch, got shape {list(shape)}"
        )
    if min(shape[-axes:]) == 0:
        raise ValueError(f"input has an empty spatial axis: {list(shape)}")
    return tuple(shape[-axes:])


def slides(
    shape: Sequence[int],
    kernel: Sequence[int],
    stride: Shape,
    padding: Shape | str,
    dilation: Shape,
    ceil_mode: bool = False,
) -> list[Slide]:
    """A padding in words is "same": an odd element of it goes behind the input."""
    found = []
    for axis, length in enumerate(spatial(shape, len(stride))):
        reach, step = dilation[axis] * (kernel[axis] - 1), stride[axis]
        both = reach if isinstance(padding, str) else 2 * padding[axis]
        count = (length + both - reach - 1 + (step - 1) * ceil_mode) // step + 1
        if ceil_mode and (count - 1) * step >= length + both // 2:  # it would start behind the input
            count -= 1
        if count < 1:
            raise ValueError(
                f"a window spans {reach + 1} elements, but the padded input only {length + both}"
            )
        found.append(Slide(length, kernel[axis], step, both // 2, dilation[axis], count))
    return found


def counts(along: Sequence[Slide]) -> Shape:
    return tuple([each.windows for each in along])


def taps_of(slide: Slide, device: torch.device) -> Tensor:
    """By tap and window, the position that it reads."""
    starts = torch.arange(slide.windows, device=device) * slide.stride - slide.padding
    return torch.arange(slide.kernel, device=device)[:, None] * slide.dilation + starts


def table(lengths: Sequence[int], taps: Sequence[Tensor]) -> Tensor:
    """From each axis's taps: by tap and window, a flat position, or the size for one in the padding."""
    size = math.prod(lengths)
    places = taps[0].new_zeros(1, 1)
    for length, along in zip(lengths, taps, strict=True):
        along = along.masked_fill((along < 0) | (along >= length), size)
        places = (places[:, None, :, None] * length + along[:, None]).clamp(max=size).flatten(2).flatten(0, 1)
    return places


def table_of(along: Sequence[Slide], device: torch.device) -> Tensor:
    return table([each.length for each in along], [taps_of(each, device) for each in along])


def read(x: Tensor, axes: int, places: Tensor, fill: float = 0) -> Tensor:
    """The spatial axes give way to one of taps and one of windows."""
    rows = torch.cat([x.flatten(-axes), x.new_full((*x.shape[:-axes], 1), fill)], -1)
    return torch.unflatten(rows.gather(-1, places.flatten().expand(*rows.shape[:-1], -1)), -1, places.shape)


def overlay(terms: Tensor, lengths: Sequence[int], places: Tensor) -> Tensor:
    """The transpose of `read`: each term is added where its tap lies."""
    zeros = terms.new_zeros(*terms.shape[:-2], math.prod(lengths) + 1)
    totals = zeros.scatter_add(-1, places.expand(terms.shape).flatten(-2), terms.flatten(-2))
    return torch.unflatten(totals[..., :-1], -1, tuple(lengths)).contiguous()
