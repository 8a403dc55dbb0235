"""The conventions of indexing."""

from opconform.reference.conventions.record import Convention, always, dtypes, refusable

NEGATIVE_INDEX = refusable(
    "a negative index", lambda given, _: bool((given["indices"] < 0).any()), "counts from the end"
)
ONE_HOT_DTYPE = Convention("result dtype", always, dtypes("int64", "int32", "float32", "float64"))
