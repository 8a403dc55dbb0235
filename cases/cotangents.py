"""What a backward pass is handed: the cotangent's numbers, and its strides."""

from functools import cache

import numpy as np
from numpy.random import Generator

from opconform.cases.large import PERIOD
from opconform.cases.layouts import LAYOUTS
from opconform.cases.recipe import Factor
from opconform.reference.dtypes import Array, represent

# Ones come from `.sum().backward()`. They let a sum over rows grow, where mixed signs keep it small.
NUMBERS = Factor("cotangent", ("mixed", "ones"), floats_only=frozenset({"ones"}), weights={"ones": 0.2})
LAYOUT = Factor(
    "cotangent layout", LAYOUTS, floats_only=frozenset(LAYOUTS[1:]), weights=dict.fromkeys(LAYOUTS[1:], 0.15)
)
FACTORS = (NUMBERS, LAYOUT)


@cache
def _pool(dtype: str) -> Array:
    random = np.random.default_rng(0)
    return represent(random.choice([-1, 1], 8192) * random.uniform(0.25, 2, 8192), dtype)


def pattern(random: Generator, dtype: str, numbers: str, layout: str) -> Array:
    """Flat, to be repeated until it fills the result."""
    pool = _pool(dtype)
    start = int(random.random() * (pool.size - PERIOD))
    if numbers == "ones":
        return np.ones(1, pool.dtype)
    return pool[start : start + (1 if layout == "expanded" else PERIOD)].copy()
