"""The ops on shapes and indexing in Paddle's calls, within the limits that each release documents."""

from opconform.harness.adapters.calls.indexing_common import (
    count_for_each_axis,
    every_axis,
    from_the_front_along_an_axis,
    has_axis,
    joined_along_an_axis,
    subscripts,
    widths_by_axis,
    with_float_value,
    with_known_classes,
)
from opconform.harness.adapters.framework import Given, Row, Unsupported
from opconform.harness.adapters.paddle_limits import WIDE_FLOATS, WIDE_NUMBERS, unless, with_dtypes
from opconform.reference.dtypes import ALL_DTYPES
from opconform.reference.formulas.structure import section_lengths

_F = "paddle.nn.functional."
_HALVES = ("float16", "bfloat16")


def _reshape(function: str) -> Row:
    def copies_a_length(given: Given) -> bool:
        return any(n == 0 and given.x.shape[axis : axis + 1] != (0,) for axis, n in enumerate(given.shape))

    row = f"{function}({{x}}, {{shape:list}})"
    return unless(copies_a_length, "documents that a 0 copies the input's length", row)


def _of_one_dtype(row: Row) -> Row:
    return unless(lambda given: len(set(given.dtypes.values())) > 1, "documented for one dtype only", row)


def _split(function: str) -> Row:
    """A number is that of the sections, not their length."""

    def choose(given: Given) -> str:
        length, sections = given.x.shape[given.axis] if has_axis(given) else 1, given.split_size_or_sections
        lengths = section_lengths(sections, length)
        if isinstance(sections, int) and len(set(lengths)) == 1:
            return f"{function}({{x}}, {len(lengths)}, {{axis}})"
        if len(lengths) > length:
            raise Unsupported("documented for no more sections than elements")
        return f"{function}({{x}}, {list(lengths)}, {{axis}})"

    return choose


def _take(given: Given) -> str:
    if given.axis is None:
        return "paddle.take({x}, {indices})"
    if given.indices.ndim > 1:
        raise Unsupported("along an axis, documented for up to one axis of indices")
    return f"paddle.{'index_select' if given.indices.ndim else 'gather'}({{x}}, {{indices}}, axis={{axis}})"


def _flat_widths(given: Given) -> list[int]:
    return [width for pair in widths_by_axis(given) for width in pair]


def _pad(given: Given) -> str:
    if given.mode == "constant":
        return f"{_F}pad({{x}}, {_flat_widths(given)}, value={{value}})"
    layout = {3: "NCL", 4: "NCHW", 5: "NCDHW"}.get(given.x.ndim)
    spare = 2 * (given.x.ndim - 2) - len(given.pad)
    if layout is None or spare < 0:
        raise Unsupported("documents this mode for the axes after the second, at ranks 3 to 5")
    return f"{_F}pad({{x}}, {[*given.pad, *[0] * spare]}, mode={{mode}}, data_format={layout!r})"


_PUT = "paddle.put_along_axis({x}, {index}, {src}, {axis}, "

_CALLS: dict[str, Row] = {
    **subscripts(),
    "reshape": _reshape("paddle.reshape"),
    "flatten": "paddle.flatten({x}, {start_axis}, {end_axis})",
    "expand_dims": "paddle.unsqueeze({x}, {axis:list})",
    "atleast_1d": "paddle.atleast_1d({x})",
    "broadcast_to": "paddle.broadcast_to({x}, {shape:list})",
    "permute_dims": "paddle.transpose({x}, {axes:list})",
    "moveaxis": "paddle.moveaxis({x}, {source}, {destination})",
    "stack": _of_one_dtype("paddle.stack({arrays}, axis={axis})"),
    "unstack": "paddle.unstack({x}, axis={axis})",
    "concat": _of_one_dtype(joined_along_an_axis("paddle.concat({arrays}, axis={axis})")),
    "split": _split("paddle.split"),
    "flip": lambda given: f"paddle.flip({{x}}, {every_axis(given)})",
    "roll": "paddle.roll({x}, {shift}, axis={axis})",
    "tile": "paddle.tile({x}, {repetitions:list})",
    "repeat": "paddle.repeat_interleave({x}, {repeats}, axis={axis})",
    "pad": with_float_value(_pad),
    "diagonal": "paddle.diagonal({x}, {offset}, {axis1}, {axis2})",
    **{name: f"paddle.{name}({{x}}, {{k}})" for name in ("tril", "triu")},
    "take": _take,
    "gather": "paddle.take_along_axis({x}, {index}, {axis}, broadcast=False)",
    "scatter": _PUT + "broadcast=False)",
    "scatter_add": _PUT + "reduce='add', broadcast=False)",
    "masked_select": "paddle.masked_select({x}, {mask})",
    "masked_fill": "paddle.masked_fill({x}, {mask}, {value})",
    "one_hot": _F + "one_hot({x}, {num_classes})",
}
_EARLIER_CALLS = _CALLS | {
    "take": from_the_front_along_an_axis(_take),
    "one_hot": with_known_classes(_CALLS["one_hot"]),
}

