"""What the references of these ops share."""

from collections.abc import Callable
from typing import Any

from opconform.reference.record import Reference

Shape = tuple[int, ...]
Axes = int | tuple[int, ...]


def moving(numpy: Callable[..., Any], torch: Callable[..., Any], **further: Any) -> Reference:
    return Reference(numpy, torch, exact=True, **further)


def no_rows(arguments: object) -> None:
    """For an `axis` that is one of the result's."""


def as_tuple(value: Axes) -> tuple[int, ...]:
    return (value,) if isinstance(value, int) else value


def checked_axis(axis: int, rank: int) -> int:
    if not -rank <= axis < rank:
        raise ValueError(f"axis {axis} does not fit rank {rank}")
    return axis % rank
