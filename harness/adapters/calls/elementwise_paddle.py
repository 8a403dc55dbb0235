"""The elementwise ops in Paddle's calls, with the limits that each release documents."""

from opconform.harness.adapters.calls.elementwise_rows import (
    BITWISE,
    CLOSENESS,
    COMPARISONS,
    LOGICAL,
    SHIFTS,
    STAND_INS,
    TRIGONOMETRIC,
    documented_for,
    of_tensors,
    only_if,
    rows,
    scalars,
)
from opconform.harness.adapters.framework import Given, Row, Unsupported
from opconform.harness.adapters.paddle_limits import WIDE_FLOATS, WIDE_NUMBERS
from opconform.reference.dtypes import FLOATS, INTEGERS

_F = "paddle.nn.functional."
_COMPARISONS = f"{COMPARISONS} less=less_than greater=greater_than"
_ACTIVATIONS = (
    "relu relu6 leaky_relu elu selu gelu mish logsigmoid softplus softsign hardtanh hardsigmoid hardswish "
    "hardshrink softshrink tanhshrink threshold"
)


def _clip(given: Given) -> str:
    tensors = [name for name in ("min", "max") if name in given.dtypes]
    if any(getattr(given, name).ndim or given.dtypes[name] == "int64" for name in tensors):
        raise Unsupported("documented for bounds that are numbers, or 0-D tensors other than int64")
    return "paddle.clip({x}, {min}, {max})"


def _without_scalars(calls: dict[str, Row]) -> dict[str, Row]:
    return only_if(lambda given: not scalars(given), "documented for tensors only", calls)


_SINCE_2: dict[str, Row] = {
    **rows(
        "paddle.$({x})",
        f"abs negative=neg sign square sqrt rsqrt reciprocal exp expm1 log log2 log10 log1p "
        f"{TRIGONOMETRIC} erf erfinv lgamma deg2rad rad2deg floor ceil trunc round frac "
        "isnan isinf isfinite logical_not bitwise_invert=bitwise_not",
    ),
    "logit": "paddle.logit({x}, eps={eps})",
    "nan_to_num": f"paddle.nan_to_num({{x}}, {STAND_INS})",
    **rows(
        _F + "$({x})",
        "relu relu6 selu silu mish sigmoid logsigmoid=log_sigmoid softsign hardswish tanhshrink",
    ),
    **rows(_F + "$({x}, alpha={alpha})", "elu celu"),
    **rows(_F + "$({x}, threshold={lambd})", "hardshrink softshrink"),
    "leaky_relu": _F + "leaky_relu({x}, negative_slope={negative_slope})",
    "gelu": lambda given: _F + f"gelu({{x}}, approximate={given.approximate == 'tanh'})",
    "softplus": _F + "softplus({x}, beta={beta}, threshold={threshold})",
    "hardtanh": _F + "hardtanh({x}, min={min_val}, max={max_val})",
    "hardsigmoid": _F + "hardsigmoid({x}, slope=1 / 6)",  # its default has seven digits
    **of_tensors(
        rows(
            "paddle.$({x1}, {x2})",
            "add subtract multiply divide floor_divide remainder maximum minimum fmax fmin atan2 hypot "
            f"logaddexp heaviside gcd lcm {_COMPARISONS} {LOGICAL}",
        )
        | {"isclose": f"paddle.isclose({{x1}}, {{x2}}, {CLOSENESS})"}
    ),
    **_without_scalars(rows("paddle.$({x1}, {x2})", BITWISE)),
    **of_tensors(rows("paddle.$({x1}, {x2})", "pow"), taking_scalars=("x2",)),
    "where": "paddle.where({condition}, {x1}, {x2})",
    "clip": _clip,
    "lerp": "paddle.lerp({start}, {end}, {weight})",
}

_IN_2: dict[str, Row] = {
    **_SINCE_2,
    **only_if(
        lambda given: given.value == 0,
        "no value other than 0",
        {"threshold": _F + "thresholded_relu({x}, {threshold})"},
    ),
    **only_if(
        lambda given: "x1" not in scalars(given),
        "no Python scalar as x1",
        {op: _SINCE_2[op] for op in ("floor_divide", "remainder")},
    ),
    **only_if(
        lambda given: (
            not scalars(given) and given.x1.shape == given.x2.shape and len(set(given.dtypes.values())) == 1
        ),
        "documented for tensors of one shape and dtype",
        {"atan2": _SINCE_2["atan2"]},
    ),
}
_PADDLE_2 = documented_for(
    _IN_2,
    {
        WIDE_FLOATS: f"erf nan_to_num {_ACTIVATIONS}",
        (*WIDE_FLOATS, "float16"): "square sqrt rsqrt reciprocal sin cos tan asin acos atan sinh cosh "
        "asinh acosh atanh floor ceil round celu sigmoid isclose",
        FLOATS: "tanh",
        WIDE_NUMBERS: "deg2rad rad2deg trunc frac add subtract divide maximum minimum hypot gcd lcm",
        (*WIDE_NUMBERS, "float16"): "exp expm1 isnan isinf isfinite remainder pow fmax fmin atan2 "
        "logaddexp heaviside clip",
        (*WIDE_NUMBERS, "bool"): "multiply",
        (*WIDE_NUMBERS, "int16", "int8"): "negative",
        (*WIDE_NUMBERS, "float16", "bfloat16"): "where",
    },
)

