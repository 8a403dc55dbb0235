"""How bad a finding is and why, and the order in which findings are listed."""

from collections import Counter
from collections.abc import Iterable, Sequence
from enum import StrEnum

from opconform.reports.record import SEVERITIES, Finding


class Grounds(StrEnum):
    """For a severity, worst first. The values are stored."""

    CRASH = "a crash or a hang"
    UNOWNED = "memory that the op does not own"
    WRONG = "NaN, or off by 1% or more, on ordinary inputs"
    SHAPE = "a wrong shape on ordinary inputs"
    MISSING = "missing on ordinary inputs"
    RAISES = "raises on ordinary inputs"
    CHANGED = "a changed input"
    DTYPE = "a wrong dtype or device"
    UNUSUAL = "serious only on empty, non-finite or extreme inputs"
    DIGITS = "lost digits: off by less than 1%"
    HARMLESS = "an invalid call that is accepted harmlessly"
    SHARED = "the other libraries give this answer too"

    @property
    def rank(self) -> int:
        return _RANKS[self]

    @property
    def severity(self) -> str:
        return SEVERITIES[(self.rank >= Grounds.CHANGED.rank) + (self.rank >= Grounds.DIGITS.rank)]


_RANKS: dict[str, int] = {grounds: rank for rank, grounds in enumerate(Grounds)}


def _place(finding: Finding) -> tuple[object, ...]:
    """Within a severity, what a user is likeliest to meet comes first."""
    is_unusual = bool(finding.features.get("empty") or finding.case.invalid or finding.intermittent)
    return finding.level, is_unusual, bool(finding.case.manner), _RANKS.get(finding.grounds, 0)


def worst_first(findings: Iterable[Finding]) -> list[Finding]:
    return sorted(findings, key=_place)


def grouped(findings: Iterable[Finding]) -> list[list[Finding]]:
    """Each group stands where its worst finding would. One from before groups is a group of its own."""
    groups: dict[object, list[Finding]] = {}
    for place, finding in enumerate(worst_first(findings)):
        groups.setdefault(finding.group or place, []).append(finding)
    return list(groups.values())


def severity_counts(findings: Sequence[Finding]) -> dict[str, int]:
    counts = Counter(finding.severity for finding in findings)
    return {severity: counts[severity] for severity in SEVERITIES if counts[severity]}


def severity_text(findings: Sequence[Finding]) -> str:
    """Such as "3 high, 1 low"."""
    return ", ".join(f"{count:,} {severity}" for severity, count in severity_counts(findings).items())
