"""What an expression is known to hold, and how that knowledge merges."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from enum import Enum, auto
from functools import reduce


class Kind(Enum):
    """What sort of thing an expression holds."""

    UNKNOWN = auto()  # no evidence, so its name may be consulted
    SHAPED = auto()  # perhaps a tensor, with some evidence that it has axes
    TENSOR = auto()  # a tensor that is not known to be 0-D
    OTHER = auto()  # not a tensor
    NUMBER = auto()  # a Python number or None: it has no axes to add to a result
    SCALAR = auto()  # a tensor that was [1] and is now 0-D
    REDUCED = auto()  # `x.sum()`: a SCALAR if x is a tensor, but x may be a data frame
    ARRAY = auto()  # a SCALAR as a NumPy array
    SHAPE = auto()  # the whole shape of something that may be a tensor
    SEQUENCE = auto()
    FUNCTION = auto()
    IMPORTED = auto()


@dataclass(frozen=True, slots=True)
class Value:
    """All that is known of one expression."""

    kind: Kind
    # IMPORTED: every dotted name that it may stand for. SHAPE: the expressions whose shape it is.
    names: frozenset[str] = frozenset()
    # SEQUENCE: its items, where their number is known.
    items: tuple["Value", ...] | None = None
    # FUNCTION: its result. SHAPE: the tensor. SEQUENCE: a 0-D value that it contains.
    inner: "Value | None" = None
    # False where it could hold several elements after all, so a fix must not rely on there being one.
    certain: bool = True


UNKNOWN = Value(Kind.UNKNOWN)
SHAPED = Value(Kind.SHAPED)
TENSOR = Value(Kind.TENSOR)
OTHER = Value(Kind.OTHER)
NUMBER = Value(Kind.NUMBER)
SCALAR = Value(Kind.SCALAR)
REDUCED = Value(Kind.REDUCED)
ARRAY = Value(Kind.ARRAY)

ZERO_D = (Kind.REDUCED, Kind.SCALAR, Kind.ARRAY)  # in a mixture, the earliest wins
_MAYBE_TENSOR = {*ZERO_D, Kind.UNKNOWN, Kind.SHAPED, Kind.TENSOR}


def imported(*names: str) -> Value:
    return Value(Kind.IMPORTED, names=frozenset(names))


def function_returning(result: Value) -> Value:
    return Value(Kind.FUNCTION, inner=result)


def sequence(items: Iterable[Value], *, exact: bool = True) -> Value:
    # Nesting is forgotten, or `x = [x]` in a loop would never settle.
    flat = tuple(OTHER if item.kind is Kind.SEQUENCE else item for item in items)
    zero_d = next((item for item in flat if item.kind in ZERO_D), None)
    return Value(Kind.SEQUENCE, items=flat if exact else None, inner=zero_d)


def join(first: Value, second: Value) -> Value:
    """What is true of a value that is either of these."""
    if first == second:
        return first
    kinds = {first.kind, second.kind}
    if Kind.NUMBER in kinds:
        # `total = 0` before a loop: code that indexes it can only mean the other value.
        return second if first.kind is Kind.NUMBER else first
    if kinds == {Kind.IMPORTED}:
        names = first.names | second.names
        return imported(*names) if len(names) <= 4 else SHAPED
    if kinds == {Kind.SEQUENCE}:
        return _join_sequences(first, second)
    if kinds in ({Kind.FUNCTION}, {Kind.SHAPE}):
        inner = join(first.inner or UNKNOWN, second.inner or UNKNOWN)
        return Value(first.kind, names=first.names | second.names, inner=inner)
    if kinds <= set(ZERO_D):
        return _mix_zero_d([first, second])
    if kinds <= {*ZERO_D, Kind.UNKNOWN}:
        return UNKNOWN
    if kinds == {Kind.SCALAR, Kind.TENSOR}:
        return TENSOR
    return SHAPED if kinds <= _MAYBE_TENSOR else OTHER


def join_all(values: Iterable[Value]) -> Value:
    return reduce(join, values, NUMBER)


def _join_sequences(first: Value, second: Value) -> Value:
    if first.items is not None and second.items is not None and len(first.items) == len(second.items):
        return sequence(map(join, first.items, second.items))
    filled = [value.inner or UNKNOWN for value in (first, second) if value.items != ()]
    return sequence([join_all(filled)], exact=False)


def _mix_zero_d(values: list[Value]) -> Value:
    kind = min((value.kind for value in values), key=ZERO_D.index)
    return Value(kind, certain=all(value.certain for value in values))


def broadcast(operands: Iterable[Value]) -> Value:
    """The result of an elementwise operation."""
    with_axes = [value for value in operands if value.kind is not Kind.NUMBER]
    kinds = {value.kind for value in with_axes}
    if not kinds:
        return NUMBER
    if kinds <= set(ZERO_D):
        return _mix_zero_d(with_axes)
    if kinds <= {*ZERO_D, Kind.UNKNOWN, Kind.IMPORTED}:
        return UNKNOWN
    if Kind.TENSOR in kinds:
        return TENSOR
    return SHAPED if kinds & {Kind.SHAPED, Kind.SCALAR} else OTHER


def element_of(value: Value) -> Value:
    """Any one item of a value."""
    if value.kind is Kind.SEQUENCE:
        return join_all(value.items) if value.items else SHAPED
    if value.kind in (Kind.SHAPE, Kind.ARRAY):
        return NUMBER
    return value if value.kind in (Kind.UNKNOWN, Kind.TENSOR, Kind.OTHER) else SHAPED


def uncertain(value: Value) -> Value:
    return replace(value, certain=False) if value.kind in ZERO_D else value
