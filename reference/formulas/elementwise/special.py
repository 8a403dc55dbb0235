"""The special functions that NumPy lacks, from the standard library's."""

import math
from collections.abc import Callable

import numpy as np

from opconform.reference.dtypes import Array


def _each(function: Callable[[float], float]) -> Callable[[Array], Array]:
    return lambda x: np.fromiter(map(function, np.ravel(x).tolist()), np.float64, x.size).reshape(x.shape)


erf, erfc = _each(math.erf), _each(math.erfc)


def lgamma(x: Array) -> Array:
    infinite = (x <= 0) & (x == np.floor(x)) | (x > 1e305)  # where math.lgamma raises
    return np.where(infinite, np.inf, _each(math.lgamma)(np.where(infinite, 1, x)))


def erfinv(x: Array) -> Array:
    """Halley's method, from a guess that is right at 0 and has the right growth near 1."""
    size = np.where(np.abs(x) < 1, np.abs(x), 0)
    depth = -np.log1p(-size) - np.log1p(size)
    middle = 4.33 - depth / 2
    root = np.where(
        size < 0.01, size * math.sqrt(math.pi) / 2, np.sqrt(np.sqrt(middle**2 + 6.8 * depth) - middle)
    )
    for _ in range(3):
        excess = np.where(size < 0.5, erf(root) - size, (1 - size) - erfc(root))
        step = excess * np.exp(root**2) * math.sqrt(math.pi) / 2
        root = np.asarray(root - step / (1 + root * step))
    return np.copysign(np.where(np.abs(x) < 1, root, np.where(np.abs(x) == 1, np.inf, np.nan)), x)


def sigmoid(x: Array) -> Array:
    decay = np.exp(-np.abs(x))
    return np.asarray(np.where(x < 0, decay, 1) / (1 + decay))


def log1p_exp(x: Array) -> Array:
    return np.asarray(np.maximum(x, 0) + np.log1p(np.exp(-np.abs(x))))
