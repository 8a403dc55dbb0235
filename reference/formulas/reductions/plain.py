"""Formulas for sums, moments, extremes and their indices."""

from collections.abc import Callable
from typing import Any

import numpy as np

from opconform.reference.axes import Axis, as_rows, reduced_axes, reduced_length, reduced_shape
from opconform.reference.dtypes import FORMATS, Array
from opconform.reference.formula import Formula
from opconform.reference.lazy import torch
from opconform.reference.record import Arguments

Shift = Callable[[Any], Any]  # what becomes of a term that is subtracted only to keep numbers small


def _numpy(function: Callable[..., Any]) -> Callable[..., Any]:
    def reduce(x: Array, axis: Axis = None, keepdims: bool = False) -> Any:
        return function(x, axis=reduced_axes(axis, x.ndim), keepdims=keepdims)

    return reduce


def by_rows(function: Callable[..., Any]) -> Callable[..., Any]:
    """Lifts a reduction of each row of a matrix to any axes."""

    def reduce(x: Any, axis: Axis = None, keepdims: bool = False, **options: Any) -> Any:
        return function(as_rows(x, axis), **options).reshape(reduced_shape(x.shape, axis, keepdims))

    return reduce


def widened(dtype: str, arguments: Arguments) -> str:
    return dtype if dtype in FORMATS else "int64"


def floating(dtype: str, arguments: Arguments) -> str:
    return dtype if dtype in FORMATS else "float64"


def _mean(x: Array, axis: tuple[int, ...], keepdims: bool) -> Any:
    return np.sum(x, axis, np.float64, keepdims=keepdims) / np.float64(reduced_length(x.shape, axis))


def _var(
    x: Array, axis: Axis = None, keepdims: bool = False, correction: float = 0, *, no_freedom: Any = None
) -> Any:
    axes = reduced_axes(axis, x.ndim)
    squares = np.sum((x - _mean(x, axes, True)) ** 2, axes, keepdims=keepdims)
    if no_freedom is not None:
        return np.full_like(squares, no_freedom)
    return squares / np.float64(max(reduced_length(x.shape, axis) - correction, 0))


def _std(
    x: Array, axis: Axis = None, keepdims: bool = False, correction: float = 0, *, no_freedom: Any = None
) -> Any:
    return np.sqrt(_var(x, axis, keepdims, correction, no_freedom=no_freedom))


def torch_var(rows: Any, correction: float, no_freedom: Any = None, shift: Shift = lambda mean: mean) -> Any:
    rows, length = rows.double(), rows.shape[1]
    centred = rows - shift(rows.sum(1, keepdim=True) / length)
    squares = (centred * centred).sum(1)
    if no_freedom is not None:
        return torch.full_like(squares, no_freedom)
    return squares / max(length - correction, 0)


def torch_std(rows: Any, **options: Any) -> Any:
    # A constant row has no gradient, and the rounding of its mean must not make one up.
    constant = (rows == rows[:, :1]).all(1)
    variance = torch_var(rows, **options)
    return torch.where(constant, variance * 0, variance).sqrt()


def _logsumexp(x: Array, axis: tuple[int, ...], keepdims: bool) -> Any:
    peak = np.max(x, axis, keepdims=True, initial=-np.inf)
    peak = np.where(np.isfinite(peak), peak, 0)
    result = np.log(np.sum(np.exp(x - peak), axis, keepdims=True)) + peak
    return result if keepdims else np.squeeze(result, axis)


def torch_peak(x: Any, axis: int) -> Any:
    """The shift that keeps exp in range. No result depends on it, to any order."""
    if x.shape[axis] == 0:
        return x.sum(axis, keepdim=True)
    peak = x.max(axis, keepdim=True).values
    return peak if np.isfinite(peak.detach().numpy()).all() else torch.where(peak.isfinite(), peak, 0.0)


def _torch_logsumexp(rows: Any) -> Any:
    peak = torch_peak(rows.detach(), 1)
    return (rows - peak).exp().sum(1, keepdim=True).log() + peak


def _extreme(name: str) -> Formula:
    def numpy(x: Array, axis: Axis = None, keepdims: bool = False, *, ties: str | None = None) -> Any:
        return getattr(np, name)(x, axis=reduced_axes(axis, x.ndim), keepdims=keepdims)

    def of_rows(rows: Any, ties: str | None = None) -> Any:
        if ties == "even":
            return getattr(rows, "a" + name)(1)
        best = getattr(rows.flip(1) if ties == "last" else rows, name)(1).values
        if ties == "full":
            tied = (rows == best[:, None]) & rows.isfinite()
            return best.detach() + torch.where(tied, rows - rows.detach(), 0.0).sum(1)
        return best

    return Formula(numpy, by_rows(of_rows), selects=True)


def _index_of_extreme(name: str) -> Formula:
    def numpy(x: Array, axis: int | None = None, keepdims: bool = False, dtype: str = "int64") -> Any:
        reduced_axes(axis, x.ndim)
        return getattr(np, name)(x, axis=axis if x.ndim else None, keepdims=keepdims)

    of_rows = by_rows(lambda rows, dtype: getattr(rows if rows.is_floating_point() else rows.long(), name)(1))
    return Formula(
        numpy,
        of_rows,
        differentiable=(),
        result_dtype=lambda _, arguments: str(arguments["dtype"]),
        plain_indices=True,
    )


def _wide(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x, **where: function(x if x.dtype.kind == "f" else x.astype(np.int64), **where)


def torch_cumprod(x: Any) -> Any:
    """Along the last axis, by doubling: torch's own backward is quadratic under a dispatch mode."""
    x, step = x if x.is_floating_point() else x.long(), 1
    while step < x.shape[-1]:
        x = torch.cat([x[..., :step], x[..., step:] * x[..., :-step]], -1)
        step *= 2
    return x


SUM = Formula(_numpy(_wide(np.sum)), by_rows(lambda rows: rows.sum(1)), result_dtype=widened)
MEAN = Formula(
    _numpy(_mean), by_rows(lambda rows: rows.double().sum(1) / rows.shape[1]), result_dtype=floating
)
PROD = Formula(_numpy(_wide(np.prod)), by_rows(lambda rows: rows.prod(1)), result_dtype=widened)
MIN = _extreme("min")
MAX = _extreme("max")
AMIN = _extreme("min")
AMAX = _extreme("max")
ALL = Formula(
    _numpy(np.all),
    by_rows(lambda rows: (rows != 0).all(1)),
    differentiable=(),
    result_dtype=lambda *_: "bool",
)
ANY = Formula(
    _numpy(np.any),
    by_rows(lambda rows: (rows != 0).any(1)),
    differentiable=(),
    result_dtype=lambda *_: "bool",
)
LOGSUMEXP = Formula(_numpy(_logsumexp), by_rows(_torch_logsumexp), masks=True, conserves=True)
VAR = Formula(_var, by_rows(torch_var), result_dtype=floating)
STD = Formula(_std, by_rows(torch_std), result_dtype=floating)
ARGMIN = _index_of_extreme("argmin")
ARGMAX = _index_of_extreme("argmax")
