"""Ops whose result depends on a tensor's shape alone."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from opconform.ops import arguments
from opconform.ops.autograd import Operator, apply, mover
from opconform.ops.shapes import Shape


def _batch_shape(shape: Shape, in_event: Shape, out_event: Shape) -> Shape:
    if math.prod(in_event) != math.prod(out_event):
        raise ValueError(
            f"in_event_shape {list(in_event)} and out_event_shape {list(out_event)} differ in size"
        )
    batch_rank = len(shape) - len(in_event)
    if batch_rank < 0 or shape[batch_rank:] != in_event:
        raise ValueError(f"shape {list(shape)} does not end with in_event_shape {list(in_event)}")
    return shape[:batch_rank]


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
_RESHAPE_LOG_DET = mover(
    "reshape_log_det",
    _batch_shape,
    lambda x, in_event, out_event: x.new_zeros(x.shape[: x.ndim - len(in_event)]),
    lambda grad, wanted, x, in_event, out_event: [grad.new_zeros(x.shape)],
)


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
