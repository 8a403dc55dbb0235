"""How bad a fault is, from all the cases that show it."""

import math
from collections.abc import Iterable, Sequence

import numpy as np

from opconform.cases.case import Case
from opconform.harness.judging.checks import OVERRUN
from opconform.harness.judging.observation import Observation
from opconform.harness.judging.verdict import Aspect, Failure, is_poison
from opconform.harness.repro.shorten import rounding_between_calls
from opconform.harness.trials.target import Target
from opconform.reference.dtypes import FORMATS, Array
from opconform.reports.severity import Grounds

Showing = tuple[Case, Failure]

_LARGEST, _SMALLEST, _LARGEST_OPTION = 32, 1e-3, 1e5  # of an ordinary input's largest element, and so on
_SERIOUS = 0.01
_CANCELLED = 1e-6  # an absolute error up to here is a few digits of the input, however small the answer
_SELDOM = 0.1  # of the wrong numbers; so many may be far off only because the answer is nearly 0
_LAST_PLACES = 4  # of the largest input, by which the order of a sum may change it
_BY_ASPECT = {
    **dict.fromkeys((Aspect.CRASH, Aspect.TIMEOUT), Grounds.CRASH),
    **dict.fromkeys((Aspect.FORWARD_MUTATION, Aspect.BACKWARD_MUTATION), Grounds.CHANGED),
    **dict.fromkeys(
        (Aspect.DTYPE, Aspect.DEVICE, Aspect.GRADIENT_DTYPE, Aspect.GRADIENT_DEVICE), Grounds.DTYPE
    ),
    Aspect.INFERRED_DTYPE: Grounds.DTYPE,
    Aspect.ACCEPTS: Grounds.HARMLESS,
}
_IF_ORDINARY = {
    **dict.fromkeys((Aspect.SHAPE, Aspect.INFERRED_SHAPE, Aspect.GRADIENT_SHAPE), Grounds.SHAPE),
    **dict.fromkeys((Aspect.TYPE, Aspect.GRADIENT_TYPE), Grounds.MISSING),
    **dict.fromkeys((Aspect.RAISES, Aspect.BACKWARD_RAISES), Grounds.RAISES),
}


def _magnitudes(case: Case) -> list[float]:
    """Of each input but indices and masks. NaN if it has one."""
    data = (each for each in case.tensors.values() if each.dtype in FORMATS or each.dtype == case.dtype)
    return [float(np.abs(each.values.astype(np.float64)).max(initial=0)) for each in data]


def is_ordinary(case: Case) -> bool:
    """Not empty, non-finite or extreme. Zeros, ties, views and long rows are ordinary."""
    numbers = [abs(value) for value in case.options.values() if isinstance(value, int | float)]
    return (
        all(each.values.size for each in case.tensors.values())
        and all(each == 0 or _SMALLEST <= each <= _LARGEST for each in _magnitudes(case))
        and not any(_LARGEST_OPTION < each < math.inf for each in numbers)
    )


def _is_serious(case: Case, failure: Failure, ordinary: bool) -> bool:
    miss = failure.miss
    assert miss is not None
    if failure.symptom != "wrong" or (isinstance(miss.expected, int) and ordinary):
        return True  # an index or a count is no nearer for being close
    is_visible = abs(miss.observed - miss.expected) > _CANCELLED * min(1, max(_magnitudes(case)))
    return is_visible and (abs(miss.bias) or failure.error) >= _SERIOUS


def _of_numbers(showings: Sequence[Showing]) -> tuple[Grounds, Showing]:
    marked = [(each, is_ordinary(each[0])) for each in showings]
    ordinary = [each for each, is_so in marked if is_so]
    serious = [each for each in ordinary if _is_serious(*each, ordinary=True)]
    if serious and len(serious) >= _SELDOM * len(ordinary):
        return Grounds.WRONG, serious[0]
    serious += [each for each, is_so in marked if not is_so and _is_serious(*each, ordinary=False)]
    is_usual = len(serious) >= _SELDOM * len(showings) or any(each[1].symptom != "wrong" for each in serious)
    return (Grounds.UNUSUAL, serious[0]) if serious and is_usual else (Grounds.DIGITS, showings[0])


def grounds_of(showings: Iterable[Showing]) -> tuple[Grounds, Showing]:
    """The worst that these failures give, and a case that gives them."""
    found: list[tuple[Grounds, Showing]] = []
    numeric = []
    for case, failure in showings:
        if failure.symptom == OVERRUN:
            found.append((Grounds.UNOWNED, (case, failure)))
        elif failure.miss is not None:
            numeric.append((case, failure))
        elif failure.aspect in _BY_ASPECT:
            found.append((_BY_ASPECT[failure.aspect], (case, failure)))
        else:
            found.append(
                (_IF_ORDINARY[failure.aspect] if is_ordinary(case) else Grounds.UNUSUAL, (case, failure))
            )
    found += [_of_numbers(numeric)] if numeric else []
    return min(found, key=lambda each: each[0].rank)


def _numbers(seen: Observation, failure: Failure) -> Array:
    tensor = (seen.gradients or {}).get(failure.subject) if failure.subject else seen.output
    return np.ravel((tensor or {}).get("values", ())).astype(np.float64)


def _holds_poison(numbers: Array) -> bool:
    return any(map(is_poison, numbers[np.isnan(numbers)][:100].tolist()))


def is_unwritten(target: Target, case: Case, failure: Failure) -> bool:
    """Whether what looks like the worker's poison goes when that does. Vector code computes such NaNs too."""
    if target.spelling.is_on_gpu:  # the poison does not reach it, and all of its NaNs have those bits
        return False
    target.restart()
    return not _holds_poison(_numbers(target.observe(case, unpoisoned=True), failure))


def _left_by_cancelling(case: Case) -> float:
    """In a sum of the inputs that should be 0. That may differ from call to call by far more than 1%."""
    largest = max(filter(math.isfinite, _magnitudes(case)), default=0)
    return _LAST_PLACES * largest * FORMATS[case.dtype].eps if case.dtype in FORMATS else 0


def reads_stray_memory(target: Target, case: Case, failure: Failure) -> bool:
    """Whether the answer is the worker's poison, or depends on what other calls have left behind."""
    if failure.miss is None and failure.aspect is not Aspect.ACCEPTS:
        return False
    if target.restarts_cheaply:
        target.restart()
    first = _numbers(target.observe(case), failure)
    if _holds_poison(first) and is_unwritten(target, case, failure):
        return True
    rounding = max(rounding_between_calls(failure), _left_by_cancelling(case))
    for seed in range(0 if target.mode.sparing else 2):
        shape = tuple(length or 2 for length in case.first.values.shape)
        other = case.op.build(case.op.recipe(shape, {"dtype": case.dtype, "values": "saturated"}, seed))
        if other is not None and not case.is_large:
            target.observe(other)
        again = _numbers(target.observe(case), failure)
        if again.shape == first.shape and not np.allclose(again, first, _SERIOUS, rounding, equal_nan=True):
            return True
    return False
