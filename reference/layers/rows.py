"""References for the layers that work on each row: normalizations, cosines and the gated linear unit."""

import math
from typing import Any

import numpy as np

from opconform.reference.axes import as_rows, reduced_axes
from opconform.reference.dtypes import Array, FloatFormat
from opconform.reference.layers.parts import (
    as_passed,
    blur,
    is_rounding,
    p_norm,
    p_norm_kinks,
    require,
    torch_p_norm,
    unless_overflowed,
    with_gradient,
    within_rounding,
)
from opconform.reference.lazy import torch
from opconform.reference.overflow import is_bounding
from opconform.reference.record import Arguments, Reference
from opconform.reference.subgradients import sum_to

Shape = tuple[int, ...]


def _mean(rows: Any) -> Any:
    return rows.sum(-1)[..., None] / max(rows.shape[-1], 1)


def _standardized(rows: Array, eps: float, centre: bool) -> Any:
    for _ in range(2 * centre):  # the second pass removes the rounding error of a large mean
        rows = rows - _mean(rows)
    return rows / np.sqrt(_mean(rows**2) + eps)


def _torch_standardized(rows: Any, eps: float, centre: bool) -> Any:
    """Scaled before it is squared: the statistics of halves are expected to be kept in float32."""
    if not rows.numel():
        return rows
    mean, floor = _mean(rows) if centre else None, math.sqrt(as_passed(eps))
    centred = rows if mean is None else rows - mean
    unit = centred.detach().abs().amax(-1, keepdim=True).clamp(min=floor)
    scaled = centred / unit
    factor = (_mean(scaled * scaled) + (floor / unit) ** 2).rsqrt()
    result = scaled * factor
    if mean is None or not is_rounding():
        return result
    # Zero, but a backward pass that works from the uncentred input has these errors.
    fixed, slope = result.detach(), (factor / unit).detach()
    error, change = blur((mean * slope).expand(rows.shape)), with_gradient(slope, rows)
    return result + (fixed * _mean(error * change) + error * _mean(fixed * change))


def _affine(result: Any, weight: Any, bias: Any, expected: Shape, aligned: Shape) -> Any:
    require(all(each is None or each.shape == expected for each in (weight, bias)), "weights that fit")
    if weight is not None:
        result = result * weight.reshape(aligned)
    return result if bias is None else result + bias.reshape(aligned)


def _over_trailing(input: Any, trailing: Shape, weight: Any, bias: Any, eps: float, centre: bool) -> Any:
    require(trailing and input.shape[-len(trailing) :] == trailing, "an input that ends in normalized_shape")
    rows = input.reshape(*input.shape[: -len(trailing)], math.prod(trailing))
    standardized = _standardized if isinstance(input, np.ndarray) else _torch_standardized
    return _affine(standardized(rows, eps, centre).reshape(input.shape), weight, bias, trailing, trailing)


def _layer_norm(
    input: Any, normalized_shape: Shape, weight: Any = None, bias: Any = None, eps: float = 1e-5
) -> Any:
    return _over_trailing(input, normalized_shape, weight, bias, eps, centre=True)


def _rms_norm(input: Any, normalized_shape: Shape, weight: Any = None, eps: float | None = None) -> Any:
    """Libraries have their own ideas of the default eps, so every case names one."""
    return _over_trailing(
        input, normalized_shape, weight, None, 2.0**-52 if eps is None else eps, centre=False
    )


