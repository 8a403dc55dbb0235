"""Forms of the ops that read by an integer, a slice or a tensor of indices.

No index is out of range: some libraries raise, some clamp and some do not check, each by design.
"""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from opconform.cases.builders.axes import OUT_OF_RANGE, SINGLE, axis_factor, chosen_axis
from opconform.cases.builders.invalid import spoiled
from opconform.cases.builders.masks import TRUTH, mask_features, mask_of
from opconform.cases.builders.moving import (
    FROM_FIRST,
    along_axis,
    axis_length,
    axis_place,
    given_or_not,
    marked,
    moving,
    of_one_input,
    too_large,
)
from opconform.cases.builders.operands import VIEWED
from opconform.cases.case import Case, Tensor
from opconform.cases.recipe import Draft, Factor, Named
from opconform.reference.axes import Shape
from opconform.reference.dtypes import FORMATS, Array

INDEX_DTYPE = Factor("index dtype", ("int64", "int32"), weights={"int64": 2})
_TOO_MANY = "too many indices"

_PLACES: dict[str, Callable[[int], int]] = {
    "first": lambda length: 0,
    "-1": lambda length: -1,
    "last": lambda length: length - 1,
    "middle": lambda length: length // 2,
    "first, negative": lambda length: -length,
}


def _getitem(draft: Draft) -> dict[str, Any] | None:
    lengths = draft.shape[max(axis_place(draft), 0) :]
    lengths = lengths[: {"an integer": 1, "a tuple of one": 1, "two": 2, "all": None, "()": 0}[draft["key"]]]
    if 0 in lengths:
        return None
    # Each axis takes the next kind of place, so that exchanged indices show.
    kinds = list(_PLACES.values())
    first = list(_PLACES).index(draft["place"])
    index = tuple(kinds[(first + n) % len(kinds)](length) for n, length in enumerate(lengths))
    return {
        "index": index[0] if index and draft["key"] == "an integer" else index,
        "axis": chosen_axis(draft),
    }


def _getitem_features(case: Case) -> dict[str, Any]:
    index = np.array(case.options["index"], int)
    return {
        **given_or_not(case, "index"),
        "a negative index": bool((index < 0).any()),
        "highest index": int(index.max(initial=0)),
    }


GETITEM = moving(
    of_one_input(_getitem),
    (
        axis_factor(*FROM_FIRST),
        Factor("key", ("an integer", "all", "two", "a tuple of one", "()"), weights={"()": 0.3}),
        Factor("place", tuple(_PLACES)),
    ),
    (
        Named("x[i] of a vector gives 0-D", (3,)),
        Named("x[-1] of a vector gives 0-D", (3,), {"place": "-1"}),
        Named("x[i, j] of a matrix gives 0-D", (2, 3), {"key": "all"}),
        Named("x[i] of a column gives [1]", (3, 1)),
        Named("x[()] of a 0-D input stays 0-D", ()),
    ),
    {"too many indices": spoiled(_TOO_MANY, lambda s: {"index": (0,) * (len(s) + 1) if s else 0})},
    edges=("key", "place"),
    focus=along_axis,
    features=_getitem_features,
)

_BOUNDS: dict[str, Callable[[int], int | None]] = {
    "none": lambda length: None,
    "1": lambda length: 1,
    "0": lambda length: 0,
    "-1": lambda length: -1,
    "middle": lambda length: length // 2,
    "the length": lambda length: length,
    "past the end": lambda length: length + 2,
    "before the start": lambda length: -length - 2,
}


def _slice(draft: Draft) -> dict[str, Any]:
    bounds = {name: _BOUNDS[draft[name]](axis_length(draft)) for name in ("start", "stop")}
    return {**bounds, "step": draft["step"], "axis": chosen_axis(draft)}


def _slice_features(case: Case) -> dict[str, Any]:
    given = case.options
    length = case.first.values.shape[given["axis"]]
    bounds = [given[name] for name in ("start", "stop") if given[name] is not None]
    return {
        **given_or_not(case, "start", "stop"),
        "a negative step": given["step"] < 0,
        "a negative bound": any(bound < 0 for bound in bounds),
        "a bound outside the axis": any(not -length <= bound < length for bound in bounds),
        "an empty slice": not range(length)[given["start"] : given["stop"] : given["step"]],
    }


