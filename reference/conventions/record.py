"""What a convention is."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from opconform.reference.dtypes import Array
from opconform.reference.record import Arguments
from opconform.reference.witnesses import Allowance

Applies = Callable[[Arguments, str], bool]  # to these arguments and this input dtype


@dataclass(frozen=True)
class Outcome:
    """One accepted behaviour, as a change to what the references expect."""

    arguments: Mapping[str, Any] = field(default_factory=dict)  # what the references get instead
    dtype: str | None = None
    allow: tuple[Allowance, ...] = ()
    only_if_followed: bool = False  # one valid choice among many: a rule only under --follow


@dataclass(frozen=True)
class Convention:
    """A point on which libraries differ. Baselines store its topic and the names of its outcomes."""

    topic: str
    applies: Applies
    outcomes: Mapping[str, Outcome]  # the first is assumed when the target matches none
    may_raise: bool = False
    only_if_documented: bool = False  # open only to a framework whose adapter names it


RAISES = "raises"
AS_IS = Outcome()


def refusable(topic: str, applies: Applies, outcome: str) -> Convention:
    """A target may raise an error, or else must do as the references do."""
    return Convention(topic, applies, {outcome: AS_IS}, may_raise=True)


def documented(topic: str, applies: Applies, outcomes: Mapping[str, Outcome], usual: str) -> Convention:
    """Another constant or formula than the usual one. From any target that does not document it, a fault."""
    return Convention(topic, applies, {**outcomes, usual: AS_IS}, only_if_documented=True)


def dtypes(*names: str) -> dict[str, Outcome]:
    return {name: Outcome(dtype=name) for name in names}


def always(arguments: Arguments, dtype: str) -> bool:
    return True


def arrays(arguments: Arguments) -> list[Array]:
    return [each for each in arguments.values() if isinstance(each, np.ndarray)]


Conventions = tuple[Convention, ...]
