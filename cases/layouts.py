"""The strides that a tensor can be given. Its values stay the same in all of them."""

import itertools
import math
import re
from collections.abc import Sequence

from opconform.reference.axes import Shape

LAYOUTS = ("contiguous", "transposed", "sliced", "expanded", "padded")  # crossed with every other choice
PERMUTED = "permuted"  # such a layout goes on with the order of its axes in memory: permuted-2-0-1
EXACT = "strides"  # such a layout goes on with the strides, and the storage offset: strides-768-1+64
_EXACT = re.compile(rf"{EXACT}((?:-\d{{1,12}})*)\+(\d{{1,4}})", re.ASCII)
_MOST_OFFSET = 4096  # a larger one is only kept as aligned as it was
_REORDERING = ("outer-swapped", "inner-swapped", "channels-last")
_LEAST_RANKS = {"contiguous": 0, "offset": 0, "transposed": 2, "spaced": 2} | dict.fromkeys(_REORDERING, 3)
_MOST_AXES = 64


def kind_of(layout: str) -> str:
    return next((kind for kind in (PERMUTED, EXACT) if layout.startswith(kind)), layout)


def _dense(shape: Sequence[int], order: Sequence[int]) -> Shape:
    """The strides of an array whose axes lie in this order in memory."""
    return tuple(math.prod(shape[n] for n in order[order.index(axis) + 1 :]) for axis in range(len(shape)))


def exact_layout(shape: Shape, strides: Sequence[int] | None, offset: int) -> str:
    usual = _dense(shape, range(len(shape)))
    is_dense = strides is None or all(n == 1 or a == b for n, a, b in zip(shape, strides, usual, strict=True))
    if (is_dense and not offset % _MOST_OFFSET) or 0 in shape:
        return "contiguous"
    return "-".join(map(str, (EXACT, *(strides or usual)))) + f"+{offset % _MOST_OFFSET}"


def exact_strides(layout: str) -> tuple[Shape, int] | None:
    """With the offset. None for a layout of another kind."""
    match = _EXACT.fullmatch(layout)
    return match and (tuple(map(int, match[1].split("-")[1:])), int(match[2]))


def strides_of(layout: str, shape: Shape, like: Sequence[int] = ()) -> tuple[Shape, int]:
    """With the offset, for one of LAYOUTS. The axes keep the order of the strides `like`, and its zeros."""
    layout, rank = possible_layout(layout, shape), len(shape)
    order = sorted(range(rank), key=lambda axis: -like[axis] if like else axis)
    if layout == "transposed":
        order[0], order[-1] = order[-1], order[0]
    is_repeated = [
        (bool(like) and not like[axis]) or (layout, axis) == ("expanded", 0) for axis in range(rank)
    ]
    room = [1 if is_repeated[axis] else n for axis, n in enumerate(shape)]
    if layout == "padded":
        room[order[-1]] *= 2
    step, strides = 1 + (layout == "sliced"), _dense(room, order)
    offset = {"sliced": 1, "padded": shape[order[-1]] if rank else 0}.get(layout, 0)
    return tuple(0 if is_repeated[axis] else step * strides[axis] for axis in range(rank)), offset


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


def ranks_of(layout: str) -> tuple[int, int]:
    """The lowest and the highest that an array with this layout can have."""
    if kind_of(layout) == PERMUTED:
        return (len(memory_order(layout, 0)),) * 2
    if exact := exact_strides(layout):
        return (len(exact[0]),) * 2
    return _LEAST_RANKS.get(layout, 1), _MOST_AXES


def possible_layout(layout: str, shape: Shape) -> str:
    """Contiguous, unless an array of this shape can have `layout`."""
    lowest, highest = ranks_of(layout)
    return layout if lowest <= len(shape) <= highest and 0 not in shape else "contiguous"


def _order_of(layout: str, shape: Shape) -> list[int]:
    """In memory, of the axes that are longer than 1."""
    rank = len(shape)
    swapped = (rank - 1, *range(1, rank - 1), 0) if layout == "transposed" else ()
    return [axis for axis in swapped or memory_order(layout, rank) or range(rank) if shape[axis] > 1]


def _exact_traits(shape: Shape, long: list[int], strides: Shape, offset: int) -> dict[str, bool]:
    order = sorted(long, key=lambda axis: -(strides[axis] or math.inf))
    dense, is_strided = _dense(shape, range(len(shape))), len(shape) - 1 in long and strides[-1] != 1
    is_irregular = any(strides[axis] != dense[axis] for axis in long)
    return {
        "irregular": is_irregular,
        "permuted": order != long,
        "strided": is_strided,
        "gapped": is_irregular and order == long and not is_strided and all(strides[axis] for axis in long),
        "channels": order != long and order[-1] == 1,
        "offset": bool(offset),
    }


def traits(layout: str, shape: Shape) -> dict[str, bool]:
    """What a kernel would notice. Axes of length 1 have no say in it."""
    rank, long = len(shape), [axis for axis, length in enumerate(shape) if length > 1]
    if exact := exact_strides(layout):
        return _exact_traits(shape, long, *exact)
    order = _order_of(layout, shape)
    is_spread = layout in ("sliced", "column", "reversed")
    has_gaps = {"padded": long[:1] not in ([], [rank - 1]), "spaced": 0 in long, "expanded": 0 in long}
    is_last_repeated = layout == "expanded" and rank == 1
    return {
        "irregular": order != long or (is_spread and bool(long)) or has_gaps.get(layout, False),
        "permuted": order != long,
        "strided": rank - 1 in long and (is_spread or is_last_repeated or order[-1] != rank - 1),
        "gapped": layout in ("padded", "spaced") and has_gaps[layout] and rank > 1,
        "channels": order != long and order[-1] == 1,
        "offset": layout in ("sliced", "padded", "offset", "column", "spaced", "reversed"),
    }


def _other_orders(rank: int) -> list[str]:
    named = [tuple(range(rank)), *(memory_order(each, rank) for each in _REORDERING)]
    orders = (order for order in itertools.permutations(range(rank)) if order not in named)
    return ["-".join(map(str, (PERMUTED, *order))) for order in orders]


# These are given to one operand at a time.
FURTHER_LAYOUTS = (
    "offset",
    "column",
    "spaced",
    "reversed",
    *_REORDERING,
    *_other_orders(3),
    *_other_orders(4),
)


def layout_of(shape: Shape, strides: Shape) -> str:
    """The one that is nearest to these strides, which count elements. There are none for a dense array."""
    long = [axis for axis in range(len(strides)) if shape[axis] > 1]
    if not long or 0 in shape:
        return "contiguous"
    if long[0] == 0 == strides[0]:
        return "expanded"
    order = sorted(long, key=lambda axis: -strides[axis])
    for layout in ("transposed", *FURTHER_LAYOUTS) if order != long else ():
        if possible_layout(layout, shape) == layout and _order_of(layout, shape) == order:
            return layout
    if all(strides[axis] == math.prod(shape[axis + 1 :]) for axis in long):
        return "contiguous"
    return "padded" if strides[-1] == 1 else "sliced"