_PADDLE_3 = documented_for(
    {
        **_SINCE_2,
        **rows("paddle.$({x})", "positive sinc isposinf isneginf signbit"),
        "threshold": _F + "thresholded_relu({x}, {threshold}, {value})",
        **of_tensors(rows("paddle.$({x1}, {x2})", "copysign"), taking_scalars=("x2",)),
        **of_tensors(rows("paddle.$({x1}, {x2})", SHIFTS)),
    },
    {
        WIDE_FLOATS: f"nan_to_num {_ACTIVATIONS}",
        (*WIDE_FLOATS, "float16"): "celu isclose",
        (*WIDE_FLOATS, *INTEGERS): "erf",
        WIDE_NUMBERS: "deg2rad rad2deg trunc frac hypot gcd lcm",
        (*WIDE_NUMBERS, "float16"): "abs square isnan isfinite atan2",
        (*FLOATS, "int32", "int64"): "round remainder pow maximum minimum fmax fmin clip",
        (*FLOATS, "int32", "int64", "int16"): "subtract",
        (*FLOATS, "int32", "int64", "bool"): "multiply",
        (*FLOATS, "int32", "int64", "int8", "uint8"): "floor_divide",
    },
)

_LAYERS = "fluid.layers."


def _trails(given: Given) -> bool:
    x, y = given.x1.shape, given.x2.shape
    return bool(x[len(x) - len(y) :] == y) and len(y) <= len(x)


# Its isfinite is a reduction, and its where is nonzero.
_FLUID_UNARY: dict[str, Row] = {
    **rows(
        _LAYERS + "$({x})",
        "abs sign square sqrt rsqrt reciprocal exp log log1p sin cos asin acos atan tanh erf floor ceil "
        "round logical_not relu relu6 selu silu=swish mish sigmoid logsigmoid softplus softsign "
        "hardswish=hard_swish tanhshrink=tanh_shrink",
    ),
    **only_if(
        lambda given: given.negative_slope <= 1,
        "documented as the maximum of x and its multiple",
        {"leaky_relu": _LAYERS + "leaky_relu({x}, alpha={negative_slope})"},
    ),
    "elu": _LAYERS + "elu({x}, alpha={alpha})",
    "gelu": lambda given: _LAYERS + f"gelu({{x}}, approximate={given.approximate == 'tanh'})",
    "hardtanh": _LAYERS + "brelu({x}, t_min={min_val}, t_max={max_val})",
    "hardsigmoid": _LAYERS + "hard_sigmoid({x}, slope=1 / 6)",
    "hardshrink": _LAYERS + "hard_shrink({x}, threshold={lambd})",
    "softshrink": _LAYERS + "softshrink({x}, alpha={lambd})",
    **only_if(
        lambda given: given.value == 0,
        "no value other than 0",
        {"threshold": _LAYERS + "thresholded_relu({x}, threshold={threshold})"},
    ),
    **only_if(
        lambda given: len(given.dtypes) == 1 and None not in (given.min, given.max),
        "documented for two numbers as its bounds",
        {"clip": _LAYERS + "clip({x}, {min}, {max})"},
    ),
}
_FLUID_ARITHMETIC = rows(
    _LAYERS + "elementwise_$({x1}, {x2})",
    "add subtract=sub multiply=mul divide=div floor_divide=floordiv remainder=mod pow "
    "maximum=max minimum=min",
)
_FLUID_BINARY = only_if(
    _trails, "documented for an x2 shaped like the last axes of x1", _FLUID_ARITHMETIC
) | rows(_LAYERS + "$({x1}, {x2})", f"{_COMPARISONS} {LOGICAL}")
_PADDLE_1 = documented_for(
    _FLUID_UNARY | _without_scalars(_FLUID_BINARY),
    {
        WIDE_FLOATS: "sign log log1p erf relu6 silu hardswish leaky_relu elu gelu "
        "hardtanh hardsigmoid threshold clip",
        (*WIDE_FLOATS, "float16"): "abs square sqrt rsqrt reciprocal exp sin cos tanh floor ceil round relu "
        "mish sigmoid logsigmoid softplus softsign tanhshrink softshrink",
        WIDE_NUMBERS: "add subtract multiply divide equal not_equal less_equal greater greater_equal",
        ("bool",): f"logical_not {LOGICAL}",
    },
)

CALLS = {"paddle1": _PADDLE_1, "paddle2": _PADDLE_2, "paddle3": _PADDLE_3}
