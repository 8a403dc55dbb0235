"""The activations."""

from opconform.cases.builders.unary import INFINITIES, NEGATIVE_INFINITY
from opconform.cases.declare import declare, family
from opconform.reference.allowances import elementwise as allow
from opconform.reference.conventions.elementwise import (
    DEFAULT_THRESHOLD,
    HARD_SLOPE,
    SELU_CONSTANTS,
    STEEP_LEAK,
)
from opconform.reference.formulas.elementwise import activations

_X, _EXPONENTS = {"x": "(*)"}, {"x": "(*) exponents"}
_ALPHA, _LAMBDA = {"alpha": [1.0, 0.5, 2.0]}, {"lambd": [0.5, 0.0, 2.0]}
_GATED = NEGATIVE_INFINITY  # where the usual formula is -inf times 0

OPS = family(
    "activation",
    declare("relu", activations.RELU, {"x": "(*) huge"}, kinks=[0]),
    declare("relu6", activations.RELU6, _X, kinks=[0, 6]),
    declare(
        "leaky_relu",
        activations.LEAKY_RELU,
        _X,
        {"negative_slope": [0.01, 0.25, 2.0]},
        kinks=[0],
        conventions=[STEEP_LEAK],
    ),
    declare(
        "elu",
        activations.ELU,
        _EXPONENTS,
        _ALPHA,
        kinks=[0],
        allow=[allow.slope_from_result(lambda alpha: alpha)],
    ),
    declare("celu", activations.CELU, _EXPONENTS, _ALPHA, allow=[allow.slope_from_result(lambda alpha: 1)]),
    declare(
        "selu",
        activations.SELU,
        _EXPONENTS,
        kinks=[0],
        allow=[allow.slope_from_result(lambda **_: 1.76)],
        conventions=[SELU_CONSTANTS],
    ),
    declare("gelu", activations.GELU, _X, {"approximate": ["none", "tanh"]}, lacking=_GATED),
    declare("silu", activations.SILU, _EXPONENTS, allow=[allow.EXP_OVERFLOWS], lacking=_GATED),
    declare("mish", activations.MISH, _EXPONENTS, allow=[allow.MISH_TAIL], lacking=_GATED),
    declare("sigmoid", activations.SIGMOID, _EXPONENTS, allow=[allow.EXP_OVERFLOWS]),
    declare("logsigmoid", activations.LOGSIGMOID, _EXPONENTS, allow=[allow.LOGSIGMOID_TAIL]),
    declare(
        "softplus",
        activations.SOFTPLUS,
        _EXPONENTS,
        {"beta": [1.0, 2.0, 0.5], "threshold": [20.0, 4.0]},
        allow=[allow.SOFTPLUS_TAIL],
        conventions=[DEFAULT_THRESHOLD],
    ),
    declare(
        "softsign",
        activations.SOFTSIGN,
        _X,
        allow=allow.quotient_rule(lambda x: 1 + abs(x))[:1],
        lacking=INFINITIES,
    ),
    declare(
        "hardtanh",
        activations.HARDTANH,
        _X,
        {"min_val": [-1.0, 0.0, -2.5], "max_val": [1.0, 0.5, 6.0]},
        kinks=lambda min_val, max_val: (min_val, max_val),
    ),
    declare("hardsigmoid", activations.HARDSIGMOID, _X, kinks=[-3, 3], conventions=[HARD_SLOPE]),
    declare("hardswish", activations.HARDSWISH, _X, kinks=[-3, 3], lacking=_GATED),
    declare("hardshrink", activations.HARDSHRINK, _X, _LAMBDA, kinks=lambda lambd: (lambd, -lambd)),
    declare("softshrink", activations.SOFTSHRINK, _X, _LAMBDA, kinks=lambda lambd: (lambd, -lambd)),
    declare("tanhshrink", activations.TANHSHRINK, _X, lacking=("tiny",)),
    declare(
        "threshold",
        activations.THRESHOLD,
        _X,
        {"threshold": [1.0, 0.0, -0.5], "value": [0.0, 2.0, -1.5]},
        kinks=lambda threshold, value: (threshold,),
    ),
)
