"""Forms of the ops that resample an image. Any recipe's shape is made into an image of the rank needed."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from opconform.cases.builders.invalid import lengthened, misshapen, spoiled
from opconform.cases.builders.moving import given_or_not, marked, moving
from opconform.cases.builders.operands import FINITE, VIEWED
from opconform.cases.case import Case
from opconform.cases.recipe import Draft, Factor, Form, Named
from opconform.reference.axes import Shape
from opconform.reference.dtypes import FORMATS, Array
from opconform.reference.formulas.layers.grids import PADDINGS
from opconform.reference.formulas.layers.resizing import FILTERS, NEAREST, for_each_axis, new_lengths

_PLACES = {"last axis": None, "first axis of space": 2, "channels": 1}  # of the recipe's last length
_ALONG = Factor("along", tuple(_PLACES), weights={"last axis": 2})
_FILLERS = (2, 2, 3, 4)  # for the axes that a small recipe lacks
_MOST_FILLED, _MOST_ELEMENTS = 100, 9000
_NO_PIXELS = misshapen("an image without pixels", "input", lambda shape: (*shape[:-1], 0))
_UNKNOWN_MODE = spoiled("an unknown mode", lambda shape: {"mode": "unknown"})


def _image_shape(draft: Draft, axes: int, growth: float = 1) -> Shape:
    """With so many `axes` of space. Only its batch can be empty. The result is `growth` times as large."""
    *others, length = (max(each, 1) for each in draft.shape)
    spare = len(others) - axes - 1
    if spare > 0:
        others = [math.prod(others[: spare + 1]), *others[spare + 1 :]]
    others = [*(_FILLERS if math.prod(draft.shape) <= _MOST_FILLED else (1,) * 4)[: max(-spare, 0)], *others]
    while math.prod(others) * length * growth > _MOST_ELEMENTS * draft.room:
        if max(others) > 2:
            others[others.index(max(others))] //= 2
        else:
            length = length // 2 | length & 1
    others.insert(_PLACES[draft["along"]] or len(others), length)
    return (0, *others[1:]) if 0 in draft.shape else tuple(others)


def _image_features(case: Case) -> dict[str, Any]:
    _, channels, *lengths = case.first.values.shape
    return {"channels": channels, "an axis of one pixel": 1 in lengths, "equal sides": len(set(lengths)) == 1}


class _Kernel(NamedTuple):
    """The options that together pick a kernel."""

    mode: str
    axes: int
    align_corners: bool | None = None
    antialias: bool = False


_KERNELS = {
    "bilinear": _Kernel("bilinear", 2, False),
    **{
        f"{mode}, {n}-D": _Kernel(mode, n) for mode in ("nearest", "nearest-exact", "area") for n in (2, 1, 3)
    },
    **{mode: _Kernel(mode, axes) for mode, axes in FILTERS.items() if mode != "bilinear"},
    **{f"{mode}, corners aligned": _Kernel(mode, axes, True) for mode, axes in FILTERS.items()},
    **{f"{mode}, antialiased": _Kernel(mode, 2, False, True) for mode in ("bilinear", "bicubic")},
}
# A new length from the old one and the axis, which counts from the last.
_SIZES: dict[str, Callable[[int, int], int]] = {
    "larger": lambda length, axis: length + 2 + axis if length > 1 or not axis else 1,
    "smaller": lambda length, axis: max(2 * length // 3, 1),
    "wider and lower": lambda length, axis: (length + 1) // 2 if axis else 2 * length + 1,
    "as wide": lambda length, axis: length + (axis == 1),
    "as high": lambda length, axis: length if axis else length + 3,
    "one column": lambda length, axis: length + 1 if axis else 1,
    "the same": lambda length, axis: length,
}
# All are exact in float32, so no library has an excuse for another shape.
_SCALES = {
    "twice": 2.0,
    "half": 0.5,
    "1.25 times": 1.25,
    "2.25 times": 2.25,
    "5 times": 5.0,
    "each its own": (3.0, 0.75, 1.5),
}
_RECOMPUTED, _ONE_NUMBER = "1.5 times, recomputed", "3 on every axis"


def _resizing(level: str, lengths: Shape) -> dict[str, Any]:
    options: dict[str, Any] = {"size": None, "scale_factor": None, "recompute_scale_factor": None}
    if level in _SIZES:
        return options | {"size": tuple(_SIZES[level](n, axis) for axis, n in enumerate(lengths[::-1]))[::-1]}
    if level == _ONE_NUMBER:
        return options | {"size": 3}
    if level == _RECOMPUTED:
        return options | {"scale_factor": 1.5, "recompute_scale_factor": True}
    scale = _SCALES[level]
    return options | {"scale_factor": scale[-len(lengths) :] if isinstance(scale, tuple) else scale}


def _build_interpolate(draft: Draft) -> Case | None:
    kernel, level = _KERNELS[draft["kernel"]], draft["resizing"]
    growth = math.prod(for_each_axis(_SCALES.get(level, 1), kernel.axes))
    shape = _image_shape(draft, kernel.axes, max(growth, 1))
    resizing = _resizing(level, shape[2:])
    if 0 in new_lengths(shape[2:], resizing["size"], resizing["scale_factor"]):
        return None
    options = {"mode": kernel.mode, "align_corners": kernel.align_corners, "antialias": kernel.antialias}
    return draft.case({"input": draft.data(shape, -1)}, **resizing, **options)


def _resizing_features(case: Case) -> dict[str, Any]:
    old, size, scale = (
        np.array(case.first.values.shape[2:]),
        case.options["size"],
        case.options["scale_factor"],
    )
    new = np.array(new_lengths(case.first.values.shape[2:], size, scale))
    return {
        **given_or_not(case, "size", "scale_factor"),
        **_image_features(case),
        "an axis grows": bool((new > old).any()),
        "an axis shrinks": bool((new < old).any()),
        "an axis keeps its length": bool((new == old).any()),
        "every axis keeps its length": bool((new == old).all()),
        "an axis shrinks to one pixel": bool(((new == 1) & (old > 1)).any()),
        "an axis doubles its length": bool((new == 2 * old).any()),
        "a result that is one pixel wide": bool(new[-1] == 1),
        "whole ratios of the lengths": not (np.maximum(new, old) % np.minimum(new, old)).any(),
        "a scaled length is rounded down": scale is not None and bool((old * scale % 1).any()),
    }


INTERPOLATE = Form(
    (
        Factor("kernel", tuple(_KERNELS), weights={"bilinear": 2, "nearest, 2-D": 2}),
        Factor(
            "resizing", (*_SIZES, _ONE_NUMBER, *_SCALES, _RECOMPUTED), weights={"the same": 0.3, "twice": 2}
        ),
        _ALONG,
    ),
    _build_interpolate,
    edges=(),
    named=(Named("a result of one pixel keeps its axes", (1, 1, 2, 2), {"resizing": "half"}),),
    invalid={
        "both": spoiled("both size and scale_factor", lambda shape: {"size": 3, "scale_factor": 2.0}),
        "neither": spoiled("neither size nor scale_factor", lambda _: {"size": None, "scale_factor": None}),
        "too many sizes": spoiled("a size with too many lengths", lambda shape: {"size": shape[1:]}),
        "negative size": spoiled("a negative size", lambda shape: {"size": (-2,) * len(shape[2:])}),
        "negative scale": spoiled("a negative scale_factor", lambda _: {"size": None, "scale_factor": -2.0}),
        "other rank": spoiled("a mode for another rank", lambda shape: {"mode": "trilinear"}),
        "unknown mode": _UNKNOWN_MODE,
        "no pixels": _NO_PIXELS,
    },
    min_rank=1,
    takes_images=True,
    specials=FINITE,  # libraries differ in whether a pixel with a weight of 0 is read
    crossed=("kernel", "resizing"),
    rare=(
        *({"kernel": each, "layout": "transposed", "resizing": "wider and lower"} for each in _KERNELS),
        *({"kernel": f"{mode}, 2-D", "resizing": "2.25 times"} for mode in NEAREST),
    ),
    depth=0.4,
    features=_resizing_features,
)

_SAMPLERS = {
    **{mode: _Kernel(mode, 2) for mode in ("bilinear", "nearest", "bicubic")},
    **{f"{mode}, 3-D": _Kernel(mode, 3) for mode in ("bilinear", "nearest")},
}
_GRIDS = {"a few": (2, 3, 4), "dozens": (1, 7, 11), "one": (1, 1, 1), "many": (1, 31, 35), "none": (2, 0, 3)}
_POINTS = ("in and around", "inside", "several widths away", "on centres and edges", "at one spot", "remote")
_MOST_SAMPLES = 4400
_MOST_HALF_POINTS = 2  # for each pixel: libraries add up a pixel's gradient in the dtype itself


def _points(draft: Draft, shape: Shape, lengths: Array) -> Array:
    random, level = draft.random, draft["points"]
    points = random.uniform(-1, 1, shape)
    if level == "on centres and edges":
        steps = np.maximum(lengths - draft["align_corners"], 1)
        special = np.where(random.random(shape) < 0.3, np.sign(points), np.rint(1.3 * points * steps) / steps)
        return np.where(random.random(shape) < 0.8, special, points)
    if level == "at one spot":
        return np.broadcast_to(points[(slice(None), *[slice(1)] * len(lengths))], shape)
    if level == "remote" and draft["padding_mode"] != "reflection":  # past int32, where the dtype gets there
        return np.where(random.random(shape) < 0.4, 40 if draft.dtype == "float16" else 1e10, 1) * points
    return points * {"in and around": 1.7, "inside": 1}.get(level, 7)


def _build_grid_sample(draft: Draft) -> Case | None:
    kernel = _SAMPLERS[draft["kernel"]]
    extent = _GRIDS[draft["grid"]][-kernel.axes :]
    batch, channels, *lengths = shape = _image_shape(draft, kernel.axes)
    count = math.prod(extent)
    if batch * channels * count > _MOST_SAMPLES * draft.room:
        return None
    if FORMATS[draft.dtype].is_half and count > max(24, _MOST_HALF_POINTS * math.prod(lengths)):
        return None
    input = draft.data(shape, -1)
    points = _points(draft, (batch, *extent, kernel.axes), np.array(lengths[::-1]))
    options = {"mode": kernel.mode, **draft.chosen("padding_mode", "align_corners")}
    return draft.case({"input": input, "grid": draft.tensor(points, simple=(0, 0.5, -0.25))}, **options)


def _grid_features(case: Case) -> dict[str, Any]:
    grid = case.tensors["grid"].values
    return {
        **_image_features(case),
        "points": math.prod(grid.shape[1:-1]),
        "a point outside the image": bool((np.abs(grid) > 1).any()),
        "a point at -1 or 1": bool((np.abs(grid) == 1).any()),
    }


GRID_SAMPLE = Form(
    (
        Factor("kernel", tuple(_SAMPLERS), weights={"bilinear": 2}),
        Factor("padding_mode", PADDINGS),
        Factor("align_corners", (False, True)),
        Factor("points", _POINTS, weights={_POINTS[0]: 2}, degenerate=frozenset(_POINTS[3:])),
        Factor("grid", tuple(_GRIDS), weights={"a few": 3, "many": 0.4, "none": 0.3}),
        _ALONG,
        VIEWED,
    ),
    _build_grid_sample,
    edges=(),
    named=(Named("one point keeps its axes", (1, 1, 2, 2), {"grid": "one"}),),
    invalid={
        "other batch": lengthened("grid", "a grid for another batch", 0),
        "more coordinates": lengthened("grid", "points with too many coordinates"),
        "other rank": misshapen("a grid of another rank", "grid", lambda shape: (shape[0], *shape[2:])),
        "unknown mode": _UNKNOWN_MODE,
        "unknown padding": spoiled("an unknown padding_mode", lambda shape: {"padding_mode": "unknown"}),
        "no pixels": _NO_PIXELS,
    },
    min_rank=1,
    takes_images=True,
    specials=FINITE,
    crossed=("kernel", "padding_mode", "align_corners", "points"),
    depth=0.25,
    features=_grid_features,
)


def _build_pixel_shuffle(draft: Draft) -> Case:
    factor = draft["upscale_factor"]
    shape = list(draft.shape)
    if len(shape) < 3:  # every library takes four axes
        shape[:0] = (_FILLERS if math.prod(shape) <= _MOST_FILLED else (1,) * 4)[: 4 - len(shape)]
    while math.prod(shape) * factor**2 > 2 * _MOST_ELEMENTS * draft.room:
        shape[shape.index(max(shape))] //= 2
    shape[-3] *= factor**2
    return draft.case({"input": marked(draft, tuple(shape))}, upscale_factor=factor)


PIXEL_SHUFFLE = moving(
    _build_pixel_shuffle,
    (Factor("upscale_factor", (2, 3, 1, 4)),),
    (Named("one pixel becomes a block", (1, 1, 1, 1)),),
    {
        "uneven channels": lengthened("input", "channels that fill no whole block", -3),
        "two axes": misshapen("an input of two axes", "input", lambda shape: (4, 4)),
        "factor 0": spoiled("an upscale_factor of 0", lambda shape: {"upscale_factor": 0}),
        "negative factor": spoiled("a negative upscale_factor", lambda shape: {"upscale_factor": -2}),
    },
    min_rank=1,
    takes_images=True,
    depth=0.25,
)
