"""Paddle's elementwise ops."""

from functools import partial

from opconform.harness.adapters import rows
from opconform.harness.adapters.framework import Given, Row, Unsupported
from opconform.harness.adapters.paddle.releases import WIDE_FLOATS, WIDE_NUMBERS, CallsSince, DtypesSince, F
from opconform.harness.adapters.rows import each_row, named, unless
from opconform.reference.dtypes import ALL_DTYPES, FLOATS, INTEGERS

_COMPARISONS = f"{rows.COMPARISONS} less=less_than greater=greater_than"
_ACTIVATIONS = (
    "relu relu6 leaky_relu elu selu gelu mish logsigmoid softplus softsign hardtanh hardsigmoid hardswish "
    "hardshrink softshrink tanhshrink threshold"
)


def _clip(given: Given) -> str:
    tensors = [name for name in ("min", "max") if name in given.dtypes]
    if any(getattr(given, name).ndim or given.dtypes[name] == "int64" for name in tensors):
        raise Unsupported("documented for bounds that are numbers, or 0-D tensors other than int64")
    return "paddle.clip({x}, {min}, {max})"


_without_scalars = partial(unless, lambda given: bool(rows.scalars(given)), "documented for tensors only")
_zeroing = partial(unless, lambda given: given.value != 0, "no value other than 0")


def _are_unlike(given: Given) -> bool:
    return bool(
        rows.scalars(given) or given.x1.shape != given.x2.shape or len(set(given.dtypes.values())) > 1
    )


_SINCE_2: dict[str, Row] = {
    **named(
        "paddle.$({x})",
        f"abs negative=neg sign square sqrt rsqrt reciprocal exp expm1 log log2 log10 log1p "
        f"{rows.TRIGONOMETRIC} erf erfinv lgamma deg2rad rad2deg floor ceil trunc round frac "
        "isnan isinf isfinite logical_not bitwise_invert=bitwise_not",
    ),
    "logit": "paddle.logit({x}, eps={eps})",
    "nan_to_num": f"paddle.nan_to_num({{x}}, {rows.STAND_INS})",
    **named(
        F + "$({x})",
        "relu relu6 selu silu mish sigmoid logsigmoid=log_sigmoid softsign hardsigmoid hardswish tanhshrink",
    ),
    **named(F + "$({x}, alpha={alpha})", "elu celu"),
    **named(F + "$({x}, threshold={lambd})", "hardshrink softshrink"),
    "leaky_relu": F + "leaky_relu({x}, negative_slope={negative_slope})",
    "gelu": rows.gelu_by_flag(F + "gelu"),
    "softplus": F + "softplus({x}, beta={beta}, threshold={threshold})",
    "hardtanh": F + "hardtanh({x}, min={min_val}, max={max_val})",
    **rows.of_tensors(
        named(
            "paddle.$({x1}, {x2})",
            "add subtract multiply divide floor_divide remainder maximum minimum fmax fmin atan2 hypot "
            f"logaddexp heaviside gcd lcm {_COMPARISONS} {rows.LOGICAL}",
        )
        | {"isclose": f"paddle.isclose({{x1}}, {{x2}}, {rows.CLOSENESS})"}
    ),
    **each_row(_without_scalars, named("paddle.$({x1}, {x2})", rows.BITWISE)),
    **rows.of_tensors(named("paddle.$({x1}, {x2})", "pow"), taking_scalars=("x2",)),
    "where": "paddle.where({condition}, {x1}, {x2})",
    "clip": _clip,
    "lerp": "paddle.lerp({start}, {end}, {weight})",
}


def _trailing(row: Row) -> Row:
    def is_excluded(given: Given) -> bool:
        x, y = given.x1.shape, given.x2.shape
        return bool(len(y) > len(x) or x[len(x) - len(y) :] != y)

    return _without_scalars(unless(is_excluded, "documented for an x2 shaped like the last axes of x1", row))


_FLUID_ARITHMETIC = named(
    "fluid.layers.elementwise_$({x1}, {x2})",
    "add subtract=sub multiply=mul divide=div floor_divide=floordiv remainder=mod pow "
    "maximum=max minimum=min",
)

