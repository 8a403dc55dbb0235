"""What Paddle's families of rows share.

Each family's module has `calls(release)` for 2.6 and later, and `FLUID` for 1.8, which has another API.
"""

from collections.abc import Mapping
from typing import TypeVar

from opconform.harness.adapters.framework import Row

Release = tuple[int, ...]
_Entry = TypeVar("_Entry")

F = "paddle.nn.functional."
WIDE_FLOATS = ("float32", "float64")
WIDE_NUMBERS = (*WIDE_FLOATS, "int32", "int64")

# What each release adds or changes.
CallsSince = dict[Release, dict[str, Row]]
DtypesSince = dict[Release, dict[str, tuple[str, ...]]]


def as_of(release: Release, changes: Mapping[Release, Mapping[str, _Entry]]) -> dict[str, _Entry]:
    return {key: entry for since in changes if since <= release for key, entry in changes[since].items()}
