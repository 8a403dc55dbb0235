"""Ops that update whole slices of a tensor, at indices or under a mask."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from opconform.ops import arguments
from opconform.ops.arguments import one_axis, positions, rank_of
from opconform.ops.autograd import Gradients, Operator, apply, mover
from opconform.ops.dtypes import for_summing, numbers_only
from opconform.ops.shapes import Shape, broadcast_shape, broadcasts_to, spliced, unbroadcast


def _added_shape(shape: Shape, index: Shape, source: Shape, axis: int, alpha: float) -> Shape:
    if len(index) != 1:
        raise ValueError(f"index must be a vector, got shape {list(index)}")
    if len(source) != len(shape) or (source or (1,)) != spliced(shape, axis, index):
        raise ValueError(
            f"source of shape {list(source)} is not {index[0]} slices of shape {list(shape)} at axis {axis}"
        )
    return shape


def _for_each_element(index: Tensor, shape: Shape, axis: int) -> Tensor:
    """A vector of indices along `axis`, repeated along the other axes."""
    return index.reshape(spliced((1,) * len(shape), axis, index.shape)).expand(shape) if shape else index[0]


def _add(x: Tensor, index: Tensor, source: Tensor, axis: int, alpha: float) -> Tensor:
    return x.scatter_add(axis, _for_each_element(index, source.shape, axis), source * alpha)


def _add_backward(
    grad: Tensor, wanted: object, x: Tensor, index: Tensor, source: Tensor, axis: int, alpha: float
) -> Gradients:
    return [grad, None, grad.gather(axis, _for_each_element(index, source.shape, axis)) * alpha]


def _put_shape(shape: Shape, places: Shape, values: Shape, span: int, accumulate: bool) -> Shape:
    picked = (*places, *shape[span:])
    if not broadcasts_to(values, picked):
        raise ValueError(f"values of shape {list(values)} do not broadcast to shape {list(picked)}")
    return shape


def _as_rows(x: Tensor, places: Tensor, span: int) -> tuple[Tensor, Tensor]:
    """x with a row for each slice, and the index that gathers those at `places`."""
    rows = x.reshape(math.prod(x.shape[:span]), math.prod(x.shape[span:]))
    return rows, places.reshape(places.numel(), 1).expand(places.numel(), rows.shape[1])


def _put(x: Tensor, places: Tensor, values: Tensor, span: int, accumulate: bool) -> Tensor:
    rows, index = _as_rows(x, places, span)
    source = values.expand((*places.shape, *x.shape[span:])).reshape(index.shape)
    written = rows.scatter_add(0, index, source) if accumulate else rows.scatter(0, index, source)
    return written.reshape(x.shape).detach()  # ends the view, so that the result may be changed in place


def _put_backward(
    grad: Tensor, wanted: object, x: Tensor, places: Tensor, values: Tensor, span: int, accumulate: bool
) -> Gradients:
    rows, index = _as_rows(grad, places, span)
    picked = for_summing(rows.gather(0, index)).reshape((*places.shape, *x.shape[span:]))
    kept = grad if accumulate else rows.scatter(0, index, 0).reshape(x.shape)
    return [kept, None, unbroadcast(picked, values.shape)]


_INDEX_ADD = Operator(
    "index_add", _added_shape, _add, _add_backward, numbers_only, indices=("index",), linear=True
)
_WRITING = mover("index_put", _put_shape, _put, _put_backward, indices=("indices",))
_ACCUMULATING = Operator("index_put", _put_shape, _put, _put_backward, indices=("indices",), linear=True)


def _of_the_dtype(op: str, name: str, value: object, x: Tensor) -> Tensor:
    tensor = arguments.tensor(op, name, value)
    if tensor.dtype != x.dtype:
        raise TypeError(f"{op}: {name} is {tensor.dtype}, but x is {x.dtype}")
    return tensor


def index_add(x: Tensor, axis: int, index: Tensor, source: Tensor, alpha: float = 1) -> Tensor:
    """A copy of x with `alpha` times each slice of `source` added at its index. Repeated indices add up."""
    op = "index_add"
    axis = one_axis(op, "axis", axis, max(rank_of(op, x), 1))
    places = positions(op, "index", index, x.shape[axis] if x.ndim else 1)
    inputs: dict[str, Tensor | None] = {
        "x": x,
        "index": places,
        "source": _of_the_dtype(op, "source", source, x),
    }
    return apply(_INDEX_ADD, inputs, axis=axis, alpha=arguments.fill_value(op, "alpha", alpha, x.dtype))


def _flat_places(x: Tensor, indices: Sequence[Tensor]) -> tuple[Tensor, int]:
    """The places that `indices` name in the first axes of x, read as one, and how many axes those are."""
    op, span = "index_put", 0
    places = torch.zeros((), dtype=torch.int64, device=x.device)
    for index in indices:
        is_mask = arguments.tensor(op, "each of indices", index).dtype == torch.bool
        lengths = x.shape[span : span + (index.ndim if is_mask else 1)]
        span += index.ndim if is_mask else 1
        if span > x.ndim:
            raise ValueError(f"{op}: too many indices for shape {list(x.shape)}")
        if is_mask and index.shape != lengths:
            raise ValueError(f"{op}: a mask of shape {list(index.shape)} does not fit shape {list(x.shape)}")
        length = math.prod(lengths)
        own = index.reshape(-1).nonzero().squeeze(1) if is_mask else positions(op, "an index", index, length)
        try:
            broadcast_shape(tuple(places.shape), tuple(own.shape))
        except ValueError as error:
            raise ValueError(f"{op}: the indices' {error}") from None
        places = places * length + own
    return places, span


def index_put(x: Tensor, indices: Sequence[Tensor], values: Tensor, accumulate: bool = False) -> Tensor:
    """A copy of x after `x[*indices] = values`, for integer tensors and masks.

    With `accumulate` the values are added, each time that a place is named. Without, any one of them stays.
    """
    op = "index_put"
    if not isinstance(indices, (tuple, list)) or not indices:
        raise TypeError(f"{op}: indices must be a tuple or list of at least one tensor")
    places, span = _flat_places(arguments.tensor(op, "x", x), indices)
    accumulate = arguments.flag(op, "accumulate", accumulate)
    return apply(
        _ACCUMULATING if accumulate else _WRITING,
        {"x": x, "indices": places, "values": _of_the_dtype(op, "values", values, x)},
        span=span,
        accumulate=accumulate,
    )
