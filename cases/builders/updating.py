"""Forms of index_add and index_put, which update whole slices.

An index repeats only where its values add up: which of several plain writes stays is unspecified.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from opconform.cases.builders.axes import OUT_OF_RANGE, axis_factor, chosen_axis
from opconform.cases.builders.indexing import (
    INDEX_DTYPE,
    INDICES,
    SIGNS,
    counted_back,
    index_features,
    most_repeats,
    places,
)
from opconform.cases.builders.invalid import Spoil, lengthened, misshapen
from opconform.cases.builders.masks import TRUTH, mask_features, mask_of
from opconform.cases.builders.moving import FROM_FIRST, along_axis, axis_length, axis_place, too_large
from opconform.cases.builders.operands import VIEWED
from opconform.cases.builders.scattering import COUNT, COUNTS, OF_TERMS, most_repeated, summands
from opconform.cases.case import Case, Tensor
from opconform.cases.recipe import Draft, Factor, Form, Named
from opconform.reference.axes import Shape
from opconform.reference.dtypes import Array
from opconform.reference.record import members


def _replacing(reason: str, name: str, tensor: Callable[[Case], Tensor]) -> Spoil:
    return lambda case: replace(case, tensors={**case.tensors, name: tensor(case)}, invalid=reason)


def _floating(name: str) -> Spoil:
    return _replacing(
        "a floating-point index", name, lambda case: Tensor.of(case.tensors[name].values, "float32")
    )


def _indices(draft: Draft, arrays: Sequence[Array], lengths: Shape, may_repeat: bool) -> list[Tensor] | None:
    """As views, unless those would name one place too often."""
    dtype, simple = draft["index dtype"], (0,) * may_repeat
    views = [draft.tensor(each, dtype, simple) for each in arrays]
    for tensors in (views, [Tensor.of(each, dtype, simple=simple) for each in arrays]):
        if most_repeated(_flat(tensors, lengths)) <= (most_repeats(draft.dtype) if may_repeat else 1):
            return tensors
    return None


def _flat(indices: Sequence[Tensor], lengths: Shape) -> Array:
    """The places that they name in axes of these lengths, read as one axis."""
    flat = np.zeros((), int)
    for index, length in zip(indices, lengths, strict=False):
        flat = flat * length + index.values % max(length, 1)
    return flat


def _build_index_add(draft: Draft) -> Case | None:
    length, at, axis, alpha = axis_length(draft), axis_place(draft), chosen_axis(draft), draft["alpha"]
    count = COUNTS[draft["count"]](length, draft.dtype) if draft.shape else 1
    shape = tuple(count if i == at else n for i, n in enumerate(draft.shape))
    if too_large(draft, shape) or (count and not length) or (alpha < 0 and draft.dtype == "uint8"):
        return None
    if not (indices := _indices(draft, [places(draft, (count,), length)], (length,), may_repeat=True)):
        return None
    terms = 1 + 2 * most_repeated(indices[0].values)
    x, source = (summands(draft, each, axis, terms) for each in (draft.shape, shape))
    if alpha == 0:  # BLAS then reads nothing, not even a NaN
        source = source.with_values(np.nan_to_num(source.values, posinf=1, neginf=1))
    return draft.case({"x": x, "index": indices[0], "source": source}, axis=axis, alpha=alpha)


INDEX_ADD = Form(
    (
        axis_factor(*FROM_FIRST),
        COUNT,
        INDICES,
        Factor("alpha", (1, 2, -0.75, -1, 0), {}, frozenset({-0.75}), {1: 3, 0: 0.3}, frozenset({0})),
        INDEX_DTYPE,
        VIEWED,
    ),
    _build_index_add,
    edges=("count",),
    named=(Named("0-D inputs give 0-D, and so are their gradients", ()), Named("[1] stays [1]", (1,))),
    invalid=OUT_OF_RANGE
    | {
        "longer index": lengthened("index", "more indices than slices"),
        "shorter index": misshapen(
            "more slices than indices", "index", lambda s: (s[0] - 1,) if s[0] else None
        ),
        "wider source": misshapen("slices of another shape", "source", lambda s: (*s[:-1], s[-1] + 1), 2),
        "matrix index": misshapen("an index of higher rank", "index", lambda shape: (*shape, 2)),
        "floating index": _floating("index"),
    },
    focus=along_axis,
    features=lambda case: {
        **index_features(case.tensors["index"].values),
        "dtype of index": case.tensors["index"].dtype,
    },
    rare=tuple({"count": "more than the axis", "indices": each, "alpha": 2} for each in INDICES.levels[1:3]),
    depth=0.6,
    **OF_TERMS,
)

_MASK, _MIXED, _CROSSED = "a mask", "a mask and indices", "a column and a row"
_INDEX_SHAPES = (
    "up to two",
    "more than the axis",
    "a matrix",
    "0-D",
    _CROSSED,
    _MASK,
    _MIXED,
    *COUNT.levels[1:-1],
)
# From the shape of what the indices pick.
_VALUE_SHAPES: dict[str, Callable[[Shape], Shape]] = {
    "whole": lambda shape: shape,
    "0-D": lambda shape: (),
    "no first axis": lambda shape: shape[1:],
    "one column": lambda shape: (*shape[:-1], 1)[: len(shape)],
    "one row": lambda shape: (1, *shape[1:])[: len(shape)],
}


def _coordinates(draft: Draft, lengths: Shape, may_repeat: bool) -> list[Array] | None:
    level, size = draft["index shape"], math.prod(lengths)
    if not size:
        return [np.zeros(0, int)] * len(lengths) if level == "none" else None
    if level == _CROSSED:
        shapes = [(2, 1), (3,), *[()] * len(lengths)]
        return [_some(draft, shape, n, may_repeat) for shape, n in zip(shapes, lengths, strict=False)]
    shape = {"0-D": (), "a matrix": (2, 3)}.get(level)
    shape = (COUNTS[level](size, draft.dtype),) if shape is None else shape
    return [np.asarray(each) for each in np.unravel_index(_some(draft, shape, size, may_repeat), lengths)]


def _some(draft: Draft, shape: Shape, length: int, may_repeat: bool) -> Array:
    """Indices in this shape, or in a smaller one if there are too few that differ."""
    while not may_repeat and math.prod(shape) > length:
        longest = shape.index(max(shape))
        shape = (*shape[:longest], min(shape[longest] - 1, length), *shape[longest + 1 :])
    return places(draft, (math.prod(shape),), length, may_repeat=may_repeat).reshape(shape)


def _build_index_put(draft: Draft) -> Case | None:
    lengths = draft.shape[: {"one": 1, "two": 2, "three": 3, "all": None}[draft["indexed axes"]]]
    accumulate, terms = draft["accumulate"], 2
    if draft["index shape"] in (_MASK, _MIXED):
        span = 1 if draft["index shape"] == _MIXED else len(lengths)
        indices = [replace(mask_of(draft, lengths[:span]), simple=())]  # the others must fit its count
        picked: Shape = (int(indices[0].values.sum()),)
        if 0 in lengths[span:]:
            return None
        further = (counted_back(draft, places(draft, picked, n), n) for n in lengths[span:])
        indices += [draft.tensor(each, draft["index dtype"], (0,)) for each in further]
    else:
        if (arrays := _coordinates(draft, lengths, accumulate)) is None:
            return None
        arrays = [counted_back(draft, each, length) for each, length in zip(arrays, lengths, strict=True)]
        if not (indices := _indices(draft, arrays, lengths, accumulate) or []):
            return None
        flat = _flat(indices, lengths)
        picked, terms = flat.shape, 1 + most_repeated(flat)
    picked += draft.shape[len(lengths) :]
    if too_large(draft, picked):
        return None
    x = summands(draft, draft.shape, 0, terms)
    values = summands(draft, _VALUE_SHAPES[draft["values shape"]](picked), None, terms)
    listed = {f"indices_{place}": each for place, each in enumerate(indices)}
    return draft.case({"x": x, **listed, "values": values}, accumulate=accumulate)


def _index_put_features(case: Case) -> dict[str, Any]:
    x, indices = case.first.values, [case.tensors[name] for name in members("indices", case.tensors)]
    found = {
        "dtype of indices": indices[0].dtype,
        "index tensors": len(indices),
        "a value that broadcasts": case.tensors["values"].values.shape
        != x[tuple(each.values for each in indices)].shape,
    }
    if indices[0].dtype == "bool":
        return found | mask_features(indices[0].values)
    return found | {
        **index_features(_flat(indices, x.shape)),
        "a negative index": any(bool((each.values < 0).any()) for each in indices),
        "an index that broadcasts": len({each.values.shape for each in indices}) > 1,
    }


def _with_indices(reason: str, shapes: Callable[[int], list[Shape]], min_rank: int = 1) -> Spoil:
    """Zeros in these shapes, given the rank of x, and one value."""

    def spoil(case: Case) -> Case | None:
        rank = case.first.values.ndim
        listed = {f"indices_{n}": Tensor.of(np.zeros(each), "int64") for n, each in enumerate(shapes(rank))}
        tensors = {"x": case.first, **listed, "values": Tensor.of(1, case.dtype)}
        return replace(case, tensors=tensors, invalid=reason) if rank >= min_rank else None

    return spoil


INDEX_PUT = Form(
    (
        Factor("accumulate", (False, True)),
        Factor("indexed axes", ("one", "two", "all", "three"), {"two": 2, "all": 2, "three": 4}),
        Factor("index shape", _INDEX_SHAPES, weights={"none": 0.3}),
        Factor("values shape", tuple(_VALUE_SHAPES), weights={"whole": 3}),
        INDICES,
        SIGNS,
        INDEX_DTYPE,
        TRUTH,
        VIEWED,
    ),
    _build_index_put,
    edges=("accumulate", "index shape"),
    named=(
        Named("a 0-D value gets a 0-D gradient", (2, 3), {"values shape": "0-D"}),
        Named("a 0-D index writes one element of a vector", (3,), {"index shape": "0-D"}),
    ),
    invalid={
        "longer values": lengthened("values", "values that do not broadcast"),
        "too many indices": _with_indices("too many indices", lambda rank: [(1,)] * (rank + 1)),
        "unequal indices": _with_indices("indices that do not broadcast", lambda rank: [(2,), (3,)], 2),
        "floating index": _floating("indices_0"),
        "longer mask": _replacing(
            "a mask of the wrong length",
            "indices_0",
            lambda case: Tensor.of(np.arange(len(case.first.values) + 1) < 2, "bool"),
        ),
    },
    focus=lambda choices, rank: 0,
    min_rank=1,
    features=_index_put_features,
    rare=tuple(
        {"accumulate": True, "index shape": "a matrix", "indices": "repeated", **further}
        for further in ({"signs": "mixed"}, {"indexed axes": "two", "values shape": "0-D"})
    ),
    depth=0.8,
    **OF_TERMS,
)