CALLS: CallsSince = {
    # Its isfinite is a reduction, and its where is nonzero.
    (1, 8): {
        **named(
            "fluid.layers.$({x})",
            "abs sign square sqrt rsqrt reciprocal exp log log1p sin cos asin acos atan tanh erf floor ceil "
            "round logical_not relu relu6 selu silu=swish mish sigmoid logsigmoid softplus softsign "
            "hardsigmoid=hard_sigmoid hardswish=hard_swish tanhshrink=tanh_shrink",
        ),
        "leaky_relu": "fluid.layers.leaky_relu({x}, alpha={negative_slope})",
        "elu": "fluid.layers.elu({x}, alpha={alpha})",
        "gelu": rows.gelu_by_flag("fluid.layers.gelu"),
        "hardtanh": "fluid.layers.brelu({x}, t_min={min_val}, t_max={max_val})",
        "hardshrink": "fluid.layers.hard_shrink({x}, threshold={lambd})",
        "softshrink": "fluid.layers.softshrink({x}, alpha={lambd})",
        "threshold": _zeroing("fluid.layers.thresholded_relu({x}, threshold={threshold})"),
        "clip": unless(
            lambda given: len(given.dtypes) > 1 or None in (given.min, given.max),
            "documented for two numbers as its bounds",
            "fluid.layers.clip({x}, {min}, {max})",
        ),
        **each_row(_trailing, _FLUID_ARITHMETIC),
        **each_row(_without_scalars, named("fluid.layers.$({x1}, {x2})", f"{_COMPARISONS} {rows.LOGICAL}")),
    },
    (2, 6): {
        **_SINCE_2,
        "threshold": _zeroing(F + "thresholded_relu({x}, {threshold})"),
        **{
            op: unless(lambda given: "x1" in rows.scalars(given), "no Python scalar as x1", _SINCE_2[op])
            for op in ("floor_divide", "remainder")
        },
        "atan2": unless(_are_unlike, "documented for tensors of one shape and dtype", _SINCE_2["atan2"]),
    },
    (3, 0): {
        **_SINCE_2,
        **named("paddle.$({x})", "positive sinc isposinf isneginf signbit"),
        "threshold": F + "thresholded_relu({x}, {threshold}, {value})",
        **rows.of_tensors(named("paddle.$({x1}, {x2})", "copysign"), taking_scalars=("x2",)),
        **rows.of_tensors(named("paddle.$({x1}, {x2})", rows.SHIFTS)),
    },
}
DTYPES: DtypesSince = {
    (1, 8): {
        "sign log log1p erf clip": WIDE_FLOATS,
        "relu6 silu hardswish leaky_relu elu gelu hardtanh hardsigmoid threshold": WIDE_FLOATS,
        "abs square sqrt rsqrt reciprocal exp sin cos tanh floor ceil round": (*WIDE_FLOATS, "float16"),
        "relu mish sigmoid logsigmoid softplus softsign tanhshrink softshrink": (*WIDE_FLOATS, "float16"),
        "add subtract multiply divide equal not_equal less_equal greater greater_equal": WIDE_NUMBERS,
        f"logical_not {rows.LOGICAL}": ("bool",),
    },
    (2, 6): {
        f"erf nan_to_num {_ACTIVATIONS}": WIDE_FLOATS,
        "square sqrt rsqrt reciprocal floor ceil round celu sigmoid isclose": (*WIDE_FLOATS, "float16"),
        "sin cos tan asin acos atan sinh cosh asinh acosh atanh": (*WIDE_FLOATS, "float16"),
        "tanh": FLOATS,
        "deg2rad rad2deg trunc frac add subtract divide maximum minimum hypot gcd lcm": WIDE_NUMBERS,
        "exp expm1 isnan isinf isfinite clip": (*WIDE_NUMBERS, "float16"),
        "remainder pow fmax fmin atan2 logaddexp heaviside": (*WIDE_NUMBERS, "float16"),
        "multiply": (*WIDE_NUMBERS, "bool"),
        "negative": (*WIDE_NUMBERS, "int16", "int8"),
        "where": (*WIDE_NUMBERS, *rows.HALVES),
    },
    (3, 0): {
        f"nan_to_num {_ACTIVATIONS}": WIDE_FLOATS,
        "celu isclose": (*WIDE_FLOATS, "float16"),
        "erf": (*WIDE_FLOATS, *INTEGERS),
        "deg2rad rad2deg trunc frac hypot gcd lcm": WIDE_NUMBERS,
        "abs square isnan isfinite atan2": (*WIDE_NUMBERS, "float16"),
        "round remainder pow maximum minimum fmax fmin clip": (*FLOATS, "int32", "int64"),
        "subtract": (*FLOATS, "int32", "int64", "int16"),
        "multiply": (*FLOATS, "int32", "int64", "bool"),
        "floor_divide": (*FLOATS, "int32", "int64", "int8", "uint8"),
        # No longer limited.
        f"sqrt rsqrt reciprocal exp expm1 {rows.TRIGONOMETRIC} floor ceil isinf sigmoid": ALL_DTYPES,
        "negative add divide logaddexp heaviside where": ALL_DTYPES,
    },
}
