"""The conventions of linear algebra."""

import numpy as np

from opconform.reference.conventions.record import Applies, refusable
from opconform.reference.conventions.reductions import SUM_DTYPES


def _of_empty_matrix(ord: object) -> Applies:
    """Where there is no column, no row or no singular value to take the largest or the sum of."""
    axes = (-1,) if ord == 1 else (-2,) if ord == np.inf else (-2, -1)
    return lambda given, _: given["ord"] == ord and any(given["x"].shape[axis] == 0 for axis in axes)


EMPTY_MATRIX = tuple(
    refusable(f"ord={ord} of an empty matrix", _of_empty_matrix(ord), "0") for ord in (1, 2, np.inf, "nuc")
)
NO_DIFFERENCES = refusable(
    "the largest of no differences", lambda given, _: given["p"] == np.inf and given["input"].size == 0, "0"
)
TRACE_DTYPES = SUM_DTYPES[:-1]  # it takes no booleans
