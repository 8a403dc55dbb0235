"""Formulas for norms of matrices and of differences."""

import math
from typing import Any

import numpy as np

from opconform.reference.dtypes import Array, FloatFormat
from opconform.reference.formula import Formula
from opconform.reference.formulas.parts import p_norm, p_norm_kinks, require, torch_p_norm, within_rounding
from opconform.reference.kinks import sum_to
from opconform.reference.lazy import torch
from opconform.reference.record import Arguments

OF_SINGULAR_VALUES = ("nuc", 2, -2)


def _matrix_norm(x: Array, keepdims: bool = False, ord: Any = "fro") -> Any:
    require(x.ndim > 1, "matrices")
    return np.linalg.matrix_norm(x, keepdims=keepdims, ord=ord)


def _summed_axis(ord: float) -> int:
    return -2 if abs(ord) == 1 else -1


def _torch_matrix_norm(x: Any, keepdims: bool, ord: Any) -> Any:
    if ord == "fro" or not x.shape[-1] * x.shape[-2]:
        norms = torch_p_norm(x.flatten(-2), 2)
    elif ord in OF_SINGULAR_VALUES:
        sizes = torch.linalg.svdvals(x.nan_to_num())
        norms = sizes.sum(-1) if ord == "nuc" else sizes[..., 0 if ord > 0 else -1]
    else:
        norms = torch_p_norm(x.abs().sum(_summed_axis(ord)), math.copysign(math.inf, ord))
    return norms[..., None, None] if keepdims else norms


def _matrix_norm_kinks(arguments: Arguments, precision: FloatFormat) -> dict[str, Array]:
    x, ord = arguments["x"], arguments["ord"]
    if ord == "fro" or not x.size:
        return {}
    if ord in OF_SINGULAR_VALUES:
        sizes = np.linalg.svdvals(x)
        gaps = -np.diff(sizes, append=0)
        deciding = {"nuc": gaps[..., -1:], 2: gaps[..., :1], -2: gaps[..., -2:]}[ord]
        near = within_rounding(deciding, sizes[..., :1], 4 * max(x.shape[-2:]), precision)
        return {"x": np.asarray(near.any(-1))[..., None, None]}
    axis, p = _summed_axis(ord), math.copysign(math.inf, ord)
    sums = np.abs(x).sum(axis)
    rivals, chosen = p_norm_kinks(sums, p, precision, x.shape[axis]), sums == p_norm(sums, p)[..., None]
    return {"x": np.expand_dims(rivals, axis) | (np.expand_dims(chosen, axis) & (x == 0))}


def _dist(input: Array, other: Array, p: float = 2.0) -> Any:
    return p_norm(np.ravel(input - other), p)


def _dist_kinks(arguments: Arguments, precision: FloatFormat) -> dict[str, Array]:
    difference = arguments["input"] - arguments["other"]
    near = p_norm_kinks(np.ravel(difference), arguments["p"], precision).reshape(difference.shape)
    return {name: sum_to(near, arguments[name].shape) > 0 for name in ("input", "other")}


MATRIX_NORM = Formula(
    _matrix_norm, _torch_matrix_norm, along=lambda _: (-2, -1), near_kink=_matrix_norm_kinks
)
DIST = Formula(
    _dist,
    lambda input, other, p: torch_p_norm((input - other).reshape(-1), p),
    differentiable=("input", "other"),
    near_kink=_dist_kinks,
)
