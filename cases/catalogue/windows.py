"""Convolutions and poolings. Each is declared for one spatial axis, and made for one, two and three."""

from dataclasses import replace
from typing import Any

from opconform.cases.builders.invalid import misshapen, spoiled, with_misfit
from opconform.cases.builders.windows import EVERY_AXIS
from opconform.cases.case import Case
from opconform.cases.declare import OFF_OR_ON, declare, family
from opconform.cases.op import Op
from opconform.reference.allowances.convolution import OF_CONV, OF_CONV_TRANSPOSE
from opconform.reference.conventions.windows import DTYPE_OF_INDICES, WIDE_OUTPUT_PADDING, no_batch_axis
from opconform.reference.formulas import convolution, pooling

_STRIDES = [1, 2, (3, 1, 2), 3, (1, 2, 1), (2, 1, 1), 4]
_PADDINGS = [0, 1, (2, 0, 1), 2, (0, 2, 1), (1, 1, 0), 3]
_DILATIONS = [1, 2, (3, 1, 2), (1, 2, 1), 3]
_KERNELS = [2, 3, (4, 2, 3), 1, 5, (1, 3, 1), (3, 1, 3), 4, 7]
_GROUPS = [1, 2, 3, 8, 17]
_PLANES: dict[str, list[Any]] = {"batch": [1, 2, 3, None], "channels": [1, 2, 3, 8, 17, 64]}
_DEEP = 2048  # channels, over which a sum in half precision stalls
_FILTERS = _PLANES | {
    "channels": [*_PLANES["channels"], _DEEP],
    "filters": [1, 3, 2, 16, 33],
    "kernel": _KERNELS,
}
_INPUT = {"input": "(batch, channels, length)"}

_STEPS = {"a stride of 0": "stride > 0", "a negative padding": "padding >= 0"}
_DILATED = _STEPS | {"a dilation of 0": "dilation > 0"}
_POOLED = {
    "a kernel of size 0": "kernel_size > 0",
    "a padding beyond half the kernel": "2*padding <= kernel_size",
}
_TOO_LARGE, _NO_OUTPUT = "a window larger than the padded input", "a padding that leaves no output"


def _misfits(axes: int, option: str) -> dict[str, Any]:
    return {
        "more axes": misshapen("an input with too many axes", "input", lambda shape: (1, 1, *shape)),
        "fewer axes": misshapen("an input with no channel axis", "input", lambda shape: shape[-axes:]),
        "longer tuple": spoiled(f"too many numbers in {option}", lambda _: {option: (1,) * (2 * axes + 1)}),
    }


def _weight_misfits(axes: int, upsamples: bool = False) -> dict[str, Any]:
    """Of a call with one channel in and one out."""
    doubled = misshapen("a weight for other channels", "input", lambda shape: (shape[0], 2, *shape[2:]))

    def uneven(case: Case) -> Case | None:
        fitting = case if upsamples else doubled(case)
        return fitting and replace(
            fitting.with_options(groups=2), invalid="channels that do not split evenly"
        )

    return _misfits(axes, "stride") | {
        "more channels": doubled,
        "uneven groups": uneven,
        "no groups": spoiled("no groups", lambda _: {"groups": 0}),
        "longer bias": with_misfit("a bias of the wrong length", "bias", lambda case: (2,)),
    }


def _usual(names: str, *rows: tuple[Any, ...], **shared: Any) -> tuple[dict[str, Any], ...]:
    """The layers of well-known networks, for which kernels have paths of their own."""
    shared = {"batch": 2, "along": EVERY_AXIS, "left over": 1} | shared
    return tuple(shared | dict(zip(names.split(), row, strict=True)) for row in rows)


_LAYERS = _usual(
    "kernel stride padding dilation groups channels filters",
    *((1, 1, 0, 1, 1, 17, 16), (1, 2, 0, 1, 1, 8, 3), (1, 1, 1, 1, 1, 3, 2), (1, 1, 0, 1, 2, 3, 2)),
    *((3, 1, 1, 1, 1, 8, 16), (3, 1, 0, 1, 1, 3, 2), (3, 2, 1, 1, 1, 3, 3), (3, 1, 2, 2, 1, 2, 3)),
    *((3, 1, 1, 1, 8, 1, 1), (3, 2, 1, 1, 3, 1, 1), (3, 1, 2, 2, 3, 1, 1), (3, 1, 1, 1, 3, 1, 2)),
    *((7, 2, 3, 1, 1, 3, 2), (4, 4, 0, 1, 1, 3, 2), (4, 2, 1, 1, 1, 2, 3), (5, 1, 2, 1, 2, 1, 1)),
    bias=True,
) + _usual("kernel values", (1, "constant"), (3, "positive"), channels=_DEEP, along="channels")
_LAYERS += _usual("groups stride", (1, 1), (2, 2), batch=None, channels=2, filters=3, bias=True)
_POOLS = _usual("kernel_size stride padding", (2, None, 0), (3, 2, 1), (3, 2, 0), (3, 1, 1), channels=3)
_POOLS += ({"stride": 2, "padding": 1, "ceil_mode": True},)  # which drops its last window


def _pools(axes: int, **varied: Any) -> tuple[dict[str, Any], ...]:
    """Also with padding on each axis alone, since a kernel copied from one of fewer axes may overlook one."""
    alone = [(3, tuple(int(axis == padded) for axis in range(axes))) for padded in range(axes)]
    pools = _POOLS + _usual("kernel_size padding", *alone, stride=2)
    return (*pools, *(each | varied | {"ceil_mode": True} for each in pools))


