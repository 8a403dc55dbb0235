"""Ops that pick whole slices of a tensor, by their place along an axis or by a mask."""

import math
from collections.abc import Sequence

import torch
from torch import Tensor

from opconform.ops import arguments
from opconform.ops.arguments import boolean, integers, one_axis, positions, rank_of, whole_numbers
from opconform.ops.autograd import Gradients, Operator, apply, mover
from opconform.ops.dtypes import for_summing
from opconform.ops.shapes import Shape, broadcast_shape, spliced


def _picked_shape(shape: Shape, places: Shape, axis: int, span: int) -> Shape:
    return spliced(shape, axis, places, span)


def _merged(shape: Shape, axis: int, span: int) -> Shape:
    return spliced(shape, axis, (math.prod(shape[axis : axis + span]),), span)


def _pick(x: Tensor, places: Tensor, axis: int, span: int) -> Tensor:
    shape = spliced(x.shape, axis, places.shape, span)
    if x.numel() == 0:
        return x.new_empty(shape)
    picked = x.reshape(_merged(x.shape, axis, span)).index_select(axis, places.reshape(-1))
    return picked.reshape(shape).detach()  # ends the view, so that the result may be changed in place


def _pick_backward(
    grad: Tensor, wanted: object, x: Tensor, places: Tensor, axis: int, span: int
) -> Gradients:
    terms = for_summing(grad).reshape(_merged(grad.shape, axis, places.ndim))
    total = terms.new_zeros(_merged(x.shape, axis, span)).index_add(axis, places.reshape(-1), terms)
    return [total.reshape(x.shape), None]


def picker(name: str) -> Operator:
    """Reads `span` axes from `axis` on as one, and puts the slices at `places` in their stead."""
    return mover(name, _picked_shape, _pick, _pick_backward, indices=("index",))


def pick(operator: Operator, x: Tensor, places: Tensor, axis: int, span: int = 1) -> Tensor:
    return apply(operator, {"x": x, "index": places}, axis=axis, span=span)


def _true_places(mask: Tensor) -> Tensor:
    return mask.reshape(-1).nonzero().squeeze(1)


def axis_or_all(op: str, x: Tensor, axis: int | None) -> tuple[int, int, int]:
    """The first axis, span and length of what `axis` names. None, or an axis of a 0-D x, names all of x."""
    rank = rank_of(op, x)
    first = 0 if axis is None else one_axis(op, "axis", axis, max(rank, 1))
    return (0, rank, x.numel()) if axis is None or rank == 0 else (first, 1, x.shape[first])


def _selected(x: Tensor, places: tuple[int, ...], axis: int) -> Tensor:
    for place in places:
        x = x.select(axis, place)
    return x.view(x.shape)


def _getitem_shape(shape: Shape, places: tuple[int, ...], axis: int) -> Shape:
    for offset, place in enumerate(places):
        if not -shape[axis + offset] <= place < shape[axis + offset]:
            raise ValueError(f"index {place} is out of range for axis {axis + offset} of shape {list(shape)}")
    return spliced(shape, axis, (), len(places))


def _getitem_backward(
    grad: Tensor, wanted: object, x: Tensor, places: tuple[int, ...], axis: int
) -> Gradients:
    total = grad.new_zeros(x.shape)
    _selected(total, places, axis).copy_(grad)
    return [total]


_TAKE = picker("take")
_GETITEM = mover("getitem", _getitem_shape, _selected, _getitem_backward)
_GETITEM_SLICE = picker("getitem_slice")
_GETITEM_TENSOR = picker("getitem_tensor")
_MASKED_SELECT = picker("masked_select")


def _first_indexed(op: str, x: Tensor, axis: int, span: int) -> int:
    rank = rank_of(op, x)
    first = one_axis(op, "axis", axis, max(rank, 1))
    if first + span > rank:
        raise ValueError(f"{op}: too many indices for shape {list(x.shape)}: {span}, from axis {axis} on")
    return first


def _pick_at(operator: Operator, name: str, x: Tensor, index: Tensor, axis: int, span: int) -> Tensor:
    """Where the slices are empty, no index is used, and so none is out of range."""
    if 0 in spliced(x.shape, axis, (), span):
        places = torch.zeros_like(whole_numbers(operator.name, name, index))
    else:
        places = positions(operator.name, name, index, _merged(x.shape, axis, span)[axis])
    return pick(operator, x, places, axis, span)


def take(x: Tensor, indices: Tensor, axis: int | None = None) -> Tensor:
    """The slices at `indices`, whose shape replaces `axis`; of the flattened x if `axis` is None."""
    first, span, _ = axis_or_all("take", x, axis)
    return _pick_at(_TAKE, "indices", x, indices, first, span)


def getitem(x: Tensor, index: int | Sequence[int], axis: int = 0) -> Tensor:
    """`x[i]` or `x[i, j]`, as a view. The integers apply from `axis` on: `axis=1` is `x[:, i]`."""
    places = integers("getitem", "index", index)
    return apply(_GETITEM, {"x": x}, places=places, axis=_first_indexed("getitem", x, axis, len(places)))


def getitem_slice(
    x: Tensor, start: int | None = None, stop: int | None = None, step: int = 1, axis: int = 0
) -> Tensor:
    """A copy of `x[start:stop:step]` along `axis`, with Python's rules for the bounds."""
    op = "getitem_slice"
    axis, step = _first_indexed(op, x, axis, 1), arguments.integer(op, "step", step)
    if step == 0:
        raise ValueError(f"{op}: step must not be 0")
    length = x.shape[axis]
    low, high = (0, length) if step > 0 else (-1, length - 1)

    def bound(name: str, given: int | None, default: int) -> int:
        if given is None:
            return default
        place = arguments.integer(op, name, given)
        return min(max(place + length if place < 0 else place, low), high)

    first = bound("start", start, low if step > 0 else high)
    count = max(-((first - bound("stop", stop, high if step > 0 else low)) // step), 0)
    return pick(_GETITEM_SLICE, x, first + step * torch.arange(count, device=x.device), axis)


def getitem_tensor(x: Tensor, index: Tensor, axis: int = 0) -> Tensor:
    """`x[index]` for an integer or bool tensor, from `axis` on. A 0-D integer index drops the axis."""
    op = "getitem_tensor"
    if arguments.tensor(op, "index", index).dtype != torch.bool:
        axis = _first_indexed(op, x, axis, 1)
        return _pick_at(_GETITEM_TENSOR, "index", x, index, axis, 1)
    axis = _first_indexed(op, x, axis, index.ndim)
    if index.shape != x.shape[axis : axis + index.ndim]:
        raise ValueError(
            f"{op}: a mask of shape {list(index.shape)} does not fit shape {list(x.shape)} at axis {axis}"
        )
    return pick(_GETITEM_TENSOR, x, _true_places(index), axis, index.ndim)


def _common_shape(x: Tensor, mask: Tensor) -> Shape:
    try:
        return broadcast_shape(tuple(x.shape), tuple(mask.shape))
    except ValueError as error:
        raise ValueError(f"masked_select: {error}") from None


def masked_select(x: Tensor, mask: Tensor) -> Tensor:
    """The elements where the mask is true, always as a vector. x and the mask broadcast."""
    shape = _common_shape(arguments.tensor("masked_select", "x", x), boolean("masked_select", "mask", mask))
    flat_places = torch.arange(x.numel(), device=mask.device).view(x.shape).expand(shape).reshape(-1)
    return pick(_MASKED_SELECT, x, flat_places.index_select(0, _true_places(mask.expand(shape))), 0, x.ndim)
