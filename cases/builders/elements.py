"""The numbers of an elementwise op: of every size, and at the points where a kernel takes another path."""

from collections.abc import Callable, Collection, Sequence

import numpy as np
from numpy.random import Generator

from opconform.cases import values
from opconform.cases.signature import Input
from opconform.cases.values import Domain
from opconform.reference.axes import Shape
from opconform.reference.dtypes import FORMATS, Array, represent


def _all_scales(random: Generator, z: Array, dtype: str) -> Array:
    decades = 2 if dtype == "float16" else 6
    return np.copysign(10 ** random.uniform(-decades, decades, z.shape), z)


def _huge(random: Generator, z: Array, dtype: str) -> Array:
    """Squares overflow, and but for float16 so does a cast to any integer."""
    return np.asarray(np.copysign(random.uniform(2, 100, z.shape), z) * FORMATS[dtype].largest ** 0.5)


# Further kinds of floats, made from plain ones.
_KINDS: dict[str, Callable[[Generator, Array, str], Array]] = {
    "moderate": lambda random, z, dtype: 8 * z,  # where exponentials die out, and thresholds lie
    "all scales": _all_scales,
    "huge": _huge,
}
KINDS = ("plain", "positive", "negative", "ties", "moderate", "saturated", "all scales", "tiny", "large")


def drawn(random: Generator, domain: Domain, shape: Shape, dtype: str, kind: str) -> Array:
    """Integers are small enough for int64 to hold the product of two."""
    if dtype not in FORMATS:
        kind = {"all scales": "saturated", "huge": "large"}.get(kind, kind)
        integers = values.fill(random, shape, None, dtype, kind, "none", values.PAIRS)
        # An empty one comes as floats, and the other operand would then be drawn for a float op.
        return integers if integers.size else represent(integers, dtype)
    array = values.fill(random, shape, None, dtype, "plain" if kind in _KINDS else kind, "none", values.REAL)
    return represent(domain.adjust(_KINDS[kind](random, array, dtype) if kind in _KINDS else array, 1), dtype)


def kinds_for(lead: Input, lacking: Collection[str]) -> tuple[str, ...]:
    return without((*KINDS, *["huge"] * ("huge" in lead.words)), *lacking)


def some_places(random: Generator, shape: Shape) -> Array:
    """About a third of the elements, and the last, so that a vector loop and its tail both meet one."""
    chosen = np.array(random.random(shape) < 0.35)
    chosen.flat[-1:] = True
    return chosen


def _can_hold(dtype: str, value: float) -> bool:
    if dtype in FORMATS:
        return not FORMATS[dtype].largest < abs(value) < np.inf
    low, high = (0, 1) if dtype == "bool" else (np.iinfo(dtype).min, np.iinfo(dtype).max)
    return low <= value <= high and value % 1 == 0


def scattered(random: Generator, array: Array, pool: Sequence[float], dtype: str) -> Array:
    """With those of `pool` that the dtype holds in some places."""
    held = represent([each for each in pool if _can_hold(dtype, each)], dtype)
    if not held.size:
        return array
    return np.where(
        some_places(random, array.shape), held[random.integers(held.size, size=array.shape)], array
    )


def nudged(random: Generator, array: Array, dtype: str) -> Array:
    """Each element's neighbour in `dtype`. Zeros stay, since theirs are subnormal."""
    if dtype == "bool":
        return array
    if dtype not in FORMATS:
        outwards = (random.random(array.shape) < 0.5) & (np.abs(array) < np.iinfo(dtype).max)
        return np.where(outwards, array + np.sign(array), array - np.sign(array))
    # This share of eps is between a half and one and a half steps, on either side of any number.
    step = np.where(random.random(array.shape) < 0.5, 0.7, -0.7) * FORMATS[dtype].eps * np.abs(array)
    return np.where(np.isfinite(array), represent(array + step, dtype), array)


def without(levels: tuple[str, ...], *unwanted: str) -> tuple[str, ...]:
    return tuple(each for each in levels if each not in unwanted)