_DTYPES_2: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("stack", "unstack", "repeat", "pad", "triu", "take"), WIDE_NUMBERS),
    **dict.fromkeys(("moveaxis", "flip", "tril"), (*WIDE_NUMBERS, "bool")),
    **dict.fromkeys(("broadcast_to", "tile", "diagonal"), (*WIDE_NUMBERS, "float16", "bool")),
    **dict.fromkeys(("masked_select", "masked_fill"), (*WIDE_NUMBERS, *_HALVES)),
    **dict.fromkeys(("gather", "scatter", "scatter_add"), WIDE_FLOATS),
    "flatten": (*WIDE_NUMBERS, "float16", "int8", "uint8"),
    "expand_dims": (*WIDE_NUMBERS, *_HALVES, "int8", "bool"),
    "permute_dims": (*WIDE_FLOATS, "int32", "bool"),
    "concat": (*WIDE_NUMBERS, "float16", "int8", "uint8", "bool"),
    "split": (*WIDE_NUMBERS, *_HALVES, "int8", "uint8", "bool"),
}
_DTYPES_3_3 = _DTYPES_2 | {
    **dict.fromkeys(("permute_dims", "concat"), ALL_DTYPES),
    **dict.fromkeys(("gather", "scatter", "scatter_add"), (*WIDE_NUMBERS, *_HALVES, "uint8")),
    "broadcast_to": (*WIDE_NUMBERS, *_HALVES, "uint8", "bool"),
    "diagonal": (*WIDE_NUMBERS, *_HALVES, "bool"),
}


def _fluid_take(given: Given) -> str:
    if given.axis is None or given.indices.ndim != 1:
        raise Unsupported("documented for an axis and a vector of indices")
    return "fluid.layers.index_select({x}, {indices}, dim={axis})"


def _fluid_pad(given: Given) -> str:
    if given.mode != "constant":
        raise Unsupported(f"no mode {given.mode}")
    return f"fluid.layers.pad({{x}}, {_flat_widths(given)}, pad_value={{value}})"


def _fluid_tile(given: Given) -> str:
    if len(given.repetitions) > given.x.ndim:
        raise Unsupported("documented for one count for each axis")
    return f"fluid.layers.expand({{x}}, {count_for_each_axis(given)})"


# Its flatten always gives a matrix, and its scatter writes whole rows.
_FLUID: dict[str, Row] = {
    **{
        name: unless(
            lambda given: given.axis < 0,
            "no ellipsis, and so no way to count axes from the end",
            subscripts()[name],
        )
        for name in ("getitem", "getitem_slice")
    },
    "reshape": _reshape("fluid.layers.reshape"),
    "expand_dims": "fluid.layers.unsqueeze({x}, {axis:list})",
    "permute_dims": "fluid.layers.transpose({x}, {axes:list})",
    "stack": "fluid.layers.stack({arrays}, axis={axis})",
    "unstack": "fluid.layers.unstack({x}, axis={axis})",
    "concat": joined_along_an_axis("fluid.layers.concat({arrays}, axis={axis})"),
    "split": _split("fluid.layers.split"),
    "flip": lambda given: f"fluid.layers.flip({{x}}, {every_axis(given)})",
    "roll": "fluid.layers.roll({x}, {shift}, dims={axis})",
    "tile": _fluid_tile,
    "pad": with_float_value(_fluid_pad),
    **{name: f"fluid.layers.{name}({{x}}, {{k}})" for name in ("tril", "triu")},
    "take": _fluid_take,
    "one_hot": with_known_classes("fluid.one_hot({x}, {num_classes})"),
}
_FLUID_DTYPES: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("reshape", "stack", "unstack", "concat", "split", "tril", "triu"), WIDE_NUMBERS),
    **dict.fromkeys(("expand_dims", "permute_dims"), (*WIDE_FLOATS, "int32")),
    "flip": (*WIDE_NUMBERS, "bool"),
    "tile": (*WIDE_FLOATS, "int32", "bool"),
}

CALLS: dict[str, dict[str, Row]] = {
    "paddle1": with_dtypes(_FLUID, _FLUID_DTYPES),
    "paddle2": with_dtypes(_EARLIER_CALLS, _DTYPES_2),
    "paddle3": with_dtypes(_EARLIER_CALLS, _DTYPES_2),
    "paddle3.3": with_dtypes(_CALLS, _DTYPES_3_3),
}
