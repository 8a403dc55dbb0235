"""Wording that every format shares, and keeping other people's text plain."""

import re
from collections.abc import Iterable

from opconform.reports.record import Reason, Run

# Controls other than tab and newline, line and direction overrides, and what UTF-8 or XML cannot hold.
_UNPRINTABLE = re.compile(
    r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u2028-\u202e\u2066-\u2069\ud800-\udfff\ufeff\ufffe\uffff]"
)
# CI runners obey "::command" at the start of a line, where wrapping may put any word, and "##[" anywhere.
_BEFORE_CI_COMMAND = re.compile(r"(?<!\S)(?=::)|(?<=##)(?=\[|vso\[)")
_LONGEST_REASON = 200  # outside the HTML
_REPRO_PATH = re.compile(r"repro/[^/\\:\x00-\x1f\ud800-\udfff]+\.py")


def printable(text: str) -> str:
    """The text with its control characters spelled out. Tabs and newlines stay."""
    return _UNPRINTABLE.sub(lambda match: ascii(match[0])[1:-1], text.replace("\r\n", "\n"))


def log_line(text: str) -> str:
    """One line that neither a terminal nor a CI runner will act on."""
    return _BEFORE_CI_COMMAND.sub(r"\\", re.sub(r"[\t\n]", " ", printable(text)))


def is_repro_path(path: str) -> bool:
    return _REPRO_PATH.fullmatch(path) is not None


def counted(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def listed(names: Iterable[str], at_most: int) -> str:
    unique = list(dict.fromkeys(names))
    rest = len(unique) - at_most
    return ", ".join(unique[:at_most]) + (f" and {rest} more" if rest > 0 else "")


def shape_text(shape: tuple[int, ...]) -> str:
    return str(list(shape)) if shape else "0-D"


def ratio_text(ratio: float) -> str:
    """An error as a fraction of its bound. One that is over the bound never rounds to 1."""
    if 0 < ratio < 0.01:
        return "<0.01"
    return f"{max(ratio, 1.01):.3g}" if ratio > 1 else f"{ratio:.2f}"


def when_text(when: str) -> str:
    return when or "always" if when.partition(":")[0] in ("", "always", "sometimes") else f"when {when}"


def reason_text(reason: Reason, is_whole: bool = False) -> str:
    """Such as "refused when rank >= 1 (NotImplementedError: 0-D only)"."""
    when = f" {when_text(reason.when)}" if reason.when not in ("", "always") else ""
    is_cut = len(reason.text) > _LONGEST_REASON and not is_whole
    return f"{reason.outcome}{when} ({reason.text[:_LONGEST_REASON] + '...' if is_cut else reason.text})"


def run_title(run: Run) -> str:
    """Such as "paddle 3.3.1 on cpu" or "kernels.py (torch 2.11.0) on cuda, compile"."""
    title = run.name or run.target
    for framework, version in list(run.versions.items())[:1]:
        title += f" {version}" if framework == title else f" ({framework} {version})"
    title += f" on {run.device}"
    if run.mode != "eager":
        title += f", {run.mode}"
    if run.shard:
        title += f", shard {run.shard[0]}/{run.shard[1]}"
    return title
