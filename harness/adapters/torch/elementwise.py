"""torch's rows for elementwise ops."""

from opconform.harness.adapters import rows
from opconform.harness.adapters.framework import Row
from opconform.harness.adapters.rows import named

CALLS: dict[str, Row] = {
    **named(
        "torch.$({x})",
        f"{rows.UNARY} rsqrt exp2 erf erfc erfinv lgamma sinc deg2rad rad2deg frac isposinf isneginf signbit "
        "sigmoid bitwise_invert=bitwise_not",
    ),
    **named(
        "torch.nn.functional.$({x})",
        "relu relu6 selu silu mish logsigmoid softsign hardsigmoid hardswish tanhshrink",
    ),
    **named("torch.nn.functional.$({x}, alpha={alpha})", "elu celu"),
    **named("torch.nn.functional.$({x}, lambd={lambd})", "hardshrink softshrink"),
    "logit": "torch.logit({x}, eps={eps})",
    "nan_to_num": f"torch.nan_to_num({{x}}, {rows.STAND_INS})",
    "leaky_relu": "torch.nn.functional.leaky_relu({x}, negative_slope={negative_slope})",
    "gelu": "torch.nn.functional.gelu({x}, approximate={approximate})",
    "softplus": "torch.nn.functional.softplus({x}, beta={beta}, threshold={threshold})",
    "hardtanh": "torch.nn.functional.hardtanh({x}, min_val={min_val}, max_val={max_val})",
    "threshold": "torch.nn.functional.threshold({x}, {threshold}, {value})",
    **rows.of_tensors(
        named(
            "torch.$({x1}, {x2})",
            f"{rows.ARITHMETIC} fmod copysign {rows.COMPARISONS} equal=eq {rows.BITWISE} {rows.SHIFTS}",
        ),
        taking_scalars=("x2",),
    ),
    **rows.of_tensors(named("torch.$({x1}, {x2})", f"maximum minimum fmax fmin atan2 hypot {rows.LOGICAL}")),
    **rows.of_tensors(named("torch.$({x1}, {x2})", "logaddexp logaddexp2 heaviside gcd lcm")),
    **rows.of_tensors({"isclose": f"torch.isclose({{x1}}, {{x2}}, {rows.CLOSENESS})"}),
    **named("torch.special.$({x1}, {x2})", "xlogy xlog1py"),
    "where": "torch.where({condition}, {x1}, {x2})",
    "clip": "torch.clamp({x}, {min}, {max})",
    "lerp": "torch.lerp({start}, {end}, {weight})",
}
