"""Judges second derivatives and forward mode, which are asked for at ordinary numbers only."""

import functools
import math
from collections.abc import Mapping

import numpy as np

from opconform.reference.backward import TANGENT, first_order
from opconform.reference.comparison import UNJUDGED, Grade, compare, last_place, margin, worst_of
from opconform.reference.dtypes import Array
from opconform.reference.witnesses import OUTPUT, Witnesses

_STEP = 1e-6
_AGREEMENT = 1e-4


def _largest(array: Array) -> float:
    return float(np.max(np.abs(array), initial=0))


def _are_confirmed(witnesses: Witnesses, names: list[str]) -> bool:
    """By a finite difference of the order below, which must not jump, as it does at a kink or a tie."""
    inputs, tangents, exact = witnesses.inputs, witnesses.tangents, witnesses.exact
    above, below = (
        witnesses.run(
            {name: np.asarray(inputs[name] + step * v) for name, v in tangents.items()}, witnesses.cotangent
        )
        for step in (_STEP, -_STEP)
    )
    for key in map(first_order, tangents):
        if not _largest(above[key] - below[key]) <= 1e-3 * _largest(exact[key]) + 1e-4:
            return False
    for name in names:
        lower = OUTPUT if name == TANGENT else first_order(name)
        measured, noise = (above[lower] - below[lower]) / (2 * _STEP), 1e-7 * (_largest(exact[lower]) + 1)
        if not _largest(measured - exact[name]) <= _AGREEMENT * _largest(exact[name]) + noise:
            return False
    return True


def _movement(witnesses: Witnesses, name: str, sample: int) -> Array:
    return margin(witnesses.precision) * witnesses.movement(name, sample)


def grade(witnesses: Witnesses, observed: Mapping[str, Array]) -> Grade:
    """Formulas for these differ in where they cancel, so only half of the dtype's digits are required."""
    exact, precision = witnesses.exact, witnesses.precision
    if TANGENT not in exact or not _are_confirmed(witnesses, list(observed)):
        return UNJUDGED
    terms = max(_largest(exact[first_order(name)]) for name in witnesses.tangents)
    grades = []
    for name, values in observed.items():
        expected = exact[name].ravel()
        floor = last_place(expected, precision) + math.sqrt(precision.eps) * (_largest(expected) + terms)
        movement = functools.partial(_movement, witnesses, name)
        grades.append(compare(name, values.astype(np.float64).ravel(), expected, floor, precision, movement))
    return worst_of(grades)
