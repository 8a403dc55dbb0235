"""Formulas for the layers that treat each channel of (N, C, ...) by itself."""

import functools
import math
from typing import Any

import numpy as np

from opconform.reference.axes import Shape, as_rows
from opconform.reference.comparison import Grade, compare, last_place
from opconform.reference.dtypes import Array, FloatFormat
from opconform.reference.formula import Formula
from opconform.reference.formulas.layers.rows import (
    affine,
    norm_layer,
    numpy_standardized,
    row_mean,
    scaled_deviations,
)
from opconform.reference.formulas.parts import require
from opconform.reference.lazy import torch
from opconform.reference.record import Arguments

RESULT, STATISTICS = "result", ("running_mean", "running_var")
_LONG_CHANNEL, _SHORT_SUM = 2**14, 64
_HARMLESS = 1 / 200  # of the spread, so that the bound on a standardized value is 0.01


def channel_deviations(rows: Any, eps: float, centre: bool) -> tuple[Any, Any, Any]:
    """As `scaled_deviations`, but a long row's mean drifts only harmlessly, or as that of a short sum does.

    A channel holds whole images, and the drift of a running sum over so many pixels would excuse any result.
    """
    mean, length = row_mean(rows), rows.shape[-1]
    if length > _LONG_CHANNEL:
        deviations = (rows - mean).detach()
        drift = row_mean(deviations)
        spread = row_mean((deviations - drift).abs()).clamp(min=math.sqrt(eps))
        most = torch.maximum(drift.abs() * (_SHORT_SUM / length), spread * _HARMLESS)
        mean = mean + (drift - drift.clamp(-most, most))
    return scaled_deviations(rows - mean, eps, False)


def _aligned(input: Any) -> Shape:
    """The shape in which a number for each channel lines up with the input."""
    require(input.ndim > 1, "a batch axis and a channel axis")
    return (input.shape[1], *[1] * (input.ndim - 2))


def _space(input: Any) -> tuple[int, ...]:
    return tuple(range(2, input.ndim))


def _instance_norm(
    input: Any,
    weight: Any = None,
    bias: Any = None,
    eps: float = 1e-5,
    *,
    standardized: Any = numpy_standardized,
) -> Any:
    aligned = _aligned(input)
    result = standardized(as_rows(input, _space(input)), eps, True).reshape(input.shape)
    return affine(result, weight, bias, aligned[:1], aligned)


def _batch_norm(
    input: Any,
    running_mean: Any,
    running_var: Any,
    weight: Any = None,
    bias: Any = None,
    training: bool = False,
    momentum: float = 0.1,
    eps: float = 1e-5,
    *,
    output: str = RESULT,
    correction: int = 1,
    standardized: Any = numpy_standardized,
) -> Any:
    aligned, running = _aligned(input), dict(zip(STATISTICS, (running_mean, running_var), strict=True))
    require(all(x is None or x.shape == aligned[:1] for x in running.values()), "statistics that fit")
    require(training or all(x is not None for x in running.values()), "running statistics")
    rows = as_rows(input, (0, *_space(input)))
    if output != RESULT:
        if not (training and rows.shape[1]):
            return running[output]
        found = row_mean(rows)
        if output == "running_var":
            found = row_mean((rows - found) ** 2) * (rows.shape[1] / max(rows.shape[1] - correction, 1))
        return (1 - momentum) * running[output] + momentum * found[:, 0]
    if training:
        result = standardized(rows, eps, True).reshape(input.swapaxes(0, 1).shape).swapaxes(0, 1)
    else:
        result = (input - running_mean.reshape(aligned)) / (running_var.reshape(aligned) + eps) ** 0.5
    return affine(result, weight, bias, aligned[:1], aligned)


def _slopes(input: Any, weight: Any) -> Any:
    if weight.shape in ((), (1,)):
        return weight.reshape(())
    require(weight.shape == _aligned(input)[:1], "one weight, or one for each channel")
    return weight.reshape(_aligned(input))


def _prelu(input: Array, weight: Array) -> Any:
    return np.maximum(input, 0) + _slopes(input, weight) * np.minimum(input, 0)


def _torch_prelu(input: Any, weight: Any) -> Any:
    return torch.where(input > 0, input, _slopes(input, weight) * input)


def _are_told_apart(arguments: Arguments) -> bool:
    """`at_ties` knows whose gradient it has only by its size."""
    return bool(arguments["input"].size != arguments["weight"].size)


def _between_the_slopes(
    arguments: Arguments, cotangent: Array, observed: Array, precision: FloatFormat
) -> Grade | None:
    input = arguments["input"]
    if input.all() or observed.size != input.size or not _are_told_apart(arguments):
        return None
    below = cotangent * _slopes(input, arguments["weight"])
    left, right = (np.where(side, cotangent, below).ravel() for side in (input > 0, input >= 0))
    radius = np.abs(right - left) / 2 + 2 * last_place(np.maximum(np.abs(left), np.abs(right)), precision)
    return compare("input", observed, (left + right) / 2, radius, precision, None)


_norm_layer = functools.partial(norm_layer, deviations=channel_deviations)
INSTANCE_NORM = _norm_layer(_instance_norm, along=lambda arguments: _space(arguments["input"]))
BATCH_NORM = _norm_layer(
    _batch_norm,
    along=lambda arguments: (0, *_space(arguments["input"])),
    outputs=lambda _: (RESULT, *STATISTICS),
    is_flat=lambda arguments: arguments.get("output") in STATISTICS,
    result_dtype=lambda dtype, arguments: arguments["dtypes"].get(arguments["output"], dtype),
)
PRELU = Formula(
    _prelu,
    _torch_prelu,
    differentiable=("input", "weight"),
    at_ties=_between_the_slopes,
    near_kink=lambda given, _: {} if _are_told_apart(given) else {"input": given["input"] == 0},
)
