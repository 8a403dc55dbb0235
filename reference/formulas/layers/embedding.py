"""The formula for looking up rows of a table."""

import functools
from typing import Any

import numpy as np

from opconform.reference.dtypes import Array
from opconform.reference.formulas.parts import moving, require, with_gradient
from opconform.reference.lazy import torch


def _embedding(
    input: Array,
    weight: Array,
    padding_idx: int | None = None,
    scale_grad_by_freq: bool = False,
    *,
    blank: bool = False,
    as_differentiated: bool = False,
) -> Any:
    """`blank` gives zeros for the padding. `as_differentiated` is what the gradient is the derivative of."""
    require(weight.ndim == 2 and input.dtype.kind == "i", "integer indices into a matrix")
    require(padding_idx is None or -len(weight) <= padding_idx < len(weight), "a padding_idx in the table")
    table = weight.copy()
    if padding_idx is not None and (blank or as_differentiated):
        table[padding_idx] = 0
    if scale_grad_by_freq and as_differentiated:
        table /= np.bincount(input.ravel(), minlength=len(table)).clip(1)[:, None]
    return np.take(table, input, 0)


def _torch_embedding(
    input: Any, weight: Any, padding_idx: int | None, scale_grad_by_freq: bool, blank: bool = False
) -> Any:
    index = input.long().reshape(-1)
    rows = weight.index_select(0, index)
    if scale_grad_by_freq:
        shares = 1 / index.bincount()[index, None].double()
        rows = torch.where(rows.isfinite(), rows.detach() + with_gradient(shares, rows), rows)
    if padding_idx is not None:
        rows = torch.where(index[:, None] == padding_idx % len(weight), 0 if blank else rows.detach(), rows)
    return rows.reshape(*input.shape, weight.shape[1])


EMBEDDING = moving(
    _embedding,
    _torch_embedding,
    differentiable=("weight",),
    surrogate=functools.partial(_embedding, as_differentiated=True),
)
