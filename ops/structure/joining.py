"""Ops that join a list of tensors into one, or cut one into several."""

import math
from collections.abc import Sequence

from torch import Tensor

from opconform.ops import arguments
from opconform.ops.arguments import one_axis, rank_of
from opconform.ops.autograd import Gradients, apply, apply_several, mover
from opconform.ops.shapes import Shape, spliced


def _cut(x: Tensor, lengths: Sequence[int], axis: int) -> list[Tensor]:
    parts, start = [], 0
    for length in lengths:
        parts.append(x.narrow(axis, start, length))
        start += length
    return parts


def _joined(parts: Sequence[Tensor], axis: int) -> Tensor:
    whole = parts[0].new_empty(spliced(parts[0].shape, axis, (sum([part.shape[axis] for part in parts]),)))
    start = 0
    for part in parts:
        whole.narrow(axis, start, part.shape[axis]).copy_(part)
        start += part.shape[axis]
    return whole


def _stacked(parts: Sequence[Tensor], axis: int) -> Tensor:
    return _joined([part.unsqueeze(axis) for part in parts], axis)


def _slices(x: Tensor, axis: int) -> list[Tensor]:
    return [x.select(axis, place) for place in range(x.shape[axis])]


def _stack_shape(*shapes: Shape, axis: int) -> Shape:
    for shape in shapes:
        if shape != shapes[0]:
            raise ValueError(f"shapes {list(shapes[0])} and {list(shape)} differ")
    return spliced(shapes[0], axis, (len(shapes),), span=0)


def _concat_shape(*shapes: Shape, axis: int | None) -> Shape:
    if axis is None:
        return (sum([math.prod(shape) for shape in shapes]),)
    for shape in shapes:
        if len(shape) != len(shapes[0]) or spliced(shape, axis, ()) != spliced(shapes[0], axis, ()):
            raise ValueError(f"shapes {list(shapes[0])} and {list(shape)} may differ along axis {axis} only")
    return spliced(shapes[0], axis, (sum([shape[axis] for shape in shapes]),))


def _concat(*parts: Tensor, axis: int | None) -> Tensor:
    return _joined([part.reshape(-1) for part in parts], 0) if axis is None else _joined(parts, axis)


def _concat_backward(grad: Tensor, wanted: object, *parts: Tensor, axis: int | None) -> Gradients:
    lengths = [part.numel() if axis is None else part.shape[axis] for part in parts]
    pieces = _cut(grad, lengths, axis or 0)
    return [piece.reshape(part.shape) for piece, part in zip(pieces, parts, strict=True)]


def _split_shapes(shape: Shape, lengths: Shape, axis: int) -> list[Shape]:
    if sum(lengths) != shape[axis]:
        raise ValueError(f"sections {list(lengths)} do not add up to {shape[axis]}, the length of the axis")
    return [spliced(shape, axis, (length,)) for length in lengths]


_STACK = mover(
    "stack",
    _stack_shape,
    lambda *parts, axis: _stacked(parts, axis),
    lambda grad, wanted, *parts, axis: _slices(grad, axis),
)
_CONCAT = mover("concat", _concat_shape, _concat, _concat_backward)
_UNSTACK = mover(
    "unstack",
    lambda shape, axis: [spliced(shape, axis, ()) for _ in range(shape[axis])],
    _slices,
    lambda grads, wanted, x, axis: [_stacked(grads, axis)],
)
_SPLIT = mover("split", _split_shapes, _cut, lambda grads, wanted, x, lengths, axis: [_joined(grads, axis)])


def _listed(op: str, arrays: Sequence[Tensor]) -> tuple[dict[str, Tensor | None], int]:
    """The tensors by name, and the rank of the first."""
    if not isinstance(arrays, (tuple, list)):
        raise TypeError(f"{op}: arrays must be a list or tuple of tensors, got {type(arrays).__name__}")
    if len(arrays) == 0:
        raise ValueError(f"{op}: arrays must hold at least one tensor")
    rank = arguments.tensor(op, "arrays[0]", arrays[0]).ndim
    return {f"arrays[{place}]": each for place, each in enumerate(arrays)}, rank


def stack(arrays: Sequence[Tensor], axis: int = 0) -> Tensor:
    """Joins tensors of one shape along a new axis."""
    inputs, rank = _listed("stack", arrays)
    return apply(_STACK, inputs, axis=one_axis("stack", "axis", axis, rank + 1))


def concat(arrays: Sequence[Tensor], axis: int | None = 0) -> Tensor:
    """Joins tensors along an axis that they have, or flattened if `axis` is None."""
    inputs, rank = _listed("concat", arrays)
    return apply(_CONCAT, inputs, axis=None if axis is None else one_axis("concat", "axis", axis, rank))


def unstack(x: Tensor, axis: int = 0) -> tuple[Tensor, ...]:
    """A view of each slice along an axis, without that axis. A vector gives 0-D tensors."""
    axis = one_axis("unstack", "axis", axis, rank_of("unstack", x))
    return apply_several(_UNSTACK, {"x": x}, axis=axis) if x.shape[axis] else ()


def split(x: Tensor, split_size_or_sections: int | Sequence[int], axis: int = 0) -> tuple[Tensor, ...]:
    """Views of consecutive sections: of the given lengths, or all of one length but the last."""
    axis = one_axis("split", "axis", axis, rank_of("split", x))
    name, length = "split_size_or_sections", x.shape[axis]
    if isinstance(split_size_or_sections, (tuple, list)):
        lengths = arguments.lengths("split", name, split_size_or_sections)
        if len(lengths) == 0:
            raise ValueError(f"split: {name} must hold at least one length")
    else:
        size = arguments.integer("split", name, split_size_or_sections)
        if size < 1:
            raise ValueError(f"split: {name} must be positive, got {size}")
        lengths = tuple([min(size, length - start) for start in range(0, max(length, 1), size)])
    return apply_several(_SPLIT, {"x": x}, lengths=lengths, axis=axis)
