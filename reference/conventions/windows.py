"""The conventions of the convolutions and poolings."""

import numpy as np

from opconform.reference.conventions.record import Convention, dtypes, refusable

DTYPE_OF_INDICES = Convention(
    "dtype of the indices",
    lambda given, _: given.get("output") == "indices",
    dtypes("int64", "int32", "uint32"),
)
WIDE_OUTPUT_PADDING = refusable(
    "an output_padding that only the dilation has room for",
    lambda given, _: bool(np.any(np.greater_equal(given["output_padding"], given["stride"]))),
    "a longer output",
)


def no_batch_axis(axes: int) -> Convention:
    return refusable(
        "an input with no batch axis", lambda given, _: given["input"].ndim == axes + 1, "one sample"
    )
