"""Sums, moments and truth tests."""

import math

import torch
from torch import Tensor

from opconform.ops import arguments
from opconform.ops.arguments import Axis
from opconform.ops.dtypes import integers_to_float64, integers_to_int64
from opconform.ops.families import along_axis, reduce, reduction, rowwise


def _deviations(rows: Tensor) -> Tensor:
    count = rows.shape[-1]
    rough = rows - rows.sum(-1, keepdim=True) / count
    # At a large offset the mean's rounding error rivals the spread; a second pass removes it.
    return rough - rough.sum(-1, keepdim=True) / count


def _degrees_of_freedom(rows: Tensor, correction: float) -> float:
    return max(rows.shape[-1] - correction, 0.0)


def _var(rows: Tensor, correction: float) -> Tensor:
    return _deviations(rows).square().sum(-1) / _degrees_of_freedom(rows, correction)


def _var_gradient(grad: Tensor, rows: Tensor, correction: float) -> Tensor:
    return _deviations(rows) * (2 * grad / _degrees_of_freedom(rows, correction))


def _scaled_deviations(rows: Tensor) -> tuple[Tensor, Tensor]:
    """Deviations over the largest of them, whose squares cannot overflow, and that scale."""
    deviations = _deviations(rows)
    scale = deviations.abs().amax(-1, keepdim=True)
    return deviations / scale.masked_fill(scale == 0, 1), scale


def _std(rows: Tensor, correction: float) -> Tensor:
    scaled, scale = _scaled_deviations(rows)
    return scale.squeeze(-1) * (scaled.square().sum(-1) / _degrees_of_freedom(rows, correction)).sqrt()


def _std_gradient(grad: Tensor, rows: Tensor, correction: float) -> Tensor:
    scaled, scale = _scaled_deviations(rows)
    # A constant row is a kink, where 0 is a subgradient.
    squares = scaled.square().sum(-1, keepdim=True).masked_fill(scale == 0, 1)
    return scaled * (grad / (squares * _degrees_of_freedom(rows, correction)).sqrt())


_SUM = reduction(
    "sum",
    lambda rows: rows.sum(-1),
    lambda grad, rows: grad.expand(rows.shape),
    of_nothing=0,
    dtype_rule=integers_to_int64,
    linear=True,
)
_MEAN = reduction(
    "mean",
    lambda rows: rows.sum(-1) / rows.shape[-1],
    lambda grad, rows: (grad / max(rows.shape[-1], 1)).expand(rows.shape),
    of_nothing=math.nan,
    dtype_rule=integers_to_float64,
    linear=True,
)
_VAR = reduction("var", _var, _var_gradient, of_nothing=math.nan, dtype_rule=integers_to_float64)
_STD = reduction("std", _std, _std_gradient, of_nothing=math.nan, dtype_rule=integers_to_float64)
_ALL = reduction("all", lambda rows: rows.to(torch.bool).amin(-1), of_nothing=True)
_ANY = reduction("any", lambda rows: rows.to(torch.bool).amax(-1), of_nothing=False)
_CUMSUM = rowwise(
    "cumsum",
    lambda rows: rows.cumsum(-1),
    lambda grad, rows: grad.flip(-1).cumsum(-1).flip(-1),
    dtype_rule=integers_to_int64,
    linear=True,
)


def sum(x: Tensor, axis: Axis = None, keepdims: bool = False) -> Tensor:
    """The sum. Integers and bool give int64."""
    return reduce(_SUM, x, axis, keepdims)


def mean(x: Tensor, axis: Axis = None, keepdims: bool = False) -> Tensor:
    """The arithmetic mean. Integers and bool give float64."""
    return reduce(_MEAN, x, axis, keepdims)


def var(x: Tensor, axis: Axis = None, keepdims: bool = False, correction: float = 0) -> Tensor:
    """The sum of squared deviations from the mean, over max(n - correction, 0)."""
    return reduce(_VAR, x, axis, keepdims, correction=arguments.number("var", "correction", correction))


def std(x: Tensor, axis: Axis = None, keepdims: bool = False, correction: float = 0) -> Tensor:
    """The square root of `var`. Its gradient at a constant input is 0."""
    return reduce(_STD, x, axis, keepdims, correction=arguments.number("std", "correction", correction))


def all(x: Tensor, axis: Axis = None, keepdims: bool = False) -> Tensor:
    """Whether every element is nonzero, as bool."""
    return reduce(_ALL, x, axis, keepdims)


def any(x: Tensor, axis: Axis = None, keepdims: bool = False) -> Tensor:
    """Whether some element is nonzero, as bool."""
    return reduce(_ANY, x, axis, keepdims)


def cumsum(x: Tensor, axis: int = -1) -> Tensor:
    """Running sums. Integers and bool give int64."""
    return along_axis(_CUMSUM, x, axis)
