"""Formulas for the ops that reshape, reorder, repeat, join, cut or pad."""

import math
from typing import Any

import numpy as np

from opconform.reference.axes import Axes, Axis, Shape, as_tuple, checked_axis, reduced_axes
from opconform.reference.dtypes import FORMATS, Array
from opconform.reference.formula import Formula
from opconform.reference.formulas.parts import moving, no_rows
from opconform.reference.lazy import torch
from opconform.reference.record import Arguments, members, taking_list

NUMPY_PAD_MODES = {"constant": "constant", "reflect": "reflect", "replicate": "edge", "circular": "wrap"}
# The one promotion that is asked of each dtype. Every library that promotes agrees on these.
WIDER = {
    "float16": "float32",
    "bfloat16": "float32",
    "float32": "float64",
    "uint8": "int16",
    "int8": "int16",
    "int16": "int32",
    "int32": "int64",
}


def _flatten(x: Array, start_axis: int = 0, end_axis: int = -1) -> Any:
    start, end = (checked_axis(axis, max(x.ndim, 1)) for axis in (start_axis, end_axis))
    if start > end:
        raise ValueError("the start comes after the end")
    return x.reshape((*x.shape[:start], math.prod(x.shape[start : end + 1]), *x.shape[end + 1 :]))


def _torch_expand_dims(x: Any, axis: Axes) -> Any:
    axes = as_tuple(axis)
    for each in sorted(each % (x.ndim + len(axes)) for each in axes):
        x = x.unsqueeze(each)
    return x


def _roll(x: Array, shift: Axes, axis: Axis = None) -> Any:
    if isinstance(shift, tuple) and (axis is None or len(shift) != len(as_tuple(axis))):
        raise ValueError("each shift needs an axis")
    return np.roll(x if axis is None else np.atleast_1d(x), shift, axis).reshape(x.shape)


def _torch_roll(x: Any, shift: Axes, axis: Axis) -> Any:
    if axis is None or x.ndim == 0:
        return x.roll(shift if axis is None else 0)
    axes = as_tuple(axis)
    return x.roll((shift,) * len(axes) if isinstance(shift, int) else shift, axes)


def _tile(x: Array, repetitions: Shape) -> Any:
    if min(repetitions, default=0) < 0:
        raise ValueError("a negative count")
    return np.tile(x, repetitions)


def _torch_repeat(x: Any, repeats: Any, axis: int | None) -> Any:
    rows = x.reshape(-1) if axis is None or x.ndim == 0 else x
    length = rows.shape[axis or 0]
    counts = torch.as_tensor(repeats).expand(length)
    return rows.index_select(axis or 0, torch.arange(length).repeat_interleave(counts))


def _diagonal(x: Array, offset: int = 0, axis1: int = -2, axis2: int = -1) -> Any:
    return np.diagonal(x, offset, axis1, axis2)


