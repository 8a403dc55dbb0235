"""Paddle's scans."""

from functools import partial

from opconform.harness.adapters import rows
from opconform.harness.adapters.paddle.releases import WIDE_FLOATS, WIDE_NUMBERS, CallsSince, DtypesSince, F
from opconform.harness.adapters.rows import each_row, named, unless

_from_minus_1 = partial(unless, lambda given: given.axis < -1, "documented for no axis below -1")

CALLS: CallsSince = {
    (1, 8): {
        **each_row(_from_minus_1, named("fluid.layers.$({x}, axis={axis})", "softmax log_softmax")),
        "cumsum": "fluid.layers.cumsum({x}, axis={axis})",
    },
    (2, 6): {
        **named(F + "$({x}, axis={axis})", "softmax log_softmax"),
        **named("paddle.$({x}, axis={axis})", "cumsum logcumsumexp cummax cummin"),
        "cumprod": "paddle.cumprod({x}, dim={axis})",
        "cumulative_trapezoid": rows.integral("paddle.cumulative_trapezoid", "axis"),
        "diff": unless(
            lambda given: given.n == 0,
            "documented for a positive n only",
            "paddle.diff({x}, n={n}, axis={axis}, prepend={prepend}, append={append})",
        ),
    },
}
DTYPES: DtypesSince = {
    (1, 8): {"softmax log_softmax": WIDE_FLOATS},
    (2, 6): {
        "log_softmax": WIDE_FLOATS,
        "cumulative_trapezoid": (*WIDE_FLOATS, "float16"),
        "diff": (*WIDE_NUMBERS, "float16", "bool"),
    },
}
