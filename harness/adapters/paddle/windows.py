"""Paddle's convolutions and poolings."""

from opconform.harness.adapters.framework import Given, Row
from opconform.harness.adapters.paddle.releases import WIDE_FLOATS, CallsSince, DtypesSince, F
from opconform.harness.adapters.rows import each_row, named, unless
from opconform.reference.axes import as_tuple

_CONV = (
    F
    + "$({input}, {weight}, {bias}, stride={stride}, padding={padding}, dilation={dilation}, groups={groups}"
)
_POOL = F + "$({input}, {kernel_size}, stride={stride}, padding={padding}, ceil_mode={ceil_mode}, "
_TRANSPOSED = " ".join(f"conv_transpose{axes}d=conv{axes}d_transpose" for axes in (1, 2, 3))


def _pads_beyond_half(given: Given) -> bool:
    paddings, kernel = as_tuple(given.padding), as_tuple(given.kernel_size)
    return any(0 < k < 2 * p for p, k in zip(paddings * len(kernel), kernel * len(paddings), strict=True))


def _avg_pool(axes: int) -> Row:
    call = _POOL.replace("$", f"avg_pool{axes}d")
    divisor = ", divisor_override={divisor_override}" * (axes > 1)
    return lambda given: f"{call}exclusive={not given.count_include_pad}{divisor})"


def _unfold(given: Given) -> str:
    """Paddle 2 takes no tuples."""
    names = {
        "kernel_size": "kernel_sizes",
        "stride": "strides",
        "padding": "paddings",
        "dilation": "dilations",
    }
    listed = (
        f"{to}={{{name}{':list' * isinstance(getattr(given, name), tuple)}}}" for name, to in names.items()
    )
    return f"{F}unfold({{input}}, {', '.join(listed)})"


CALLS: CallsSince = {
    (2, 6): {
        **named(_CONV + ")", "conv1d conv2d conv3d"),
        **named(_CONV + ", output_padding={output_padding})", _TRANSPOSED),
        "unfold": _unfold,
        **each_row(
            lambda row: unless(_pads_beyond_half, "documented for any padding", row),
            named(_POOL + "return_mask={return_indices})", "max_pool1d max_pool2d max_pool3d")
            | {f"avg_pool{axes}d": _avg_pool(axes) for axes in (1, 2, 3)},
        ),
        **named(
            F + "$({input}, {output_size})", "adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d"
        ),
    },
}
DTYPES: DtypesSince = {
    (2, 6): {
        "conv1d conv2d conv3d avg_pool1d": (*WIDE_FLOATS, "float16"),
        "conv_transpose1d conv_transpose2d conv_transpose3d unfold": WIDE_FLOATS,
        "max_pool1d max_pool2d avg_pool2d": WIDE_FLOATS,
        "adaptive_avg_pool1d adaptive_avg_pool2d adaptive_avg_pool3d": WIDE_FLOATS,
    },
}
