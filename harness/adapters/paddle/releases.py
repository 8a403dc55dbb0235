"""What Paddle's families of rows share.

Each family's module has `CALLS` and `DTYPES`: what each release adds or changes. A key of a
release's table of dtypes names several ops.
"""

from collections.abc import Mapping
from typing import TypeVar

from opconform.harness.adapters.framework import Row

Release = tuple[int, ...]
_Entry = TypeVar("_Entry")

FLUID = (1, 8)  # it has another API, so later releases inherit nothing from it
F = "paddle.nn.functional."
WIDE_FLOATS = ("float32", "float64")
WIDE_NUMBERS = (*WIDE_FLOATS, "int32", "int64")

CallsSince = dict[Release, dict[str, Row]]
DtypesSince = dict[Release, dict[str, tuple[str, ...]]]


def as_of(release: Release, changes: Mapping[Release, Mapping[str, _Entry]]) -> dict[str, _Entry]:
    """The latest entry for each op."""
    tables = [changes[since] for since in changes if since == release or FLUID < since < release]
    return {op: entry for table in tables for names, entry in table.items() for op in names.split()}
