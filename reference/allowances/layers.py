"""Allowances for the layers."""

import functools
import math
from typing import Any

import numpy as np

from opconform.reference.allowances.kinds import any_finite_number, in_float32, rounding_of
from opconform.reference.axes import as_rows
from opconform.reference.formula import Formula, Function
from opconform.reference.formulas.layers.attention import factor, torch_attention
from opconform.reference.formulas.layers.channels import STATISTICS
from opconform.reference.formulas.layers.rows import row_mean, scaled_deviations
from opconform.reference.formulas.parts import with_gradient
from opconform.reference.witnesses import OUTPUT, Allowance, Witnesses

_NEGLIGIBLE = -64.0  # a kernel may clamp its exponents here, where a weight is 1e-28 of the largest


def _standardized_from_uncentred(rows: Any, eps: float, centre: bool, deviations: Function) -> Any:
    if not rows.numel():
        return rows
    scaled, multiplier, unit = deviations(rows, eps, centre)
    result, slope = scaled * multiplier, (multiplier / unit).detach()
    error = rounding_of((row_mean(rows) * slope).expand(rows.shape))
    fixed, change = result.detach(), with_gradient(slope, rows)
    return result + (fixed * row_mean(error * change) + error * row_mean(fixed * change))


def _spread_is_unresolved(witnesses: Witnesses) -> bool:
    arguments = witnesses.arguments
    if not arguments.get("training", True) or arguments.get("output") in STATISTICS:
        return False
    input, groups, axes = arguments["input"], arguments.get("num_groups"), witnesses.known.along(arguments)
    rows = input.reshape(len(input) * groups, -1) if groups else as_rows(input, axes)
    rounding = np.abs(rows.mean(-1)) * witnesses.precision.accumulator_eps
    return bool(np.any(256 * rounding > np.sqrt(rows.var(-1) + arguments["eps"])))


def of_a_centred_norm(layer: Formula, deviations: Function = scaled_deviations) -> tuple[Allowance, ...]:
    standardized = functools.partial(_standardized_from_uncentred, deviations=deviations)
    uncentred = functools.partial(layer.numpy, standardized=standardized)
    return (
        in_float32("eps"),
        Allowance("a backward pass from the uncentred input", formula=uncentred),
        any_finite_number("a spread that is near the rounding of the mean", _spread_is_unresolved),
    )


def norm_overflows(*names: str) -> Allowance:
    """The quotient by an infinite norm is 0, or has no slope."""

    def applies(witnesses: Witnesses) -> bool:
        arrays = [np.abs(np.nan_to_num(witnesses.arguments[name])) for name in names]
        power, largest = witnesses.arguments.get("p", 2), max(each.max(initial=0) for each in arrays)
        # A difference of two inputs may be raised to the power, or their two norms multiplied.
        reach = (2 * largest if len(names) > 2 else largest) ** (1 if power == math.inf else power)
        axis = witnesses.known.along(witnesses.arguments)
        norms = [
            np.linalg.norm(as_rows(each, axis), min(power, 2), 1).max(initial=0)
            for each in np.broadcast_arrays(*arrays)
        ]
        return bool(
            max(reach, np.prod(norms) if len(names) == 2 else 2 * max(norms))
            > witnesses.precision.largest / 2
        )

    return any_finite_number("a norm that overflows on the way", applies)


def _shut_gate(witnesses: Witnesses, subject: str) -> Any:
    input, axis = witnesses.arguments["input"], witnesses.arguments["axis"]
    shut = -np.split(input, 2, axis)[1] > math.log(witnesses.precision.largest / 2)
    return np.abs(witnesses.expected(subject)) * (
        shut if subject == OUTPUT else np.concatenate([shut, shut], axis)
    )


def _averaged_as_fused(products: Any, shifted: Any, peak: Any, value: Any) -> Any:
    """The weights come from the rounded logsumexp, and each row's mean cotangent from the rounded result."""
    shifted = shifted.detach().clamp(min=_NEGLIGIBLE)
    powers = shifted.exp()
    total = powers.sum(-1, keepdim=True)
    result = powers / total @ value.detach()
    weights = (shifted + (rounding_of(peak.abs() + 1).clamp(max=2) - total.log())).exp()
    moved = with_gradient(weights, products)
    by_scores = moved @ value.detach() - moved.sum(-1, keepdim=True) * result
    return result + (weights @ (value - value.detach()) + by_scores)


def _scores_are_too_large(witnesses: Witnesses) -> bool:
    """The logsumexp rounds away its logarithm, or the gradient of the weights may overflow."""
    arguments, precision = witnesses.arguments, witnesses.precision
    query, key, value = (np.abs(np.nan_to_num(arguments[name])) for name in ("query", "key", "value"))
    score = query.sum(-1).max(initial=0) * key.max(initial=0) * factor(query, arguments["scale"])
    return bool(
        score * precision.accumulator_eps >= 1 or 2 * value.sum(-1).max(initial=0) >= precision.largest
    )


# The two roundings differ, and a kernel may be handed either number.
ROUNDED_MOMENTUM = Allowance(
    "momentum or 1 - momentum rounded to float32",
    options=lambda given: {"momentum": given["momentum"] + 2.0**-24 * bool(given["momentum"] % 2.0**-24)},
)
SHUT_GATE = Allowance("0 where exp(-gate) overflows", _shut_gate)
FUSED_ATTENTION = (
    Allowance(
        "the scale rounded to float32",
        options=lambda given: {"scale": float(np.float32(factor(given["query"], given["scale"])))},
    ),
    Allowance(
        "a fused backward pass", formula=functools.partial(torch_attention, averaged=_averaged_as_fused)
    ),
    any_finite_number("scores or values too large for a fused kernel", _scores_are_too_large),
)
