"""scatter_reduce: each element of the result reduces its own terms, which are lined up by sorting."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch import Tensor

from opconform.ops import arguments
from opconform.ops.autograd import Gradients, Operator, apply
from opconform.ops.dtypes import numbers_only
from opconform.ops.indexing.elements import located, scattered_shape
from opconform.ops.scans.running import in_float64

_COMBINING: dict[str, Callable[[Tensor, Tensor], Tensor]] = {
    "sum": torch.add,
    "prod": torch.mul,
    "mean": torch.add,
    "amax": torch.maximum,
    "amin": torch.minimum,
}


class _Terms(NamedTuple):
    """The elements of x and then those of src, flat."""

    values: Tensor  # neutral where an element of x is left out
    owners: Tensor  # the element of the result that each goes to
    is_counted: Tensor
    received: Tensor  # by element of the result: how many of src go to it
    neutral: float
    longest: int  # no element of the result has more terms

    def total(self, each: Tensor) -> Tensor:
        return each.new_zeros(self.received.shape).scatter_add(0, self.owners, each)


def _neutral(reduce: str, dtype: torch.dtype) -> float:
    if reduce not in ("amax", "amin"):
        return int(reduce == "prod")
    if dtype.is_floating_point:
        return -math.inf if reduce == "amax" else math.inf
    return torch.iinfo(dtype).min if reduce == "amax" else torch.iinfo(dtype).max


def _terms(x: Tensor, index: Tensor, src: Tensor, axis: int, reduce: str, include_self: bool) -> _Terms:
    own = torch.arange(x.numel(), device=index.device)
    places = own.view(x.shape).gather(axis, index).reshape(-1)
    received = torch.zeros_like(own).scatter_add(0, places, torch.ones_like(places))
    is_counted = torch.cat([(received == 0) | include_self, torch.ones_like(places, dtype=torch.bool)])
    neutral = _neutral(reduce, x.dtype)
    values = torch.cat([x.reshape(-1), src.reshape(-1)]).masked_fill(~is_counted, neutral)
    values = in_float64(values) if reduce == "prod" else values
    longest = 1 + (index.shape[axis] if index.ndim else 1)
    return _Terms(values, torch.cat([own, places]), is_counted, received, neutral, longest)


def _earlier(values: Tensor, owners: Tensor, distance: int, neutral: float) -> Tensor:
    """The term that lies `distance` before each, where it has the same owner."""
    is_another = (owners.roll(distance) != owners) | (
        torch.arange(len(owners), device=owners.device) < distance
    )
    return values.roll(distance).masked_fill(is_another, neutral)


def _running(terms: _Terms, order: Tensor, reduce: str) -> Tensor:
    """A scan of the terms in `order` that starts afresh with each owner, by doubling the distance covered."""
    values, owners, distance = terms.values[order], terms.owners[order], 1
    while distance < terms.longest:
        values = _COMBINING[reduce](values, _earlier(values, owners, distance, terms.neutral))
        distance *= 2
    return values


def _reduced(terms: _Terms, reduce: str) -> Tensor:
    if reduce == "sum":
        return terms.total(terms.values)
    if reduce == "mean":
        counts = terms.total(terms.is_counted.long())
        if terms.values.is_floating_point():
            return terms.total(terms.values) / counts
        return (terms.total(terms.values.long()) // counts).to(terms.values.dtype)
    lasts = (terms.received + 1).cumsum(0) - 1
    return _running(terms, terms.owners.argsort(stable=True), reduce)[lasts]


def _slopes(terms: _Terms, reduce: str) -> Tensor:
    """Of the result by each term. That of a product never divides, so zeros are no special case."""
    if reduce == "prod":
        forwards = terms.owners.argsort(stable=True)
        before, after = [
            _earlier(_running(terms, order, reduce), terms.owners[order], 1, 1)
            for order in (forwards, forwards.flip(0))
        ]
        return torch.zeros_like(before).scatter(0, forwards, before * after.flip(0))
    sharing = terms.is_counted
    if reduce in ("amax", "amin"):
        extremes = _reduced(terms._replace(values=terms.values.detach()), reduce)[terms.owners]
        sharing = sharing & ((terms.values == extremes) | terms.values.isnan())
    ones = sharing.to(terms.values.dtype)
    return ones if reduce == "sum" else ones / terms.total(sharing.long())[terms.owners]


def _forward(x: Tensor, index: Tensor, src: Tensor, **options: Any) -> Tensor:
    return _reduced(_terms(x, index, src, **options), options["reduce"]).reshape(x.shape)


def _backward(
    grad: Tensor, wanted: object, x: Tensor, index: Tensor, src: Tensor, **options: Any
) -> Gradients:
    terms = _terms(x, index, src, **options)
    slopes = _slopes(terms, options["reduce"])
    is_unused = ~terms.is_counted | ((slopes == 0) & (options["reduce"] != "prod"))
    gradients = (grad.reshape(-1)[terms.owners] * slopes).masked_fill(is_unused, 0)
    return [gradients[: x.numel()].reshape(x.shape), None, gradients[x.numel() :].reshape(src.shape)]


_SCATTER_REDUCE = Operator(
    "scatter_reduce",
    lambda shape, index, src, axis, **options: scattered_shape(shape, index, src, axis),
    _forward,
    _backward,
    numbers_only,
    indices=("index",),
)


def scatter_reduce(
    x: Tensor, axis: int, index: Tensor, src: Tensor, reduce: str, include_self: bool = True
) -> Tensor:
    """A copy of x in which each place that `index` names holds the reduction of what `src` sends there.

    `reduce` is sum, prod, mean, amax or amin. x's own element takes part if `include_self`.
    Ties share the gradient evenly, and a mean of integers is rounded down.
    """
    op = "scatter_reduce"
    axis, places = located(op, x, axis, index)
    return apply(
        _SCATTER_REDUCE,
        {"x": x, "index": places, "src": arguments.filling(op, "src", src, x, places.shape)},
        axis=axis,
        reduce=arguments.choice(op, "reduce", reduce, tuple(_COMBINING)),
        include_self=arguments.flag(op, "include_self", include_self),
    )
