"""Allowances for the softmaxes."""

import functools
from typing import Any

from opconform.reference.allowances.reductions import FROM_THE_RESULT, SHIFT, against_itself
from opconform.reference.formulas.reductions.plain import torch_peak
from opconform.reference.formulas.scans.running import along, log_softmax, torch_softmax
from opconform.reference.lazy import torch
from opconform.reference.witnesses import Allowance


def log_softmax_from_result(x: Any) -> Any:
    shifted = x - against_itself(torch_peak(x, -1))
    fixed = shifted.detach()
    result = fixed - fixed.exp().sum(-1, keepdim=True).log()
    change = torch.where(fixed.isfinite(), shifted - fixed, 0.0)
    return result + (change - (result.exp() * change).sum(-1, keepdim=True))


def _along_any_axis(name: str, of_last_axis: Any) -> Allowance:
    return Allowance(name, formula=along(log_softmax, of_last_axis).torch)


SOFTMAX_SHIFT = _along_any_axis(SHIFT, functools.partial(torch_softmax, shift=against_itself))
LOG_SOFTMAX_BACKWARD = _along_any_axis(FROM_THE_RESULT, log_softmax_from_result)
