"""Ops that depend on a tensor's shape, and do no arithmetic on its values."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from opconform.ops import arguments
from opconform.ops.arguments import Axis
from opconform.ops.autograd import Operator, apply
from opconform.ops.shapes import Axes, Shape, reduced_shape


def _squeezed_shape(shape: Shape, axes: Axes) -> Shape:
    for axis in axes:
        if shape[axis] != 1:
            raise ValueError(f"axis {axis} of shape {list(shape)} has length {shape[axis]}, not 1")
    return reduced_shape(shape, axes)


def _batch_shape(shape: Shape, in_event: Shape, out_event: Shape) -> Shape:
    if math.prod(in_event) != math.prod(out_event):
        raise ValueError(
            f"in_event_shape {list(in_event)} and out_event_shape {list(out_event)} differ in size"
        )
    batch_rank = len(shape) - len(in_event)
    if batch_rank < 0 or shape[batch_rank:] != in_event:
        raise ValueError(f"shape {list(shape)} does not end with in_event_shape {list(in_event)}")
    return shape[:batch_rank]


_SQUEEZE = Operator(
    "squeeze",
    _squeezed_shape,
    lambda x, axes: x.view(reduced_shape(x.shape, axes)),
    lambda grad, wanted, x, axes: [grad.reshape(x.shape)],
    structural=True,
    linear=True,
)
_SHAPE = Operator(
    "shape",
    lambda shape: (len(shape),),
    lambda x: torch.tensor(list(x.shape), dtype=torch.int64, device=x.device),
    None,
    structural=True,
)
_NUMEL = Operator(
    "numel", lambda shape: (), lambda x: x.new_full((), x.numel(), dtype=torch.int64), None, structural=True
)
_RESHAPE_LOG_DET = Operator(
    "reshape_log_det",
    _batch_shape,
    lambda x, in_event, out_event: x.new_zeros(x.shape[: x.ndim - len(in_event)]),
    lambda grad, wanted, x, in_event, out_event: [grad.new_zeros(x.shape)],
    structural=True,
    linear=True,
)


def squeeze(x: Tensor, axis: Axis = None) -> Tensor:
    """A view of x without the given axes of length 1, or without all of them."""
    axes = arguments.axes("squeeze", x, axis)
    if axis is None:
        axes = tuple([index for index in axes if x.shape[index] == 1])
    return apply(_SQUEEZE, {"x": x}, axes=axes)


def shape(x: Tensor) -> Tensor:
    """The lengths of x's axes, as an int64 vector on x's device."""
    return apply(_SHAPE, {"x": x})


def numel(x: Tensor) -> Tensor:
    """The number of elements, as a 0-D int64 tensor on x's device."""
    return apply(_NUMEL, {"x": x})


def reshape_log_det(x: Tensor, in_event_shape: Sequence[int], out_event_shape: Sequence[int]) -> Tensor:
    """The forward log-det-Jacobian of a reshape: zeros, shaped as x without its event axes."""
    in_event = arguments.lengths("reshape_log_det", "in_event_shape", in_event_shape)
    out_event = arguments.lengths("reshape_log_det", "out_event_shape", out_event_shape)
    return apply(_RESHAPE_LOG_DET, {"x": x}, in_event=in_event, out_event=out_event)
