"""The conventions of `clip`."""

import numpy as np

from opconform.reference.conventions.record import Convention, Outcome, documented
from opconform.reference.dtypes import FORMATS


def _missing(bound: str, sign: int, name: str) -> Convention:
    return documented(
        f"an infinity and no {bound}, in {name}",
        lambda given, dtype: (
            dtype == name and given[bound] is None and bool(np.any(given["x"] == sign * np.inf))
        ),
        {"clipped to a finite number": Outcome({bound: sign * FORMATS[name].largest})},
        "kept",
    )


# In ONNX, a bound that is left out is the dtype's last finite number.
FINITE_DEFAULTS = tuple(_missing(*side, name) for name in FORMATS for side in (("min", -1), ("max", 1)))
