"""Scaled dot-product attention."""

import math
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor

from opconform.ops import arguments
from opconform.ops.autograd import Gradients, Operator, apply
from opconform.ops.dtypes import floating_only
from opconform.ops.rows import inner_products
from opconform.ops.shapes import Shape, broadcast_shape, broadcasts_to, unbroadcast

_NAME = "scaled_dot_product_attention"


def _shared_shape(shape: Shape, query: Shape, grouped: bool) -> Shape:
    """The shape of the keys or values once each head is repeated for its group of query heads."""
    if not grouped:
        return shape
    if min(len(shape), len(query)) < 3:
        raise ValueError("enable_gqa needs an axis of heads")
    if shape[-3] != query[-3] and (shape[-3] == 0 or query[-3] % shape[-3]):
        raise ValueError(f"{query[-3]} query heads cannot share {shape[-3]} heads of keys or values")
    return (*shape[:-3], query[-3], *shape[-2:])


def _shape_rule(
    query: Shape, key: Shape, value: Shape, mask: Shape | None, *, grouped: bool, **options: Any
) -> Shape:
    if min(len(query), len(key), len(value)) < 2:
        raise ValueError(f"inputs need two axes, got shapes {list(query)}, {list(key)} and {list(value)}")
    if query[-1] != key[-1]:
        raise ValueError(f"queries have {query[-1]} features and keys {key[-1]}")
    if key[-2] != value[-2]:
        raise ValueError(f"there are {key[-2]} keys and {value[-2]} values")
    batch = broadcast_shape(query[:-2], _shared_shape(key, query, grouped)[:-2])
    scores = (*batch, query[-2], key[-2])
    if mask is not None and not broadcasts_to(mask, scores):
        raise ValueError(f"attn_mask of shape {list(mask)} does not broadcast to the scores, {list(scores)}")
    return (*broadcast_shape(batch, _shared_shape(value, query, grouped)[:-2]), query[-2], value[-1])


def _shared(x: Tensor, query: Tensor, grouped: bool) -> Tensor:
    if not grouped or x.shape[-3] == query.shape[-3]:
        return x
    return x.repeat_interleave(query.shape[-3] // x.shape[-3], -3)


def _unshared(gradient: Tensor, x: Tensor, grouped: bool) -> Tensor:
    if grouped and gradient.shape[-3] != x.shape[-3]:
        groups = (x.shape[-3], gradient.shape[-3] // x.shape[-3])
        gradient = gradient.reshape(*gradient.shape[:-3], *groups, *gradient.shape[-2:]).sum(-3)
    return unbroadcast(gradient, x.shape)


def _factor(query: Tensor, scale: float | None) -> float:
    return float(max(query.shape[-1], 1) ** -0.5) if scale is None else scale


def _weights(
    query: Tensor, key: Tensor, mask: Tensor | None, boolean: bool, causal: bool, scale: float | None
) -> Tensor:
    scores = query @ key.mT * _factor(query, scale)
    if scores.shape[-1] == 0:
        return scores
    if mask is not None:
        scores = scores.masked_fill(mask == 0, -math.inf) if boolean else scores + mask
    if causal:
        queries, keys = [torch.arange(length, device=query.device) for length in scores.shape[-2:]]
        scores = scores.masked_fill(keys > queries.unsqueeze(-1), -math.inf)
    # A softmax that makes no NaN for a query with no key left, which would spoil second derivatives.
    peak = scores.detach().amax(-1, keepdim=True)
    terms = (scores - peak.masked_fill(peak == -math.inf, 0)).exp()
    return terms / terms.sum(-1, keepdim=True).masked_fill(peak == -math.inf, 1)


def _forward(
    query: Tensor, key: Tensor, value: Tensor, mask: Tensor | None, *, grouped: bool, **options: Any
) -> Tensor:
    return _weights(query, _shared(key, query, grouped), mask, **options) @ _shared(value, query, grouped)


def _backward(
    grad: Tensor,
    wanted: Sequence[bool],
    query: Tensor,
    key: Tensor,
    value: Tensor,
    mask: Tensor | None,
    *,
    grouped: bool,
    **options: Any,
) -> Gradients:
    keys, values = _shared(key, query, grouped), _shared(value, query, grouped)
    weights = _weights(query, keys, mask, **options)
    by_weights = grad @ values.mT
    by_scores = weights * (by_weights - inner_products(by_weights, weights))
    by_products = by_scores * _factor(query, options["scale"])
    return (
        unbroadcast(by_products @ keys, query.shape) if wanted[0] else None,
        _unshared(by_products.mT @ query, key, grouped) if wanted[1] else None,
        _unshared(weights.mT @ grad, value, grouped) if wanted[2] else None,
        unbroadcast(by_scores, mask.shape) if wanted[3] and mask is not None else None,
    )


_ATTENTION = Operator(_NAME, _shape_rule, _forward, _backward, floating_only, optional=("attn_mask",))


def scaled_dot_product_attention(
    query: Tensor,
    key: Tensor,
    value: Tensor,
    attn_mask: Tensor | None = None,
    is_causal: bool = False,
    scale: float | None = None,
    enable_gqa: bool = False,
) -> Tensor:
    """softmax(query @ key.T * scale + mask) @ value. A query with no key left gives zeros."""
    boolean = attn_mask is not None and arguments.tensor(_NAME, "attn_mask", attn_mask).dtype == torch.bool
    if attn_mask is not None and not boolean and not attn_mask.is_floating_point():
        raise TypeError(f"{_NAME}: attn_mask must be bool or floating, got {attn_mask.dtype}")
    return apply(
        _ATTENTION,
        {"query": query, "key": key, "value": value, "attn_mask": attn_mask},
        boolean=boolean,
        causal=arguments.flag(_NAME, "is_causal", is_causal),
        scale=None if scale is None else arguments.number(_NAME, "scale", scale),
        grouped=arguments.flag(_NAME, "enable_gqa", enable_gqa),
    )
