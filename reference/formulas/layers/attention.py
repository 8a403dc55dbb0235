"""Formulas for scaled dot-product attention."""

import math
from typing import Any

import numpy as np

from opconform.reference.dtypes import Array
from opconform.reference.formula import Formula, Function
from opconform.reference.formulas.parts import require
from opconform.reference.lazy import torch


def _allowed(attn_mask: Any, is_causal: bool, from_end: bool, queries: int, keys: int) -> Array:
    allowed = np.tri(queries, keys, (keys - queries) * from_end if is_causal else keys, bool)
    if attn_mask is None:
        return allowed
    mask = np.asarray(attn_mask)
    return np.asarray(allowed & (mask if mask.dtype == bool else mask != -np.inf))


def _group(query: Any, shared: Any) -> int:
    require(query.shape[-3] % shared.shape[-3] == 0, "query heads that split evenly")
    return int(query.shape[-3] // shared.shape[-3])


def factor(query: Any, scale: float | None) -> float:
    return 1 / math.sqrt(query.shape[-1]) if scale is None else scale


def _attention(
    query: Array,
    key: Array,
    value: Array,
    attn_mask: Any = None,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
    *,
    from_end: bool = False,
    no_key_left: str = "zeros",
) -> Any:
    if enable_gqa:
        key, value = (np.repeat(x, _group(query, x), -3) for x in (key, value))
    scores = query @ np.swapaxes(key, -1, -2) * factor(query, scale)
    allowed = np.broadcast_to(_allowed(attn_mask, is_causal, from_end, *scores.shape[-2:]), scores.shape)
    if attn_mask is not None and attn_mask.dtype != bool:
        scores = scores + attn_mask
    scores = np.where(allowed, scores, -np.inf)
    powers = np.exp(scores - scores.max(-1, keepdims=True, initial=-np.inf))
    fill = {"zeros": 0, "nan": np.nan, "mean": 1 / max(scores.shape[-1], 1)}[no_key_left]
    return np.where(allowed.any(-1, keepdims=True), powers / powers.sum(-1, keepdims=True), fill) @ value


def _averaged(products: Any, shifted: Any, peak: Any, value: Any) -> Any:
    powers = shifted.exp()
    return powers / powers.sum(-1, keepdim=True) @ value


def torch_attention(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any,
    is_causal: bool,
    scale: float | None,
    enable_gqa: bool,
    from_end: bool = False,
    no_key_left: str = "zeros",
    averaged: Function = _averaged,
) -> Any:
    if enable_gqa:
        key, value = (x.repeat_interleave(_group(query, x), -3) for x in (key, value))
    products = query @ key.mT * factor(query, scale)
    if not products.numel():
        return products @ value
    given = None if attn_mask is None else attn_mask.detach()
    allowed = torch.from_numpy(_allowed(given, is_causal, from_end, *products.shape[-2:]))
    left = allowed.any(-1, keepdim=True)
    biased = products + attn_mask if attn_mask is not None and attn_mask.is_floating_point() else products
    scores = torch.where(left, torch.where(allowed, biased, -math.inf), 0.0)
    peak = scores.detach().amax(-1, keepdim=True)
    result = averaged(torch.where(allowed, biased, 0.0), scores - peak, peak, value)
    if no_key_left == "mean":
        return result
    return torch.where(left, result, 0.0 if no_key_left == "zeros" else math.nan)


ATTENTION = Formula(
    _attention,
    torch_attention,
    differentiable=("query", "key", "value"),
    also_differentiable=("attn_mask",),
    along=lambda _: -1,
    masks=True,
)
