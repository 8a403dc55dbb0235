"""ONNX Runtime's rows for the ops on shapes, and for indexing."""

from functools import partial

import numpy as np

from opconform.harness.adapters import rows
from opconform.harness.adapters.framework import Given, Row, Unsupported
from opconform.harness.adapters.onnxruntime.nodes import as_tensor, integers, node, outputs, repeats_an_axis
from opconform.harness.adapters.rows import named, unless
from opconform.reference.axes import as_tuple
from opconform.reference.formulas.structure import NUMPY_PAD_MODES, section_lengths

_FORWARDS, _BACKWARDS = 2**63 - 1, -(2**63)  # the ends that the spec recommends for slicing all the way

_in_a_sequence = partial(
    unless, lambda given: given.input_dtype == "bfloat16", "no way to pass a sequence of bfloat16"
)


def _is_smaller(given: Given) -> bool:
    try:
        return np.broadcast_shapes(given.x.shape, given.shape) != tuple(given.shape)
    except ValueError:
        return False


def _split(given: Given) -> str:
    length = given.x.shape[given.axis] if rows.has_axis(given) else 1
    lengths = list(section_lengths(given.split_size_or_sections, length))
    return outputs("Split", "{x}", integers(lengths), axis="{axis}", outputs=len(lengths))


def _sliced(starts: list[int], ends: list[int], axes: list[int], steps: list[int]) -> str:
    return node("Slice", "{x}", *map(integers, (starts, ends, axes, steps)))


def _flip(given: Given) -> str:
    axes = list(range(given.x.ndim) if given.axis is None else as_tuple(given.axis))
    if repeats_an_axis(given):
        raise Unsupported("the spec leaves a repeated axis undefined")
    return _sliced([-1] * len(axes), [_BACKWARDS] * len(axes), axes, [-1] * len(axes))


def _pad(given: Given) -> str:
    widths = rows.widths_by_axis(given)
    pads = integers([pair[side] for side in (0, 1) for pair in widths])
    if given.mode == "constant":
        return node("Pad", "{x}", pads, as_tensor(given, "value"))
    return node("Pad", "{x}", pads, mode=repr(NUMPY_PAD_MODES[given.mode]))


_STRUCTURE: dict[str, Row] = {
    **named(node("$", "{x}"), "shape=Shape numel=Size"),
    "squeeze": lambda given: node("Squeeze", "{x}", *[integers("{axis:list}")] * (given.axis is not None)),
    "expand_dims": node("Unsqueeze", "{x}", integers("{axis:list}")),
    "reshape": node("Reshape", "{x}", integers("{shape:list}"), allowzero=1),
    "broadcast_to": unless(
        _is_smaller,
        "the spec broadcasts the shape to the input too",
        node("Expand", "{x}", integers("{shape:list}")),
    ),
    "permute_dims": unless(
        lambda given: given.x.ndim and not given.axes,
        "no way to write an empty perm",
        lambda given: node("Transpose", "{x}", perm=list(given.axes) or None),
    ),
    "concat": rows.joined_along_an_axis(node("Concat", "*{arrays}", axis="{axis}")),
    "stack": unless(
        lambda given: len(set(given.dtypes.values())) > 1,
        "the spec gives a sequence one dtype",
        _in_a_sequence(node("ConcatFromSequence", "{arrays}", axis="{axis}", new_axis=1)),
    ),
    "unstack": _in_a_sequence(node("SplitToSequence", "{x}", axis="{axis}", keepdims=0)),
    "split": _split,
    "flip": _flip,
    "tile": unless(
        lambda given: len(given.repetitions) > given.x.ndim,
        "the spec asks for one count for each axis",
        lambda given: node("Tile", "{x}", integers(rows.count_for_each_axis(given))),
    ),
    "pad": _pad,
    "tril": node("Trilu", "{x}", integers("{k}"), upper=0),
    "triu": node("Trilu", "{x}", integers("{k}")),
}


def _slice(given: Given) -> str:
    is_backwards = given.step < 0
    start, stop = (-1, _BACKWARDS) if is_backwards else (0, _FORWARDS)
    start, stop = start if given.start is None else given.start, stop if given.stop is None else given.stop
    if is_backwards and rows.has_axis(given) and start < -given.x.shape[given.axis] < 0:
        raise Unsupported("the spec moves a start before the axis onto its first element")
    return _sliced([start], [stop], [given.axis], [given.step])


def _subscript(given: Given) -> str:
    if not rows.is_mask(given):
        return node("Gather", "{x}", "{index}", axis="{axis}")
    if not rows.has_axis(given) or given.index.shape != (given.x.shape[given.axis],):
        raise Unsupported("the spec asks for a vector as the mask, and lets it be short")
    return node("Compress", "{x}", "{index}", axis="{axis}")


def _take(given: Given) -> str:
    if given.axis is None:
        return node("Gather", "{x}.ravel()", "{indices}")
    return node("Gather", "{x}", "{indices}", axis="{axis}")


def _scatter(**attributes: str) -> Row:
    row = node("ScatterElements", "{x}", "{index}", "{src}", axis="{axis}", **attributes)
    return unless(lambda given: not rows.is_array(given.src), "no Python scalar as src", row)


_INDEXING: dict[str, Row] = {
    "getitem": unless(
        lambda given: isinstance(given.index, tuple),
        "no tuple of indices",
        node("Gather", "{x}", integers("{index}"), axis="{axis}"),
    ),
    "getitem_slice": _slice,
    "getitem_tensor": _subscript,
    "take": _take,
    "gather": node("GatherElements", "{x}", "{index}", axis="{axis}"),
    "scatter": _scatter(),
    "scatter_add": _scatter(reduction="'add'"),
    "masked_select": unless(
        lambda given: given.mask.shape != given.x.shape or not given.x.ndim,
        "the spec asks for an axis, and one condition for each element",
        node("Compress", "{x}", "{mask}.ravel()"),
    ),
    "masked_fill": lambda given: node("Where", "{mask}", as_tensor(given, "value"), "{x}"),
    "one_hot": unless(
        lambda given: not given.x.ndim,
        "the spec's shape inference asks for an axis",
        rows.with_known_classes(node("OneHot", "{x}", integers("{num_classes}"), integers([0, 1]))),
    ),
}

CALLS = _STRUCTURE | _INDEXING
