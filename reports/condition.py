"""The machine-readable form of a finding's `when`."""

from typing import Literal

from msgspec import Struct

Value = bool | int | float | str
Features = dict[str, Value]


class Term(Struct, frozen=True, array_like=True):
    """One comparison of a feature with a value."""

    feature: str
    relation: Literal["==", "!=", ">=", "<="]
    value: Value

    def holds(self, features: Features) -> bool:
        actual = features.get(self.feature)
        if self.relation in ("==", "!="):
            return (actual == self.value) == (self.relation == "==")
        if actual is None or isinstance(actual, str) or isinstance(self.value, str):
            return False
        return actual >= self.value if self.relation == ">=" else actual <= self.value


# Alternatives, each of which is terms that must all hold. [[]] is "always".
Condition = list[list[Term]]


def holds(condition: Condition, features: Features) -> bool:
    return any(all(term.holds(features) for term in terms) for terms in condition)
