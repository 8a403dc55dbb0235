"""Which numbers an input may hold, as far as the example and trials of the reference tell."""

from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass

import numpy as np

from opconform.cases.signature import LIKE_EXAMPLE, NEAR_EXAMPLE
from opconform.harness.declared.example import Example
from opconform.reference.dtypes import FORMATS, Array

# The share of the results that are numbers; None if the reference refuses these inputs.
Attempt = Callable[[Mapping[str, Array]], float | None]

_TELLING_SIZE = 16  # so many elements do not have one sign by chance
_ALL_AXES = 64


@dataclass(frozen=True)
class Reading:
    """What one input's values are taken for."""

    word: str = ""
    bound: int | None = None  # of an index
    also: tuple[int, ...] = ()
    held_axes: int = 0  # so many of its last axes keep their length, or its values would lose their meaning
    held_from: int | None = None  # so does any length from this one on, which its values may count into


def _is_sorted(x: Array) -> bool:
    return x.ndim > 0 and x.shape[-1] >= 3 and bool((np.diff(x) >= 0).all() and np.diff(x).any())


def _structured_axes(x: Array, eps: float) -> int:
    """How many of the last axes have a pattern that a kernel may count on."""

    def is_close(a: Array, b: Array | float) -> bool:
        return bool(np.allclose(a, b, 4 * eps, 4 * eps))

    if x.ndim == 0 or x.shape[-1] < 2 or not np.ptp(x):
        return 0
    if x.ndim > 1 and x.shape[-2] > 1:
        is_symmetric = x.shape[-1] == x.shape[-2] and is_close(x, x.swapaxes(-1, -2))
        if is_symmetric or not np.triu(x, 1).any() or not np.tril(x, -1).any():
            return 2
    for axis in range(1, x.ndim + 1):
        if x.shape[-axis] > 1 and any(is_close(each.sum(-axis), 1) for each in (x, x * x, np.exp(x))):
            return axis
    is_doubled = x.shape[-1] % 2 == 0 and any(
        np.array_equal(*pair) for pair in (np.split(x, 2, -1), (x[..., ::2], x[..., 1::2]))
    )
    return int(is_doubled)


class ValueReader:
    """Changes one input at a time, and leaves the others as the example has them."""

    def __init__(self, example: Example, attempt: Attempt, scatters: bool) -> None:
        self._example, self._attempt, self._scatters = example, attempt, scatters
        self._arrays = {name: each.values for name, each in example.tensors.items()}
        self._floats = [name for name, each in example.tensors.items() if each.dtype in FORMATS]
        self._usual = attempt(self._arrays) or 0

    def read(self, name: str) -> Reading:
        dtype, x = self._example.tensors[name].dtype, self._arrays[name]
        if name in self._example.state:
            is_table = name in self._example.buffers and x.size > 0 and bool(np.ptp(x.astype(float)))
            is_near = dtype in FORMATS and not is_table and self._takes(name, NEAR_EXAMPLE)
            return Reading(NEAR_EXAMPLE if is_near else LIKE_EXAMPLE, held_axes=_ALL_AXES)
        if dtype == "bool" or not x.size:
            return Reading()
        return self._of_floats(name, x) if dtype in FORMATS else self._of_integers(name, x)

    def _of_floats(self, name: str, x: Array) -> Reading:
        if not np.isfinite(x).all():
            return Reading("masked" if (np.isfinite(x) | (x == -np.inf)).all() else LIKE_EXAMPLE)
        if axes := _structured_axes(x, FORMATS[self._example.tensors[name].dtype].eps):
            return Reading(LIKE_EXAMPLE, held_axes=axes)
        is_first, varies = name == self._floats[0], bool(np.ptp(x))
        if not is_first and varies and x.size >= 4:  # labels, positions or boundaries
            if _is_sorted(x) and x.shape[-1] >= 5:
                return Reading(LIKE_EXAMPLE, held_axes=1)
            if (x == np.rint(x)).all() or np.isin(x, (x.min(), x.max())).all():
                return Reading(LIKE_EXAMPLE)
        fits = {
            "probability": x.min() >= 0 and x.max() <= 1,
            "positive": x.min() >= 0,
            "negative": x.max() < 0,
        }
        signs = [word for word, is_so in fits.items() if is_so]
        if self._usual < 1:  # the example leaves the domain, and such a case cannot be judged
            for word in ("positive", "negative", "probability"):
                if self._takes(name, word, share=1):
                    return Reading(word)
        if not (is_first or varies) and x.any():
            words = [NEAR_EXAMPLE]
        elif signs and varies and x.size >= _TELLING_SIZE:
            words = [*signs, NEAR_EXAMPLE]
        else:
            words = ["", *signs[::-1], NEAR_EXAMPLE]
        return Reading(next((each for each in words if self._takes(name, each)), LIKE_EXAMPLE))

    def _takes(self, name: str, word: str, share: float = 0) -> bool:
        outcomes = (self._attempt(self._arrays | {name: np.asarray(x)}) for x in self._samples(name, word))
        return all(each is not None and each >= max(self._usual, share) for each in outcomes)

    def _samples(self, name: str, word: str) -> Iterator[Array]:
        x, random = self._arrays[name], np.random.default_rng(0)
        normal, uniform = random.standard_normal(x.shape), random.uniform(0.01, 0.99, x.shape)
        if word == NEAR_EXAMPLE:
            yield from (x * (0.5 + uniform), x * 1.5) if x.any() else (uniform - 0.5,)
        elif word == "probability":
            yield uniform
        else:
            yield normal if not word else uniform * (1 if word == "positive" else -1)
            yield from (
                sign * (2 + uniform) for sign in {"": (1, -1), "positive": (1,), "negative": (-1,)}[word]
            )

    def _of_integers(self, name: str, x: Array) -> Reading:
        if self._example.tensors[name].dtype not in ("int64", "int32"):
            return Reading(LIKE_EXAMPLE if self._floats else "")
        largest, also = int(x.max()), tuple(np.unique(x[x < 0]).tolist())
        if (_is_sorted(x) and x.shape[-1] >= 5) or (self._scatters and x.size > 1):
            return Reading(LIKE_EXAMPLE, held_axes=_ALL_AXES, held_from=largest)
        bound = self._bound(name, x) if len(also) <= 1 else None
        if bound is not None:
            return Reading(bound=bound, also=also)
        if not self._floats and not _is_sorted(x):
            return Reading() if also else Reading(bound=largest + 1)
        if not also and largest <= 1:
            return Reading(LIKE_EXAMPLE)
        return Reading(LIKE_EXAMPLE, held_axes=_ALL_AXES * _is_sorted(x), held_from=largest)

    def _bound(self, name: str, x: Array) -> int | None:
        """One of the example's lengths or numbers, from which on the reference refuses the values."""

        def takes(value: int) -> bool:
            return self._attempt(self._arrays | {name: np.where(x < 0, x, value).astype(x.dtype)}) is not None

        lengths = {
            n for each in self._arrays.values() for n in (*each.shape, each.size)
        } | self._example.numbers
        above = sorted(each for each in lengths if max(x.max(), 0) < each < 2**24)
        return next((n for n in above if takes(n - 1) and not takes(n)), None) if takes(0) else None
