"""What Ctrl-C and SIGTERM do to a command: they wait, end it, or ask it to wind down."""

import contextlib
import os
import signal
from collections.abc import Callable

received: list[int] = []


def wind_down(stop: Callable[[], None]) -> None:
    """From now on a signal calls `stop`, as does one that was held."""

    def handler(number: int, frame: object) -> None:
        received.append(number)
        stop()

    for each in (signal.SIGINT, signal.SIGTERM):
        signal.signal(each, handler)
    if received:
        stop()


def hold() -> None:
    """From now on a signal is only noted."""
    wind_down(lambda: None)


def release() -> None:
    """From now on a signal ends the process, as does one that was held.

    It raises nothing, since a library that is being imported may swallow an exception, or abort on it.
    """
    wind_down(lambda: os._exit(announce()))


def announce() -> int:
    """Says which signal came, and gives its exit status."""
    name = "Ctrl-C" if received[0] == signal.SIGINT else "SIGTERM"
    with contextlib.suppress(OSError):
        os.write(2, f"opconform: stopped by {name}\n".encode())
    return 128 + received[0]
