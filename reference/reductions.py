"""References for sums, moments, extremes and their indices."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from opconform.reference.axes import Axis, as_rows, reduced_axes, reduced_length, reduced_shape
from opconform.reference.dtypes import FORMATS, Array, FloatFormat
from opconform.reference.lazy import torch
from opconform.reference.record import Arguments, Reference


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


def products_in_range(arguments: Arguments, precision: FloatFormat) -> bool:
    """Whether no order of multiplying can overflow or underflow."""
    rows = np.abs(as_rows(arguments["x"], arguments["axis"]))
    logs = np.log(np.where(np.isfinite(rows) & (rows > 0), rows, 1))
    reach = np.maximum(np.maximum(logs, 0).sum(-1), -np.minimum(logs, 0).sum(-1))
    return bool(np.all(reach < np.log(precision.largest / 16)))


def some_order_overflows(
    arguments: Arguments, precision: FloatFormat, running: bool = False
) -> dict[str, Array]:
    """The rows whose factors above 1 overflow together, and the results that they give."""
    x = np.abs(arguments["x"])
    axes = reduced_axes(arguments["axis"], x.ndim)
    logs = np.log(np.where(np.isfinite(x) & (x > 1), x, 1))
    rows = np.asarray(np.sum(logs, axes, keepdims=True) >= np.log(precision.largest / 16))
    return {"x": rows, "": rows if running or arguments["keepdims"] else rows.squeeze(axes)}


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


def _against_itself(shift: Any) -> Any:
    """For a shift whose gradient is zero but for rounding.

    Some kernels detach it. Those that do not cancel some errors and add others. With its sign turned,
    the gradient has the errors of both.
    """
    return shift.detach() - (shift - shift.detach())


def _torch_var(rows: Any, correction: float, no_freedom: Any = None) -> Any:
    rows, length = rows.double(), rows.shape[1]
    centred = rows - _against_itself(rows.sum(1, keepdim=True) / length)
    squares = (centred * centred).sum(1)
    if no_freedom is not None:
        return torch.full_like(squares, no_freedom)
    return squares / max(length - correction, 0)


def _torch_std(rows: Any, **options: Any) -> Any:
    # A constant row has no gradient, and the rounding of its mean must not make one up.
    constant = (rows == rows[:, :1]).all(1)
    variance = _torch_var(rows, **options)
    return torch.where(constant, variance * 0, variance).sqrt()


def _logsumexp(x: Array, axis: tuple[int, ...], keepdims: bool) -> Any:
    peak = np.max(x, axis, keepdims=True, initial=-np.inf)
    peak = np.where(np.isfinite(peak), peak, 0)
    result = np.log(np.sum(np.exp(x - peak), axis, keepdims=True)) + peak
    return result if keepdims else np.squeeze(result, axis)


def all_finite(x: Any) -> bool:
    """Lets ordinary cases skip the masking, whose every step is dear under coarse rounding."""
    return bool(np.isfinite(x.detach().numpy()).all())


def torch_peak(x: Any, axis: int) -> Any:
    """The shift that keeps exp in range."""
    if x.shape[axis] == 0:
        return x.sum(axis, keepdim=True)
    peak = x.max(axis, keepdim=True).values
    return _against_itself(peak if all_finite(peak) else torch.where(peak.isfinite(), peak, 0.0))


def _torch_logsumexp(rows: Any) -> Any:
    peak = torch_peak(rows, 1)
    shifted = rows - peak
    result = (shifted.exp().sum(1, keepdim=True).log() + peak).detach()
    # Zero, but it gives the backward pass that kernels have: from the rounded result.
    logs, change = rows.detach() - result, shifted - shifted.detach()
    if not all_finite(logs):
        counted = logs.isfinite()
        logs, change = torch.where(counted, logs, -math.inf), torch.where(counted, change, 0.0)
    return result + ((logs.exp() * change).sum(1, keepdim=True) + (peak - peak.detach()))


def _extreme(name: str) -> Reference:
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

    return Reference(numpy, by_rows(of_rows), selects=True)


def _index_of_extreme(name: str) -> Reference:
    def numpy(x: Array, axis: int | None = None, keepdims: bool = False, dtype: str = "int64") -> Any:
        reduced_axes(axis, x.ndim)
        return getattr(np, name)(x, axis=axis if x.ndim else None, keepdims=keepdims)

    of_rows = by_rows(lambda rows, dtype: getattr(rows if rows.is_floating_point() else rows.long(), name)(1))
    return Reference(numpy, of_rows, (), lambda _, arguments: str(arguments["dtype"]), plain_indices=True)


def _wide(function: Callable[..., Any]) -> Callable[..., Any]:
    return lambda x, **where: function(x if x.dtype.kind == "f" else x.astype(np.int64), **where)


def torch_cumprod(x: Any) -> Any:
    """Along the last axis, by doubling: torch's own backward is quadratic under a dispatch mode."""
    x, step = x if x.is_floating_point() else x.long(), 1
    while step < x.shape[-1]:
        x = torch.cat([x[..., :step], x[..., step:] * x[..., :-step]], -1)
        step *= 2
    return x


REFERENCES = {
    "sum": Reference(_numpy(_wide(np.sum)), by_rows(lambda rows: rows.sum(1)), result_dtype=widened),
    "mean": Reference(
        _numpy(_mean), by_rows(lambda rows: rows.double().sum(1) / rows.shape[1]), result_dtype=floating
    ),
    "prod": Reference(
        _numpy(_wide(np.prod)),
        by_rows(lambda rows: rows.prod(1)),
        result_dtype=widened,
        in_range=products_in_range,
        unavoidable=some_order_overflows,
    ),
    "min": _extreme("min"),
    "max": _extreme("max"),
    "amin": _extreme("min"),
    "amax": _extreme("max"),
    "all": Reference(_numpy(np.all), by_rows(lambda rows: (rows != 0).all(1)), (), lambda *_: "bool"),
    "any": Reference(_numpy(np.any), by_rows(lambda rows: (rows != 0).any(1)), (), lambda *_: "bool"),
    "logsumexp": Reference(_numpy(_logsumexp), by_rows(_torch_logsumexp), masks=True, conserves=True),
    "var": Reference(_var, by_rows(_torch_var), result_dtype=floating),
    "std": Reference(_std, by_rows(_torch_std), result_dtype=floating),
    "argmin": _index_of_extreme("argmin"),
    "argmax": _index_of_extreme("argmax"),
}
