"""What a convention is."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

from opconform.reference.record import Arguments


@dataclass(frozen=True)
class Outcome:
    arguments: Mapping[str, Any] = field(default_factory=dict)  # what the references get instead
    dtype: str | None = None
    only_if_followed: bool = False  # one valid choice among many: a rule only under --follow


@dataclass(frozen=True)
class Convention:
    topic: str
    ops: tuple[str, ...]
    applies: Callable[[Arguments, str], bool]  # to these arguments and this input dtype
    outcomes: Mapping[str, Outcome]  # the first is assumed when the target matches none
    may_raise: bool = False


RAISES = "raises"
AS_IS = Outcome()
