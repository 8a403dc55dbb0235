"""The values of an input with named lengths: drawn, made by the user, or taken from the example."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.random import Generator

from opconform.cases import values
from opconform.cases.domains import DOMAINS
from opconform.cases.large import PERIOD, RepeatingGenerator
from opconform.cases.recipe import EXAMPLE
from opconform.cases.signature import LIKE_EXAMPLE, MADE, NEAR_EXAMPLE, RETURNED, Input, Lengths, Signature
from opconform.reference.axes import Shape
from opconform.reference.dtypes import FORMATS, Array, repeated

MOST_DISTINCT = 30_000  # elements of one input; the numbers of a larger one repeat
_SIGNED = ("positive", "negative")

# From an input's name, a seed and the lengths. None if the user's function has no such input.
Maker = Callable[[str, int, Mapping[str, Any]], Array | None]
Filled = tuple[Array, tuple[float, ...]]  # an input's values, and valid stand-ins for them


def resized(array: Array, shape: Shape) -> Array:
    """Cut or repeated along each axis."""
    if array.ndim != len(shape) or not array.size:
        return repeated(array.ravel() if array.size else np.zeros(1, array.dtype), shape)
    return np.asarray(
        array[np.ix_(*(np.arange(new) % old for new, old in zip(shape, array.shape, strict=True)))]
    )


def _indices(random: Generator, each: Input, shape: Shape, bound: int, kind: str) -> Array:
    indices = np.array(random.integers(max(bound, 1), size=shape))
    if kind == "constant":
        indices[...] = random.integers(max(bound, 1))
    if random.random() < 0.5:
        indices.flat[-1:] = bound - 1
    if each.also:
        share = random.choice([0, 0.3, 1], p=[0.35, 0.55, 0.1])
        indices = np.where(random.random(shape) < share, random.choice(each.also, shape), indices)
    return indices


def _drawn(random: Generator, each: Input, shape: Shape, dtype: str, kind: str, special: str) -> Filled:
    domain = DOMAINS.get(each.kind, values.REAL)
    if each.dtype and dtype not in FORMATS:
        kind = "positive" if each.kind == "positive" else kind if dtype == "bool" else "plain"
    out_of_domain = (each.kind in _SIGNED and "zero" in special) or (
        special in values.NON_FINITE and (each.kind in (*_SIGNED, "probability") or dtype not in FORMATS)
    )
    special = "none" if out_of_domain else special
    array = values.fill(random, shape, -1 if shape else None, dtype, kind, special, domain)
    return array, (1, 0) if dtype == "bool" else domain.simple


def _near(random: Generator, array: Array, shape: Shape) -> Array:
    """Keeps the signs, the zeros and the scale. All zeros, as a bias starts out, would hide too much."""
    base = (
        resized(array, shape)
        if math.prod(shape) <= MOST_DISTINCT
        else repeated(array.ravel()[:PERIOD], shape)
    )
    factors = random.uniform(0.5, 1.5, shape)
    return np.asarray(base * factors if array.any() else factors - 1)


@dataclass(frozen=True)
class Filler:
    """Fills the inputs of one signature."""

    signature: Signature
    make: Maker = lambda name, seed, lengths: None

    def __call__(
        self,
        random: Generator,
        each: Input,
        dtype: str,
        lengths: Lengths,
        shape: Shape,
        kind: str,
        special: str,
    ) -> Filled | None:
        """`kind` is EXAMPLE for the example's own values."""
        if math.prod(shape) > MOST_DISTINCT:
            random = RepeatingGenerator(random.bit_generator)
        example, bound = (
            self.signature.example.get(each.name),
            each.bound.value(lengths) if each.bound else None,
        )
        if RETURNED in each.words:  # the judge puts the function's own in its place
            return np.ones(shape), ()
        if MADE in each.words and not (kind == EXAMPLE and example and example.values.shape == shape):
            made = self.make(each.name, int(random.integers(2**31)), lengths)
            return None if made is None else (made, ())
        if bound == 0 and 0 not in shape:
            return None
        simple = (
            ()
            if each.words & {LIKE_EXAMPLE, MADE}
            else (0,)
            if bound
            else DOMAINS.get(each.kind, values.REAL).simple[:2]
        )
        if example and (kind == EXAMPLE or LIKE_EXAMPLE in each.words):
            array = resized(example.values, shape)
            return np.where(np.isin(array, each.also), array, array % bound) if bound else array, simple
        if example and NEAR_EXAMPLE in each.words:
            return _near(random, example.values, shape), simple
        kind = "plain" if kind == EXAMPLE else kind
        if bound is not None:
            return _indices(random, each, shape, bound, kind), (0,)
        return _drawn(random, each, shape, dtype, kind, special)
