"""Formulas for the ops that update a tensor at indices, where an index may repeat."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from opconform.reference.axes import checked_axis
from opconform.reference.comparison import Grade, Miss, compare, last_place, symptom_of, worst_of
from opconform.reference.dtypes import Array, FloatFormat
from opconform.reference.formula import Formula
from opconform.reference.formulas.indexing import check_source, coordinates
from opconform.reference.formulas.parts import require
from opconform.reference.lazy import torch
from opconform.reference.record import Arguments, taking_list

_COMBINING = {"sum": np.add, "prod": np.multiply, "mean": np.add, "amax": np.maximum, "amin": np.minimum}
REDUCTIONS = tuple(_COMBINING)


def _wide(x: Array) -> Array:
    """A copy to accumulate in, which is a vector if x is 0-D."""
    return np.array(x, np.longdouble if x.dtype.kind == "f" else None, ndmin=1)


def _index_add(x: Array, axis: int, index: Array, source: Array, alpha: float = 1) -> Any:
    total = _wide(x)
    axis = checked_axis(axis, total.ndim)
    require(index.ndim == 1 and index.dtype.kind == "i", "a vector of integers as its index")
    slices = (*total.shape[:axis], index.size, *total.shape[axis + 1 :])
    require(source.ndim == x.ndim and np.atleast_1d(source).shape == slices, "a slice for each index")
    np.add.at(np.moveaxis(total, axis, 0), index, alpha * np.moveaxis(_wide(source), axis, 0))
    return total.astype(x.dtype).reshape(x.shape)


def _torch_index_add(x: Any, axis: int, index: Any, source: Any, alpha: float) -> Any:
    terms = (source if alpha == 1 else alpha * source).reshape(source.shape or 1)
    return x.reshape(x.shape or 1).index_add(axis, index.long(), terms).reshape(x.shape)


def _index_put(x: Array, indices: list[Array], values: Array, accumulate: bool = False) -> Any:
    written, key = _wide(x), tuple(indices)
    try:
        spread = np.broadcast_to(values, x[key].shape).astype(written.dtype)
    except IndexError as error:
        raise ValueError(str(error)) from None
    if accumulate:
        np.add.at(written, key, spread)
    else:
        written[key] = spread
    return written.astype(x.dtype)


def _torch_index_put(x: Any, indices: list[Any], values: Any, accumulate: bool) -> Any:
    return x.index_put(
        [each if each.dtype == torch.bool else each.long() for each in indices], values, accumulate
    )


def contributions(x: Array, axis: int, index: Array, include_self: bool) -> tuple[Array, Array]:
    """Flat: the element of the result that each of `index` goes to, and which of x's own take part."""
    places = np.arange(x.size).reshape(x.shape or 1)[coordinates(x, axis, index)].ravel()
    return places, include_self | (np.bincount(places, minlength=x.size) == 0)


def _scatter_reduce(
    x: Array,
    axis: int,
    index: Array,
    src: Array,
    reduce: str,
    include_self: bool = True,
    *,
    truncates: bool = False,
) -> Any:
    require(reduce in _COMBINING, "a reduction that it knows")
    check_source(index, src)
    places, is_counted = contributions(x, axis, index, include_self)
    if not x.size:
        return x
    owners = np.concatenate([np.flatnonzero(is_counted), places])
    terms = _wide(np.concatenate([x.ravel()[is_counted], src.ravel()]))[np.argsort(owners, kind="stable")]
    counts = np.bincount(owners)
    result = _COMBINING[reduce].reduceat(terms, counts.cumsum() - counts)
    if reduce == "mean" and x.dtype.kind == "f":
        result = result / counts
    elif reduce == "mean":
        result = result // counts + (truncates & (result < 0) & (result % counts != 0))
    return result.astype(x.dtype).reshape(x.shape)


def _torch_product(x: Any, axis: int, index: Any, src: Any) -> Any:
    """Zeros are counted in integers. torch counts them in floats, which coarse rounding would move."""
    zeros = (x == 0).long().scatter_add(axis, index, (src == 0).long())
    others = x.masked_fill(x == 0, 1).scatter_reduce(axis, index, src.masked_fill(src == 0, 1), "prod")
    own, sent = x.masked_fill(x != 0, 0), src.masked_fill(src != 0, 0)
    one = own.scatter_add(axis, index, sent)
    two = (one * one - (own * own).scatter_add(axis, index, sent * sent)) / 2  # for the second derivative
    return others * torch.where(zeros == 1, one, torch.where(zeros == 2, two, (zeros == 0).double()))


