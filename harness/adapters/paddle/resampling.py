"""The ops that resample an image."""

from opconform.harness.adapters.framework import Given, Row, Unsupported
from opconform.harness.adapters.paddle.releases import WIDE_FLOATS, CallsSince, DtypesSince, F
from opconform.harness.adapters.rows import unless
from opconform.reference.formulas.layers.resizing import for_each_axis

_DATA_FORMATS = {3: ", data_format='NCW'", 5: ", data_format='NCDHW'"}


def _interpolate(*further: str) -> Row:
    """`further` are the options that this release has, beyond those of Paddle 2.6."""

    def row(given: Given) -> str:
        if given.mode == "nearest-exact":
            raise Unsupported("no mode nearest-exact")
        if given.mode == "nearest" and given.input.ndim == 3:
            raise Unsupported("documents the nearest neighbour for a height and a width")
        options = ["{input}", "mode={mode}"]
        if given.size is not None:
            options.append(f"size={list(for_each_axis(given.size, given.input.ndim - 2))}")
        options += [
            f"{name}={{{name}}}"
            for name in ("scale_factor", "align_corners", *further)
            if getattr(given, name)
        ]
        return f"{F}interpolate({', '.join(options)}{_DATA_FORMATS.get(given.input.ndim, '')})"

    return row


CALLS: CallsSince = {
    (2, 6): {
        "interpolate": _interpolate(),
        "grid_sample": unless(
            lambda given: given.mode == "bicubic",
            "no mode bicubic",
            F + "grid_sample({input}, {grid}, {mode}, {padding_mode}, align_corners={align_corners})",
        ),
        "pixel_shuffle": unless(
            lambda given: given.input.ndim != 4,
            "documented for a 4-D input",
            F + "pixel_shuffle({input}, {upscale_factor})",
        ),
    },
    (3, 3): {"interpolate": _interpolate("recompute_scale_factor", "antialias")},
}
DTYPES: DtypesSince = {(2, 6): {"interpolate grid_sample pixel_shuffle": WIDE_FLOATS}}
