"""The maximum or the mean of each window. Of equal maxima the first is picked, and gets the gradient."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from opconform.ops import arguments, windows
from opconform.ops.autograd import Gradients, Operator, apply, apply_several, published
from opconform.ops.dtypes import floating_only
from opconform.ops.ordering import Picked
from opconform.ops.shapes import Shape
from opconform.ops.windows import PerAxis, per_axis

# From the input's shape, a device and the options: the table of taps, and each window's divisor.
Averaging = Callable[..., tuple[Tensor, Tensor]]


def _window_options(
    op: str, axes: int, kernel_size: PerAxis, stride: PerAxis | None, padding: PerAxis, ceil_mode: bool
) -> dict[str, Any]:
    kernel, paddings = (
        per_axis(op, "kernel_size", kernel_size, axes, 1),
        per_axis(op, "padding", padding, axes, 0),
    )
    if any(2 * each > size for each, size in zip(paddings, kernel, strict=True)):
        raise ValueError(
            f"{op}: padding must be at most half of kernel_size, got {padding!r} and {kernel_size!r}"
        )
    return {
        "kernel": kernel,
        "stride": kernel if stride in (None, (), []) else per_axis(op, "stride", stride, axes, 1),
        "padding": paddings,
        "dilation": (1,) * axes,
        "ceil_mode": arguments.flag(op, "ceil_mode", ceil_mode),
    }


def _pooled_shape(shape: Shape, *, window: dict[str, Any], **options: Any) -> Shape:
    along = windows.slides(shape, **window)
    return (*shape[: -len(along)], *windows.counts(along))


def _maxima(x: Tensor, window: dict[str, Any]) -> tuple[Tensor, Tensor]:
    """Flat. The place is the channel's size for a window that holds nothing but padding."""
    along = windows.slides(x.shape, **window)
    places = windows.table_of(along, x.device)
    taps = windows.read(x, len(along), places, -math.inf)
    highest = taps.amax(-2)
    holds = (taps == highest.unsqueeze(-2)) | taps.isnan()
    return highest, torch.where(holds, places, math.prod(x.shape[-len(along) :])).amin(-2)


def _max_forward(x: Tensor, *, window: dict[str, Any]) -> list[Tensor]:
    values, places = _maxima(x, window)
    shape, size = _pooled_shape(x.shape, window=window), math.prod(x.shape[-len(window["kernel"]) :])
    return [values.reshape(shape), places.masked_fill(places == size, -1).reshape(shape)]


def _max_backward(grads: Sequence[Tensor], wanted: object, x: Tensor, *, window: dict[str, Any]) -> Gradients:
    axes, places = len(window["kernel"]), _maxima(x.detach(), window)[1]
    return [windows.overlay(grads[0].flatten(-axes).unsqueeze(-2), x.shape[-axes:], places.unsqueeze(-2))]


def _max_pool(axes: int) -> Callable[..., Any]:
    name = f"max_pool{axes}d"
    operator = Operator(
        name,
        lambda shape, window: [_pooled_shape(shape, window=window)] * 2,
        _max_forward,
        _max_backward,
        floating_only,
    )

    def max_pool(
        input: Tensor,
        kernel_size: PerAxis,
        stride: PerAxis | None = None,
        padding: PerAxis = 0,
        dilation: PerAxis = 1,
        ceil_mode: bool = False,
        return_indices: bool = False,
    ) -> Any:
        window = _window_options(name, axes, kernel_size, stride, padding, ceil_mode)
        window["dilation"] = per_axis(name, "dilation", dilation, axes, 1)
        values, indices = apply_several(operator, {"input": input}, window=window)
        return Picked(values, indices) if arguments.flag(name, "return_indices", return_indices) else values

    return published(
        max_pool, name, "Each window's maximum, and on request its flat position in the channel."
    )


def _averager(name: str, axes: int, shape_rule: Callable[..., Shape], averaging: Averaging) -> Operator:
    def forward(x: Tensor, **options: Any) -> Tensor:
        places, divisors = averaging(x.shape, x.device, **options)
        return (windows.read(x, axes, places).sum(-2) / divisors).reshape(shape_rule(x.shape, **options))

    def backward(grad: Tensor, wanted: object, x: Tensor, **options: Any) -> Gradients:
        places, divisors = averaging(x.shape, grad.device, **options)
        shares = (grad.flatten(-axes) / divisors).unsqueeze(-2).expand(*x.shape[:-axes], *places.shape)
        return [windows.overlay(shares, x.shape[-axes:], places)]

    return Operator(name, shape_rule, forward, backward, floating_only, linear=True)