GETITEM_SLICE = moving(
    of_one_input(_slice),
    (
        axis_factor(*FROM_FIRST),
        *(Factor(name, tuple(_BOUNDS), weights={"none": 3}) for name in ("start", "stop")),
        Factor("step", (1, 2, -1, 3, -2), weights={1: 2}),
    ),
    (Named("a slice of one element gives [1]", (3,), {"stop": "1"}),),
    {"step 0": spoiled("a step of 0", lambda shape: {"step": 0})},
    edges=("step",),
    focus=along_axis,
    min_rank=1,
    features=_slice_features,
    depth=0.6,
)


def most_repeats(dtype: str) -> int:
    """Libraries add up what a repeated index gets in the dtype itself, as atomic adds do, halves too."""
    return 6 if dtype in FORMATS and FORMATS[dtype].is_half else 260


def places(draft: Draft, shape: Shape, length: int, axis: int = -1, may_repeat: bool = True) -> Array:
    """Indices below `length`, in rows along `axis`. None is in a row more often than `most_repeats`."""
    rows = np.moveaxis(np.empty(shape or (1,), int), axis, -1)
    count, kind, random = rows.shape[-1], draft["indices"], draft.random
    kind = kind if may_repeat else {"repeated": "descending", "some twice": "shuffled"}.get(kind, kind)
    if rows.size:
        steps = np.arange(count) // (most_repeats(draft.dtype) if kind == "repeated" else 1)
        # Each row ends up with its own indices, and the first has the highest that there is.
        starts = np.arange(rows.size // count).reshape(*rows.shape[:-1], 1)
        rows[...] = (length - 1 - steps - starts) % length
        if kind == "shuffled":
            rows[...] = random.permutation(length)[random.permuted(rows, axis=-1)]
        elif kind == "some twice":
            rows[..., 1::2] = random.permuted(rows[..., : count - 1 : 2], axis=-1)
    return np.moveaxis(rows, -1, axis).reshape(shape)


def index_features(index: Array, axis: int | None = None) -> dict[str, Any]:
    ordered = np.sort(index.ravel() if axis is None or not index.ndim else np.moveaxis(index, axis, -1))
    return {
        "a negative index": bool((index < 0).any()),
        "a repeated index": bool((ordered[..., 1:] == ordered[..., :-1]).any()),
        "indices": index.size,
        "highest index": int(index.max(initial=0)),
    }


INDICES = Factor("indices", ("descending", "repeated", "some twice", "shuffled"))
SIGNS = Factor("signs", ("positive", "negative", "mixed"), weights={"positive": 3})
_INDEX_SHAPES: dict[str, Callable[[int, str], Shape]] = {
    "two": lambda length, dtype: (2,),
    "0-D": lambda length, dtype: (),
    "one": lambda length, dtype: (1,),
    "as many as the axis": lambda length, dtype: (length,),
    "more than the axis": lambda length, dtype: (length + most_repeats(dtype) // 2,),
    "a matrix": lambda length, dtype: (2, 3),
    "empty": lambda length, dtype: (0,),
}


def counted_back(draft: Draft, index: Array, length: int) -> Array:
    """The same places, with as many of them counted from the end as the case wants."""
    flat = index.flatten()
    flat[{"positive": slice(0), "negative": slice(None), "mixed": slice(0, None, 2)}[draft["signs"]]] -= (
        length
    )
    return flat.reshape(index.shape)


def _indices(draft: Draft) -> Tensor | None:
    length = axis_length(draft)
    shape = _INDEX_SHAPES[draft["index shape"]](length, draft.dtype)
    at = axis_place(draft)
    others = () if draft["axis"] == "none" else draft.shape[:at] + draft.shape[at + 1 :]
    if too_large(draft, others + shape) or (length == 0 and 0 not in shape):
        return None
    index = counted_back(draft, places(draft, (math.prod(shape),), length), length)
    tensor = draft.tensor(index.reshape(shape), draft["index dtype"], simple=(0,))
    crowded = tensor.layout == "expanded" and index.size > most_repeats(draft.dtype)
    return Tensor.of(index.reshape(shape), tensor.dtype, simple=tensor.simple) if crowded else tensor


def _picked_features(case: Case) -> dict[str, Any]:
    x, (name, index), axis = case.first.values, list(case.tensors.items())[1], case.options["axis"]
    if index.dtype == "bool":
        return {f"dtype of {name}": "bool", **mask_features(index.values)}
    from_the_front = index.values % max(x.size if axis is None else x.shape[axis], 1)
    negative = {"a negative index": bool((index.values < 0).any())}
    return {f"dtype of {name}": index.dtype, **index_features(from_the_front), **negative}


def _build_take(draft: Draft) -> Case | None:
    if not draft.shape and draft["axis"] != "none":
        return None  # torch keeps such an input 0-D, and NumPy reads it as a vector
    x, indices = marked(draft, draft.shape), _indices(draft)
    return None if indices is None else draft.case({"x": x, "indices": indices}, axis=chosen_axis(draft))


TAKE = moving(
    _build_take,
    (
        axis_factor("none", *SINGLE),
        Factor("index shape", tuple(_INDEX_SHAPES)),
        INDICES,
        SIGNS,
        INDEX_DTYPE,
        VIEWED,
    ),
    (
        Named("a 0-D index into a vector gives 0-D", (3,), {"axis": "0", "index shape": "0-D"}),
        Named("an index of shape [1] gives [1]", (3,), {"axis": "0", "index shape": "one"}),
        Named("a 0-D input and a 0-D index give 0-D", (), {"index shape": "0-D"}),
    ),
    OUT_OF_RANGE,
    edges=("index shape",),
    focus=along_axis,
    features=_picked_features,
    depth=0.6,
)

_MASK_RANKS = {"a mask": 1, "a 0-D mask": 0, "a mask of the other axes": 6}


def _build_getitem_tensor(draft: Draft) -> Case | None:
    x, level = marked(draft, draft.shape), draft["index shape"]
    if level in _MASK_RANKS:
        shape = draft.shape[max(axis_place(draft), 0) :][: _MASK_RANKS[level]]
        index = None if not shape and too_large(draft, (1, *draft.shape)) else mask_of(draft, shape)
    else:
        index = _indices(draft)
    if index is None:
        return None
    case = draft.case({"x": x, "index": index}, axis=chosen_axis(draft))
    return case if draft.shape or index.dtype == "bool" else replace(case, invalid=_TOO_MANY)


def _indexed_by(reason: str, index: Callable[[Shape], Tensor]) -> Callable[[Case], Case | None]:
    def spoil(case: Case) -> Case | None:
        tensors = {"x": case.first, "index": index(case.first.values.shape)} if not case.invalid else None
        return None if tensors is None else replace(case, tensors=tensors, invalid=reason)

    return spoil


GETITEM_TENSOR = moving(
    _build_getitem_tensor,
    (
        axis_factor(*FROM_FIRST),
        Factor(
            "index shape", tuple(dict.fromkeys(("0-D", *_INDEX_SHAPES, *_MASK_RANKS))), weights={"0-D": 3}
        ),
        INDICES,
        SIGNS,
        INDEX_DTYPE,
        TRUTH,
        VIEWED,
    ),
    (
        Named("a 0-D index into a vector gives 0-D", (3,)),
        Named("a 0-D index into a matrix gives a row", (2, 3)),
        Named("an index of shape [1] keeps the axis", (3,), {"index shape": "one"}),
        Named("a true 0-D mask on a 0-D input gives [1]", (), {"index shape": "a 0-D mask", "true": "all"}),
    ),
    {
        "floating index": _indexed_by("a floating-point index", lambda shape: Tensor.of([0], "float32")),
        "longer mask": _indexed_by(
            "a mask of the wrong length", lambda s: Tensor.of(np.ones(s[0] + 1), "bool")
        ),
    },
    edges=("index shape",),
    focus=along_axis,
    features=_picked_features,
    depth=0.6,
)
