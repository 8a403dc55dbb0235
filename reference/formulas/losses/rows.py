"""Formulas for the losses that compare whole rows, by an angle or a distance."""

from typing import Any

import numpy as np

from opconform.reference.dtypes import Array, FloatFormat
from opconform.reference.formula import Formula, Function
from opconform.reference.formulas.parts import (
    p_norm,
    p_norm_kinks,
    reduced,
    require,
    torch_p_norm,
    within_rounding,
)
from opconform.reference.lazy import torch
from opconform.reference.record import Arguments

_GUARD = 1e-12  # added to each squared norm in cosine_embedding_loss
LARGEST_GUARD = 1e-11


def _cosines(input1: Array, input2: Array, guard: float = _GUARD) -> Any:
    return np.vecdot(input1, input2) / np.sqrt(
        (np.vecdot(input1, input1) + guard) * (np.vecdot(input2, input2) + guard)
    )


def _cosine_embedding(
    input1: Array, input2: Array, target: Array, margin: float = 0.0, reduction: str = "mean"
) -> Any:
    require(input1.shape[:-1] == target.shape, "a label for each row")
    cosines = _cosines(input1, input2)
    return reduced(np.where(target == 1, 1 - cosines, np.maximum(cosines - margin, 0)), reduction)


def _torch_cosine_embedding(
    input1: Any,
    input2: Any,
    target: Any,
    margin: float,
    reduction: str,
    guarded: Function = lambda squares: squares + _GUARD,
) -> Any:
    def length(x: Any) -> Any:
        zero = (x == 0).all(-1)
        squares = torch.where(zero, 1.0, (x * x).sum(-1))
        return torch.where(zero, _GUARD**0.5, guarded(squares).sqrt())

    cosines = (input1 * input2).sum(-1) / (length(input1) * length(input2))
    return reduced(torch.where(target == 1, 1 - cosines, (cosines - margin).clamp(min=0)), reduction)


def _cosine_embedding_kinks(arguments: Arguments, precision: FloatFormat) -> dict[str, Array]:
    first, second = arguments["input1"], arguments["input2"]
    guarded, plain = (_cosines(first, second, guard) - arguments["margin"] for guard in (LARGEST_GUARD, 0))
    near = within_rounding(guarded, np.ones(()), first.shape[-1], precision) | (guarded * plain < 0)
    near = (near & (arguments["target"] == -1)) | np.isnan(plain)
    return dict.fromkeys(("input1", "input2"), near[..., None])


def _distance(x: Any, y: Any, p: float, eps: float, eps_in_sum: bool) -> Any:
    norm: Any = p_norm if isinstance(x, np.ndarray) else torch_p_norm
    return ((abs(x - y) ** p).sum(-1) + eps) ** (1 / p) if eps_in_sum else norm(x - y + eps, p)


def _triplet(
    anchor: Array,
    positive: Array,
    negative: Array,
    margin: float = 1.0,
    p: float = 2.0,
    eps: float = 1e-6,
    swap: bool = False,
    reduction: str = "mean",
    *,
    eps_in_sum: bool = False,
) -> Any:
    near, far = (_distance(anchor, other, p, eps, eps_in_sum) for other in (positive, negative))
    if swap:
        far = np.minimum(far, _distance(positive, negative, p, eps, eps_in_sum))
    return reduced(np.maximum(margin + (near - far), 0), reduction)


def _torch_triplet(
    anchor: Any,
    positive: Any,
    negative: Any,
    margin: float,
    swap: bool,
    reduction: str,
    p: float,
    eps: float,
    eps_in_sum: bool = False,
) -> Any:
    near, far = (_distance(anchor, other, p, eps, eps_in_sum) for other in (positive, negative))
    if swap:
        far = torch.minimum(far, _distance(positive, negative, p, eps, eps_in_sum))
    return reduced((margin + near - far).clamp(min=0), reduction)


def _triplet_kinks(arguments: Arguments, precision: FloatFormat) -> dict[str, Array]:
    names, p, eps = ("anchor", "positive", "negative"), arguments["p"], arguments["eps"]
    in_sum, swap = arguments.get("eps_in_sum", False), arguments["swap"]
    pairs = [
        (arguments[names[i]], arguments[names[j]]) for i, j in ((0, 1), (0, 2), (1, 2) if swap else (0, 2))
    ]
    near, far, other = (_distance(x, y, p, eps, in_sum) for x, y in pairs)
    size, terms = near + far + arguments["margin"], pairs[0][0].shape[-1]
    rows = within_rounding(arguments["margin"] + near - np.minimum(far, other), size, terms, precision)
    rows = rows | (swap & within_rounding(far - other, far + other, terms, precision))
    elements = [p_norm_kinks(x - y + (0 if in_sum else eps), p, precision) for x, y in pairs]
    return dict.fromkeys(names, rows[..., None] | np.any(elements, 0))


COSINE_EMBEDDING_LOSS = Formula(
    _cosine_embedding,
    _torch_cosine_embedding,
    differentiable=("input1", "input2"),
    along=lambda _: -1,
    near_kink=_cosine_embedding_kinks,
)
TRIPLET_MARGIN_LOSS = Formula(
    _triplet,
    _torch_triplet,
    differentiable=("anchor", "positive", "negative"),
    along=lambda _: -1,
    near_kink=_triplet_kinks,
)
