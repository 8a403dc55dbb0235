"""The form of astype.

No number is cast to an integer dtype that cannot hold it, since the result is then unspecified.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.random import Generator

from opconform.cases import values
from opconform.cases.case import Case
from opconform.cases.large import PERIOD
from opconform.cases.recipe import Draft, Factor, Form, Named
from opconform.reference.dtypes import ALL_DTYPES, FORMATS, Array, repeated, represent

Numbers = list[float]  # Python's, whose integers are exact


def _ends(dtype: str) -> tuple[float, float]:
    if dtype in FORMATS:
        return -FORMATS[dtype].largest, FORMATS[dtype].largest
    return (0, 1) if dtype == "bool" else (np.iinfo(dtype).min, np.iinfo(dtype).max)


def _least_normal(dtype: str) -> float:
    return float(np.finfo(FORMATS[dtype].storage).smallest_normal) if dtype in FORMATS else 1


def _defined_range(source: str, to: str) -> tuple[float, float]:
    low, high = _ends(source)
    if to in FORMATS or to == "bool":
        return low, high
    lowest, highest = _ends(to)
    if source in FORMATS:
        highest = (highest + 1) * (1 - FORMATS[source].eps / 2)  # the last number whose whole part fits
    return max(low, lowest), min(high, highest)


def _plain(random: Generator, source: str, to: str) -> Numbers:
    numbers = random.uniform(1, 30, PERIOD) * np.resize(
        [1, -1 if _defined_range(source, to)[0] else 1], PERIOD
    )
    return list((numbers * (np.arange(PERIOD) % 3 != 2)).tolist())


def _every_digit(random: Generator, source: str, to: str) -> Numbers:
    low, high = _defined_range(source, to)
    if source not in FORMATS:
        return list(random.integers(int(low), int(high), PERIOD, endpoint=True).tolist())
    reach = min(high, _ends(to)[1], 2.0**64) if to != "bool" else 2
    return list((reach ** random.random(PERIOD) * random.choice([1, -1 if low else 1], PERIOD)).tolist())


def _halfway(random: Generator, source: str, to: str) -> Numbers:
    """Between two numbers of the result's dtype, and just to either side."""
    whole = 2 ** FORMATS[to].bits if to in FORMATS else 0
    middles = [sign * (whole + odd) for odd in (1, 3, 5, 7) for sign in (1, -1)]
    if source not in FORMATS:
        return [4 * each + off for each in middles for off in (0, 1, -1)]
    eps = FORMATS[source].eps
    return [each / (whole or 2) * (1 + off * eps) for each in middles for off in (0, 1, -1)]


def _limits(random: Generator, source: str, to: str) -> Numbers:
    """The ends of both dtypes, and the numbers that a detour through a narrower one would change."""
    largest = _ends(to)[1]
    sizes = [largest, *(2**bits + off for bits in (8, 16, 32) for off in (0, 1)), 2**24 + 1, 2**53 + 1]
    if to in FORMATS and to != "float64":  # the first is rounded to the largest number, the second to inf
        sizes += [largest * (1 + FORMATS[to].eps / 8), largest * (1 + FORMATS[to].eps / 2)]
    return [*_ends(source), *(sign * each for each in sizes for sign in (1, -1))]


def _tiny(random: Generator, source: str, to: str) -> Numbers:
    """Subnormal or 0 in the result. Only float16 gets subnormal inputs, since hardware may flush others."""
    least = FORMATS[source].underflow
    sizes = [least, 3 * least, *(_least_normal(to) * each for each in (1, 0.7, 0.3, 0.1, 0.003, 1e-5, 1e-9))]
    return [-0.0, *(sign * max(each, least) for each in sizes for sign in (1, -1))]


_KINDS: dict[str, Callable[[Generator, str, str], Numbers]] = {
    "plain": _plain,
    "every digit": _every_digit,
    "halfway": _halfway,
    "limits": _limits,
    "tiny": _tiny,
}


def _rounded_once(numbers: Array, to: str) -> Array:
    """Libraries round to a half directly or through float32. This moves the numbers where that matters."""
    single = represent(numbers, "float32")
    below, above = (represent(single * (1 + off), to) for off in (-(2.0**-23), 2.0**-23))
    return np.where(below != above, single.astype(numbers.dtype), numbers)


def _build(draft: Draft) -> Case:
    source, to = draft.dtype, draft["to"]
    low, high = _defined_range(source, to)
    drawn = _KINDS.get(draft["values"], _plain)(draft.random, source, to)
    exact = float if source in FORMATS else int
    pattern = represent([exact(min(max(each, low), high)) for each in drawn], source)
    if to in FORMATS and FORMATS[to].is_half:
        pattern = _rounded_once(pattern, to)
    array, is_any_defined = repeated(pattern, draft.shape), to in FORMATS or to == "bool"
    if array.size and is_any_defined:
        values.SPECIALS[draft["special"]](array.reshape(1, -1))
    # Shrinking rounds to one digit, which must not leave the range.
    has_room = is_any_defined or source not in FORMATS or 1.5 * np.abs(pattern).max() < high
    return draft.case({"x": draft.tensor(array, simple=(1, 0) * bool(has_room))}, dtype=to)


def _features(case: Case) -> dict[str, Any]:
    x, to = case.first.values.astype(np.float64), case.options["dtype"]
    numbers = x[np.isfinite(x) & (x != 0)]
    found = {
        "dtype= is that of x": to == case.dtype,
        "the result is a float": to in FORMATS,
        "a fraction": bool((numbers % 1 != 0).any()),
    }
    if to not in FORMATS:
        return found
    result = represent(numbers, to)
    beyond = represent(2 * numbers - result, to)
    return found | {
        "a value that must be rounded": bool((result != numbers).any()),
        "a value halfway between two results": bool(
            ((result != numbers) & (beyond + result == 2 * numbers)).any()
        ),
        "a value that overflows": bool((np.abs(result) == math.inf).any()),
        "a value that underflows": bool((np.abs(numbers) < _least_normal(to)).any()),
    }


_NON_FINITE = ("nan last", "+inf and -inf")
ASTYPE = Form(
    (Factor("to", ("float64", *(each for each in ALL_DTYPES if each != "float64"))),),
    _build,
    edges=(),
    named=(Named("a 0-D input stays 0-D, and so does its gradient", ()), Named("[1] stays [1]", (1,))),
    kinds=tuple(_KINDS),
    specials=("none", "nan middle", *_NON_FINITE),
    rare=tuple(
        {"to": to, **numbers}
        for to in ALL_DTYPES
        for numbers in (
            *({"values": kind} for kind in _KINDS),
            *({"special": special} for special in _NON_FINITE if to in FORMATS or to == "bool"),
        )
    ),
    features=_features,
    depth=0.3,
)
