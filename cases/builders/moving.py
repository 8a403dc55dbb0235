"""What the forms of the ops that only move elements share: telling values, and ways to write a call."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from opconform.cases import values
from opconform.cases.builders.axes import AXES, SINGLE
from opconform.cases.builders.invalid import Spoil
from opconform.cases.case import Case, Tensor
from opconform.cases.recipe import Draft, Factor, Form, Named
from opconform.cases.steering import MAX_RANK
from opconform.reference.axes import Shape
from opconform.reference.dtypes import FORMATS, Array

Describe = Callable[[Case], Mapping[str, Any]]

# "plain" counts up, so that a misplaced element shows; the others show a detour through a narrower dtype.
_KINDS = ("plain", "every digit", "extreme")
_SPECIALS = ("none", "nan last", "+inf and -inf")  # a product with a mask spreads these
_PERIOD = 127  # prime, and every dtype counts that far
_MOST_RESULTS = 30_000
FROM_FIRST = ("0", *(level for level in SINGLE if level != "0"))
FILL_VALUES = ("whole", "every digit", "negative", "zero")


def _numbers(draft: Draft, size: int, dtype: str, start: int) -> Array:
    random, kind = draft.random, draft["values"]
    if dtype == "bool":  # squares modulo a prime have no short period, and no symmetry at small sizes
        return (start + 1 + np.arange(size)) ** 2 % 11 < 4 if kind == "plain" else random.random(size) < 0.5
    if kind == "plain":
        return (start + np.arange(size)) % _PERIOD + 1
    if dtype not in FORMATS:
        low, high = np.iinfo(dtype).min, np.iinfo(dtype).max
        if kind == "every digit":
            return random.integers(low, high, size, endpoint=True)
        inwards = random.integers(0, 9, size)
        return np.where(random.random(size) < 0.5, low + inwards, high - inwards)
    digits = random.choice([-1, 1], size) * random.uniform(1, 2, size)
    if kind == "every digit":
        return np.asarray(digits)
    ends = (FORMATS[dtype].underflow / FORMATS[dtype].eps, min(FORMATS[dtype].largest / 2, 1e300))
    return np.asarray(digits * random.choice(ends, size))


def marked(draft: Draft, shape: Shape, start: int = 0, dtype: str | None = None) -> Tensor:
    """Elements that can be told apart, also from those of the `start` elements made before."""
    array = _numbers(draft, math.prod(shape), dtype or draft.dtype, start)
    if array.size and draft["special"] != "none":
        array = array.astype(np.float64)
        values.SPECIALS[draft["special"]](array.reshape(-1, shape[-1] if shape else 1)[::-2])
    return draft.tensor(array.reshape(shape), dtype, values.REAL.simple)


def fill_value(level: str, dtype: str) -> float:
    """A Python number to write. With every digit, it does not survive as a float32 or float64 attribute."""
    if level == "zero":
        return 0
    if dtype == "bool":
        return True
    if dtype in FORMATS:
        return {"whole": 100.0, "negative": -2.5, "every digit": 0.1}[level]
    lowest, highest = np.iinfo(dtype).min, np.iinfo(dtype).max
    return {"whole": 100, "negative": max(lowest, -3), "every digit": highest // 2 + 2}[level]


def too_large(draft: Draft, shape: Shape) -> bool:
    return len(shape) > MAX_RANK or math.prod(shape) > _MOST_RESULTS * draft.room


def most_copies(shape: Shape) -> int:
    """Thousands where they fit: a sum of their gradients that is kept in a half then stops growing."""
    return min(5000, _MOST_RESULTS // max(math.prod(shape), 1))


class Ways:
    """The ways to write an option: for each level, the least rank it needs and its value for a shape."""

    def __init__(self, name: str, table: Mapping[str, tuple[int, Callable[[Shape], Any]]]) -> None:
        self._table = table
        self.factor = Factor(name, tuple(table), {level: rank for level, (rank, _) in table.items()})

    def __call__(self, draft: Draft) -> Any:
        return self._table[draft[self.factor.name]][1](draft.shape)


def along_axis(choices: Mapping[str, Any], rank: int) -> int:
    axis = AXES[choices["axis"]][1](rank)
    return axis % rank if isinstance(axis, int) and rank else rank - 1


def axis_place(draft: Draft) -> int:
    return along_axis({"axis": draft["axis"]}, len(draft.shape))


def axis_length(draft: Draft) -> int:
    """Of the chosen axis, or of the flattened input."""
    flat = draft["axis"] == "none" or not draft.shape
    return math.prod(draft.shape) if flat else draft.shape[axis_place(draft)]


def _significant_bits(tensor: Tensor) -> int:
    """Of the element with the most, from its highest set bit to its lowest."""
    numbers = tensor.values[np.isfinite(tensor.values) & (tensor.values != 0)]
    whole = (np.ldexp(np.frexp(numbers)[0], 53) if tensor.dtype in FORMATS else numbers).astype(np.int64)
    return int(np.abs(whole // (whole & -whole)).max(initial=0)).bit_length()


def given_or_not(case: Case, *options: str) -> dict[str, str]:
    """For options whose numbers follow the shape: a condition that named one would fit one length only."""
    return {f"{name}=": "None" if case.options[name] is None else "given" for name in options}


def moving(
    build: Callable[[Draft], Case | None],
    factors: tuple[Factor, ...],
    named: tuple[Named, ...],
    invalid: Mapping[str, Spoil],
    features: Describe = lambda case: {},
    **further: Any,
) -> Form:
    """Unless told otherwise, the first factor is crossed with the edge shapes."""

    def described(case: Case) -> dict[str, Any]:
        # Fewer bits than the plain values have would only say that an input is small.
        bits = max(_PERIOD.bit_length(), *map(_significant_bits, case.tensors.values()))
        return {"significant bits": bits, **features(case)}

    usual: dict[str, Any] = {
        "edges": tuple(factor.name for factor in factors[:1]),
        "kinds": _KINDS,
        "specials": _SPECIALS,
        "depth": 0.4,
    }
    return Form(factors, build, named=named, invalid=invalid, features=described, **usual | further)


def of_one_input(options: Callable[[Draft], Mapping[str, Any] | None]) -> Callable[[Draft], Case | None]:
    def build(draft: Draft) -> Case | None:
        chosen = options(draft)
        return None if chosen is None else draft.case({"x": marked(draft, draft.shape)}, **chosen)

    return build
