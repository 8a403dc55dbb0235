"""Paddle's scans."""

from opconform.harness.adapters.framework import Row
from opconform.harness.adapters.paddle.releases import WIDE_FLOATS, WIDE_NUMBERS, F, Release
from opconform.harness.adapters.rows import documented_for, each_row, integral, named, unless

_CALLS: dict[str, Row] = {
    **named(F + "$({x}, axis={axis})", "softmax log_softmax"),
    **named("paddle.$({x}, axis={axis})", "cumsum logcumsumexp cummax cummin"),
    "cumprod": "paddle.cumprod({x}, dim={axis})",
    "cumulative_trapezoid": integral("paddle.cumulative_trapezoid", "axis"),
    "diff": unless(
        lambda given: given.n == 0,
        "documented for a positive n only",
        "paddle.diff({x}, n={n}, axis={axis}, prepend={prepend}, append={append})",
    ),
}
_DTYPES = {
    "log_softmax": WIDE_FLOATS,
    "cumulative_trapezoid": (*WIDE_FLOATS, "float16"),
    "diff": (*WIDE_NUMBERS, "float16", "bool"),
}


def calls(release: Release) -> dict[str, Row]:
    return documented_for(_CALLS, _DTYPES)


def _from_minus_1(row: Row) -> Row:
    return unless(lambda given: given.axis < -1, "documented for no axis below -1", row)


FLUID = documented_for(
    {
        **each_row(_from_minus_1, named("fluid.layers.$({x}, axis={axis})", "softmax log_softmax")),
        "cumsum": "fluid.layers.cumsum({x}, axis={axis})",
    },
    {"softmax log_softmax": WIDE_FLOATS},
)