def _group_norm(input: Any, num_groups: int, weight: Any = None, bias: Any = None, eps: float = 1e-5) -> Any:
    require(input.ndim > 1 and input.shape[1] % num_groups == 0, "channels that split evenly")
    rows = input.reshape(input.shape[0], num_groups, math.prod(input.shape[1:]) // num_groups)
    standardized = _standardized if isinstance(input, np.ndarray) else _torch_standardized
    aligned = (input.shape[1], *[1] * (input.ndim - 2))
    return _affine(standardized(rows, eps, True).reshape(input.shape), weight, bias, aligned[:1], aligned)


def _normalized_axes(arguments: Arguments) -> tuple[int, ...]:
    return tuple(range(-len(arguments["normalized_shape"]), 0))


def _spread_is_resolved(arguments: Arguments, precision: FloatFormat) -> bool:
    """Where a row's spread nears the rounding of its mean, moved inputs say nothing of a kernel's error."""
    input = arguments["input"]
    if not input.size:
        return True
    groups = arguments.get("num_groups")
    rows = input.reshape(len(input) * groups, -1) if groups else as_rows(input, _normalized_axes(arguments))
    rounding = np.abs(rows.mean(-1)) * precision.accumulator_eps
    return not np.any(256 * rounding > np.sqrt(rows.var(-1) + arguments["eps"]))


def _rows(x: Any, axis: int) -> Any:
    """With `axis` last. A 0-D input is one row."""
    reduced_axes(axis, x.ndim)
    x = x if x.ndim else x[None]
    return np.moveaxis(x, axis, -1) if isinstance(x, np.ndarray) else x.movedim(axis, -1)


def _torch_norm_at_zero(rows: Any, p: float = 2) -> Any:
    """For a norm that is then clamped, so that a row of zeros has a gradient."""
    zero = (rows == 0).all(-1, keepdim=True)
    return torch.where(zero, 0.0, unless_overflowed(torch_p_norm(torch.where(zero, 1.0, rows), p))[..., None])


def _normalize(input: Array, p: float = 2.0, axis: int = 1, eps: float = 1e-12) -> Any:
    rows = _rows(input, axis)
    return np.moveaxis(rows / np.maximum(p_norm(rows, p)[..., None], eps), -1, axis).reshape(input.shape)


def _torch_normalize(input: Any, p: float, axis: int, eps: float) -> Any:
    rows = _rows(input, axis)
    return (
        (rows / _torch_norm_at_zero(rows, p).clamp(min=as_passed(eps))).movedim(-1, axis).reshape(input.shape)
    )


def _normalize_kinks(arguments: Arguments, precision: FloatFormat) -> dict[str, Array]:
    input, p, axis, eps = (arguments[name] for name in ("input", "p", "axis", "eps"))
    rows = _rows(input, axis)
    norms = p_norm(rows, p)[..., None]
    near = within_rounding(norms - eps, norms, rows.shape[-1], precision)
    near = near | (p_norm_kinks(rows, p, precision) & (norms > eps))
    return {"input": np.moveaxis(near, -1, axis).reshape(input.shape)}


def paired_rows(x1: Array, x2: Array, axis: int) -> list[Array]:
    return [_rows(x, axis) for x in np.broadcast_arrays(x1, x2)]


def _cosine_similarity(
    x1: Array, x2: Array, axis: int = 1, eps: float = 1e-8, *, clamps: str = "each"
) -> Any:
    left, right = paired_rows(x1, x2, axis)
    first, second = p_norm(left, 2), p_norm(right, 2)
    each = np.maximum(first, eps) * np.maximum(second, eps)
    return np.sum(left * right, -1) / (each if clamps == "each" else np.maximum(first * second, eps))


def _torch_cosine_similarity(x1: Any, x2: Any, axis: int, eps: float, clamps: str = "each") -> Any:
    shape = np.broadcast_shapes(x1.shape, x2.shape)
    left, right = (_rows(x.expand(shape), axis) for x in (x1, x2))
    first, second, eps = _torch_norm_at_zero(left), _torch_norm_at_zero(right), as_passed(eps)
    divisor = (
        first.clamp(min=eps) * second.clamp(min=eps) if clamps == "each" else (first * second).clamp(min=eps)
    )
    return (left * right).sum(-1) / unless_overflowed(divisor[..., 0])


def _cosine_kinks(arguments: Arguments, precision: FloatFormat) -> dict[str, Array]:
    axis, rows = arguments["axis"], paired_rows(arguments["x1"], arguments["x2"], arguments["axis"])
    first, second = (p_norm(each, 2)[..., None] for each in rows)
    clamped = np.array([first, second, first * second])
    near = within_rounding(clamped - arguments["eps"], clamped, rows[0].shape[-1], precision).any(0)
    shape = np.broadcast_shapes(arguments["x1"].shape, arguments["x2"].shape)
    near = np.moveaxis(np.broadcast_to(near, rows[0].shape), -1, axis).reshape(shape)
    return {name: sum_to(near, arguments[name].shape) > 0 for name in ("x1", "x2")}


def _glu(input: Array, axis: int = -1) -> Any:
    require(reduced_axes(axis, input.ndim), "an axis")
    signal, gate = np.split(input, 2, axis)
    return signal * np.exp(-np.logaddexp(0, -gate))


def _torch_glu(input: Any, axis: int) -> Any:
    half = input.shape[axis] // 2
    gate = input.narrow(axis, half, half)
    shut = (-gate.detach()).exp().isinf() & is_bounding()  # where 1 / (1 + exp(-gate)) gives 0
    return input.narrow(axis, 0, half) * torch.where(shut, 0.0, gate.sigmoid())


_AFFINE = ("input", "weight", "bias")
REFERENCES = {
    "layer_norm": Reference(
        _layer_norm, _layer_norm, _AFFINE, along=_normalized_axes, in_range=_spread_is_resolved
    ),
    "rms_norm": Reference(_rms_norm, _rms_norm, _AFFINE[:2], along=_normalized_axes),
    "group_norm": Reference(
        _group_norm,
        _group_norm,
        _AFFINE,
        along=lambda arguments: tuple(range(1, arguments["input"].ndim)),
        in_range=_spread_is_resolved,
    ),
    "normalize": Reference(_normalize, _torch_normalize, ("input",), near_kink=_normalize_kinks),
    "cosine_similarity": Reference(
        _cosine_similarity, _torch_cosine_similarity, ("x1", "x2"), near_kink=_cosine_kinks
    ),
    "glu": Reference(_glu, _torch_glu, ("input",)),
}
