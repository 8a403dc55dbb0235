"""The conventions of indexing."""

from opconform.reference.conventions.record import AS_IS, Convention, Outcome, always, dtypes, refusable
from opconform.reference.dtypes import FORMATS

NEGATIVE_INDEX = refusable(
    "a negative index", lambda given, _: bool((given["indices"] < 0).any()), "counts from the end"
)
ONE_HOT_DTYPE = Convention("result dtype", always, dtypes("int64", "int32", "float32", "float64"))
INTEGER_MEAN = Convention(
    "a mean of integers",
    lambda given, dtype: given["reduce"] == "mean" and dtype not in FORMATS,
    {"rounded down": AS_IS, "rounded towards 0": Outcome({"truncates": True})},
    may_raise=True,
)
