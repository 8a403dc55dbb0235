"""NaN or infinity where the answer is a number that the dtype holds.

No bound excuses that, however wide. Only an exception that is named here or in `Reference.unavoidable`
does, one element at a time, and it leaves the case unjudged.
"""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from contextvars import ContextVar

import numpy as np

from opconform.reference.comparison import Grade, Miss, last_place, symptom_of
from opconform.reference.dtypes import Array, FloatFormat

OUTPUT = ""
_ROOM = 2  # the same steps in another order may overflow one power of 2 earlier
_is_bounding = ContextVar("is_bounding", default=False)


@contextlib.contextmanager
def bounding() -> Iterator[None]:
    """Around a run of a torch witness that samples the bound."""
    token = _is_bounding.set(True)
    try:
        yield
    finally:
        _is_bounding.reset(token)


def is_bounding() -> bool:
    """Only then may a witness imitate a kernel that loses a number, or that would excuse a NaN too."""
    return _is_bounding.get()


def grade_non_finite(
    grade: Grade,
    observed: Mapping[str, Array],
    expected: Mapping[str, Array],
    precision: FloatFormat,
    excused: Callable[[str], Array],
) -> Grade:
    """`grade` is the verdict of the bounds. `excused(name)` is a flat mask of the named exceptions."""
    if grade.miss is not None:
        return grade
    for name, array in observed.items():
        got, wanted = array.ravel(), expected[name].ravel()
        lost = ~np.isfinite(got)
        if not lost.any() or not (lost := lost & (np.abs(wanted) <= precision.largest)).any():
            continue
        faults = np.flatnonzero(lost & ~excused(name))
        if faults.size:
            first = int(faults[0])
            answer, given = float(wanted[first]), float(got[first])
            elements = ((name, (first,)),)
            # Any finite number would have been within the bound.
            miss = Miss(
                symptom_of(given, answer), elements, answer, given, precision.largest, beyond_bound=True
            )
            return Grade("fail", miss, expected=grade.expected)
        grade = Grade("unjudged", expected=grade.expected)
    return grade


def formula_overflows(
    name: str,
    run: Callable[[Array | None], Mapping[str, Array]],
    exact: Mapping[str, Array],
    cotangent: Array | None,
    precision: FloatFormat,
    limited: Callable[[float], contextlib.AbstractContextManager[object]],
) -> Array:
    """A flat mask of where the reference's own steps fail, given float64's digits but the dtype's range.

    That is a result which an overflow changes, the gradients that such a result feeds, and a gradient
    that is no longer finite. One that only falls to 0 is not among them. `run` takes the cotangent,
    and `limited` makes the mode in which the steps have a range.
    """
    answer, failing = exact[OUTPUT], np.zeros(exact[name].size, bool)
    for largest in (precision.largest, precision.largest / _ROOM):
        with limited(largest):
            result = run(cotangent)[OUTPUT]
        spoiled = np.isfinite(answer) & ~(np.abs(result - answer) <= last_place(answer, precision))
        if name == OUTPUT or cotangent is None:
            failing |= spoiled.ravel()
            continue
        with limited(largest):
            gradients = run(np.where(spoiled, np.nan, cotangent))
        failing |= ~np.isfinite(gradients.get(name, 0)).ravel()
    return failing


def at_end_of_range(expected: Array, precision: FloatFormat) -> Array:
    """A flat mask of the answers that the last rounding may take beyond the dtype's range."""
    return np.ravel(np.abs(expected) + last_place(expected, precision) >= precision.largest)
