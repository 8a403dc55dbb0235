"""The p-norm of each row and its derivative, for the ops that are built on one. Both keep the last axis."""

import math

import torch
from torch import Tensor


def norm(rows: Tensor, p: float = 2) -> Tensor:
    sizes = rows.abs()
    if p == 0:
        return (rows != 0).to(rows.dtype).sum(-1, keepdim=True)
    if p == 1 or rows.shape[-1] == 0:
        return sizes.sum(-1, keepdim=True)
    extreme = sizes.amax(-1, keepdim=True) if p > 0 else sizes.amin(-1, keepdim=True)
    if abs(p) == math.inf:
        return extreme
    # Over the extreme, no power can overflow and the ones that matter cannot underflow.
    unit = torch.where((extreme > 0) & (extreme < math.inf), extreme, 1)
    return unit * (sizes / unit).pow(p).sum(-1, keepdim=True).pow(1 / p)


def norm_slope(rows: Tensor, norms: Tensor, p: float = 2) -> Tensor:
    """Zero at a zero element or norm. Tied extremes share the slope evenly."""
    if p == 0:
        return torch.zeros_like(rows)
    if p == 1:
        return rows.sign()
    if abs(p) == math.inf:
        return rows.sign() * even_shares(rows.abs(), norms)
    slope = rows / norms if p == 2 else rows.sign() * (rows.abs() / norms).pow(p - 1)
    return slope.masked_fill((rows == 0) | (norms == 0), 0)


def even_shares(rows: Tensor, extreme: Tensor) -> Tensor:
    tied = (rows == extreme).to(rows.dtype)
    return tied / tied.sum(-1, keepdim=True)


def inner_products(left: Tensor, right: Tensor) -> Tensor:
    return (left * right).sum(-1, keepdim=True)
