"""Paddle's ops on shapes."""

from functools import partial

from opconform.harness.adapters import rows
from opconform.harness.adapters.framework import Given, Row, Unsupported
from opconform.harness.adapters.paddle.releases import WIDE_FLOATS, WIDE_NUMBERS, CallsSince, DtypesSince, F
from opconform.harness.adapters.rows import named, unless
from opconform.reference.dtypes import ALL_DTYPES
from opconform.reference.formulas.structure import section_lengths


def _reshape(function: str) -> Row:
    def copies_a_length(given: Given) -> bool:
        return any(n == 0 and given.x.shape[axis : axis + 1] != (0,) for axis, n in enumerate(given.shape))

    row = f"{function}({{x}}, {{shape:list}})"
    return unless(copies_a_length, "documents that a 0 copies the input's length", row)


_of_one_dtype = partial(
    unless, lambda given: len(set(given.dtypes.values())) > 1, "documented for one dtype only"
)


def _split(function: str) -> Row:
    """A number is that of the sections, not their length."""

    def choose(given: Given) -> str:
        length, sections = (
            given.x.shape[given.axis] if rows.has_axis(given) else 1,
            given.split_size_or_sections,
        )
        lengths = section_lengths(sections, length)
        if isinstance(sections, int) and len(set(lengths)) == 1:
            return f"{function}({{x}}, {len(lengths)}, {{axis}})"
        if len(lengths) > length:
            raise Unsupported("documented for no more sections than elements")
        return f"{function}({{x}}, {list(lengths)}, {{axis}})"

    return choose


def _flat_widths(given: Given) -> list[int]:
    return [width for pair in rows.widths_by_axis(given) for width in pair]


def _pad(given: Given) -> str:
    if given.mode == "constant":
        return f"{F}pad({{x}}, {_flat_widths(given)}, value={{value}})"
    layout = {3: "NCL", 4: "NCHW", 5: "NCDHW"}.get(given.x.ndim)
    spare = 2 * (given.x.ndim - 2) - len(given.pad)
    if layout is None or spare < 0:
        raise Unsupported("documents this mode for the axes after the second, at ranks 3 to 5")
    return f"{F}pad({{x}}, {[*given.pad, *[0] * spare]}, mode={{mode}}, data_format={layout!r})"


def _fluid_pad(given: Given) -> str:
    if given.mode != "constant":
        raise Unsupported(f"no mode {given.mode}")
    return f"fluid.layers.pad({{x}}, {_flat_widths(given)}, pad_value={{value}})"


def _fluid_tile(given: Given) -> str:
    if len(given.repetitions) > given.x.ndim:
        raise Unsupported("documented for one count for each axis")
    return f"fluid.layers.expand({{x}}, {rows.count_for_each_axis(given)})"


def _on_the_set_device(template: str) -> Row:
    """The adapter's setup has chosen the device, so a row only takes note of it."""
    return lambda given: given.device and template