def _torch_scatter_reduce(
    x: Any, axis: int, index: Any, src: Any, reduce: str, include_self: bool, *, truncates: bool = False
) -> Any:
    """torch's own `include_self=False` lets an element that is left out share the gradient of an extreme."""
    index, is_float = index.long(), x.is_floating_point()
    ones = torch.ones(index.shape, dtype=torch.int64)
    counts = torch.zeros(x.shape, dtype=torch.int64).scatter_add(axis, index, ones)
    if not include_self:
        low, high = (-np.inf, np.inf) if is_float else (torch.iinfo(x.dtype).min, torch.iinfo(x.dtype).max)
        x = x.masked_fill(counts > 0, {"prod": 1, "amax": low, "amin": high}.get(reduce, 0))
    if reduce == "prod" and is_float:
        return _torch_product(x, axis, index, src)
    if reduce != "mean":
        return x.scatter_reduce(axis, index, src, reduce)
    rounding = None if is_float else "trunc" if truncates else "floor"
    counts = (counts + include_self).clamp(min=1)
    return x.scatter_add(axis, index, src).div(counts, rounding_mode=rounding)


def extreme_holders(given: Arguments) -> dict[str, Array]:
    """For each element of x and src, flat: the element of the result that it equals and goes to, else -1."""
    x, src, axis, index = (given[name] for name in ("x", "src", "axis", "index"))
    result = _scatter_reduce(x, axis, index, src, given["reduce"], given["include_self"]).ravel()
    places, is_counted = contributions(x, axis, index, given["include_self"])
    return {
        "x": np.where(is_counted & (x.ravel() == result), np.arange(x.size), -1),
        "src": np.where(src.ravel() == result[places], places, -1),
    }


def _check_shares(
    given: Arguments, cotangent: Array, observed: Mapping[str, Array], precision: FloatFormat
) -> Grade | None:
    """The elements of x and src that tie for an extreme may split its cotangent in any way, but only once."""
    if given["reduce"] not in ("amax", "amin") or not cotangent.size:
        return None
    holders, whole = extreme_holders(given), cotangent.ravel()

    def summed(terms: Mapping[str, Any]) -> Any:
        """By element of the result, over those that hold it."""
        each = (np.bincount(holders[n] + 1, t * (holders[n] >= 0), whole.size + 1) for n, t in terms.items())
        return np.sum(list(each), 0)[1:]

    rivals, seen = summed(dict.fromkeys(holders, 1)), summed(dict.fromkeys(observed, 1))
    grades = []
    for name, gradient in observed.items():
        share = np.where(holders[name] < 0, 0, whole[holders[name]])
        half = np.where(rivals[holders[name]] > 1, share / 2, 0)
        radius = np.abs(half) + last_place(share, precision)
        grades.append(compare(name, gradient, share - half, radius, precision, None))
    half = np.where(seen < rivals, whole / 2, 0)  # a frozen input may have the rest
    total, middle = summed(observed), whole - half
    radius = np.abs(half) + 2 * last_place(whole, precision)
    radius += rivals * (precision.underflow + 2.0**-52 * np.abs(whole))  # the sums here are made in float64
    wrong = np.flatnonzero(np.abs(total - middle) > radius)
    grade = worst_of(grades)
    if grade.miss or not wrong.size:
        return grade
    at = wrong[0]
    members = {name: tuple(np.flatnonzero(holders[name] == at).tolist()) for name in observed}
    elements = tuple((name, places) for name, places in members.items() if places)
    numbers = float(middle[at]), float(total[at]), float(radius[at])
    return Grade("fail", Miss(symptom_of(total[at], middle[at]), elements, *numbers))


INDEX_ADD = Formula(_index_add, _torch_index_add, differentiable=("x", "source"))
INDEX_PUT = Formula(
    taking_list("indices", _index_put),
    taking_list("indices", _torch_index_put),
    differentiable=("x", "values"),
    along=lambda given: 0,
)
SCATTER_REDUCE = Formula(
    _scatter_reduce, _torch_scatter_reduce, differentiable=("x", "src"), at_joint_ties=_check_shares
)
