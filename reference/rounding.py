"""Coarse, random rounding in which to run a torch reference.

How far a result moves from one sample to the next is how far rounding may move it in a sound kernel,
element by element, in the forward and the backward pass alike.
"""

import functools
import random
from typing import Any

import numpy as np
import torch
from torch.utils._python_dispatch import TorchDispatchMode

from opconform.reference.axes import as_rows
from opconform.reference.comparison import margin, one_rounding
from opconform.reference.dtypes import Array, FloatFormat, repeated

# These only move or pick values, so they round nothing.
_EXACT = frozenset(
    {"_unsafe_view", "abs", "amax", "amin", "cat", "clone", "copy_", "flip", "gather", "index", "masked_fill"}
    | {"max", "min", "neg", "new_zeros", "scatter", "select_backward", "slice_backward", "sort", "stack"}
    | {"where", "zeros", "zeros_like", "empty", "empty_like", "new_empty", "new_empty_strided"}
    | {"scalar_tensor", "eq", "ne", "gt", "ge", "lt", "le", "isnan"}
    | {"index_select", "masked_select", "masked_fill_", "repeat", "repeat_interleave", "roll", "take", "topk"}
    | {"constant_pad_nd", "diagonal_backward", "diag_embed", "tril", "triu", "cummax", "cummin", "kthvalue"}
    | {"maximum", "minimum", "fmax", "fmin", "clamp", "clamp_min", "clamp_max", "relu", "sign", "sgn"}
    | {
        "floor",
        "ceil",
        "trunc",
        "round",
        "copysign",
        "ones_like",
        "full_like",
        "new_ones",
        "new_full",
        "full",
    }
)
_PRODUCTS = frozenset({"mm", "bmm", "mv", "dot"})
_SCANS = frozenset({"cumsum", "logcumsumexp"})
_ACCUMULATING = _PRODUCTS | _SCANS | {"sum", "mean"}
# Steps with a long sum inside. Run on ones, the first kind counts the terms of each element.
_ADDING_PRODUCTS = frozenset(
    {"index_put", "_index_put_impl", "index_add", "scatter_add", "scatter_reduce", "put"}
    | {"embedding_dense_backward", "convolution", "convolution_backward"}
)
_ADDING_ROWS = frozenset({"linalg_vector_norm", "var", "std", "var_mean", "std_mean", "nansum"})
_NOISE = np.random.default_rng(0).uniform(-1, 1, 1 << 16)


@functools.cache
def _rounding_name(func: Any) -> str | None:
    name: str = func.overloadpacket.__name__
    return None if func.is_view or name in _EXACT else name


def _listed(result: Any) -> Any:
    return result if isinstance(result, tuple | list) else (result,)


def _is_float(value: Any) -> bool:
    return (
        isinstance(value, torch.Tensor)
        and value.dtype == torch.float64
        and not (value._is_zerotensor() or value.is_meta)
    )


def _run_on(change: Any, func: Any, args: Any, kwargs: Any) -> Any:
    return _listed(func(*(change(each.detach()) if _is_float(each) else each for each in args), **kwargs))


class LimitedRange(TorchDispatchMode):
    """Nothing is rounded, but a step's result beyond `largest` is infinite."""

    def __init__(self, largest: float) -> None:
        super().__init__()  # type: ignore[no-untyped-call]
        self._largest = largest

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # spares importing the compiler, which takes seconds

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        result = func(*args, **(kwargs or {}))
        if _rounding_name(func) is not None:
            for output in filter(_is_float, _listed(result)):
                values = output.numpy(force=output.requires_grad)
                values[np.abs(values) > self._largest] *= np.inf
        return result


