"""Formulas for the poolings. Each takes the number of spatial axes first."""

import functools
import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from opconform.reference.comparison import Grade, Miss, compare, last_place, symptom_of
from opconform.reference.dtypes import Array, FloatFormat
from opconform.reference.formula import Formula
from opconform.reference.formulas import windows
from opconform.reference.formulas.parts import require
from opconform.reference.formulas.windows import PerAxis, Slide
from opconform.reference.record import Arguments

_OF_WINDOWS = ("input", "kernel_size", "stride", "padding", "dilation", "ceil_mode")


def _slides(
    axes: int,
    input: Any,
    kernel_size: PerAxis,
    stride: PerAxis | None,
    padding: PerAxis,
    dilation: PerAxis | None,
    ceil_mode: bool,
) -> list[Slide]:
    stride, dilation = kernel_size if stride is None else stride, 1 if dilation is None else dilation
    along = windows.slides(windows.spatial(input, axes), kernel_size, stride, padding, dilation, ceil_mode)
    require(all(2 * each.padding <= each.kernel for each in along), "a padding of half the kernel at most")
    return along


def slides_of(axes: int, arguments: Arguments) -> list[Slide]:
    """Of a call of max_pool or avg_pool."""
    return _slides(axes, *(arguments.get(name) for name in _OF_WINDOWS))  # type: ignore[arg-type]


def _shaped(result: Any, along: list[Slide]) -> Any:
    return result.reshape(*result.shape[:-1], *windows.counts(along))


def _holders(input: Array, along: list[Slide]) -> tuple[Array, Array]:
    """By window and tap: the position in its channel, and whether the maximum is there. NaN is above all."""
    taps, lengths = windows.slid(input, along, -np.inf), input.shape[-len(along) :]
    places = np.broadcast_to(windows.slid_places(lengths, along), taps.shape)
    return places, ((taps == taps.max(-1, keepdims=True)) | np.isnan(taps)) & (places < math.prod(lengths))


def _max_pool(
    axes: int,
    input: Array,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    dilation: PerAxis = 1,
    ceil_mode: bool = False,
    return_indices: bool = False,
    *,
    output: str = "values",
) -> Any:
    along = _slides(axes, input, kernel_size, stride, padding, dilation, ceil_mode)
    if output == "values":
        return _shaped(windows.slid(input, along, -np.inf).max(-1), along)
    places, holds = _holders(input, along)
    return _shaped(np.take_along_axis(places, holds.argmax(-1, keepdims=True), -1)[..., 0], along)


def _torch_max_pool(axes: int, input: Any, output: str = "values", **options: Any) -> Any:
    along = slides_of(axes, {"input": input, **options})
    places = windows.table_of(along)
    taps = windows.looked_up(input, axes, places, -math.inf)
    if output == "values":
        return _shaped(taps.amax(-1), along)
    is_lower = (taps != taps.amax(-1, keepdim=True)) & ~taps.isnan()
    return _shaped(places.masked_fill(is_lower, math.prod(input.shape[-axes:])).amin(-1), along)


def _are_indices(axes: int, arguments: Arguments, observed: Array) -> bool:
    """Of tied maxima, any will do."""
    if arguments.get("output") != "indices":
        return False
    places, holds = _holders(arguments["input"], slides_of(axes, arguments))
    return bool((holds & (places == observed.reshape(*holds.shape[:-1], 1))).any(-1).all())


