"""Shapes, arrays and error messages as a finding quotes them."""

import itertools
import math
import re
from collections.abc import Sequence

import numpy as np

from opconform.cases.array_text import exact_text, pieces
from opconform.reference.dtypes import ALL_DTYPES, Array

_SHOWN = 12  # elements of an array


_PARTICULARS = re.compile(rf"\[[^\]]*\]|\((?:[\d, -]|newaxis)*\)|0x\w+|{'|'.join(ALL_DTYPES)}|-?\d+(\.\d+)?")


def without_particulars(message: str) -> str:
    """For telling errors apart, whatever shapes, dtypes and numbers they quote."""
    return _PARTICULARS.sub("#", message)[:200]


def shape_text(shape: Sequence[int]) -> str:
    return str(list(shape))


def array_text(values: Array, dtype: str) -> str:
    flat = np.ravel(values)
    runs = list(itertools.islice(pieces(flat), _SHOWN)) if flat.size > _SHOWN else []
    if 0 < len(runs) <= _SHOWN // 2 and all(pattern.size == 1 for pattern, _ in runs):
        texts = (exact_text(each.item(), dtype) + f" x {count}" * (count > 1) for each, count in runs)
        return f"[{', '.join(texts)}]"
    numbers = [exact_text(each, dtype) for each in flat[:_SHOWN].tolist()]
    return numbers[0] if values.ndim == 0 else f"[{', '.join(numbers + ['...'] * (values.size > _SHOWN))}]"


def told_apart(observed: float, expected: float) -> tuple[str, str]:
    """With three digits, or with as many as show the difference to two."""
    if isinstance(observed, int) and isinstance(expected, int):
        return str(observed), str(expected)
    size, gap = max(abs(observed), abs(expected)), abs(observed - expected)
    digits = min(max(3, 2 + math.ceil(math.log10(size / gap))), 17) if 0 < gap < math.inf else 3
    return f"{observed:.{digits}g}", f"{expected:.{digits}g}"
