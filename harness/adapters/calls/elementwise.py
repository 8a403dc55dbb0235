"""The elementwise ops in each framework's own calls."""

from opconform.harness.adapters.calls import elementwise_paddle
from opconform.harness.adapters.calls.elementwise_rows import (
    BITWISE,
    CLOSENESS,
    COMPARISONS,
    LOGICAL,
    OPERATORS,
    SHIFTS,
    STAND_INS,
    TRIGONOMETRIC,
    documented_for,
    infix,
    of_tensors,
    only_if,
    rows,
)
from opconform.harness.adapters.framework import Given, Row
from opconform.reference.dtypes import FLOATS, INTEGERS

# What the array API standard has, and under its names.
_REAL = f"sqrt reciprocal exp expm1 log log2 log10 log1p {TRIGONOMETRIC}"
_NUMERIC = "abs positive negative sign square floor ceil trunc round isnan isinf isfinite"
_UNARY = f"{_REAL} {_NUMERIC} logical_not"
_ARITHMETIC = "add subtract multiply divide floor_divide remainder pow"
_BINARY = f"{_ARITHMETIC} maximum minimum atan2 logaddexp {COMPARISONS} {LOGICAL} {BITWISE} {SHIFTS}"

_F = "torch.nn.functional."
_TORCH: dict[str, Row] = {
    **rows(
        "torch.$({x})",
        f"{_UNARY} rsqrt exp2 erf erfc erfinv lgamma sinc deg2rad rad2deg frac isposinf isneginf signbit "
        "sigmoid bitwise_invert=bitwise_not",
    ),
    **rows(_F + "$({x})", "relu relu6 selu silu mish logsigmoid softsign hardsigmoid hardswish tanhshrink"),
    **rows(_F + "$({x}, alpha={alpha})", "elu celu"),
    **rows(_F + "$({x}, lambd={lambd})", "hardshrink softshrink"),
    "logit": "torch.logit({x}, eps={eps})",
    "nan_to_num": f"torch.nan_to_num({{x}}, {STAND_INS})",
    "leaky_relu": _F + "leaky_relu({x}, negative_slope={negative_slope})",
    "gelu": _F + "gelu({x}, approximate={approximate})",
    "softplus": _F + "softplus({x}, beta={beta}, threshold={threshold})",
    "hardtanh": _F + "hardtanh({x}, min_val={min_val}, max_val={max_val})",
    "threshold": _F + "threshold({x}, {threshold}, {value})",
    **of_tensors(
        rows(
            "torch.$({x1}, {x2})",
            f"{_ARITHMETIC} fmod copysign {COMPARISONS} equal=eq {BITWISE} {SHIFTS}",
        ),
        taking_scalars=("x2",),
    ),
    **of_tensors(
        rows(
            "torch.$({x1}, {x2})",
            f"maximum minimum fmax fmin atan2 hypot logaddexp logaddexp2 heaviside gcd lcm {LOGICAL}",
        )
        | {"isclose": f"torch.isclose({{x1}}, {{x2}}, {CLOSENESS})"}
    ),
    **rows("torch.special.$({x1}, {x2})", "xlogy xlog1py"),
    "where": "torch.where({condition}, {x1}, {x2})",
    "clip": "torch.clamp({x}, {min}, {max})",
    "lerp": "torch.lerp({start}, {end}, {weight})",
}


def _like_numpy(module: str) -> dict[str, Row]:
    return {
        **rows(
            module + ".$({x})", f"{_UNARY} exp2 sinc deg2rad rad2deg isposinf isneginf signbit bitwise_invert"
        ),
        **rows(
            module + ".$({x1}, {x2})", f"{_BINARY} fmod fmax fmin hypot logaddexp2 copysign heaviside gcd lcm"
        ),
        "nan_to_num": f"{module}.nan_to_num({{x}}, {STAND_INS})",
        "isclose": f"{module}.isclose({{x1}}, {{x2}}, {CLOSENESS})",
        "where": module + ".where({condition}, {x1}, {x2})",
        "clip": module + ".clip({x}, {min}, {max})",
    }


_JAX: dict[str, Row] = {
    **_like_numpy("jnp"),
    **only_if(
        lambda given: given.input_dtype in FLOATS,
        "documented for floats only",
        rows("jax.lax.$({x})", "rsqrt"),
    ),
    **rows("jax.scipy.special.$({x})", "erf erfc erfinv lgamma=gammaln logit"),
    **rows("jax.scipy.special.$({x1}, {x2})", "xlogy xlog1py"),
    **rows(
        "jax.nn.$({x})",
        "relu relu6 selu silu mish sigmoid softplus logsigmoid=log_sigmoid softsign=soft_sign "
        "hardtanh=hard_tanh hardsigmoid=hard_sigmoid hardswish=hard_swish",
    ),
    **rows("jax.nn.$({x}, alpha={alpha})", "elu celu"),
    "leaky_relu": "jax.nn.leaky_relu({x}, negative_slope={negative_slope})",
    "gelu": lambda given: f"jax.nn.gelu({{x}}, approximate={given.approximate == 'tanh'})",
}

