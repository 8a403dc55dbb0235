"""Errors that end a command with a message rather than a traceback."""

import difflib
from collections.abc import Iterable


class UsageError(ValueError):
    """The job cannot be done as asked: a bad setting, a target that will not load, a missing device."""


class Interrupted(Exception):
    """The run was told to stop."""


def unknown(what: str, name: str, known: Iterable[str]) -> UsageError:
    choices = list(known)
    close = difflib.get_close_matches(name.lower(), choices, n=3, cutoff=0.6)
    if close:
        return UsageError(f"unknown {what} {name!r}; did you mean {' or '.join(map(repr, close))}?")
    return UsageError(f"unknown {what} {name!r}; choose from {', '.join(choices)}")
