"""Allowances for the reductions."""

import functools
import math
from typing import Any

import numpy as np

from opconform.reference.allowances.kinds import any_finite_number, anything
from opconform.reference.axes import as_rows, reduced_axes
from opconform.reference.formula import Function
from opconform.reference.formulas.reductions.plain import by_rows, torch_peak, torch_std, torch_var
from opconform.reference.lazy import torch
from opconform.reference.witnesses import OUTPUT, Allowance, Witnesses

FROM_THE_RESULT = "a backward pass from the rounded result"
SHIFT = "a shift that the backward pass does, or does not, take as constant"


def against_itself(shift: Any) -> Any:
    """For a shift whose gradient is zero but for rounding.

    Some kernels detach it. Those that do not cancel some errors and add others. With its sign turned,
    the gradient has the errors of both.
    """
    return shift.detach() - (shift - shift.detach())


def _with_either_mean(moment: Function) -> Allowance:
    return Allowance(SHIFT, formula=by_rows(functools.partial(moment, shift=against_itself)))


def _logsumexp_from_result(rows: Any) -> Any:
    peak = against_itself(torch_peak(rows, 1))
    shifted = rows - peak
    result = (shifted.exp().sum(1, keepdim=True).log() + peak).detach()
    logs, change = rows.detach() - result, shifted - shifted.detach()
    counted = logs.isfinite()
    logs, change = torch.where(counted, logs, -math.inf), torch.where(counted, change, 0.0)
    return result + ((logs.exp() * change).sum(1, keepdim=True) + (peak - peak.detach()))


def _some_order_leaves_the_range(witnesses: Witnesses) -> bool:
    rows = np.abs(as_rows(witnesses.arguments["x"], witnesses.arguments["axis"]))
    logs = np.log(np.where(np.isfinite(rows) & (rows > 0), rows, 1))
    reach = np.maximum(np.maximum(logs, 0).sum(-1), -np.minimum(logs, 0).sum(-1))
    return not np.all(reach < np.log(witnesses.precision.largest / 16))


def _some_order_overflows(witnesses: Witnesses, subject: str) -> Any:
    """The rows whose factors above 1 overflow together, and the results that they give."""
    x = np.abs(witnesses.arguments["x"])
    axes = reduced_axes(witnesses.arguments["axis"], x.ndim)
    logs = np.log(np.where(np.isfinite(x) & (x > 1), x, 1))
    rows = np.asarray(np.sum(logs, axes, keepdims=True) >= np.log(witnesses.precision.largest / 16))
    return rows.squeeze(axes) if subject == OUTPUT and witnesses.value.ndim < x.ndim else rows


VAR_SHIFT, STD_SHIFT = _with_either_mean(torch_var), _with_either_mean(torch_std)
LOGSUMEXP_BACKWARD = Allowance(FROM_THE_RESULT, formula=by_rows(_logsumexp_from_result))
ANY_ORDER_OF_FACTORS = (
    anything("an order of the factors that overflows", _some_order_overflows, excuses_nan=True),
    any_finite_number("an order of the factors that leaves the dtype's range", _some_order_leaves_the_range),
)