_MLX: dict[str, Row] = {
    **rows(
        "mx.$({x})",
        f"{_UNARY} rsqrt erf erfinv deg2rad=radians rad2deg=degrees isposinf isneginf sigmoid bitwise_invert",
    ),
    **rows("mx.$({x1}, {x2})", _BINARY),
    **rows("nn.$({x})", "relu relu6 silu mish softplus softsign hardswish logsigmoid=log_sigmoid"),
    **only_if(
        lambda given: given.input_dtype in ("float16", "bfloat16"),
        "documented with constants of five digits",
        {"selu": "nn.selu({x})"},
    ),
    **rows("nn.$({x}, alpha={alpha})", "elu celu"),
    **rows("nn.$({x}, lambd={lambd})", "softshrink hardshrink=hard_shrink"),
    "nan_to_num": f"mx.nan_to_num({{x}}, {STAND_INS})",
    **only_if(
        lambda given: given.negative_slope <= 1,
        "documented as the maximum of x and its multiple",
        {"leaky_relu": "nn.leaky_relu({x}, negative_slope={negative_slope})"},
    ),
    "gelu": lambda given: "nn.gelu_approx({x})" if given.approximate == "tanh" else "nn.gelu({x})",
    "hardtanh": "nn.hard_tanh({x}, min_val={min_val}, max_val={max_val})",
    **of_tensors({"isclose": f"mx.isclose({{x1}}, {{x2}}, {CLOSENESS})"}),
    "where": "mx.where({condition}, {x1}, {x2})",
    "clip": "mx.clip({x}, {min}, {max})",
}


def _by_operator(op: str) -> Row:
    return lambda given: infix(op, given)


_TINYGRAD: dict[str, Row] = {
    **rows(
        "{x}.$()",
        f"abs negative=neg sign square sqrt rsqrt reciprocal exp exp2 log log2 log10 {TRIGONOMETRIC} erf "
        "floor ceil trunc round isnan isinf isfinite logical_not bitwise_invert=bitwise_not "
        "relu relu6 silu mish sigmoid logsigmoid softsign hardsigmoid hardswish",
    ),
    "isposinf": "{x}.isinf(detect_negative=False)",
    "isneginf": "{x}.isinf(detect_positive=False)",
    **rows("{x}.$(alpha={alpha})", "elu celu"),
    "selu": "{x}.selu(alpha=1.6732632423543772, gamma=1.0507009873554805)",  # its defaults have five digits
    "leaky_relu": "{x}.leaky_relu(neg_slope={negative_slope})",
    "gelu": "{x}.gelu(approximate={approximate})",
    "softplus": "{x}.softplus(beta={beta})",
    "hardtanh": "{x}.hardtanh(min_val={min_val}, max_val={max_val})",
    **{op: _by_operator(op) for op in OPERATORS},
    **of_tensors(rows("{x1}.$({x2})", "maximum minimum fmod copysign logaddexp"), taking_scalars=("x2",)),
    **of_tensors({"isclose": f"{{x1}}.isclose({{x2}}, {CLOSENESS})"}),
    "where": "{condition}.where({x1}, {x2})",
    "clip": "{x}.clip({min}, {max})",
    "lerp": "{start}.lerp({end}, {weight})",
}


def _of_one_kind(given: Given) -> bool:
    """The standard leaves the rest to each library."""
    operands = [(name, getattr(given, name)) for name in ("x1", "x2")]
    floats = {
        given.dtypes[name] in FLOATS if name in given.dtypes else isinstance(x, float) for name, x in operands
    }
    return len(floats) == 1 or (given.input_dtype in FLOATS and len(set(given.dtypes) - {"condition"}) == 1)


_ARRAY_API = documented_for(
    {
        **rows("xp.$({x})", f"{_UNARY} signbit bitwise_invert"),
        **only_if(
            _of_one_kind,
            "the standard does not mix integers and floats",
            rows("xp.$({x1}, {x2})", f"{_BINARY} hypot copysign")
            | {"where": "xp.where({condition}, {x1}, {x2})"},
        ),
        "clip": "xp.clip({x}, min={min}, max={max})",
    },
    {
        FLOATS: f"{_REAL} signbit divide",
        (*FLOATS, *INTEGERS): "maximum minimum",
        ("bool",): f"logical_not {LOGICAL}",
    },
)

CALLS: dict[str, dict[str, Row]] = {
    "torch": _TORCH,
    "numpy": _like_numpy("np"),
    "jax": _JAX,
    "mlx": _MLX,
    "tinygrad": _TINYGRAD,
    "array-api": _ARRAY_API,
    **elementwise_paddle.CALLS,
}
