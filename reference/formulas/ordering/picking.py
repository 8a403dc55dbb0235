"""Formulas for the ops that pick elements of each row by their order. NaN sorts above every number."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from opconform.reference.axes import as_rows, reduced_axes
from opconform.reference.dtypes import Array
from opconform.reference.formula import Formula
from opconform.reference.lazy import torch
from opconform.reference.record import Arguments
from opconform.reference.ties import check_running_extreme, check_unsorted_top

PAIR = ("values", "indices")


def _pick(
    x: Any,
    axis: int,
    locate: Callable[[Any], Any],
    output: str,
    keepdims: bool = True,
    as_vector: bool = False,
) -> Any:
    """Of an array or a tensor. `locate` gives positions along the last axis."""
    reduced_axes(axis, x.ndim)
    rows = (x if x.ndim else x[None]).swapaxes(axis, -1)
    picked = locate(rows)
    if output == "values":
        picked = (
            np.take_along_axis(rows, picked, -1) if isinstance(x, np.ndarray) else rows.gather(-1, picked)
        )
    picked = picked.swapaxes(axis, -1)
    return picked if as_vector or (keepdims and x.ndim) else picked.squeeze(axis)


def _order(rows: Any, descending: bool = False, nan_last: bool = False) -> Any:
    """Stable in either direction."""
    if nan_last:
        return _order(-rows)
    if not isinstance(rows, np.ndarray):
        return rows.sort(dim=-1, descending=descending, stable=True).indices
    if descending:
        return rows.shape[-1] - 1 - np.argsort(rows[..., ::-1], stable=True)[..., ::-1]
    return np.argsort(rows, stable=True)


def _sorting(output: str) -> Callable[..., Any]:
    def sort(
        x: Any,
        axis: int = -1,
        descending: bool = False,
        stable: bool = True,
        *,
        nan_last: bool = False,
        as_vector: bool = False,
    ) -> Any:
        return _pick(x, axis, lambda rows: _order(rows, descending, nan_last), output, as_vector=as_vector)

    return sort


def _ranks(rows: Any, start: int, stop: int, descending: bool = False) -> Any:
    if not 0 <= start <= stop <= rows.shape[-1]:
        raise ValueError(f"k={stop} does not fit a length of {rows.shape[-1]}")
    return _order(rows, descending)[..., start:stop]


def _topk(
    x: Any, k: int, axis: int = -1, largest: bool = True, sorted: bool = True, *, output: str = "values"
) -> Any:
    return _pick(x, axis, lambda rows: _ranks(rows, 0, k, largest), output)


def _kthvalue(x: Any, k: int, axis: int = -1, keepdims: bool = False, *, output: str = "values") -> Any:
    return _pick(x, axis, lambda rows: _ranks(rows, k - 1, k), output, keepdims)


def _repeats(ordered: Array) -> Array:
    """Along the last axis, how many equal elements come right before each."""
    positions = np.arange(ordered.shape[-1])
    starts = np.where(ordered != np.roll(ordered, 1, -1), positions, 0)
    return np.asarray(positions - np.maximum.accumulate(starts, -1))


def has_several_modes(x: Array, axis: int) -> bool:
    seen = _repeats(np.sort(as_rows(x, axis)))
    return bool(np.any(np.sum(seen == seen.max(1, keepdims=True, initial=0), 1) > 1))


def _mode(
    x: Array, axis: int = -1, keepdims: bool = False, *, output: str = "values", largest: bool = False
) -> Any:
    def locate(rows: Array) -> Any:
        order = _order(rows, descending=largest)
        seen = _repeats(np.take_along_axis(rows, order, -1))
        return np.take_along_axis(order, np.argmax(seen, -1, keepdims=True), -1)

    return _pick(x, axis, locate, output, keepdims)


def _torch_mode(x: Any, axis: int, keepdims: bool, output: str, largest: bool = False) -> Any:
    def locate(rows: Any) -> Any:
        keys = rows.detach() if rows.is_floating_point() else rows.long()
        keys = -keys if largest else keys
        matches = keys == keys.mode(-1, keepdim=True).values
        return matches.cumsum(-1).argmax(-1, keepdim=True)  # the last of them

    return _pick(x, axis, locate, output, keepdims)


def _are_indices_of(numpy: Callable[..., Any], running: bool = False) -> Callable[[Arguments, Array], bool]:
    """Indices are right if they pick the right values: none twice, or if `running`, none from ahead."""

    def also_right(arguments: Arguments, observed: Array) -> bool:
        x, axis = arguments["x"], arguments["axis"]
        if arguments.get("output", "indices") == "values" and arguments.get("sorted", True):
            return False
        wanted = dict(arguments) | {
            name: level for name, level in (("output", "values"), ("keepdims", True)) if name in arguments
        }
        expected = numpy(**wanted)
        found, expected = (as_rows(np.reshape(each, expected.shape), axis) for each in (observed, expected))
        if arguments.get("output") != "values":
            rows = as_rows(x, axis)
            highest = np.arange(rows.shape[1]) if running else rows.shape[1] - 1
            if found.dtype.kind not in "iu" or np.any((found < 0) | (found > highest)):
                return False
            if not running and not np.diff(np.sort(found)).all():
                return False
            found = np.take_along_axis(rows, found.astype(np.int64), 1)
        if not arguments.get("sorted", True):
            found, expected = np.sort(found), np.sort(expected)
        return np.array_equal(found, expected, equal_nan=True)

    return also_right


def values_or_indices(dtype: str, arguments: Arguments) -> str:
    return dtype if arguments["output"] == "values" else "int64"


def _with_indices(
    numpy: Callable[..., Any], of_torch: Callable[..., Any], running: bool = False, **facts: Any
) -> Formula:
    return Formula(
        numpy,
        of_torch,
        result_dtype=values_or_indices,
        outputs=lambda _: PAIR,
        also_right=_are_indices_of(numpy, running),
        exact=True,
        **facts,
    )


def _running_extreme(name: str, extreme: np.ufunc) -> Formula:
    def last_holders(rows: Array) -> Any:
        holds = (rows == extreme.accumulate(rows, -1)) | np.isnan(rows)
        return np.maximum.accumulate(np.where(holds, np.arange(rows.shape[-1]), 0), -1)

    def numpy(x: Array, axis: int = -1, *, output: str = "values", as_vector: bool = False) -> Any:
        return _pick(x, axis, last_holders, output, as_vector=as_vector)

    def of_torch(x: Any, axis: int, output: str, as_vector: bool = False) -> Any:
        return _pick(
            x, axis, lambda rows: getattr(torch, name)(rows, -1).indices, output, as_vector=as_vector
        )

    return _with_indices(numpy, of_torch, True, at_ties=functools.partial(check_running_extreme, extreme))


_SORT, _ARGSORT = map(_sorting, PAIR)

SORT = Formula(_SORT, _SORT, selects=True, exact=True)
ARGSORT = Formula(
    _ARGSORT,
    _ARGSORT,
    differentiable=(),
    result_dtype=lambda *_: "int64",
    also_right=lambda given, observed: not given["stable"] and _are_indices_of(_SORT)(given, observed),
    plain_indices=True,
)
TOPK = _with_indices(_topk, _topk, selects=True, at_ties=check_unsorted_top)
KTHVALUE = _with_indices(_kthvalue, _kthvalue, selects=True)
MODE = _with_indices(_mode, _torch_mode, selects=True)
CUMMAX = _running_extreme("cummax", np.maximum)
CUMMIN = _running_extreme("cummin", np.minimum)
