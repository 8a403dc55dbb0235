"""Formulas for the convolutions and `unfold`. Each takes the number of spatial axes first."""

import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from opconform.reference.dtypes import Array
from opconform.reference.formula import Formula
from opconform.reference.formulas import windows
from opconform.reference.formulas.parts import require
from opconform.reference.formulas.windows import PerAxis, Slide


def _windows(x: Any, along: Sequence[Slide]) -> Any:
    if isinstance(x, np.ndarray):
        return windows.slid(x, along)
    return windows.looked_up(x, len(along), windows.table_of(along))


def _overlaid(terms: Any, along: Sequence[Slide]) -> Any:
    """The transpose of `_windows`: each tap's term is added where the tap lies."""
    shape = (*terms.shape[:-2], *(each.length for each in along))
    if isinstance(terms, np.ndarray):
        places = windows.slid_places(shape, along).ravel()
        return np.bincount(places, terms.ravel(), math.prod(shape) + 1)[:-1].astype(float).reshape(shape)
    places = windows.table_of(along).flatten().expand(*terms.shape[:-2], -1)
    zeros = terms.new_zeros(*terms.shape[:-2], math.prod(shape[-len(along) :]) + 1)
    return zeros.scatter_add(-1, places, terms.flatten(-2))[..., :-1].reshape(shape)


def _kernel(axes: int, weight: Any, groups: int) -> tuple[int, ...]:
    require(weight.ndim == axes + 2, f"a weight of rank {axes + 2}")
    require(groups > 0 and len(weight) % groups == 0, "a weight that splits into the groups")
    return tuple(weight.shape[2:])


def _biased(result: Any, axes: int, bias: Any) -> Any:
    require(bias is None or bias.shape == (result.shape[-axes - 1],), "a bias for each output channel")
    return result if bias is None else result + bias.reshape(-1, *[1] * axes)


def _conv(
    axes: int,
    input: Array,
    weight: Array,
    bias: Array | None = None,
    stride: PerAxis = 1,
    padding: PerAxis | str = 0,
    dilation: PerAxis = 1,
    groups: int = 1,
) -> Any:
    kernel = _kernel(axes, weight, groups)
    along = windows.slides(windows.spatial(input, axes), kernel, stride, padding, dilation)
    require(input.shape[-axes - 1] == groups * weight.shape[1], "a weight for the input's channels")
    batch, counts = input.shape[: -axes - 1], windows.counts(along)
    filters = weight.reshape(groups, len(weight) // groups, -1)
    columns = _windows(input, along).mT.reshape(*batch, groups, filters.shape[-1], math.prod(counts))
    return _biased((filters @ columns).reshape(*batch, len(weight), *counts), axes, bias)


def _conv_transpose(
    axes: int,
    input: Array,
    weight: Array,
    bias: Array | None = None,
    stride: PerAxis = 1,
    padding: PerAxis = 0,
    output_padding: PerAxis = 0,
    groups: int = 1,
    dilation: PerAxis = 1,
) -> Any:
    kernel, counts, along = _kernel(axes, weight, groups), windows.spatial(input, axes), []
    require(input.shape[-axes - 1] == len(weight), "a weight for the input's channels")
    steps = [windows.per_axis(each, axes, 1) for each in (stride, dilation)]
    margins = [windows.per_axis(each, axes, 0) for each in (padding, output_padding)]
    for count, k, s, d, p, extra in zip(counts, kernel, *steps, *margins, strict=True):
        along.append(Slide((count - 1) * s + d * (k - 1) + 1 - 2 * p + extra, k, s, p, d, count))
        require(extra < max(s, d), "an output_padding below the stride or the dilation")
        require(along[-1].length > 0, "a padding that leaves some output")
    batch, filters = input.shape[: -axes - 1], weight.reshape(groups, len(weight) // groups, -1)
    terms = filters.mT @ input.reshape(*batch, groups, filters.shape[1], math.prod(counts))
    terms = terms.reshape(*batch, groups * weight.shape[1], math.prod(kernel), math.prod(counts))
    return _biased(_overlaid(terms.mT, along), axes, bias)


def _unfold(
    axes: int,
    input: Array,
    kernel_size: PerAxis,
    dilation: PerAxis = 1,
    padding: PerAxis = 0,
    stride: PerAxis = 1,
) -> Any:
    along = windows.slides(windows.spatial(input, axes), kernel_size, stride, padding, dilation)
    columns = _windows(input, along).mT
    *batch, channels, taps, count = columns.shape
    return columns.reshape(*batch, channels * taps, count)


def _formula(function: Callable[..., Any], axes: int, **facts: Any) -> Formula:
    return Formula(partial(function, axes), partial(function, axes), along=lambda _: -1, **facts)


conv = partial(_formula, _conv, differentiable=("input", "weight", "bias"))
conv_transpose = partial(_formula, _conv_transpose, differentiable=("input", "weight", "bias"))
unfold = partial(_formula, _unfold, differentiable=("input",), exact=True)
