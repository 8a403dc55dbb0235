"""Allowances for the elementwise ops."""

import math
from typing import Any

import numpy as np

from opconform.reference.allowances.kinds import (
    absolute_error,
    any_finite_number,
    may_be_zero,
    may_overflow,
    relative_error,
)
from opconform.reference.formula import Function
from opconform.reference.formulas.elementwise.promotion import OPERANDS
from opconform.reference.formulas.elementwise.special import lgamma, log1p_exp
from opconform.reference.witnesses import OUTPUT, Allowance

NEAR_ZERO = absolute_error("an absolute error near 0", 1)
SHIFTED_SINE = absolute_error("a slope taken from sin(pi / 2 - x)", x=1)
SHIFTED_ARCSINE = absolute_error("the cancellation in pi / 2 - asin(x)", 1)
FITTED_SLOPE = absolute_error("the slope of a fitted polynomial", x=4)
REFLECTION = absolute_error(
    "an absolute error at the zeros of the function and of its slope",
    lambda x: 4 + np.abs(lgamma(np.asarray(1 + np.abs(x)))),
    x=lambda x: 4 + np.log1p(np.abs(x)),
)
EXP_OF_A_PRODUCT = relative_error(
    "the digits that exp(x2 * log(x1)) loses", lambda x1, x2: np.abs(x2) * (1 + np.abs(np.log(np.abs(x1))))
)
SLOPE_FROM_THE_POWER = may_be_zero(
    "a slope taken from a power that underflows",
    lambda x1, x2, largest: (np.abs(np.float_power(np.abs(x1), x2)) < 8 / largest) & (x1 != 0),
    "x1",
)
COTANGENT_TIMES_DIVIDEND = may_overflow(
    "an overflow of the cotangent times the dividend",
    lambda x1, x2, largest: 2 * np.abs(x1) > largest,
    "x2",
    to_nan=True,
)
EXP_OVERFLOWS = may_be_zero(
    "0 where exp(-x) overflows", lambda x, largest: -x > math.log(largest / 2), OUTPUT, "x"
)

_CANCELS = "the cancellation in log(1 + exp(x)), in the tail"
SOFTPLUS_TAIL = absolute_error(_CANCELS, lambda x, beta, threshold: (beta * x <= threshold) / beta, x=1)
LOGSIGMOID_TAIL = absolute_error(_CANCELS, 1, x=1)


def _through_tanh(x: Any) -> Any:
    """What is left of an error in softplus(x)."""
    return np.cosh(log1p_exp(x)) ** -2.0


MISH_TAIL = absolute_error(
    _CANCELS, lambda x: np.abs(x) * _through_tanh(x), x=lambda x: (1 + 3 * np.abs(x)) * _through_tanh(x)
)


def _of_the_result(x1: Any, x2: Any) -> Any:
    return 2 + np.abs(np.maximum(x1, x2))


LOG_OF_A_SUM = absolute_error(
    "log(1 + tiny), and slopes from the rounded result", 1, x1=_of_the_result, x2=_of_the_result
)
FROM_EITHER_END = absolute_error(
    "starting from the other end, or weighing both",
    lambda start, end, weight: (np.abs(start) + np.abs(end)) * (1 + np.abs(weight)),
    end=lambda start, end, weight: 1 + np.abs(weight),
    weight=lambda start, end, weight: np.abs(start) + np.abs(end),
)


def slope_from_result(size: Function) -> Allowance:
    return absolute_error("a slope taken from the result", x=lambda x, **options: (x <= 0) * size(**options))


def early_overflow(function: Function) -> Allowance:
    """As with a cut at 88 in float32."""
    name = "an overflow one power of 2 early"
    return may_overflow(name, lambda x, largest: 2.125 * function(x.astype(float)) > largest, OUTPUT, "x")


def _square_underflows(root: Function, *inputs: str) -> Allowance:
    def where(largest: float, **arguments: Any) -> Any:
        return np.square(root(**arguments)) < 8 / largest

    return may_overflow("a slope over a square that underflows", where, *inputs, to_nan=True)


def slope_over_a_square(root: Function, *inputs: str) -> tuple[Allowance, ...]:
    def where(largest: float, **arguments: Any) -> Any:
        return np.square(root(**arguments)) > largest / 2

    return may_be_zero("a slope of 0 over a square that overflows", where, *inputs), _square_underflows(
        root, *inputs
    )


def quotient_rule(root: Function) -> tuple[Allowance, ...]:
    """The slope is a difference, so losing the term that is over a square may leave anything."""
    overflows = any_finite_number(
        "a term of the slope over a square that overflows",
        lambda witnesses: np.square(root(**witnesses.arguments)) > witnesses.precision.largest / 2,
        "x",
    )
    return overflows, _square_underflows(root, "x")


OVER_THE_RADIUS = slope_over_a_square(lambda x1, x2: np.hypot(x1, x2), *OPERANDS)
