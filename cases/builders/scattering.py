"""Forms of gather and the scatters, whose index has a place along one axis for each element."""

import math
from collections.abc import Callable
from typing import Any

from opconform.cases import values
from opconform.cases.builders.axes import OUT_OF_RANGE, axis_factor, chosen_axis
from opconform.cases.builders.indexing import INDEX_DTYPE, INDICES, index_features, most_repeats, places
from opconform.cases.builders.invalid import misshapen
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

# The length of the index along the axis, given that of x, and the dtype.
_COUNTS: dict[str, Callable[[int, str], int]] = {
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
    count, shorter = _COUNTS[draft["count"]](length, draft.dtype), draft["across"] == "shorter"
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


_COUNT = Factor("count", tuple(_COUNTS), weights={"none": 0.3})

GATHER = _form(_build_gather, _COUNT, INDICES)
SCATTER = _form(
    _build_scatter,
    Factor("count", _COUNT.levels[:-1], weights=_COUNT.weights),
    Factor("indices", ("descending", "shuffled")),
    Factor("src", ("a tensor", "whole", "every digit"), weights={"a tensor": 4}),
    invalid=_BAD_INDEX | _BAD_SOURCE,
)
SCATTER_ADD = _form(
    _build_scatter_add,
    _COUNT,
    INDICES,
    invalid=_BAD_INDEX | _BAD_SOURCE,
    kinds=("plain", "positive", "saturated", "large", "tiny"),
    specials=("none", "a zero", "nan last", "+inf"),
)
