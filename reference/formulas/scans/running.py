"""Formulas for the ops that work along one axis and keep the shape."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from opconform.reference.axes import reduced_axes
from opconform.reference.dtypes import Array
from opconform.reference.formula import Formula
from opconform.reference.formulas.reductions.plain import Shift, torch_cumprod, torch_peak, widened
from opconform.reference.lazy import torch


def along(of_numpy: Callable[..., Any], of_torch: Callable[..., Any], **facts: Any) -> Formula:
    """Lifts two functions of the last axis to any axis, and to 0-D."""

    def numpy(x: Array, axis: int = -1, *, as_vector: bool = False, masked_row: Any = None) -> Any:
        reduced_axes(axis, x.ndim)
        last = np.swapaxes(np.atleast_1d(x if x.dtype.kind == "f" else x.astype(np.int64)), axis, -1)
        result = of_numpy(last)
        if masked_row is not None:
            result = np.where(np.all(last == -np.inf, -1, keepdims=True), masked_row, result)
        return np.swapaxes(result, axis, -1).reshape((1,) if as_vector else x.shape)

    def in_torch(x: Any, axis: int, as_vector: bool = False, masked_row: Any = None) -> Any:
        last = (x if x.ndim else x[None]).transpose(axis, -1)
        result = of_torch(last)
        if masked_row is not None:
            result = torch.where((last == -math.inf).all(-1, keepdim=True), masked_row, result)
        return result.transpose(axis, -1).reshape((1,) if as_vector else x.shape)

    return Formula(numpy, in_torch, **facts)


def log_softmax(x: Array) -> Any:
    shifted = x - np.max(x, -1, keepdims=True, initial=-np.inf)
    return shifted - np.log(np.sum(np.exp(shifted), -1, keepdims=True))


def torch_log_softmax(x: Any) -> Any:
    shifted = x - torch_peak(x.detach(), -1)
    return shifted - shifted.exp().sum(-1, keepdim=True).log()


def torch_softmax(x: Any, shift: Shift = lambda peak: peak.detach()) -> Any:
    powers = (x - shift(torch_peak(x, -1))).exp()
    return powers / powers.sum(-1, keepdim=True)


def _torch_logcumsumexp(x: Any) -> Any:
    masked = x == -math.inf
    if not masked.any():
        return x.logcumsumexp(-1)
    # torch's backward gives NaN at a leading -inf, so masked entries become merely negligible.
    negligible = -1000.0 - 2 * float(x.detach().nan_to_num(0, 0, 0).abs().max())
    result = torch.where(masked, negligible, x).logcumsumexp(-1)
    return torch.where((~masked).cumsum(-1) == 0, -math.inf, result)


SOFTMAX = along(lambda x: np.exp(log_softmax(x)), torch_softmax, masks=True)
LOG_SOFTMAX = along(log_softmax, torch_log_softmax, masks=True)
CUMSUM = along(lambda x: np.cumsum(x, -1), lambda x: x.cumsum(-1), result_dtype=widened)
CUMPROD = along(lambda x: np.cumprod(x, -1), torch_cumprod, result_dtype=widened)
LOGCUMSUMEXP = along(
    lambda x: np.logaddexp.accumulate(x, -1), _torch_logcumsumexp, masks=True, conserves=True
)