def _sliding(
    shape: Shape,
    device: torch.device,
    *,
    window: dict[str, Any],
    count_include_pad: bool,
    divisor: int | None,
) -> tuple[Tensor, Tensor]:
    along = windows.slides(shape, **window)
    divisors = torch.full((1,), divisor or 1, device=device)
    for slide in along if divisor is None else ():
        taps, margin = windows.taps_of(slide, device), slide.padding * count_include_pad
        divisors = divisors.outer(((taps >= -margin) & (taps < slide.length + margin)).sum(0)).flatten()
    return windows.table_of(along, device), divisors


def _avg_pool(axes: int) -> Callable[..., Tensor]:
    name = f"avg_pool{axes}d"
    operator = _averager(name, axes, _pooled_shape, _sliding)

    def avg_pool(
        input: Tensor,
        kernel_size: PerAxis,
        stride: PerAxis | None = None,
        padding: PerAxis = 0,
        ceil_mode: bool = False,
        count_include_pad: bool = True,
        divisor_override: int | None = None,
    ) -> Tensor:
        if (
            divisor_override is not None
            and arguments.integer(name, "divisor_override", divisor_override) == 0
        ):
            raise ValueError(f"{name}: divisor_override must not be 0")
        return apply(
            operator,
            {"input": input},
            window=_window_options(name, axes, kernel_size, stride, padding, ceil_mode),
            count_include_pad=arguments.flag(name, "count_include_pad", count_include_pad),
            divisor=divisor_override,
        )

    return published(
        avg_pool, name, "Each window's mean. What it overhangs beyond the padding is never counted."
    )


def _adaptive_shape(shape: Shape, *, sizes: Sequence[int | None]) -> Shape:
    pairs = zip(sizes, windows.spatial(shape, len(sizes)), strict=True)
    return (*shape[: -len(sizes)], *[length if size is None else size for size, length in pairs])


def _adaptive(shape: Shape, device: torch.device, *, sizes: Sequence[int | None]) -> tuple[Tensor, Tensor]:
    lengths, taps, divisors = shape[-len(sizes) :], [], torch.full((1,), 1, device=device)
    for length, size in zip(lengths, _adaptive_shape(shape, sizes=sizes)[-len(sizes) :], strict=True):
        edges = torch.arange(size + 1, device=device) * length
        starts, ends = edges[:-1] // size, (edges[1:] + size - 1) // size
        places = torch.arange(length // size + 2 * (length % size > 0), device=device)[:, None] + starts
        taps.append(places.masked_fill(places >= ends, -1))
        divisors = divisors.outer(ends - starts).flatten()
    return windows.table(lengths, taps), divisors


def _adaptive_avg_pool(axes: int) -> Callable[..., Tensor]:
    name = f"adaptive_avg_pool{axes}d"
    operator = _averager(name, axes, _adaptive_shape, _adaptive)

    def adaptive_avg_pool(input: Tensor, output_size: int | Sequence[int | None]) -> Tensor:
        given = list(output_size) if isinstance(output_size, (tuple, list)) else [output_size] * axes
        if len(given) != axes:
            raise ValueError(f"{name}: output_size must be one integer or {axes}, got {output_size!r}")
        sizes = [each if each is None else per_axis(name, "output_size", each, 1, 1)[0] for each in given]
        return apply(operator, {"input": input}, sizes=sizes)

    return published(
        adaptive_avg_pool,
        name,
        "The means of `output_size` windows that cover each axis. None keeps a length.",
    )


max_pool1d, max_pool2d, max_pool3d = map(_max_pool, (1, 2, 3))
_avg_pool1d, avg_pool2d, avg_pool3d = map(_avg_pool, (1, 2, 3))
adaptive_avg_pool1d, adaptive_avg_pool2d, adaptive_avg_pool3d = map(_adaptive_avg_pool, (1, 2, 3))


def avg_pool1d(
    input: Tensor,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
) -> Tensor:
    """Each window's mean. What it overhangs beyond the padding is never counted."""
    return _avg_pool1d(input, kernel_size, stride, padding, ceil_mode, count_include_pad)
