"""The strides that a tensor can be given. Its values stay the same in all of them."""

import re

from numpy.random import Generator

from opconform.reference.axes import Shape

LAYOUTS = ("contiguous", "transposed", "sliced", "expanded", "padded")  # crossed with every other choice
PERMUTED = "permuted"  # a tensor's layout goes on with the order of its axes in memory: permuted-2-0-1
# These are given to one operand at a time.
FURTHER_LAYOUTS = (
    *("offset", "column", "spaced", "reversed"),
    *("outer-swapped", "inner-swapped", "channels-last", PERMUTED),
)
_LEAST_RANKS = {"contiguous": 0, "offset": 0, "transposed": 2, "spaced": 2} | dict.fromkeys(
    FURTHER_LAYOUTS[4:], 3
)


def kind_of(layout: str) -> str:
    return PERMUTED if layout.startswith(PERMUTED) else layout


def least_rank(layout: str) -> int:
    return _LEAST_RANKS.get(kind_of(layout), 1)


def memory_order(layout: str, rank: int) -> Shape:
    """The axes from the outermost in memory to the innermost. Empty unless the layout only reorders them."""
    axes = tuple(range(rank))
    if kind_of(layout) == PERMUTED:
        return tuple(map(int, layout.split("-")[1:]))
    orders = {
        "outer-swapped": (1, 0, *axes[2:]),
        "inner-swapped": (*axes[:-2], rank - 1, rank - 2),
        "channels-last": (0, *axes[2:], 1),
    }
    return orders.get(layout, ())


def possible_layout(layout: str, shape: Shape) -> str:
    """Contiguous, unless an array of this shape can have `layout`."""
    return "contiguous" if 0 in shape or len(shape) < least_rank(layout) else layout


def drawn_layout(kind: str, shape: Shape, random: Generator) -> str:
    """A layout of this kind that the shape can have."""
    layout, order = possible_layout(kind, shape), list(range(len(shape)))
    if layout != PERMUTED:
        return layout
    while order == sorted(order):
        random.shuffle(order)
    return "-".join(map(str, (PERMUTED, *order)))


def is_layout(text: str) -> bool:
    if re.fullmatch(rf"{PERMUTED}(-\d)+", text, re.ASCII):
        order = memory_order(text, 0)
        return sorted(order) == list(range(len(order)))
    return text in (*LAYOUTS, *FURTHER_LAYOUTS) and text != PERMUTED
