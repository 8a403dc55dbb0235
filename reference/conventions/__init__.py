"""Where reputable libraries differ: the accepted outcomes, by op and condition."""

from functools import cache

from opconform.reference.conventions import core, elementwise, indexing, layers, statistics
from opconform.reference.conventions.record import RAISES, Convention, Outcome

__all__ = ["RAISES", "Convention", "Outcome", "conventions_of"]


@cache
def conventions_of(op: str) -> tuple[Convention, ...]:
    tables = (core, statistics, elementwise, indexing, layers)
    return tuple(each for table in tables for each in table.CONVENTIONS if op in each.ops)
