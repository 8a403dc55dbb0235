"""Sums, products, moments and truth tests. A NaN that is left out gets a gradient of zero."""

import math
from functools import partial

import torch
from torch import Tensor

from opconform.ops import arguments
from opconform.ops.arguments import Axis
from opconform.ops.dtypes import integers_to_float64, integers_to_int64
from opconform.ops.reductions.extremes import split_among
from opconform.ops.reductions.reducing import reduce, reducer, reduction
from opconform.ops.rows import deviations_of
from opconform.ops.scans.differences import integral, integrate
from opconform.ops.scans.exponentials import closeness, log_of_total, without_masked
from opconform.ops.scans.running import in_float64, prod_gradient


def _nansum(rows: Tensor) -> Tensor:
    return rows.masked_fill(rows.isnan(), 0).sum(-1)


def _degrees_of_freedom(rows: Tensor, correction: float) -> float:
    return max(rows.shape[-1] - correction, 0.0)


def _var(rows: Tensor, correction: float) -> Tensor:
    return deviations_of(rows).square().sum(-1) / _degrees_of_freedom(rows, correction)


def _var_gradient(grad: Tensor, rows: Tensor, correction: float) -> Tensor:
    return deviations_of(rows) * (2 * grad / _degrees_of_freedom(rows, correction))


def _scaled_deviations(rows: Tensor) -> tuple[Tensor, Tensor]:
    """Deviations over the largest of them, whose squares cannot overflow, and that scale."""
    deviations = deviations_of(rows)
    scale = deviations.detach().abs().amax(-1, keepdim=True)  # any scale gives the same gradient
    return deviations / scale.masked_fill(scale == 0, 1), scale


def _std(rows: Tensor, correction: float) -> Tensor:
    scaled, scale = _scaled_deviations(rows)
    return scale.squeeze(-1) * (scaled.square().sum(-1) / _degrees_of_freedom(rows, correction)).sqrt()


def _std_gradient(grad: Tensor, rows: Tensor, correction: float) -> Tensor:
    scaled, scale = _scaled_deviations(rows)
    # A constant row is a kink, where 0 is a subgradient.
    squares = scaled.square().sum(-1, keepdim=True).masked_fill(scale == 0, math.inf)
    return scaled * (grad / (squares * _degrees_of_freedom(rows, correction)).sqrt())


def _logsumexp(rows: Tensor) -> Tensor:
    peak = rows.amax(-1, keepdim=True)
    return (peak + log_of_total(closeness(rows, peak))).squeeze(-1)


def _logsumexp_gradient(grad: Tensor, rows: Tensor) -> Tensor:
    terms = closeness(rows, rows.detach().amax(-1, keepdim=True))
    return without_masked(terms * (grad / terms.sum(-1, keepdim=True)), rows)


_total = partial(reducer, of_nothing=0, dtype_rule=integers_to_int64)
_average = partial(reducer, of_nothing=math.nan, dtype_rule=integers_to_float64)

sum = _total(
    "sum",
    "The sum. Integers and bool give int64.",
    lambda rows: rows.sum(-1),
    lambda grad, rows: grad.expand(rows.shape),
    linear=True,
)
nansum = _total(
    "nansum",
    "The sum of the elements that are not NaN. Integers and bool give int64.",
    _nansum,
    lambda grad, rows: torch.where(rows.isnan(), 0, grad),
)
prod = _total(
    "prod",
    "The product. Integers and bool give int64.",
    lambda rows: in_float64(rows).cumprod(-1)[..., -1].clone(),  # the copy frees the partial products
    prod_gradient,
    of_nothing=1,
)
mean = _average(
    "mean",
    "The arithmetic mean. Integers and bool give float64.",
    lambda rows: rows.sum(-1) / rows.shape[-1],
    lambda grad, rows: (grad / max(rows.shape[-1], 1)).expand(rows.shape),
    linear=True,
)
nanmean = _average(
    "nanmean",
    "The mean of the elements that are not NaN. Integers and bool give float64.",
    lambda rows: _nansum(rows) / (~rows.isnan()).sum(-1),
    lambda grad, rows: split_among(grad, ~rows.isnan()),
)
logsumexp = reducer(
    "logsumexp",
    "log(sum(exp(x))). Elements of -inf are masks, with zero gradient.",
    _logsumexp,
    _logsumexp_gradient,
    of_nothing=-math.inf,
    dtype_rule=integers_to_float64,
)
all = reducer(
    "all", "Whether every element is nonzero, as bool.", lambda rows: rows.bool().amin(-1), of_nothing=True
)
any = reducer(
    "any", "Whether some element is nonzero, as bool.", lambda rows: rows.bool().amax(-1), of_nothing=False
)

_VAR = reduction("var", _var, _var_gradient, of_nothing=math.nan, dtype_rule=integers_to_float64)
_STD = reduction("std", _std, _std_gradient, of_nothing=math.nan, dtype_rule=integers_to_float64)
_COUNT = reduction("count_nonzero", lambda rows: rows.sum(-1), of_nothing=0, dtype_rule=integers_to_int64)
_TRAPEZOID = integral("trapezoid", running=False)


def var(x: Tensor, axis: Axis = None, keepdims: bool = False, correction: float = 0) -> Tensor:
    """The sum of squared deviations from the mean, over max(n - correction, 0)."""
    return reduce(_VAR, x, axis, keepdims, correction=arguments.number("var", "correction", correction))


def std(x: Tensor, axis: Axis = None, keepdims: bool = False, correction: float = 0) -> Tensor:
    """The square root of `var`. Its gradient at a constant input is 0."""
    return reduce(_STD, x, axis, keepdims, correction=arguments.number("std", "correction", correction))


def count_nonzero(x: Tensor, axis: Axis = None, keepdims: bool = False) -> Tensor:
    """How many elements are not zero, as int64. NaN counts."""
    return reduce(_COUNT, arguments.tensor("count_nonzero", "x", x) != 0, axis, keepdims)


def trapezoid(y: Tensor, x: Tensor | None = None, dx: float = 1.0, axis: int = -1) -> Tensor:
    """The integral of the samples y, taken at the points x or else dx apart. Integers give float64."""
    return integrate(_TRAPEZOID, y, x, dx, axis)
