"""Forms of gather and the scatters, whose index has a place along one axis for each element."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from opconform.cases import values
from opconform.cases.builders.axes import OUT_OF_RANGE, axis_factor, chosen_axis, single_axis
from opconform.cases.builders.indexing import INDEX_DTYPE, INDICES, index_features, most_repeats, places
from opconform.cases.builders.invalid import misshapen, spoiled
from opconform.cases.builders.moving import (
    FILL_VALUES,
    FROM_FIRST,
    along_axis,
    axis_length,
    axis_place,
    fill_value,
    marked,
    moving,
    too_large,
)
from opconform.cases.builders.operands import VIEWED
from opconform.cases.case import Case, Tensor
from opconform.cases.recipe import Draft, Factor, Form, Named
from opconform.reference.axes import Axis, Shape
from opconform.reference.dtypes import FORMATS, Array
from opconform.reference.formulas.updating import REDUCTIONS, contributions, extreme_holders

# The length of the index along the axis, given that of x, and the dtype.
COUNTS: dict[str, Callable[[int, str], int]] = {
    "up to two": lambda length, dtype: min(length, 2),
    "one": lambda length, dtype: 1,
    "as many as the axis": lambda length, dtype: length,
    "none": lambda length, dtype: 0,
    "more than the axis": lambda length, dtype: length + most_repeats(dtype) // 2,
}
_ACROSS = Factor("across", ("same", "shorter"), {"shorter": 2}, weights={"same": 3})
_BAD_INDEX = OUT_OF_RANGE | {
    "another axis": misshapen("an index of higher rank", "index", lambda shape: (*shape, 2)),
    "longer across": misshapen("an index longer than x", "index", lambda s: (*s[:-1], s[-1] + 2), 2),
}
_BAD_SOURCE = {"shorter source": misshapen("a source shorter than the index", "src", lambda s: (*s[:-1], 0))}


def _index(draft: Draft, may_repeat: bool) -> Tensor | None:
    length, at = axis_length(draft), axis_place(draft)
    count, shorter = COUNTS[draft["count"]](length, draft.dtype), draft["across"] == "shorter"
    shape = tuple(count if i == at else n - (shorter and n > 1) for i, n in enumerate(draft.shape))
    if too_large(draft, shape) or (count and not length):
        return None
    index = places(draft, shape, length, at)
    tensor = draft.tensor(index, draft["index dtype"], simple=(0,) if may_repeat else ())
    if tensor.layout == "expanded" and at == 0 and count > (most_repeats(draft.dtype) if may_repeat else 1):
        return Tensor.of(index, tensor.dtype, simple=tensor.simple)  # the view would repeat one index
    return tensor


def _features(case: Case) -> dict[str, Any]:
    shape, index, axis = case.first.values.shape, case.tensors["index"], case.options["axis"]
    across = [index.values.shape[i] < shape[i] for i in range(len(shape)) if i != axis % len(shape)]
    return {
        **index_features(index.values, axis),
        "dtype of index": index.dtype,
        "an index shorter than x across the axis": any(across),
    }


def _build_gather(draft: Draft) -> Case | None:
    x, index = marked(draft, draft.shape), _index(draft, may_repeat=True)
    return None if index is None else draft.case({"x": x, "index": index}, axis=chosen_axis(draft))


def _build_scatter(draft: Draft) -> Case | None:
    """Which value stays at a repeated index is unspecified, so none is repeated."""
    x, index = marked(draft, draft.shape), _index(draft, may_repeat=False)
    if index is None:
        return None
    tensors, axis = {"x": x, "index": index}, chosen_axis(draft)
    if draft["src"] in FILL_VALUES:
        return draft.case(tensors, axis=axis, src=fill_value(draft["src"], draft.dtype))
    return draft.case(tensors | {"src": marked(draft, index.values.shape, math.prod(draft.shape))}, axis=axis)


def _build_scatter_add(draft: Draft) -> Case | None:
    axis = chosen_axis(draft)
    x, index = draft.data(draft.shape, axis, values.PAIRS), _index(draft, may_repeat=True)
    if index is None:
        return None
    src = draft.data(index.values.shape, axis, values.PAIRS)
    return draft.case({"x": x, "index": index, "src": src}, axis=axis)


def most_repeated(places: Array) -> int:
    return int(np.bincount(places.ravel()).max(initial=0))


def _clipped(tensor: Tensor, highest: int) -> Tensor:
    """Integers within an odd bound, which no detour through a float would keep."""
    bound, limits = (highest - 1) | 1, np.iinfo(tensor.dtype)
    return tensor.with_values(tensor.values.clip(max(-bound, limits.min), min(bound, limits.max)))


def summands(draft: Draft, shape: Shape, axis: Axis, terms: int) -> Tensor:
    """A sum of so many stays within int64, where overflow is undefined."""
    tensor = draft.data(shape, axis)
    return _clipped(tensor, 2**62 // terms) if draft.dtype == "int64" else tensor


def _factors(draft: Draft, shape: Shape, axis: Axis, terms: int) -> Tensor:
    """No product of so many leaves the dtype's range, so that their order cannot matter."""
    if draft.dtype not in FORMATS:
        return _clipped(draft.data(shape, axis), 2 ** (62 // terms))
    reach = math.log(min(FORMATS[draft.dtype].largest, 1e30) / 32) / terms

    def drawn_in(array: Array, length: int) -> Array:
        return np.asarray(np.sign(array) * np.exp(reach * np.tanh(np.log(np.abs(array)) / reach)))

    return draft.data(shape, axis, values.Domain((1, -1, 0, 2), drawn_in))


def _build_scatter_reduce(draft: Draft) -> Case | None:
    axis, reduce, index = single_axis(draft), draft["reduce"], _index(draft, may_repeat=True)
    if index is None:
        return None
    terms = 1 + most_repeated(contributions(np.empty(draft.shape), axis, index.values, True)[0])
    draw = _factors if reduce == "prod" else summands
    x, src = (draw(draft, shape, axis, terms) for shape in (draft.shape, index.values.shape))
    if reduce == "mean" and draft.dtype not in FORMATS:  # libraries keep the sum and the count in the dtype
        if not (highest := np.iinfo(draft.dtype).max // terms):
            return None
        x, src = _clipped(x, highest), _clipped(src, highest)
    tensors = {"x": x, "index": index, "src": src}
    return draft.case(tensors, axis=axis, reduce=reduce, include_self=draft["include_self"])


def _reduce_features(case: Case) -> dict[str, Any]:
    given, found = case.arguments, _features(case)
    places, is_untouched = contributions(given["x"], given["axis"], given["index"], False)
    found["a place that no index names"] = bool(is_untouched.any())
    if given["reduce"] in ("amax", "amin"):
        held = np.concatenate([*extreme_holders(given).values()])
        found["a tie for an extreme"] = most_repeated(held[held >= 0]) > 1
    found["a value of src equal to x at its place"] = bool(
        (given["x"].ravel()[places] == given["src"].ravel()).any()
    )
    return found


def _form(build: Callable[[Draft], Case | None], *factors: Factor, **further: Any) -> Form:
    usual: dict[str, Any] = {
        "named": (Named("0-D inputs give 0-D, and so are their gradients", ()), Named("[1] stays [1]", (1,))),
        "invalid": _BAD_INDEX,
        "edges": ("count", "across"),
        "focus": along_axis,
        "features": _features,
        "depth": 0.6,
    }
    return moving(
        build, (axis_factor(*FROM_FIRST), *factors, _ACROSS, INDEX_DTYPE, VIEWED), **usual | further
    )


COUNT = Factor("count", tuple(COUNTS), weights={"none": 0.3})
OF_TERMS: dict[str, Any] = {
    "kinds": ("plain", "positive", "saturated", "large", "tiny"),
    "specials": ("none", "a zero", "nan last", "+inf"),
}

GATHER = _form(_build_gather, COUNT, INDICES)
SCATTER = _form(
    _build_scatter,
    Factor("count", COUNT.levels[:-1], weights=COUNT.weights),
    Factor("indices", ("descending", "shuffled")),
    Factor("src", ("a tensor", "whole", "every digit"), weights={"a tensor": 4}),
    invalid=_BAD_INDEX | _BAD_SOURCE,
)
SCATTER_ADD = _form(
    _build_scatter_add,
    COUNT,
    INDICES,
    invalid=_BAD_INDEX | _BAD_SOURCE,
    **OF_TERMS,
)

_CROWDED = {"count": "as many as the axis", "indices": "some twice"}
# Few groups, with what each reduction finds hard: a wrong neutral element, zeros, ties and NaN.
_HARD = {
    "sum": [{"special": "nan last"}],
    "prod": [{"special": "two zeros"}, {"special": "zeros before the last"}, {"values": "ties"}],
    "mean": [{"values": "negative"}],
    "amax": [{"values": "negative"}, {"values": "ties"}, {"special": "nan last"}],
    "amin": [{"values": "positive"}, {"values": "ties"}, {"special": "nan last"}],
}
SCATTER_REDUCE = Form(
    (
        axis_factor(*FROM_FIRST),
        Factor("reduce", REDUCTIONS),
        Factor("include_self", (True, False)),
        COUNT,
        INDICES,
        _ACROSS,
        INDEX_DTYPE,
        VIEWED,
    ),
    _build_scatter_reduce,
    edges=("reduce", "include_self"),
    named=SCATTER_ADD.named,
    invalid={
        **SCATTER_ADD.invalid,
        "unknown reduction": spoiled("an unknown reduction", lambda shape: {"reduce": "median"}),
    },
    focus=along_axis,
    kinds=("plain", "positive", "negative", "ties", "constant", "saturated", "large", "tiny"),
    specials=(
        "none",
        "a zero",
        "two zeros",
        "zeros before the last",
        "nan first",
        "nan last",
        "all -inf",
        "+inf",
    ),
    rare=tuple(
        {**_CROWDED, "reduce": reduce, "include_self": include_self, **numbers}
        for reduce, hard in _HARD.items()
        for numbers in hard
        for include_self in (True, False)
    ),
    features=_reduce_features,
    depth=0.8,
)
