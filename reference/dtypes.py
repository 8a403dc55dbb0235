"""The dtypes under test. Floats of any width are held as float64 values that the dtype represents."""

import functools
import math
import re
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

Array = NDArray[Any]

FLOATS = ("float32", "float64", "float16", "bfloat16")
INTEGERS = ("int64", "int32", "int16", "int8", "uint8")
ALL_DTYPES = (*FLOATS, *INTEGERS, "bool")


@dataclass(frozen=True)
class FloatFormat:
    """The digits and the range of a float dtype."""

    storage: type  # the narrowest NumPy dtype that holds it
    bits: int  # of the significand
    largest: float
    underflow: float  # the absolute error that a tiny result may have

    @property
    def eps(self) -> float:
        return 2.0 ** (1 - self.bits)

    @property
    def is_half(self) -> bool:
        return self.bits < 24

    @property
    def accumulator_eps(self) -> float:
        """Long sums of halves are expected to run in float32."""
        return min(self.eps, 2.0**-23)


# Hardware may flush subnormals, except in float16, where they begin at 6e-5 and everyone keeps them.
FORMATS = {
    "float64": FloatFormat(np.float64, 53, float(np.finfo(np.float64).max), 2.0**-1022),
    "float32": FloatFormat(np.float32, 24, float(np.finfo(np.float32).max), 2.0**-126),
    "float16": FloatFormat(np.float16, 11, 65504.0, 2.0**-24),
    "bfloat16": FloatFormat(np.float32, 8, (2 - 2.0**-7) * 2.0**127, 2.0**-126),
}
# Only for results.
FLOAT8 = {
    "float8_e4m3fn": FloatFormat(np.float16, 4, 448.0, 2.0**-9),
    "float8_e5m2": FloatFormat(np.float16, 3, 57344.0, 2.0**-16),
}


def represent(values: Any, dtype: str) -> Array:
    """The nearest values of `dtype`: float64 for the floats, the dtype itself otherwise."""
    with np.errstate(all="ignore"):
        if dtype not in FORMATS:
            return np.asarray(values).astype(dtype)
        stored: Array = np.asarray(values).astype(FORMATS[dtype].storage)
        if dtype == "bfloat16":  # by hand, since importing ml_dtypes takes most of a second
            bits = stored.view(np.uint32)
            nearest = np.asarray((bits + 0x7FFF + (bits >> 16 & 1)) & 0xFFFF0000).view(np.float32)
            stored = np.where(np.isnan(stored), stored, nearest)
        return stored.astype(np.float64)


def repeated(pattern: Array, shape: tuple[int, ...]) -> Array:
    """np.resize, in a tenth of the time."""
    size = math.prod(shape)
    if size > pattern.size:
        pattern = pattern.reshape(1, -1).repeat(-(-size // pattern.size), 0)
    return pattern.ravel()[:size].reshape(shape).copy()


@functools.lru_cache(256)
def dtype_name(text: str | None) -> str | None:
    """ "float32" from "torch.float32" and the like; None if the text names no dtype."""
    match = re.search(r"(bfloat16|float8_\w+|(?:float|complex|u?int)\d+|bool)_?\W*$", (text or "").lower())
    return match.group(1) if match else None


def carrier(dtype: str) -> str:
    """The NumPy dtype in which a target receives `dtype`."""
    return "float32" if dtype == "bfloat16" else dtype
