"""Sums of exponentials.

Everything is computed from distances to the row's peak. A gradient taken from the output, as in
exp(x - logsumexp(x)), is wrong at large offsets, where the output's rounding swallows the logarithm.
The peak cancels from every result, so second derivatives take it as a constant.
"""

import math

import torch
from torch import Tensor

from opconform.ops.arguments import Axis
from opconform.ops.dtypes import floating_only
from opconform.ops.elementwise.pointwise import differentiable
from opconform.ops.rows import Kernel, along_axis, over_axes, rowwise


def _closeness(left: Tensor, right: Tensor) -> Tensor:
    """exp(-|left - right|), which is 1 for equal infinities too."""
    return (left - right).abs().neg().exp().masked_fill(left == right, 1)


# The slopes are for left <= right.
closeness: Kernel = differentiable(
    _closeness, lambda *pair: closeness(*pair), lambda *pair: -closeness(*pair)
)


def log_of_total(terms: Tensor) -> Tensor:
    """The log of a row's sum, where its largest term is 1. Summing without that 1 keeps tiny terms."""
    ones = terms.floor()
    return ((terms - ones).sum(-1, keepdim=True) + (ones.sum(-1, keepdim=True) - 1)).log1p()


def without_masked(gradient: Tensor, rows: Tensor) -> Tensor:
    return gradient.masked_fill(rows == -math.inf, 0)


def _rebalanced(gradient: Tensor, probabilities: Tensor) -> Tensor:
    """A row's gradient sums to 0. That gives a dominant element's, whose own formula cancels."""
    dominant = probabilities > 0.75
    return torch.where(dominant, -gradient.masked_fill(dominant, 0).sum(-1, keepdim=True), gradient)


def softmax_rows(rows: Tensor) -> Tensor:
    terms = (rows - rows.detach().amax(-1, keepdim=True)).exp()
    return terms / terms.sum(-1, keepdim=True)


def _softmax_gradient(grad: Tensor, rows: Tensor) -> Tensor:
    probabilities = softmax_rows(rows)
    # A masked element's cotangent is often infinite, as under p * log(p).
    grad = without_masked(grad, rows)
    expected = (grad * probabilities).sum(-1, keepdim=True)
    return _rebalanced(without_masked(probabilities * (grad - expected), rows), probabilities)


def log_softmax_rows(rows: Tensor) -> Tensor:
    shifted = rows - rows.detach().amax(-1, keepdim=True)
    return shifted - log_of_total(shifted.exp())


def log_softmax_gradient(grad: Tensor, rows: Tensor) -> Tensor:
    probabilities = softmax_rows(rows)
    return _rebalanced(grad - probabilities * grad.sum(-1, keepdim=True), probabilities)


def _decayed_cumsum(terms: Tensor, peaks: Tensor) -> Tensor:
    """At each j, the sum over i <= j of terms[i] * closeness(peaks[i], peaks[j]), for monotonic peaks."""
    distance = 1
    while distance < terms.shape[-1]:
        carried = terms[..., :-distance] * closeness(peaks[..., :-distance], peaks[..., distance:])
        terms = torch.cat([terms[..., :distance], terms[..., distance:] + carried], -1)
        distance *= 2
    return terms


def _logcumsumexp(rows: Tensor) -> Tensor:
    peaks = rows.cummax(-1).values
    # Beside the peak's 1, each step adds whichever lost: the new element, or the peak that it replaces.
    losers = closeness(rows[..., 1:], peaks[..., :-1])
    return peaks + _decayed_cumsum(torch.cat([torch.zeros_like(rows[..., :1]), losers], -1), peaks).log1p()


def _logcumsumexp_gradient(grad: Tensor, rows: Tensor) -> Tensor:
    peaks = rows.detach().cummax(-1).values
    terms = closeness(rows, peaks)
    tails = _decayed_cumsum((grad / _decayed_cumsum(terms, peaks)).flip(-1), peaks.flip(-1)).flip(-1)
    return without_masked(terms * tails, rows)


_SOFTMAX = rowwise("softmax", softmax_rows, _softmax_gradient, dtype_rule=floating_only)
_LOG_SOFTMAX = rowwise("log_softmax", log_softmax_rows, log_softmax_gradient, dtype_rule=floating_only)
_LOGCUMSUMEXP = rowwise("logcumsumexp", _logcumsumexp, _logcumsumexp_gradient, dtype_rule=floating_only)


def softmax(x: Tensor, axis: Axis = -1) -> Tensor:
    """exp(x) / sum(exp(x)). Elements of -inf are masks, with zero gradient."""
    return over_axes(_SOFTMAX, x, axis)


def log_softmax(x: Tensor, axis: Axis = -1) -> Tensor:
    """x - logsumexp(x)."""
    return over_axes(_LOG_SOFTMAX, x, axis)


def logcumsumexp(x: Tensor, axis: int = -1) -> Tensor:
    """log(cumsum(exp(x))). Elements of -inf are masks, with zero gradient."""
    return along_axis(_LOGCUMSUMEXP, x, axis)
