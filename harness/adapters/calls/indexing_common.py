"""Parts of the rows for shapes and indexing that several frameworks share."""

import numpy as np

from opconform.harness.adapters.framework import Given, Row, Unsupported
from opconform.harness.adapters.paddle_limits import unless
from opconform.reference.formulas.structure import pad_widths, section_lengths
from opconform.reference.indexing.common import as_tuple


def is_array(value: object) -> bool:
    return isinstance(value, np.ndarray)


def has_axis(given: Given) -> bool:
    return bool(-given.x.ndim <= given.axis < given.x.ndim)


def _subscript(given: Given, keys: list[str], span: int, complete: bool) -> str:
    """`keys` index `span` axes from the given one on. A `complete` subscript accounts for every axis."""
    if given.axis < 0:
        parts = ["...", *keys, *[":"] * (min(-given.axis, given.x.ndim) - span)]
    else:
        parts = [*[":"] * given.axis, *keys, *["..."] * (complete and given.axis + span < given.x.ndim)]
    return f"{{x}}[{', '.join(parts) or '()'}]"


def subscripts(complete: bool = False) -> dict[str, Row]:
    def by_integers(given: Given) -> str:
        keys = [str(each) for each in as_tuple(given.index)]
        return _subscript(given, keys, len(keys), complete)

    def by_slice(given: Given) -> str:
        bounds = ["" if each is None else str(each) for each in (given.start, given.stop)]
        return _subscript(given, [":".join(bounds + [str(given.step)] * (given.step != 1))], 1, complete)

    def by_tensor(given: Given) -> str:
        return _subscript(given, ["{index}"], given.index.ndim if is_mask(given) else 1, complete)

    return {"getitem": by_integers, "getitem_slice": by_slice, "getitem_tensor": by_tensor}


def is_mask(given: Given) -> bool:
    return bool(given.index.dtype == bool)


def without_masks(reason: str) -> Row:
    return unless(is_mask, reason, subscripts()["getitem_tensor"])


def with_same_mask(row: Row) -> Row:
    return unless(
        lambda given: given.mask.shape != given.x.shape, "documented for a mask of the shape of x", row
    )


def split_at_cuts(function: str) -> Row:
    """For a split that takes the number of equal sections, or the places between sections."""

    def choose(given: Given) -> str:
        length = given.x.shape[given.axis] if has_axis(given) else 1
        sections = given.split_size_or_sections
        lengths = section_lengths(sections, length)
        if has_axis(given) and sum(lengths) != length:
            raise Unsupported("no way to write sections that do not add up")
        equal = isinstance(sections, int) and len(set(lengths)) == 1
        cuts = len(lengths) if equal else np.cumsum(lengths[:-1], dtype=int).tolist()
        return f"{function}({{x}}, {cuts}, axis={{axis}})"

    return choose


def widths_by_axis(given: Given) -> list[tuple[int, int]]:
    """Too many widths stay too many."""
    return list(pad_widths(given.pad, max(given.x.ndim, len(given.pad) // 2)))


def pad_by_axis(function: str, modes: dict[str, str]) -> Row:
    def choose(given: Given) -> str:
        if given.mode not in modes:
            raise Unsupported(f"no mode {given.mode}")
        if given.pad and not given.x.ndim:  # one pair of widths stands for every axis
            raise Unsupported("no way to write too many widths for a 0-D input")
        how = "constant_values={value}" if given.mode == "constant" else f"mode={modes[given.mode]!r}"
        return f"{function}({{x}}, {widths_by_axis(given) or 0}, {how})"

    return choose


def with_float_value(row: Row) -> Row:
    return unless(lambda given: float(given.value) != given.value, "documents the value as a float", row)


def along_whole_axes(row: Row) -> Row:
    """For take_along_axis and its like, which broadcast an index where torch would cut x short."""

    def is_shorter(given: Given) -> bool:
        if given.index.ndim != given.x.ndim or not has_axis(given):
            return False
        return bool(np.delete(np.less(given.index.shape, given.x.shape), given.axis).any())

    return unless(is_shorter, "no index that is shorter than x across the axis", row)


def coordinates(given: Given, module: str) -> str:
    """A scatter's index as a subscript, with the places along the other axes spelled out."""
    shape, rank = given.index.shape, given.x.ndim
    fits = len(shape) == rank and has_axis(given) and given.src.shape == shape
    if not fits or np.delete(np.greater(shape, given.x.shape), given.axis).any():
        raise Unsupported("no way to write this index as a subscript")
    ranges = [f"{module}.arange({n})[:{', None' * (rank - 1 - axis)}]" for axis, n in enumerate(shape)]
    ranges[given.axis] = "{index}"
    return ", ".join(each.removesuffix("[:]") for each in ranges)


def from_the_front_along_an_axis(row: Row) -> Row:
    """Refusing a negative index is accepted, but a switch is not, and the row's two functions differ."""
    return unless(
        lambda given: given.axis is not None and (given.indices < 0).any(),
        "no counting from the end along an axis, which is another function than take",
        row,
    )


def with_one_count(row: Row) -> Row:
    return unless(lambda given: is_array(given.repeats), "no tensor of counts", row)


def with_known_classes(row: Row) -> Row:
    return unless(lambda given: given.num_classes == -1, "no way to leave out num_classes", row)


def count_for_each_axis(given: Given) -> list[int]:
    """For a tile that does not fill in the leading ones."""
    return [1] * (given.x.ndim - len(given.repetitions)) + list(given.repetitions)


def flattens_all(given: Given) -> bool:
    return (given.start_axis, given.end_axis) == (0, -1)


def every_axis(given: Given) -> str:
    """For a flip that has no default."""
    return str(list(range(given.x.ndim))) if given.axis is None else "{axis:list}"


def joined_along_an_axis(row: Row) -> Row:
    return unless(lambda given: given.axis is None, "no axis=None", row)