def _conv(axes: int) -> Op:
    return declare(
        f"conv{axes}d",
        convolution.conv(axes),
        {
            "input": "(batch, groups*channels, length)",
            "weight": "(groups*filters, channels, kernel)",
            "bias": "(groups*filters,) optional",
        },
        {
            "stride": _STRIDES,
            "padding": [*_PADDINGS, "same", "valid"],
            "dilation": _DILATIONS,
            "groups": _GROUPS,
        },
        axes=axes,
        lengths=_FILTERS,
        requires=_DILATED | {_TOO_LARGE: "length + 2*padding > dilation*(kernel-1)"},
        invalid=_weight_misfits(axes),
        rare=_LAYERS,
        allow=OF_CONV,
        conventions=[no_batch_axis(axes)],
    )


def _conv_transpose(axes: int) -> Op:
    return declare(
        f"conv_transpose{axes}d",
        convolution.conv_transpose(axes),
        {
            "input": "(batch, groups*channels, length)",
            "weight": "(groups*channels, filters, kernel)",
            "bias": "(groups*filters,) optional",
        },
        {"stride": _STRIDES, "padding": _PADDINGS, "output_padding": [0, 1, (2, 0, 1), (0, 1, 0), 2]}
        | {"groups": _GROUPS, "dilation": _DILATIONS},
        axes=axes,
        upsamples=True,
        lengths=_FILTERS,
        requires=_DILATED
        | {
            "too large an output_padding": "output_padding < stride or output_padding < dilation",
            _NO_OUTPUT: "(length-1)*stride + dilation*(kernel-1) + output_padding >= 2*padding",
        },
        invalid=_weight_misfits(axes, upsamples=True),
        rare=tuple(each | {"output_padding": 1} for each in _LAYERS),
        allow=OF_CONV_TRANSPOSE,
        conventions=[no_batch_axis(axes), WIDE_OUTPUT_PADDING],
    )


def _max_pool(axes: int) -> Op:
    return declare(
        f"max_pool{axes}d",
        pooling.max_pool(axes),
        _INPUT,
        {"kernel_size": _KERNELS, "stride": [None, *_STRIDES], "padding": _PADDINGS, "dilation": _DILATIONS}
        | {"ceil_mode": OFF_OR_ON, "return_indices": OFF_OR_ON},
        results=("values", "indices"),
        axes=axes,
        lengths=_PLANES,
        requires=_DILATED
        | _POOLED
        | {
            _TOO_LARGE: "length + 2*padding + ceil_mode*(stride-1) > dilation*(kernel_size-1)",
            "": "length >= dilation",  # or a window may hold nothing but padding
        },
        invalid=_misfits(axes, "kernel_size"),
        rare=_pools(axes, values="negative"),
        conventions=[no_batch_axis(axes), DTYPE_OF_INDICES],
    )


def _avg_pool(axes: int) -> Op:
    options: dict[str, Any] = {"kernel_size": _KERNELS, "stride": [None, *_STRIDES], "padding": _PADDINGS}
    options |= {"ceil_mode": OFF_OR_ON, "count_include_pad": [True, False]}
    divided = {"no divisor": spoiled("a divisor_override of 0", lambda _: {"divisor_override": 0})}
    return declare(
        f"avg_pool{axes}d",
        pooling.avg_pool(axes),
        _INPUT,
        options | ({"divisor_override": [None, 3, 1]} if axes > 1 else {}),
        axes=axes,
        lengths=_PLANES,
        requires=_STEPS | _POOLED | {_TOO_LARGE: "length + 2*padding + ceil_mode*(stride-1) >= kernel_size"},
        invalid=_misfits(axes, "kernel_size") | (divided if axes > 1 else {}),
        rare=_pools(axes, count_include_pad=False),
        conventions=[no_batch_axis(axes)],
    )


def _adaptive_avg_pool(axes: int) -> Op:
    kept = [(3, None, 2), (None, 4, None)] if axes > 1 else []
    return declare(
        f"adaptive_avg_pool{axes}d",
        pooling.adaptive_avg_pool(axes),
        _INPUT,
        {"output_size": [2, 1, (4, 2, 3), 3, 5, 7, (1, 3, 1), (2, 1, 6), *kept]},
        axes=axes,
        lengths=_PLANES,
        requires={},
        invalid=_misfits(axes, "output_size")
        | {"negative size": spoiled("a negative output_size", lambda _: {"output_size": -2})},
        conventions=[no_batch_axis(axes)],
        depth=0.6,
    )


_UNFOLD = declare(
    "unfold",
    convolution.unfold(2),
    _INPUT,
    {"kernel_size": _KERNELS, "dilation": _DILATIONS, "padding": _PADDINGS, "stride": _STRIDES},
    axes=2,
    lengths=_PLANES,
    requires=_DILATED
    | {"a kernel of size 0": "kernel_size > 0", _TOO_LARGE: "length + 2*padding > dilation*(kernel_size-1)"},
    invalid=_misfits(2, "kernel_size"),
    conventions=[no_batch_axis(2)],
    depth=0.6,
)

OPS = [
    *family("convolution", *(kind(axes) for kind in (_conv, _conv_transpose) for axes in (1, 2, 3)), _UNFOLD),
    *family(
        "pooling", *(kind(axes) for kind in (_max_pool, _avg_pool, _adaptive_avg_pool) for axes in (1, 2, 3))
    ),
]
