"""An array's numbers as text, which is exact, and short where they repeat."""

import functools
import math
from collections.abc import Iterator

import numpy as np

from opconform.cases.large import PERIOD
from opconform.reference.dtypes import FORMATS, Array, repeated, represent

_MOST_ELEMENTS = 20_000_000  # in a stored array; more than any case has
_LEAST_CYCLES = 3


def number_text(value: float, dtype: str) -> str:
    """The shortest text that reads back as the same value of `dtype`."""
    if dtype not in FORMATS:
        return str(int(value))
    if dtype == "float64" or not math.isfinite(value) or not value:
        return repr(float(value))
    if dtype == "float32" and abs(value) <= FORMATS[dtype].largest and float(np.float32(value)) == value:
        return repr(float(str(np.float32(value))))
    return _by_trial(value, dtype)


@functools.lru_cache(1 << 16)
def _by_trial(value: float, dtype: str) -> str:
    shortened = (float(f"{value:.{digits}g}") for digits in range(1, 18))
    return repr(next((each for each in shortened if represent(each, dtype) == value), float(value)))


def exact_text(value: float, dtype: str) -> str:
    """With the sign of a NaN, on which a kernel that looks at bits depends."""
    return "-nan" if math.isnan(value) and math.copysign(1, value) < 0 else number_text(value, dtype)


def _changes(flat: Array, period: int) -> Array:
    """The places that differ from the one `period` before, and the end. -0 is not 0, nor -NaN NaN."""
    before, after = flat[:-period], flat[period:]
    same = (before == after) | np.isnan(before) & np.isnan(after)
    return np.append(period + np.flatnonzero(~same | (np.signbit(before) != np.signbit(after))), flat.size)


def pieces(values: Array) -> Iterator[tuple[Array, int]]:
    """The flat array as patterns, each with the number of elements that it is repeated to fill."""
    flat, start = np.ravel(values), 0
    periods = [1] + [PERIOD * rows for rows in (1, 2, 3) if flat.size > 16 * PERIOD * rows]
    changes = {period: _changes(flat, period) for period in periods}
    changes = {period: each for period, each in changes.items() if period == 1 or 2 * each.size < flat.size}
    while start < flat.size:
        length, count = 1, 0
        for period, places in changes.items():
            end = int(places[places.searchsorted(min(start + period, flat.size))])
            if period == 1 or end - start > max(count + period, _LEAST_CYCLES * period):
                length, count = period, end - start
        yield flat[start : start + length], count
        start += count


def values_to_text(values: Array, dtype: str) -> str:
    """`7 1,2*5` is 7, 1, 2, 1, 2, 1."""
    return " ".join(
        ",".join(exact_text(value, dtype) for value in pattern.tolist()) + f"*{count}" * (count > 1)
        for pattern, count in pieces(values)
    )


def values_from_text(text: str, dtype: str, shape: tuple[int, ...]) -> Array:
    words = [word.partition("*") for word in text.split()]
    counts = [int(count or 1) for _, _, count in words]
    if min([*counts, *shape, 0]) < 0 or not sum(counts) == math.prod(shape) <= _MOST_ELEMENTS:
        raise ValueError(f"{sum(counts)} values do not fit shape {list(shape)}, or are over {_MOST_ELEMENTS}")
    number = float if dtype in FORMATS else int
    patterns = (np.array([number(each) for each in pattern.split(",")]) for pattern, _, _ in words)
    parts = [repeated(pattern, (count,)) for pattern, count in zip(patterns, counts, strict=True)]
    return represent(np.concatenate(parts) if parts else [], dtype).reshape(shape)