def pad_widths(pad: Shape, rank: int) -> tuple[tuple[int, int], ...]:
    """A pair for every axis, from the first on."""
    if len(pad) % 2 or len(pad) > 2 * rank:
        raise ValueError(f"{len(pad)} widths do not fit rank {rank}")
    return ((0, 0),) * (rank - len(pad) // 2) + tuple(zip(pad[-2::-2], pad[::-2], strict=True))


def _pad(x: Array, pad: Shape, mode: str = "constant", value: float = 0) -> Any:
    widths = pad_widths(pad, x.ndim)
    if not widths:
        return x
    filled = {"constant_values": np.array(value, x.dtype)} if mode == "constant" else {}
    return np.pad(x, widths, NUMPY_PAD_MODES[mode], **filled)  # type: ignore[call-overload]


def _torch_pad(x: Any, pad: Shape, mode: str, value: float) -> Any:
    """Axis by axis, since torch's own has the other modes for some ranks only."""
    for axis, widths in enumerate(pad_widths(pad, x.ndim)):
        if not any(widths):
            continue
        if mode == "constant":
            before, after = (x.new_full((*x.shape[:axis], n, *x.shape[axis + 1 :]), value) for n in widths)
            x = torch.cat([before, x, after], axis)
        else:
            places = torch.nn.functional.pad(torch.arange(x.shape[axis]).unsqueeze(0), widths, mode)
            x = x.index_select(axis, places[0])
    return x


def _torch_concat(arrays: list[Any], axis: int | None) -> Any:
    return torch.cat([each.reshape(-1) for each in arrays]) if axis is None else torch.cat(arrays, axis)


def _widest(dtype: str, arguments: Arguments) -> str:
    dtypes = {arguments["dtypes"][name] for name in members("arrays", arguments)}
    return WIDER[dtype] if len(dtypes) > 1 else dtype


def _unstack(x: Array, axis: int = 0, *, output: int) -> Any:
    return np.take(x, output, checked_axis(axis, x.ndim))


def section_lengths(sections: Axes, length: int) -> Shape:
    if isinstance(sections, tuple):
        return sections
    return tuple(min(sections, length - start) for start in range(0, max(length, 1), sections))


def _split(x: Array, split_size_or_sections: Axes, axis: int = 0, *, output: int) -> Any:
    length = x.shape[checked_axis(axis, x.ndim)]
    lengths = section_lengths(split_size_or_sections, length)
    if sum(lengths) != length:
        raise ValueError("the sections do not add up")
    return np.split(x, np.cumsum(lengths[:-1], dtype=int), axis)[output]


def _sections(given: Arguments) -> range:
    return range(len(section_lengths(given["split_size_or_sections"], given["x"].shape[given["axis"]])))


RESHAPE = moving(lambda x, shape: x.reshape(shape), lambda x, shape: x.reshape(shape))
FLATTEN = moving(_flatten, lambda x, start_axis, end_axis: x.flatten(start_axis, end_axis))
EXPAND_DIMS = moving(lambda x, axis=0: np.expand_dims(x, axis), _torch_expand_dims, along=no_rows)
ATLEAST_1D = moving(lambda x: np.atleast_1d(x), lambda x: x if x.ndim else x.unsqueeze(0))
BROADCAST_TO = moving(lambda x, shape: np.broadcast_to(x, shape), lambda x, shape: x.expand(shape))
PERMUTE_DIMS = moving(lambda x, axes: np.transpose(x, axes), lambda x, axes: x.permute(axes))
MOVEAXIS = moving(
    lambda x, source, destination: np.moveaxis(x, source, destination),
    lambda x, source, destination: x.movedim(source, destination),
)
STACK = moving(
    taking_list("arrays", lambda arrays, axis=0: np.stack(arrays, axis)),
    taking_list("arrays", lambda arrays, axis: torch.stack(arrays, axis)),
    differentiable=("arrays",),
    result_dtype=_widest,
    along=no_rows,
)
CONCAT = moving(
    taking_list("arrays", lambda arrays, axis=0: np.concatenate(arrays, axis)),
    taking_list("arrays", _torch_concat),
    differentiable=("arrays",),
    result_dtype=_widest,
)
UNSTACK = moving(
    _unstack,
    lambda x, axis, *, output: x.select(axis, output),
    outputs=lambda given: range(given["x"].shape[given["axis"]]),
)
SPLIT = moving(
    _split,
    lambda x, split_size_or_sections, axis, *, output: x.split(split_size_or_sections, axis)[output],
    outputs=_sections,
)
FLIP = moving(
    lambda x, axis=None: np.flip(x, reduced_axes(axis, x.ndim)),
    lambda x, axis: x.flip(reduced_axes(axis, x.ndim)),
)
ROLL = moving(_roll, _torch_roll)
TILE = moving(_tile, lambda x, repetitions: x.tile(repetitions))
REPEAT = moving(lambda x, repeats, axis=None: np.repeat(x, repeats, axis), _torch_repeat)
DIAGONAL = moving(_diagonal, lambda x, offset, axis1, axis2: x.diagonal(offset, axis1, axis2))
TRIL = moving(lambda x, k=0: np.tril(x, k), lambda x, k: x.tril(k))
TRIU = moving(lambda x, k=0: np.triu(x, k), lambda x, k: x.triu(k))
PAD = moving(_pad, _torch_pad)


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


def _astype(x: Array, dtype: str) -> Any:
    """The judge rounds a float to its dtype."""
    return x.astype(np.float64 if dtype in FORMATS else dtype)


ASTYPE = moving(
    _astype,
    lambda x, dtype: x.to(torch.float64 if dtype in FORMATS else getattr(torch, dtype), copy=True),
    result_dtype=lambda _, given: given["dtype"],
    is_flat=lambda given: given["dtype"] not in FORMATS,
)
SQUEEZE = Formula(_squeeze, lambda x, axis: x.squeeze() if axis is None else x.squeeze(axis))
SHAPE = Formula(
    _shape,
    lambda x: torch.tensor(x.shape, dtype=torch.int64),
    differentiable=(),
    result_dtype=lambda *_: "int64",
)
NUMEL = Formula(_numel, lambda x: torch.tensor(x.numel()), differentiable=(), result_dtype=lambda *_: "int64")
RESHAPE_LOG_DET = Formula(_reshape_log_det, _torch_reshape_log_det, differentiable=())
