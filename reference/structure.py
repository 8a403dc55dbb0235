"""References for matmul and for the ops on shapes."""

import math
from typing import Any

import numpy as np

from opconform.reference.axes import Axis, reduced_axes
from opconform.reference.dtypes import Array
from opconform.reference.lazy import torch
from opconform.reference.record import Reference

Shape = tuple[int, ...]


def _matmul(x: Array, y: Array) -> Any:
    return np.matmul(x, y)


def _squeeze(x: Array, axis: Axis = None) -> Any:
    return np.squeeze(x, tuple(each for each in reduced_axes(axis, x.ndim) if x.shape[each] == 1))


def _shape(x: Array) -> Any:
    return np.array(x.shape, np.int64)


def _numel(x: Array) -> Any:
    return np.int64(x.size)


def _reshape_log_det(x: Array, in_event_shape: Shape, out_event_shape: Shape) -> Any:
    batch_rank = x.ndim - len(in_event_shape)
    if batch_rank < 0 or x.shape[batch_rank:] != in_event_shape:
        raise ValueError(f"shape {x.shape} does not end in {in_event_shape}")
    if math.prod(in_event_shape) != math.prod(out_event_shape):
        raise ValueError("the event shapes differ in size")
    return np.zeros(x.shape[:batch_rank])


def _torch_reshape_log_det(x: Any, in_event_shape: Shape, out_event_shape: Shape) -> Any:
    return x.new_zeros(x.shape[: x.ndim - len(in_event_shape)])


REFERENCES = {
    "matmul": Reference(_matmul, lambda x, y: x @ y, ("x", "y"), along=lambda _: -1),
    "squeeze": Reference(_squeeze, lambda x, axis: x.squeeze() if axis is None else x.squeeze(axis)),
    "shape": Reference(_shape, lambda x: torch.tensor(x.shape, dtype=torch.int64), (), lambda *_: "int64"),
    "numel": Reference(_numel, lambda x: torch.tensor(x.numel()), (), lambda *_: "int64"),
    "reshape_log_det": Reference(_reshape_log_det, _torch_reshape_log_det, ()),
}
