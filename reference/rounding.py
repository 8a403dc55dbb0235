"""A coarse, randomly shifted floating-point system in which to run a torch reference.

How far a result moves from one such system to the next is how far rounding may move it in a sound
kernel, element by element, in the forward and the backward pass alike.
"""

import functools
import math
from typing import Any

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from opconform.reference.dtypes import Array, FloatFormat

# These only move or pick values, so they round nothing.
_EXACT = frozenset(
    {"_unsafe_view", "abs", "amax", "amin", "cat", "clone", "copy_", "flip", "gather", "index", "masked_fill"}
    | {"max", "min", "neg", "new_zeros", "scatter", "select_backward", "slice_backward", "sort", "stack"}
    | {"where", "zeros", "zeros_like", "empty", "empty_like", "new_empty", "new_empty_strided"}
)
_PRODUCTS = frozenset({"mm", "bmm", "mv", "dot"})
_SCANS = frozenset({"cumsum", "logcumsumexp"})
_ACCUMULATING = _PRODUCTS | _SCANS | {"sum", "mean"}


@functools.cache
def _rounding_name(func: Any) -> str | None:
    name: str = func.overloadpacket.__name__
    return None if func.is_view or name in _EXACT else name


def margin(precision: FloatFormat) -> float:
    """The bound, as a multiple of the largest movement seen."""
    return 3.0 if precision.is_half else 2.0


class CoarseRounding(TorchDispatchMode):
    def __init__(self, precision: FloatFormat, seed: int, keep_ties: bool) -> None:
        """With `keep_ties`, equal values round alike, as in one kernel; without, they go their own ways."""
        super().__init__()  # type: ignore[no-untyped-call]
        self._precision, self._keep_ties = precision, keep_ties
        self._bits = precision.bits - (1 if precision.is_half else 4)
        self._random = np.random.default_rng(seed)
        self._shift = self._random.uniform(0.5, 1)

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # spares importing the compiler, which takes seconds

    def round(self, values: Array) -> Array:
        if not self._keep_ties:
            rounded = values * (1 + (self._random.random(values.shape) - 0.5) * 2.0 ** (1 - self._bits))
        else:
            fraction, exponent = np.frexp(values * self._shift)
            rounded = np.ldexp(np.rint(fraction * 2.0**self._bits), exponent - self._bits) / self._shift
        step = 4 * self._precision.underflow / self._shift
        if np.abs(values).min(initial=np.inf) > step * 2.0**self._bits:
            return rounded
        return np.where(np.abs(values) < step, 0.0, rounded + np.sign(values) * step * (self._shift - 0.75))

    def perturb(self, values: Array) -> Array:
        """An input, moved by about one rounding. 1 stays put, since domains end there."""
        moved = np.clip(self.round(values), -self._precision.largest, self._precision.largest)
        return np.where((np.abs(values) == 1) | np.isinf(values), values, moved)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        name = _rounding_name(func)
        if name is None:
            return result
        for output in result if isinstance(result, tuple | list) else (result,):
            if isinstance(output, torch.Tensor) and output.dtype == torch.float64 and output.numel():
                values = output.detach().numpy()
                if name in _ACCUMULATING:
                    values[...] = self.round(values + self._drift(name, func, args, kwargs or {}, values))
                else:
                    values[...] = self.round(values)
                    values[np.abs(values) > self._precision.largest] *= np.inf
        return result

    def _drift(self, name: str, func: Any, args: Any, kwargs: Any, total: Array) -> Any:
        """The error of adding one term after another: a random walk, plus the bias of equal terms."""
        first = args[0]
        if name in _SCANS:
            terms = first.shape[args[1]] if first.ndim else 1
        else:
            terms = first.shape[-1] if name in _PRODUCTS else first.numel() // total.size
        magnitudes = [each.detach().abs() if isinstance(each, torch.Tensor) else each for each in args]
        size = 1.0 if name == "logcumsumexp" else func(*magnitudes, **kwargs).numpy()
        reach = self._precision.accumulator_eps * (math.sqrt(terms) * size + terms / 4 * np.abs(total))
        signs = np.sign(self._random.random(total.shape) - 0.5)
        return np.where(np.isfinite(reach), reach * signs / margin(self._precision), 0)
