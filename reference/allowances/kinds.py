"""The kinds of allowance. The functions that they take get a call's arguments by name."""

from collections.abc import Callable
from typing import Any

import numpy as np

from opconform.reference.comparison import margin, one_rounding
from opconform.reference.formula import Function
from opconform.reference.kinks import sum_to
from opconform.reference.record import Arguments
from opconform.reference.witnesses import OUTPUT, Allowance, Witnesses


def _summed(witnesses: Witnesses, name: str, terms: Any) -> Any:
    """From one term for each element of an elementwise op's result."""
    terms = np.broadcast_to(np.nan_to_num(terms, nan=0, posinf=0), witnesses.value.shape)
    return sum_to(terms, witnesses.expected(name).shape)


def _terms(witnesses: Witnesses, name: str) -> Any:
    """The sizes of an elementwise op's result, or of a gradient before broadcasting sums it."""
    if witnesses.expected(name).shape == witnesses.value.shape:
        return np.abs(witnesses.expected(name))
    return np.abs(witnesses.run(witnesses.broadcast_inputs, witnesses.cotangent)[name])


def _few_roundings(witnesses: Witnesses) -> float:
    return margin(witnesses.precision) * one_rounding(witnesses.precision)


def absolute_error(name: str, value: Function | float = 0, **slopes: Function | float) -> Allowance:
    """Of an elementwise op: roundings of a number of this size, in its value or in its slope by an input."""

    def error(witnesses: Witnesses, subject: str) -> Any:
        size = value if subject == OUTPUT else slopes.get(subject, 0)
        size = size(**witnesses.arguments) if callable(size) else size
        terms = size * (1 if subject == OUTPUT else np.abs(witnesses.cotangent))
        return _few_roundings(witnesses) * _summed(witnesses, subject, terms)

    return Allowance(name, error)


def relative_error(name: str, roundings: Function) -> Allowance:
    """Of an elementwise op: this many further roundings, in its value and its slopes."""

    def error(witnesses: Witnesses, subject: str) -> Any:
        terms = roundings(**witnesses.arguments) * _terms(witnesses, subject)
        return _few_roundings(witnesses) * _summed(witnesses, subject, terms)

    return Allowance(name, error)


def may_be_zero(name: str, where: Function, *subjects: str) -> Allowance:
    """Of an elementwise op. `where` also gets the dtype's `largest` number."""

    def error(witnesses: Witnesses, subject: str) -> Any:
        if subject not in subjects:
            return 0
        mask = where(**witnesses.arguments, largest=witnesses.precision.largest)
        return _summed(witnesses, subject, mask * _terms(witnesses, subject))

    return Allowance(name, error)


def may_overflow(name: str, where: Function, *subjects: str, to_nan: bool = False) -> Allowance:
    """Of an elementwise op: any number or an infinity. `where` also gets the dtype's `largest` number."""

    def mask(witnesses: Witnesses, subject: str) -> Any:
        found = subject in subjects and where(**witnesses.arguments, largest=witnesses.precision.largest)
        return _summed(witnesses, subject, found) > 0

    return anything(name, mask, excuses_nan=to_nan)


def anything(name: str, mask: Callable[[Witnesses, str], Any], excuses_nan: bool) -> Allowance:
    def error(witnesses: Witnesses, subject: str) -> Any:
        return np.where(mask(witnesses, subject), np.inf, 0)

    return Allowance(name, error, non_finite=mask, excuses_nan=excuses_nan)


def any_finite_number(name: str, applies: Callable[[Witnesses], Any], *subjects: str) -> Allowance:
    """For calls where the sampled roundings say nothing of a kernel's error. By default in every subject."""

    def error(witnesses: Witnesses, subject: str) -> Any:
        return np.where(subject in (subjects or [subject]) and applies(witnesses), np.inf, 0)

    return Allowance(name, error)


def in_float32(option: str) -> Allowance:
    """Many kernels take a scalar option that way, whatever the dtype."""

    def options(arguments: Arguments) -> Arguments:
        return {} if arguments[option] is None else {option: float(np.float32(arguments[option]))}

    return Allowance(f"{option} rounded to float32", options=options)


def rounding_of(size: Any) -> Any:
    """For an allowance's own formula: zero, but under coarse rounding the error of a tensor of this size."""
    size = size.detach().nan_to_num(0, 0, 0)
    return size * 1.0 - size * 1.0