CALLS: CallsSince = {
    # Its flatten always gives a matrix.
    (1, 8): {
        "squeeze": lambda given: (
            f"fluid.layers.squeeze({{x}}, axes={[] if given.axis is None else '{axis:list}'})"
        ),
        **named("fluid.layers.$({x})", "shape numel=size"),
        "reshape": _reshape("fluid.layers.reshape"),
        "expand_dims": "fluid.layers.unsqueeze({x}, {axis:list})",
        "permute_dims": "fluid.layers.transpose({x}, {axes:list})",
        "stack": "fluid.layers.stack({arrays}, axis={axis})",
        "unstack": "fluid.layers.unstack({x}, axis={axis})",
        "concat": rows.joined_along_an_axis("fluid.layers.concat({arrays}, axis={axis})"),
        "split": _split("fluid.layers.split"),
        "flip": lambda given: f"fluid.layers.flip({{x}}, {rows.every_axis(given)})",
        "roll": "fluid.layers.roll({x}, {shift}, dims={axis})",
        "tile": _fluid_tile,
        "pad": rows.with_float_value(_fluid_pad),
        **named("fluid.layers.$({x}, {k})", "tril triu"),
    },
    (2, 6): {
        "squeeze": "paddle.squeeze({x}, axis={axis})",
        **named("paddle.$({x})", "shape numel atleast_1d"),
        "reshape_log_det": "paddle.distribution.ReshapeTransform({in_event_shape}, {out_event_shape})"
        ".forward_log_det_jacobian({x})",
        "reshape": _reshape("paddle.reshape"),
        "flatten": "paddle.flatten({x}, {start_axis}, {end_axis})",
        "expand_dims": "paddle.unsqueeze({x}, {axis:list})",
        "broadcast_to": "paddle.broadcast_to({x}, {shape:list})",
        "permute_dims": "paddle.transpose({x}, {axes:list})",
        "moveaxis": "paddle.moveaxis({x}, {source}, {destination})",
        "stack": _of_one_dtype("paddle.stack({arrays}, axis={axis})"),
        "unstack": "paddle.unstack({x}, axis={axis})",
        "concat": _of_one_dtype(rows.joined_along_an_axis("paddle.concat({arrays}, axis={axis})")),
        "split": _split("paddle.split"),
        "flip": lambda given: f"paddle.flip({{x}}, {rows.every_axis(given)})",
        "roll": "paddle.roll({x}, {shift}, axis={axis})",
        "tile": "paddle.tile({x}, {repetitions:list})",
        "repeat": "paddle.repeat_interleave({x}, {repeats}, axis={axis})",
        "pad": rows.with_float_value(_pad),
        "diagonal": "paddle.diagonal({x}, {offset}, {axis1}, {axis2})",
        **named("paddle.$({x}, {k})", "tril triu"),
        "astype": "{x}.astype({dtype})",
        "arange": _on_the_set_device("paddle.arange({start}, {stop}, {step}, dtype={dtype})"),
        "linspace": _on_the_set_device("paddle.linspace({start}, {stop}, {num}, dtype={dtype})"),
    },
}
DTYPES: DtypesSince = {
    (1, 8): {
        "shape reshape stack unstack concat split tril triu": WIDE_NUMBERS,
        "squeeze": (*WIDE_NUMBERS, "float16", "int8"),
        "expand_dims permute_dims": (*WIDE_FLOATS, "int32"),
        "flip": (*WIDE_NUMBERS, "bool"),
        "tile": (*WIDE_FLOATS, "int32", "bool"),
    },
    (2, 6): {
        "stack unstack repeat pad triu arange linspace": WIDE_NUMBERS,
        "moveaxis flip tril": (*WIDE_NUMBERS, "bool"),
        "numel broadcast_to tile diagonal": (*WIDE_NUMBERS, "float16", "bool"),
        "squeeze": (*WIDE_NUMBERS, "int8", "bool"),
        "shape": (*WIDE_NUMBERS, *rows.HALVES, "bool"),
        "flatten": (*WIDE_NUMBERS, "float16", "int8", "uint8"),
        "expand_dims": (*WIDE_NUMBERS, *rows.HALVES, "int8", "bool"),
        "permute_dims": (*WIDE_FLOATS, "int32", "bool"),
        "concat": (*WIDE_NUMBERS, "float16", "int8", "uint8", "bool"),
        "split": (*WIDE_NUMBERS, *rows.HALVES, "int8", "uint8", "bool"),
    },
    (3, 3): {
        "permute_dims concat": ALL_DTYPES,
        "numel": (*WIDE_NUMBERS, "float16", "int8", "uint8", "bool"),
        "broadcast_to": (*WIDE_NUMBERS, *rows.HALVES, "uint8", "bool"),
        "diagonal": (*WIDE_NUMBERS, *rows.HALVES, "bool"),
    },
}