class CoarseRounding(TorchDispatchMode):
    """Each step's result is moved at random, by about what the dtype's rounding could."""

    def __init__(self, precision: FloatFormat, seed: int, keep_ties: bool) -> None:
        """With `keep_ties`, equal values round alike, as in one kernel; without, they go their own ways."""
        super().__init__()  # type: ignore[no-untyped-call]
        self._precision, self._keep_ties = precision, keep_ties
        self._unit = one_rounding(precision)
        self._random = random.Random(seed)
        self._shift = self._random.uniform(0.5, 1)

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # spares importing the compiler, which takes seconds

    def perturb(self, values: Array) -> Array:
        """An input, moved by about one rounding. 1 stays put, since domains end there."""
        moved = values.copy()
        self._round(moved, overflow=False)
        stays = (np.abs(values) == 1) | (np.abs(moved) > self._precision.largest)
        return np.where(stays, values, moved)

    def __torch_dispatch__(self, func: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        name, kwargs = _rounding_name(func), kwargs or {}
        if name is None:
            return func(*args, **kwargs)
        counts = sizes = ()
        if name.removesuffix("_") in _ADDING_PRODUCTS:  # first, since the step may work in place
            counts, sizes = (_run_on(change, func, args, kwargs) for change in (torch.ones_like, torch.abs))
        result = func(*args, **kwargs)
        for place, output in enumerate(_listed(result)):
            if _is_float(output) and output.numel():
                values = output.numpy(force=output.requires_grad)
                if name in _ACCUMULATING:
                    values += self._drift(name, func, args, kwargs, values)
                elif counts or name in _ADDING_ROWS:
                    terms = np.abs(counts[place].numpy()) if counts else args[0].numel() / values.size
                    size = np.abs(sizes[place].numpy() if sizes else values)
                    values += self._summing_error(terms, size, terms / 2 * np.abs(values))
                self._round(values, overflow=name not in _ACCUMULATING)  # accumulators are wide
        return result

    def _noise(self, like: Array) -> Array:
        start = self._random.randrange(_NOISE.size // 2)
        noise = _NOISE[start : start + like.size]
        return noise.reshape(like.shape) if noise.size == like.size else repeated(noise, like.shape)

    def _round(self, values: Array, overflow: bool) -> None:
        """In place. Zeros stay zeros."""
        if self._keep_ties:  # onto a grid that lies anywhere
            fraction, exponent = np.frexp(values * self._shift)
            values[...] = np.ldexp(np.rint(fraction / self._unit) * self._unit, exponent) / self._shift
        else:
            values *= 1 + self._unit * self._noise(values)
        sizes, step = np.abs(values), 2 * self._precision.underflow
        largest = sizes.max(initial=0)
        if largest == 0:
            return
        if not sizes.min(initial=np.inf) > step / self._unit:
            if self._keep_ties:
                values[sizes < step] = 0
            values += (
                np.sign(values) * step * (self._shift - 0.75 if self._keep_ties else self._noise(values) / 2)
            )
        if overflow and not largest <= self._precision.largest:
            values[sizes > self._precision.largest] *= np.inf

    def _drift(self, name: str, func: Any, args: Any, kwargs: Any, total: Array) -> Any:
        """The error of adding one term after another: a random walk, and half a unit of each partial sum."""
        first = args[0].detach()
        if name in _SCANS:
            terms = first.shape[args[1]] if first.ndim else 1
            partials = np.cumsum(np.abs(total), args[1] if first.ndim else None).reshape(total.shape)
        elif name in _PRODUCTS:
            terms = first.shape[-1]
            partials = terms / 2 * np.abs(total)
        else:
            rows = as_rows(first.numpy(), tuple(args[1]) if args[1:] and args[1] else None)
            terms = rows.shape[1]
            partials = np.abs(rows.cumsum(1)).sum(1).reshape(total.shape) / (terms if name == "mean" else 1)
        magnitudes = [each.detach().abs() if isinstance(each, torch.Tensor) else each for each in args]
        size = 1.0 if name == "logcumsumexp" else func(*magnitudes, **kwargs).numpy()
        return self._summing_error(terms, size, partials)

    def _summing_error(self, terms: Any, size: Any, partials: Any) -> Any:
        """Of adding `terms` numbers whose magnitudes sum to `size`, and their partial sums' to `partials`."""
        reach = np.asarray(self._precision.accumulator_eps * (np.sqrt(terms) * size + partials / 2))
        return np.where(
            np.isfinite(reach), np.copysign(reach, self._noise(reach)) / margin(self._precision), 0
        )