def _check_ties(
    axes: int, arguments: Arguments, cotangent: Array, observed: Array, precision: FloatFormat
) -> Grade | None:
    """A window may share its cotangent among its maxima in any way, but it hands out just the whole."""
    x = arguments["input"]
    places, holds = _holders(x, slides_of(axes, arguments))
    holders = holds.sum(-1, keepdims=True)
    if not (holders > 1).any():
        return None
    size = math.prod(x.shape[-axes:])
    places = (places + np.arange(0, x.size, size).reshape(*x.shape[:-axes], 1, 1))[holds]

    def by_element(terms: Any) -> Array:
        return np.bincount(places, np.broadcast_to(terms, holds.shape)[holds], x.size)

    weight = cotangent.reshape(holders.shape)
    terms, reach = by_element(1), by_element(np.abs(weight))
    slack = by_element((holders > 1) * np.abs(weight) / 2)
    rounding = last_place(reach, precision) + terms * precision.accumulator_eps * reach
    middle = by_element(np.where(holders > 1, weight / 2, weight))
    grade = compare("input", observed, middle, slack + rounding, precision, None)
    # What a window gives stays among the equal elements of its channel.
    ranks = np.unique(x.ravel(), return_inverse=True)[1]
    kinds = np.unique(np.arange(x.size) // size * x.size + ranks, return_inverse=True)[1]
    got, wanted = np.bincount(kinds, observed), np.bincount(kinds, by_element(weight / holders))
    moved = by_element(np.abs(weight) / holders)
    drift = (terms + np.bincount(kinds)[kinds] * 2.0**-52 / precision.accumulator_eps) * moved
    bound = np.bincount(kinds, 2 * last_place(moved, precision) + precision.accumulator_eps * drift)
    wrong = np.flatnonzero(~(np.abs(got - wanted) <= bound))
    if grade.miss or not wrong.size:
        return grade
    kind = wrong[0]
    elements = (("input", tuple(np.flatnonzero(kinds == kind).tolist())),)
    numbers = float(wanted[kind]), float(got[kind]), float(bound[kind])
    return Grade("fail", Miss(symptom_of(numbers[1], numbers[0]), elements, *numbers))


def _avg_pool(
    axes: int,
    input: Array,
    kernel_size: PerAxis,
    stride: PerAxis | None = None,
    padding: PerAxis = 0,
    ceil_mode: bool = False,
    count_include_pad: bool = True,
    divisor_override: int | None = None,
) -> Any:
    """What a window overhangs beyond the padding is never counted."""
    along = _slides(axes, input, kernel_size, stride, padding, 1, ceil_mode)
    require(divisor_override != 0, "a divisor other than 0")
    padded = [each._replace(length=each.length + 2 * each.padding, padding=0) for each in along]
    counted = padded if count_include_pad else along
    divisor = divisor_override or windows.slid(np.ones([each.length for each in counted]), counted).sum(-1)
    return _shaped(windows.slid(input, along).sum(-1) / divisor, along)


def _torch_avg_pool(
    axes: int, input: Any, count_include_pad: bool, divisor_override: int | None = None, **options: Any
) -> Any:
    along = slides_of(axes, {"input": input, **options})
    margins = [each.padding * count_include_pad for each in along]
    counts = [((s.taps >= -m) & (s.taps < s.length + m)).sum(1) for s, m in zip(along, margins, strict=True)]
    divisor = divisor_override or input.new_tensor(functools.reduce(np.multiply.outer, counts).ravel())
    return _shaped(windows.looked_up(input, axes, windows.table_of(along)).sum(-1) / divisor, along)


def _bins(axes: int, input: Any, output_size: Any) -> list[tuple[Array, Array]]:
    """For each axis, where the windows start and end. Each takes in every element that its share touches."""
    bins = []
    for length, size in zip(
        windows.spatial(input, axes), windows.per_axis(output_size, axes, 1), strict=True
    ):
        edges = np.arange((size or length) + 1) * length
        bins.append((edges[:-1] // (size or length), -(-edges[1:] // (size or length))))
    return bins


def _adaptive_avg_pool(axes: int, input: Array, output_size: int | tuple[int | None, ...]) -> Any:
    result = input
    for starts, ends in _bins(axes, input, output_size):  # each axis in turn goes last
        rows = np.moveaxis(result, -axes, -1)
        rows = np.concatenate([rows, rows[..., :1]], -1)  # reduceat takes no index at the very end
        result = np.add.reduceat(rows, np.stack([starts, ends], 1).ravel(), -1)[..., ::2] / (ends - starts)
    return result


def _torch_adaptive_avg_pool(axes: int, input: Any, output_size: Any) -> Any:
    bins, taps = _bins(axes, input, output_size), []
    for starts, ends in bins:
        places = starts[:, None] + np.arange((ends - starts).max())
        taps.append(np.where(places < ends[:, None], places, -1))
    counts = functools.reduce(np.multiply.outer, [ends - starts for starts, ends in bins])
    totals = windows.looked_up(input, axes, windows.table(input.shape[-axes:], taps)).sum(-1)
    return totals.unflatten(-1, counts.shape) / input.new_tensor(counts)


def _formula(numpy: Callable[..., Any], torch: Callable[..., Any], axes: int, **facts: Any) -> Formula:
    both = partial(numpy, axes), partial(torch, axes)
    return Formula(*both, differentiable=("input",), along=lambda _: -1, **facts)


def max_pool(axes: int) -> Formula:
    return _formula(
        _max_pool,
        _torch_max_pool,
        axes,
        outputs=lambda _: ("values", "indices"),
        several_if="return_indices",
        result_dtype=lambda dtype, given: "int64" if given.get("output") == "indices" else dtype,
        exact=True,
        exact_inputs=True,
        also_right=partial(_are_indices, axes),
        at_ties=partial(_check_ties, axes),
    )


def avg_pool(axes: int) -> Formula:
    """With one axis there is no divisor_override."""
    return _formula(
        _avg_pool if axes > 1 else partial(_avg_pool, divisor_override=None), _torch_avg_pool, axes
    )


adaptive_avg_pool = partial(_formula, _adaptive_avg_pool, _torch_adaptive_avg_pool)
