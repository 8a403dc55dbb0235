"""References for scaled dot-product attention."""

import math
from typing import Any

import numpy as np

from opconform.reference.dtypes import Array, FloatFormat
from opconform.reference.layers.parts import as_passed, blur, is_rounding, require, with_gradient
from opconform.reference.lazy import torch
from opconform.reference.record import Arguments, Reference

_NEGLIGIBLE = -64.0  # a kernel may clamp its exponents here, where a weight is 1e-28 of the largest


def _allowed(attn_mask: Any, is_causal: bool, from_end: bool, queries: int, keys: int) -> Array:
    allowed = np.tri(queries, keys, (keys - queries) * from_end if is_causal else keys, bool)
    if attn_mask is None:
        return allowed
    mask = np.asarray(attn_mask)
    return np.asarray(allowed & (mask if mask.dtype == bool else mask != -np.inf))


def _group(query: Any, shared: Any) -> int:
    require(query.shape[-3] % shared.shape[-3] == 0, "query heads that split evenly")
    return int(query.shape[-3] // shared.shape[-3])


def _factor(query: Any, scale: float | None) -> float:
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
    scores = query @ np.swapaxes(key, -1, -2) * _factor(query, scale)
    allowed = np.broadcast_to(_allowed(attn_mask, is_causal, from_end, *scores.shape[-2:]), scores.shape)
    if attn_mask is not None and attn_mask.dtype != bool:
        scores = scores + attn_mask
    scores = np.where(allowed, scores, -np.inf)
    powers = np.exp(scores - scores.max(-1, keepdims=True, initial=-np.inf))
    fill = {"zeros": 0, "nan": np.nan, "mean": 1 / max(scores.shape[-1], 1)}[no_key_left]
    return np.where(allowed.any(-1, keepdims=True), powers / powers.sum(-1, keepdims=True), fill) @ value


def _torch_attention(
    query: Any,
    key: Any,
    value: Any,
    attn_mask: Any,
    is_causal: bool,
    scale: float | None,
    enable_gqa: bool,
    from_end: bool = False,
    no_key_left: str = "zeros",
) -> Any:
    if enable_gqa:
        key, value = (x.repeat_interleave(_group(query, x), -3) for x in (key, value))
    products = query @ key.mT * as_passed(_factor(query, scale))
    if not products.numel():
        return products @ value
    scores = products.detach()
    if attn_mask is not None and attn_mask.is_floating_point():
        scores = scores + attn_mask
    allowed = torch.from_numpy(_allowed(attn_mask, is_causal, from_end, *scores.shape[-2:]))
    left = allowed.any(-1, keepdim=True)
    scores = torch.where(left, torch.where(allowed, scores, -math.inf), 0.0)
    peak = scores.amax(-1, keepdim=True)
    shifted = (scores - peak).clamp(min=_NEGLIGIBLE if is_rounding() else -math.inf)
    powers = shifted.exp()
    total = powers.sum(-1, keepdim=True)
    result = powers / total @ value.detach()
    # Zero, but it gives the backward pass that fused kernels have: weights from the rounded logsumexp,
    # and each row's expected cotangent from the rounded result.
    weights = (shifted + (blur(peak.abs() + 1).clamp(max=2) - total.log())).exp()
    moved = with_gradient(torch.where(left, weights, 0.0), products)
    by_scores = moved @ value.detach() - moved.sum(-1, keepdim=True) * result
    result = result + (weights @ (value - value.detach()) + by_scores)
    if no_key_left == "mean":
        return result
    return torch.where(left, result, 0.0 if no_key_left == "zeros" else math.nan)


def _in_range(arguments: Arguments, precision: FloatFormat) -> bool:
    """Not if the logsumexp rounds away its logarithm, or the gradient of the weights may overflow."""
    query, key, value = (np.abs(np.nan_to_num(arguments[name])) for name in ("query", "key", "value"))
    score = query.sum(-1).max(initial=0) * key.max(initial=0) * _factor(query, arguments["scale"])
    return bool(
        score * precision.accumulator_eps < 1 and 2 * value.sum(-1).max(initial=0) < precision.largest
    )


REFERENCES = {
    "scaled_dot_product_attention": Reference(
        _attention,
        _torch_attention,
        ("query", "key", "value"),
        along=lambda _: -1,
        masks=True,
        in_range=_in_range,
    )
}
