"""Convolutions as matrix products of windows. A transposed one is the backward pass of a plain one."""

import math
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor

from opconform.ops import arguments, windows
from opconform.ops.autograd import Gradients, Operator, apply, mover, published
from opconform.ops.dtypes import floating_only, for_summing
from opconform.ops.shapes import Shape
from opconform.ops.windows import PerAxis, Slide, per_axis


def _columns(x: Tensor, along: Sequence[Slide], groups: int) -> Tensor:
    """For each group, a matrix with a column for each window."""
    taps = windows.read(x, len(along), windows.table_of(along, x.device))
    return torch.unflatten(taps, -3, (groups, taps.shape[-3] // groups)).flatten(-3, -2)


def _by_group(x: Tensor, axes: int, groups: int) -> Tensor:
    """Of channels and `axes` more axes: for each group, a matrix with a row for each channel."""
    return torch.unflatten(x.flatten(-axes), -2, (groups, x.shape[-axes - 1] // groups))


def _correlate(x: Tensor, weight: Tensor, along: Sequence[Slide], groups: int) -> Tensor:
    product = _by_group(weight, len(along) + 1, groups) @ _columns(x, along, groups)
    return torch.unflatten(product.flatten(-3, -2), -1, windows.counts(along))


def _spread(y: Tensor, weight: Tensor, along: Sequence[Slide], groups: int) -> Tensor:
    """The transpose of `_correlate` in x."""
    terms = _by_group(weight, len(along) + 1, groups).mT @ _by_group(y, len(along), groups)
    terms = torch.unflatten(terms, -2, (weight.shape[1], math.prod(weight.shape[2:]))).flatten(-4, -3)
    return windows.overlay(terms, [each.length for each in along], windows.table_of(along, y.device))


def _weight_gradient(x: Tensor, y: Tensor, weight: Tensor, along: Sequence[Slide], groups: int) -> Tensor:
    """The transpose of `_correlate` in the weight."""
    products = _by_group(y, len(along), groups) @ _columns(x, along, groups).mT
    return (products.sum(0) if products.ndim == 4 else products).reshape(weight.shape)


def _slides(
    input: Sequence[int], weight: Sequence[int], output_padding: Shape | None, **options: Any
) -> list[Slide]:
    """Only a transposed convolution has an `output_padding`. Its windows lie over the output."""
    if output_padding is None:
        return windows.slides(input, weight[2:], **options)
    found = []
    for axis, count in enumerate(windows.spatial(input, len(output_padding))):
        stride, padding, dilation = [options[name][axis] for name in ("stride", "padding", "dilation")]
        kernel, extra = weight[2 + axis], output_padding[axis]
        length = (count - 1) * stride + dilation * (kernel - 1) + 1 - 2 * padding + extra
        if extra >= max(stride, dilation):
            raise ValueError(f"output_padding must be less than stride or dilation, got {extra}")
        if length < 1:
            raise ValueError(f"a padding of {padding} leaves no output")
        found.append(Slide(length, kernel, stride, padding, dilation, count))
    return found


def _shape(input: Shape, weight: Shape, bias: Shape | None, *, groups: int, **options: Any) -> Shape:
    axes, is_plain = len(options["stride"]), options["output_padding"] is None
    if len(weight) != axes + 2 or min(weight[2:]) < 1:
        raise ValueError(f"weight must have two axes and a kernel with {axes}, got shape {list(weight)}")
    if weight[0] % groups:
        raise ValueError(f"weight of shape {list(weight)} does not split into {groups} groups")
    along = _slides(input, weight, **options)
    taken, given = (weight[1] * groups, weight[0]) if is_plain else (weight[0], weight[1] * groups)
    if input[-axes - 1] != taken:
        raise ValueError(
            f"input has {input[-axes - 1]} channels, weight of shape {list(weight)} takes {taken}"
        )
    if bias is not None and bias != (given,):
        raise ValueError(f"bias must have shape [{given}], got {list(bias)}")
    return (*input[: -axes - 1], given, *[each.windows if is_plain else each.length for each in along])


def _forward(x: Tensor, weight: Tensor, bias: Tensor | None, *, groups: int, **options: Any) -> Tensor:
    along = _slides(x.shape, weight.shape, **options)
    result = (_correlate if options["output_padding"] is None else _spread)(x, weight, along, groups)
    return result if bias is None else result + bias.reshape(bias.shape[0], *[1] * len(along))


def _backward(
    grad: Tensor,
    wanted: Sequence[bool],
    x: Tensor,
    weight: Tensor,
    bias: Tensor | None,
    *,
    groups: int,
    **options: Any,
) -> Gradients:
    along = _slides(x.shape, weight.shape, **options)
    back, under, over = (_spread, x, grad) if options["output_padding"] is None else (_correlate, grad, x)
    return (
        back(grad, weight, along, groups) if wanted[0] else None,
        _weight_gradient(under, over, weight, along, groups) if wanted[1] else None,
        grad.movedim(-len(along) - 1, 0).flatten(1).sum(1) if wanted[2] else None,
    )


def _steps(op: str, axes: int, stride: PerAxis, dilation: PerAxis, groups: int) -> dict[str, Any]:
    if arguments.integer(op, "groups", groups) < 1:
        raise ValueError(f"{op}: groups must be at least 1, got {groups}")
    strides, dilations = per_axis(op, "stride", stride, axes, 1), per_axis(op, "dilation", dilation, axes, 1)
    return {"stride": strides, "dilation": dilations, "groups": int(groups)}


def _conv(axes: int) -> Callable[..., Tensor]:
    name = f"conv{axes}d"
    operator = Operator(name, _shape, _forward, _backward, floating_only, ("bias",))

    def conv(
        input: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: PerAxis = 1,
        padding: PerAxis | str = 0,
        dilation: PerAxis = 1,
        groups: int = 1,
    ) -> Tensor:
        options = _steps(name, axes, stride, dilation, groups)
        word = (
            arguments.choice(name, "padding", padding, ("same", "valid")) if isinstance(padding, str) else ""
        )
        if word == "same" and max(options["stride"]) > 1:
            raise ValueError(f"{name}: padding 'same' needs a stride of 1, got {stride!r}")
        options["padding"] = (
            word if word == "same" else per_axis(name, "padding", 0 if word else padding, axes, 0)
        )
        return apply(
            operator, {"input": input, "weight": weight, "bias": bias}, output_padding=None, **options
        )

    return published(conv, name, f"Cross-correlation along {axes} of the axes, with zeros as padding.")


def _conv_transpose(axes: int) -> Callable[..., Tensor]:
    name = f"conv_transpose{axes}d"
    operator = Operator(name, _shape, _forward, _backward, floating_only, ("bias",))

    def conv_transpose(
        input: Tensor,
        weight: Tensor,
        bias: Tensor | None = None,
        stride: PerAxis = 1,
        padding: PerAxis = 0,
        output_padding: PerAxis = 0,
        groups: int = 1,
        dilation: PerAxis = 1,
    ) -> Tensor:
        options = _steps(name, axes, stride, dilation, groups)
        options["padding"] = per_axis(name, "padding", padding, axes, 0)
        options["output_padding"] = per_axis(name, "output_padding", output_padding, axes, 0)
        return apply(operator, {"input": input, "weight": weight, "bias": bias}, **options)

    return published(conv_transpose, name, f"The gradient of `conv{axes}d` by its input, plus a bias.")


conv1d, conv2d, conv3d = map(_conv, (1, 2, 3))
conv_transpose1d, conv_transpose2d, conv_transpose3d = map(_conv_transpose, (1, 2, 3))


def _unfold_shape(shape: Shape, **options: Any) -> Shape:
    along = windows.slides(shape, **options)
    return (*shape[:-3], shape[-3] * math.prod(options["kernel"]), math.prod(windows.counts(along)))


def _unfold(x: Tensor, **options: Any) -> Tensor:
    return _columns(x, windows.slides(x.shape, **options), 1).squeeze(-3).detach()


def _unfold_backward(grad: Tensor, wanted: object, x: Tensor, **options: Any) -> Gradients:
    places = windows.table_of(windows.slides(x.shape, **options), grad.device)
    terms = torch.unflatten(for_summing(grad), -2, (x.shape[-3], len(places)))
    return [windows.overlay(terms, x.shape[-2:], places)]


_UNFOLD = mover("unfold", _unfold_shape, _unfold, _unfold_backward)


def unfold(
    input: Tensor, kernel_size: PerAxis, dilation: PerAxis = 1, padding: PerAxis = 0, stride: PerAxis = 1
) -> Tensor:
    """Each window of an image as a column, channel by channel."""
    return apply(
        _UNFOLD,
        {"input": input},
        kernel=per_axis("unfold", "kernel_size", kernel_size, 2, 1),
        stride=per_axis("unfold", "stride", stride, 2, 1),
        padding=per_axis("unfold", "padding", padding, 2, 0),
        dilation=per_axis("unfold", "dilation", dilation, 2, 1),
    )
