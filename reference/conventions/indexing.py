"""The conventions of the ops on shapes and of indexing."""

import numpy as np

from opconform.reference.conventions.record import AS_IS, Convention, Outcome
from opconform.reference.record import Arguments


def _axis_of_scalar(arguments: Arguments, dtype: str) -> bool:
    return bool(arguments["x"].ndim == 0 and isinstance(arguments["axis"], int))


CONVENTIONS = (
    Convention(
        "axis 0 or -1 of a 0-D input",
        ("flip", "roll", "gather", "scatter", "scatter_add"),
        _axis_of_scalar,
        {"0-D": AS_IS},
        may_raise=True,
    ),
    Convention("axis 0 or -1 of a 0-D input", ("repeat",), _axis_of_scalar, {"a vector": AS_IS}, True),
    Convention("axis=()", ("flip",), lambda given, _: given["axis"] == (), {"no axis": AS_IS}, True),
    Convention(
        "a negative axis",
        ("permute_dims",),
        lambda given, _: min(given["axes"], default=0) < 0,
        {"counts from the end": AS_IS},
        may_raise=True,
    ),
    Convention(
        "one shift for several axes",
        ("roll",),
        lambda given, _: isinstance(given["shift"], int) and np.size(given["axis"]) > 1,
        {"along each": AS_IS},
        may_raise=True,
    ),
    Convention(
        "inputs of different dtypes",
        ("stack", "concat"),
        lambda given, _: len(set(given["dtypes"].values())) > 1,
        {"promoted": AS_IS},
        may_raise=True,
    ),
    Convention(
        "a negative index",
        ("take",),
        lambda given, _: bool((given["indices"] < 0).any()),
        {"counts from the end": AS_IS},
        may_raise=True,
    ),
    Convention(
        "result dtype",
        ("one_hot",),
        lambda *_: True,
        {name: Outcome(dtype=name) for name in ("int64", "int32", "float32", "float64")},
    ),
)
