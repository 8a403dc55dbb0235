"""Where the reference itself shows that no kernel need give a finite number."""

import numpy as np

from opconform.reference.comparison import last_place
from opconform.reference.dtypes import Array
from opconform.reference.witnesses import OUTPUT, Witnesses

_ROOM = 2  # the same steps in another order may overflow one power of 2 earlier


def formula_overflows(witnesses: Witnesses, name: str) -> Array:
    """A flat mask of where the reference's own steps fail, given float64's digits but the dtype's range.

    That is a result which an overflow changes, the gradients that such a result feeds, and a gradient
    that is no longer finite. One that only falls to 0 is not among them.
    """
    precision, cotangent, answer = witnesses.precision, witnesses.cotangent, witnesses.exact[OUTPUT]
    failing = np.zeros(witnesses.exact[name].size, bool)
    for largest in (precision.largest, precision.largest / _ROOM):
        with witnesses.limited(largest):
            result = witnesses.run({}, cotangent)[OUTPUT]
        spoiled = np.isfinite(answer) & ~(np.abs(result - answer) <= last_place(answer, precision))
        if name == OUTPUT:
            failing |= spoiled.ravel()
            continue
        with witnesses.limited(largest):
            gradients = witnesses.run({}, np.where(spoiled, np.nan, cotangent))
        failing |= ~np.isfinite(gradients.get(name, 0)).ravel()
    return failing


def at_end_of_range(witnesses: Witnesses, name: str) -> Array:
    """A flat mask of the answers that the last rounding may take beyond the dtype's range."""
    expected, precision = witnesses.expected(name), witnesses.precision
    return np.ravel(np.abs(expected) + last_place(expected, precision) >= precision.largest)
