"""Formulas for the ops that read or write by an index or a mask."""

from typing import Any

import numpy as np

from opconform.reference.axes import Axes, as_tuple, checked_axis
from opconform.reference.dtypes import Array
from opconform.reference.formula import Formula
from opconform.reference.formulas.parts import moving
from opconform.reference.lazy import torch


def _from_axis(x: Any, axis: int, *key: Any) -> Any:
    """Subscripts an array or a tensor."""
    try:
        return x[(slice(None),) * checked_axis(axis, max(x.ndim, 1)) + key]
    except IndexError as error:
        raise ValueError(str(error)) from None


def _getitem(x: Any, index: Axes, axis: int = 0) -> Any:
    return _from_axis(x, axis, *as_tuple(index))


def _getitem_slice(
    x: Array, start: int | None = None, stop: int | None = None, step: int = 1, axis: int = 0
) -> Any:
    return _from_axis(x, axis, slice(start, stop, step))


def _torch_getitem_slice(x: Any, start: int | None, stop: int | None, step: int, axis: int) -> Any:
    """torch has no negative step."""
    return x.index_select(axis, torch.tensor(range(x.shape[axis])[start:stop:step], dtype=torch.int64))


def _getitem_tensor(x: Any, index: Any, axis: int = 0) -> Any:
    return _from_axis(x, axis, index)


def _torch_take(x: Any, indices: Any, axis: int | None) -> Any:
    return x.reshape(-1)[indices] if axis is None else _from_axis(x, axis, indices)


def coordinates(x: Array, axis: int, index: Array) -> tuple[Array, ...]:
    """For each element of `index`, its coordinates in x, which is a vector if it was 0-D."""
    axis = checked_axis(axis, max(x.ndim, 1))
    if index.ndim != x.ndim or any(index.shape[i] > x.shape[i] for i in range(x.ndim) if i != axis):
        raise ValueError(f"an index of shape {index.shape} does not fit shape {x.shape}")
    grid = np.indices(index.shape, sparse=True)
    return (*grid[:axis], index, *grid[axis + 1 :])


def check_source(index: Array, src: Array | float) -> None:
    if isinstance(src, np.ndarray) and src.shape != index.shape:
        raise ValueError(f"a source of shape {src.shape} does not fit an index of shape {index.shape}")


def _scatter(x: Array, axis: int, index: Array, src: Array | float) -> Any:
    check_source(index, src)
    written = np.array(x, ndmin=1)
    written[coordinates(x, axis, index)] = src
    return written.reshape(x.shape)


def _torch_scatter(x: Any, axis: int, index: Any, src: Any) -> Any:
    return x.scatter(axis, index.long(), src if torch.is_tensor(src) else x.new_full(index.shape, src))


def _scatter_add(x: Array, axis: int, index: Array, src: Array) -> Any:
    check_source(index, src)
    total = np.array(x, np.longdouble if x.dtype.kind == "f" else None, ndmin=1)
    np.add.at(total, coordinates(x, axis, index), src.astype(total.dtype))
    return total.astype(x.dtype).reshape(x.shape)


def _masked_select(x: Array, mask: Array) -> Any:
    elements, chosen = np.broadcast_arrays(x, mask)
    return elements[chosen]


def _one_hot(x: Array, num_classes: int = -1) -> Any:
    classes = x.max() + 1 if num_classes == -1 else num_classes
    return (x[..., None] == np.arange(classes)).astype(np.int64)


GETITEM = moving(_getitem, _getitem)
GETITEM_SLICE = moving(_getitem_slice, _torch_getitem_slice)
GETITEM_TENSOR = moving(_getitem_tensor, _getitem_tensor)
TAKE = moving(lambda x, indices, axis=None: np.take(x, indices, axis), _torch_take)
GATHER = moving(
    lambda x, axis, index: np.atleast_1d(x)[coordinates(x, axis, index)],
    lambda x, axis, index: x.gather(axis, index.long()),
)
SCATTER = moving(_scatter, _torch_scatter, differentiable=("x", "src"))
SCATTER_ADD = Formula(
    _scatter_add,
    lambda x, axis, index, src: x.scatter_add(axis, index.long(), src),
    differentiable=("x", "src"),
)
MASKED_SELECT = moving(_masked_select, lambda x, mask: x.masked_select(mask))
MASKED_FILL = moving(
    lambda x, mask, value: np.where(mask, np.asarray(value, x.dtype), x),
    lambda x, mask, value: torch.where(mask, torch.as_tensor(value, dtype=x.dtype), x),
    differentiable=("x", "value"),
)
ONE_HOT = Formula(
    _one_hot,
    lambda x, num_classes: torch.nn.functional.one_hot(x.long(), num_classes),
    differentiable=(),
    result_dtype=lambda *_: "int64",
)
