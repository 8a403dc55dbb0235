"""The conventions of the ops on shapes."""

import numpy as np

from opconform.reference.axes import reduced_axes
from opconform.reference.conventions.record import Convention, always, dtypes, refusable
from opconform.reference.conventions.reductions import SCALAR_AXIS
from opconform.reference.formulas.creation import steps_of
from opconform.reference.record import Arguments


def _squeezes_long_axis(arguments: Arguments, dtype: str) -> bool:
    shape, axis = arguments["x"].shape, arguments["axis"]
    return axis is not None and any(shape[each] != 1 for each in reduced_axes(axis, len(shape)))


LONG_AXIS = refusable("an axis whose length is not 1", _squeezes_long_axis, "kept")
LENGTH_DTYPE = Convention("result dtype", always, dtypes("int64", "int32"))
REPEATED_SCALAR = refusable(SCALAR_AXIS.topic, SCALAR_AXIS.applies, "a vector")
NEGATIVE_AXIS = refusable(
    "a negative axis", lambda given, _: min(given["axes"], default=0) < 0, "counts from the end"
)
ONE_SHIFT = refusable(
    "one shift for several axes",
    lambda given, _: isinstance(given["shift"], int) and np.size(given["axis"]) > 1,
    "along each",
)
MIXED_DTYPES = refusable(
    "inputs of different dtypes", lambda given, _: len(set(given["dtypes"].values())) > 1, "promoted"
)


def _inferred(kind: str, *names: str) -> Convention:
    """The case's own dtype is the first of `names`."""
    return Convention(
        f"default dtype for {kind}",
        lambda given, dtype: given["dtype"] is None and dtype == names[0],
        dtypes(*names),
    )


DEFAULT_INTEGER = _inferred("integers", "int64", "int32")
DEFAULT_FLOAT = _inferred("floats", "float32", "float64")
STOP_BEHIND = refusable(
    "a stop behind the start",
    lambda given, _: steps_of(given["start"], given["stop"], given["step"])[1] < 0,
    "empty",
)
