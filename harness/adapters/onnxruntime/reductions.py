"""ONNX Runtime's rows for reductions, scans and ordering."""

from collections.abc import Callable
from functools import partial

import numpy as np

from opconform.harness.adapters import rows
from opconform.harness.adapters.framework import Given, Row, Unsupported
from opconform.harness.adapters.onnxruntime.nodes import (
    integers,
    node,
    outputs,
    repeats_an_axis,
    unordered_nan,
)
from opconform.harness.adapters.rows import unless
from opconform.reference.axes import as_tuple
from opconform.reference.dtypes import INTEGERS, Array


def _reduce(operator: str) -> Row:
    def choose(given: Given) -> str:
        if isinstance(given.axis, tuple) and repeats_an_axis(given):
            raise Unsupported("the spec does not forbid a repeated axis")
        axes = [] if given.axis is None else [integers("{axis:list}")]
        none = {"noop_with_empty_axes": 1} if given.axis == () else {}
        return node(operator, "{x}", *axes, keepdims=int(given.keepdims), **none)

    return choose


def _has_axes(given: Given) -> bool:
    rank = given.x.ndim
    axes = () if given.axis is None else as_tuple(given.axis)
    return all(-rank <= each < rank for each in axes) and not repeats_an_axis(given)


def _reduces_nothing(given: Given) -> bool:
    axes = range(given.x.ndim) if given.axis is None else as_tuple(given.axis)
    return _has_axes(given) and any(given.x.shape[each] == 0 for each in axes)


def _within_the_dtype(reduction: Callable[..., Array], row: Row) -> Row:
    """The result has the input's dtype, and the runtime saturates where others wrap."""

    def overflows(given: Given) -> bool:
        if given.input_dtype not in INTEGERS or not _has_axes(given):
            return False
        exact = reduction(given.x, given.axis, np.int64)
        return bool(np.any(exact != exact.astype(given.input_dtype)))

    return unless(overflows, "the spec does not say what an integer that overflows becomes", row)


_of_something = partial(
    unless, _reduces_nothing, "the spec defines the extreme of nothing, which is no error"
)
_of_bools = partial(unless, lambda given: given.input_dtype != "bool", "no operator for the truth of numbers")


def _norm(given: Given) -> str:
    if given.ord not in (1, 2):
        raise Unsupported("no operator for this order")
    return rows.text_of(_reduce(f"ReduceL{given.ord}"), given)


def _search(operator: str) -> Row:
    def choose(given: Given) -> str:
        if given.axis is not None:
            return node(operator, "{x}", axis="{axis}", keepdims=int(given.keepdims))
        if given.keepdims and given.x.ndim != 1:
            raise Unsupported("no way to search several axes and keep them")
        return node(operator, "{x}" if given.x.ndim == 1 else "{x}.ravel()", keepdims=int(given.keepdims))

    return unordered_nan(choose)


_REDUCTIONS: dict[str, Row] = {
    "sum": _within_the_dtype(np.sum, _reduce("ReduceSum")),
    "prod": _within_the_dtype(np.prod, _reduce("ReduceProd")),
    "mean": unless(_reduces_nothing, "the spec leaves the mean of nothing undefined", _reduce("ReduceMean")),
    **dict.fromkeys(("min", "amin"), _of_something(_reduce("ReduceMin"))),
    **dict.fromkeys(("max", "amax"), _of_something(_reduce("ReduceMax"))),
    "all": _of_bools(_reduce("ReduceMin")),
    "any": _of_bools(_reduce("ReduceMax")),
    "logsumexp": _reduce("ReduceLogSumExp"),
    "vector_norm": _norm,
    "argmin": _search("ArgMin"),
    "argmax": _search("ArgMax"),
}

_SCANS: dict[str, Row] = {
    "softmax": node("Softmax", "{x}", axis="{axis}"),
    "log_softmax": node("LogSoftmax", "{x}", axis="{axis}"),
    "cumsum": node("CumSum", "{x}", integers("{axis}")),
    "cumprod": node("CumProd", "{x}", integers("{axis}"), opset=26),
    "logcumsumexp": node("LogCumSumExp", "{x}", axis="{axis}", opset=29),
}


def _top(k: int, largest: bool, **attributes: int) -> str:
    if k == 0:
        raise Unsupported("the spec asks for a positive K")
    return outputs("TopK", "{x}", integers([k]), axis="{axis}", largest=int(largest), **attributes, outputs=2)


def _sort(output: int) -> Row:
    def choose(given: Given) -> str:
        given.read.add("stable")  # ties always go to the lower index
        return f"{_top(given.x.shape[given.axis] if rows.has_axis(given) else 1, given.descending)}[{output}]"

    return unordered_nan(choose)


_NONZERO = node("NonZero", "{x}")
_ORDERING: dict[str, Row] = {
    "sort": _sort(0),
    "argsort": _sort(1),
    "topk": unordered_nan(lambda given: _top(given.k, given.largest, sorted=int(given.sorted))),
    "unique": unordered_nan(f"[y for i, y in enumerate({outputs('Unique', '{x}', outputs=4)}) if i != 1]"),
    "nonzero": unless(
        lambda given: not given.x.ndim, "the spec gives a 0-D input no row of indices", f"list({_NONZERO})"
    ),
    "argwhere": f"{_NONZERO}.T",
}

CALLS = _REDUCTIONS | _SCANS | _ORDERING
