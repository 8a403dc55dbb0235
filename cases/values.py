"""The numbers in a case: an overall kind, and special values at telling places."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.random import Generator

from opconform.reference.axes import Axis, as_rows
from opconform.reference.dtypes import FORMATS, Array

FACTOR_NAMES = ("values", "special", "cotangent")  # the choices that a compiler does not see

# A mean at which a spread of 1 keeps a few digits, and one at which it keeps none (float64: hardly any).
_OFFSETS = {"float64": (1e8, 1e12), "float32": (1e3, 1e8), "float16": (100, 1e4), "bfloat16": (30, 2e3)}

_FLOAT_KINDS: dict[str, Callable[[Array, str], Array]] = {
    "plain": lambda z, _: 1.5 * z,
    "positive": lambda z, _: np.abs(z) + 0.25,
    "negative": lambda z, _: -np.abs(z) - 0.25,
    "ties": lambda z, _: np.rint(z),
    "constant": lambda z, _: np.full_like(z, 3 * z.flat[0]),
    "saturated": lambda z, _: 100 * z,
    "offset": lambda z, dtype: z + _OFFSETS[dtype][0],
    "negative offset": lambda z, dtype: z - _OFFSETS[dtype][0],
    "huge offset": lambda z, dtype: z + _OFFSETS[dtype][1],
    "large": lambda z, dtype: (1.5 + np.tanh(z) / 2) * (3e4 if dtype == "float16" else 1e9),
    "tiny": lambda z, dtype: z * (1e-2 if dtype == "float16" else 1e-7),
}
KINDS = tuple(_FLOAT_KINDS)
# A probability is 1 in float32 from a margin of 17, and in float64 from 37. Steps of 2 cannot jump over that.
_WIDE = {f"times {n}": partial(lambda n, z, _: n * z, n) for n in (4, 8, 16, 32)}
_FLOAT_KINDS |= _WIDE
WIDE_KINDS = tuple(_WIDE)
FLOAT_KINDS = frozenset({"negative offset", "huge offset", "tiny", *WIDE_KINDS})


def _put(**by_place: float) -> Callable[[Array], None]:
    def place(rows: Array) -> None:
        for where, value in by_place.items():
            rows[:, {"first": 0, "middle": rows.shape[1] // 2, "last": -1}[where]] = value

    return place


def _tie(extreme: Callable[..., Array], apart: bool) -> Callable[[Array], None]:
    def place(rows: Array) -> None:
        middle = rows.shape[1] // 2
        rows[:, [0, -1] if apart else [middle - 1, middle]] = extreme(rows, axis=1, keepdims=True)

    return place


def _move_last(locate: Callable[..., Array]) -> Callable[[Array], None]:
    def place(rows: Array) -> None:
        each, found = np.arange(len(rows)), locate(rows, axis=1)
        rows[each, found], rows[:, -1] = rows[:, -1].copy(), rows[each, found]

    return place


SPECIALS: dict[str, Callable[[Array], None]] = {
    "none": lambda rows: None,
    "a zero": _put(middle=0),
    "zero last": _put(last=0),
    "two zeros": _put(first=0, last=0),
    "zeros before the last": lambda rows: rows[:, :-1].fill(0),
    "highest twice, adjacent": _tie(np.max, apart=False),
    "highest twice, apart": _tie(np.max, apart=True),
    "lowest twice, adjacent": _tie(np.min, apart=False),
    "lowest twice, apart": _tie(np.min, apart=True),
    "highest last": _move_last(np.argmax),
    "lowest last": _move_last(np.argmin),
    "nan first": _put(first=np.nan),
    "nan middle": _put(middle=-np.nan),  # as x86 makes of inf - inf; by its bits it sorts first
    "nan last": _put(last=np.nan),
    "-inf first": _put(first=-np.inf),
    "-inf last": _put(last=-np.inf),
    "-inf in the first half": lambda rows: rows[:, : rows.shape[1] // 2].fill(-np.inf),
    "all -inf": lambda rows: rows.fill(-np.inf),
    "+inf": _put(middle=np.inf),
    "all +inf": lambda rows: rows.fill(np.inf),
    "+inf and -inf": _put(first=-np.inf, last=np.inf),
}
NON_FINITE = frozenset(name for name in SPECIALS if "nan" in name or "inf" in name)


def specials_without(*words: str) -> tuple[str, ...]:
    return tuple(name for name in SPECIALS if not any(word in name for word in words))


@dataclass(frozen=True)
class Domain:
    """What an input may hold."""

    simple: tuple[float, ...] = (1, 2, 0, -1)  # valid stand-ins for any element, for shrinking
    adjust: Callable[[Array, int], Array] = lambda array, length: array  # floats, given the row length
    degree: Callable[[int], int] = lambda length: 1  # how many integers the op multiplies together
    landmarks: tuple[float, ...] = (
        0,
        1,
        -1,
    )  # edges and special cases of an elementwise op, with a finite result
    beyond: tuple[float, ...] = ()  # its poles, and points outside the domain


REAL = Domain()
PAIRS = Domain(degree=lambda length: 2)
PROBABILITIES = Domain((0.5, 0.25, 0.75), lambda array, _: (1 + np.tanh(array / 2)) / 2)
# Long rows are drawn towards 1, or their product would be 0 or infinite and show nothing.
FACTORS = Domain(
    adjust=lambda array, length: np.sign(array) * np.abs(array) ** min(1, 6 / length),
    degree=lambda length: length,
)


def _integers(random: Generator, shape: tuple[int, ...], dtype: str, kind: str, degree: int) -> Array:
    if dtype == "bool":
        return random.random(shape) < {"positive": 1, "negative": 0, "large": 0.95}.get(kind, 0.5)
    # Narrow types reach their limits, but no result may leave int64, where overflow is undefined.
    room = (62 - math.prod(shape).bit_length()) // degree
    top = min(int(np.iinfo(dtype).max), 2**room)
    small = min(9, top)
    ranges = {"ties": (1, min(2, top)), "offset": (max(top - 9, 1), top), "large": (top // 2 + 1, top)}
    low, high = ranges.get(kind, (1, top if kind == "saturated" else small))
    sizes = random.integers(low, high, shape, endpoint=True)
    if degree > 8 and top == 1:
        sizes.flat[random.integers(sizes.size, size=8)] = 3
    if kind == "constant":
        sizes = np.full(shape, sizes.flat[0] if top > 1 else 1)
    if dtype == "uint8" or kind in ("positive", "constant", "offset", "large"):
        return np.asarray(sizes)
    signed = np.asarray(-sizes if kind == "negative" else np.where(random.random(shape) < 0.5, sizes, -sizes))
    if kind == "saturated" and degree == 1 and top == np.iinfo(dtype).max:
        # The lowest integer has no negative, and often stands for "nothing yet".
        return np.where(random.random(shape) < 0.25, np.iinfo(dtype).min, signed)
    return signed


def fill(
    random: Generator, shape: tuple[int, ...], axis: Axis, dtype: str, kind: str, special: str, domain: Domain
) -> Array:
    if 0 in shape:
        return np.zeros(shape)
    places = as_rows(np.arange(math.prod(shape)).reshape(shape), axis)
    length = places.shape[1]
    if dtype in FORMATS:
        rows = domain.adjust(_FLOAT_KINDS[kind](random.standard_normal(places.shape), dtype), length)
        rows[np.abs(rows) < FORMATS[dtype].underflow / FORMATS[dtype].eps] = 0  # no subnormal inputs
    else:
        rows = _integers(random, places.shape, dtype, kind, domain.degree(length))
    SPECIALS[special](rows[::-2])  # every other row stays ordinary
    array = np.empty(places.size, rows.dtype)
    array[places] = rows
    return array.reshape(shape)
