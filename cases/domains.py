"""The words of a signature that say which numbers an input may hold."""

import math
from dataclasses import replace

import numpy as np

from opconform.cases.values import FACTORS, PAIRS, PROBABILITIES, REAL, Domain

_UNIT = Domain(
    (0.5, 0, -0.5), lambda x, _: x / (1 + np.abs(x)), landmarks=(0, 1, -1, 0.5, -0.5), beyond=(2, -2, 1.125)
)

DOMAINS = {
    "real": REAL,
    "positive": Domain((1, 2), lambda x, _: np.where(x == 0, 1, np.abs(x))),
    "negative": Domain((-1, -2), lambda x, _: np.where(x == 0, -1, -np.abs(x))),
    "probability": PROBABILITIES,
    "factors": FACTORS,
    "pairs": PAIRS,
    # These are for elementwise ops.
    "nonnegative": Domain(
        (1, 2, 4), lambda x, _: np.abs(x), landmarks=(1, 2, 4, 10, 0.5), beyond=(0, -1, -0.5)
    ),
    "above_minus_one": Domain(
        (1, 2, 0),
        lambda x, _: np.where(x < 0, x / (1.01 - 1.01 * x), x),
        landmarks=(0, 1, -0.5),
        beyond=(-1, -2),
    ),
    "unit": _UNIT,
    "open_unit": replace(_UNIT, landmarks=(0, 0.5, -0.5, 0.9921875), beyond=(1, -1, 2, -2)),
    "angles": Domain(landmarks=tuple(math.pi / 2 * quarter for quarter in (0, 1, -1, 2, 4, 0.5))),
    # Near where exp overflows and underflows in each dtype.
    "exponents": Domain(landmarks=(0, 1, -1, 11, -11, 88, -87, -100, 709, -708)),
    "signed_zeros": Domain(landmarks=(0, -0.0, 1, -1)),
    "divisors": Domain((1, 2, -1), landmarks=(1, -1, 2), beyond=(0, -0.0)),
    # Odd numbers at which adding 0.5 rounds up.
    "whole": Domain(landmarks=(0, 1, -1, 129, 1025, 2**23 + 1, 2**52 + 1)),
}
