"""The conventions of sorting and searching."""

import numpy as np

from opconform.reference.conventions.record import AS_IS, Convention, Outcome, dtypes, refusable
from opconform.reference.formulas.ordering.picking import has_several_modes


def _dtype_of(output: str) -> Convention:
    return Convention(
        f"dtype of the {output}",
        lambda given, _: given["output"] == output,
        dtypes("int64", "int32", "uint32"),
    )


DTYPE_OF_INDICES = _dtype_of("indices")
DESCENDING_NAN = Convention(
    "NaN in descending order",
    lambda given, _: given["descending"] and bool(np.isnan(given["x"]).any()),
    {"first": AS_IS, "last": Outcome({"nan_last": True})},
)
NONE_OF_THE_TOP = refusable("k=0", lambda given, _: given["k"] == 0, "empty result")
SEVERAL_MODES = Convention(
    "several values are the most frequent",
    lambda given, _: has_several_modes(given["x"], given["axis"]),
    {"the smallest": AS_IS, "the largest": Outcome({"largest": True})},
)
OF_UNIQUE = (
    Convention(
        "several NaNs",
        lambda given, _: int(np.isnan(given["x"]).sum()) > 1,
        {"distinct": AS_IS, "merged": Outcome({"equal_nan": True})},
    ),
    Convention(
        "shape of the inverse",
        lambda given, _: given["output"] == "inverse" and given["x"].ndim != 1,
        {"the input's": AS_IS, "flat": Outcome({"flat": True})},
    ),
    _dtype_of("inverse"),
    _dtype_of("counts"),
)
SCALAR_AS_VECTOR = refusable("a 0-D input", lambda given, _: given["x"].ndim == 0, "as a vector")
