"""What Paddle's documentation says that a function takes. Any other call is unsupported, not wrong.

In every adapter, a reason says what is documented, or begins with "no" where the call cannot be written.
"""

from collections.abc import Callable, Mapping

from opconform.harness.adapters.framework import Given, Row, Unsupported

WIDE_FLOATS = ("float32", "float64")
WIDE_NUMBERS = (*WIDE_FLOATS, "int32", "int64")


def unless(is_excluded: Callable[[Given], bool], reason: str, row: Row) -> Row:
    def choose(given: Given) -> str:
        if is_excluded(given):
            raise Unsupported(reason)
        return row if isinstance(row, str) else row(given)

    return choose


def with_dtypes(calls: Mapping[str, Row], documented: Mapping[str, tuple[str, ...]]) -> dict[str, Row]:
    """An op whose documentation lists no dtypes is left to its kernels."""

    def limited(dtypes: tuple[str, ...], row: Row) -> Row:
        reason = f"documented for {', '.join(dtypes)} only"
        return unless(lambda given: given.input_dtype not in dtypes, reason, row)

    return {op: limited(documented[op], row) if op in documented else row for op, row in calls.items()}


def batched(row: Row, least_rank: int) -> Row:
    return unless(lambda given: given.input.ndim < least_rank, "documented for a batch only", row)
