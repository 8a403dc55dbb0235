"""The conventions of the ops that run along an axis."""

from dataclasses import replace

import numpy as np

from opconform.reference.axes import as_rows
from opconform.reference.conventions.record import AS_IS, Convention, Outcome
from opconform.reference.conventions.reductions import SCALAR_AXIS
from opconform.reference.record import Arguments

SCALAR_OR_VECTOR = replace(SCALAR_AXIS, outcomes={"0-D": AS_IS, "[1]": Outcome({"as_vector": True})})


def _has_masked_row(arguments: Arguments, dtype: str) -> bool:
    rows = as_rows(arguments["x"], arguments["axis"])
    return bool(rows.size and np.all(rows == -np.inf, 1).any())


def masked_row(fill: float) -> Convention:
    return Convention(
        "a row of -inf", _has_masked_row, {"nan": AS_IS, str(fill): Outcome({"masked_row": fill})}
    )
