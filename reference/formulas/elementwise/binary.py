"""Formulas for the functions of two or three numbers. Any operand may be a Python scalar."""

import math
from typing import Any

import numpy as np

from opconform.reference.dtypes import Array, FloatFormat
from opconform.reference.formula import Formula, Function
from opconform.reference.formulas.elementwise.promotion import (
    OPERANDS,
    boolean,
    floating,
    promoted,
    wide_arrays,
    wide_tensors,
)
from opconform.reference.kinks import sum_to
from opconform.reference.lazy import torch
from opconform.reference.record import Arguments

_ISCLOSE_MARGIN = 2.0**-5  # a few roundings of the coarsest dtype


def _binary(numpy: Function, second: Function | str, as_floats: bool = False, **traits: Any) -> Formula:
    """`second` is the torch witness, or the name of a tensor's method."""

    def numpy_witness(x1: Any, x2: Any) -> Any:
        return numpy(*wide_arrays(x1, x2, as_floats=as_floats))

    def torch_witness(x1: Any, x2: Any) -> Any:
        x, y = wide_tensors(x1, x2, as_floats=as_floats)
        return getattr(x, second)(y) if isinstance(second, str) else second(x, y)

    usual: dict[str, Any] = {"differentiable": OPERANDS, "result_dtype": floating if as_floats else promoted}
    return Formula(numpy_witness, torch_witness, **usual | traits)


def _real(numpy: Function, second: Function | str, **traits: Any) -> Formula:
    return _binary(numpy, second, as_floats=True, **traits)


def _picking(numpy: Function, second: Function | str, **traits: Any) -> Formula:
    return _binary(numpy, second, exact=True, exact_inputs=True, kinks=True, **traits)


def _test(numpy: Function, second: str) -> Formula:
    return _binary(numpy, second, differentiable=(), result_dtype=boolean)


def _torch_floor_divide(x: Any, y: Any) -> Any:
    """The array API allows floor(x / y), which is one too many where the quotient rounds up to a whole."""
    if not x.is_floating_point():
        return x.floor_divide(y)
    return torch.where(x.fmod(y) == 0, x / y, (x / y).floor())


def _at_a_jump(arguments: Arguments, precision: FloatFormat) -> dict[str, Array]:
    """A remainder has no derivative by a divisor that goes into the dividend a whole number of times."""
    x, y = arguments["x1"], arguments["x2"]
    if not isinstance(y, np.ndarray):
        return {}
    return {"x2": sum_to(np.asarray((np.fmod(x, y) == 0) & (x != 0)), y.shape) > 0}


def _times_log(numpy: Function, method: str, pole: float) -> Formula:
    def numpy_witness(x: Array, y: Array) -> Array:
        return np.where((x == 0) & ~np.isnan(y), 0, x * numpy(y))

    def torch_witness(x: Any, y: Any) -> Any:
        return torch.where((x == 0) & ((y <= pole) | y.isinf()), 0, x * getattr(y, method)())

    return _real(numpy_witness, torch_witness, undefined=lambda x1, x2: dict.fromkeys(OPERANDS, x2 <= pole))


def _heaviside(x1: Any, x2: Any, *, of_nan: float = math.nan) -> Array:
    x, y = wide_arrays(x1, x2)
    steps = np.where(x == 0, y, x > 0)
    return np.where(np.isnan(x), of_nan, steps) if x.dtype.kind == "f" else steps


def _torch_heaviside(x1: Any, x2: Any, *, of_nan: float = math.nan) -> Any:
    x, y = wide_tensors(x1, x2)
    return x.heaviside(y).masked_fill(x.isnan(), of_nan) if x.is_floating_point() else x.heaviside(y)


def _isclose(x1: Any, x2: Any, rtol: float = 1e-05, atol: float = 1e-08, equal_nan: bool = False) -> Array:
    x, y = wide_arrays(x1, x2, as_floats=True)
    return np.asarray(np.isclose(x, y, rtol, atol, equal_nan))


def _torch_isclose(x1: Any, x2: Any, rtol: float, atol: float, equal_nan: bool) -> Any:
    x, y = wide_tensors(x1, x2, as_floats=True)
    return x.isclose(y, rtol, atol, equal_nan)


def _close_but_for_rounding(arguments: Arguments, observed: Array) -> bool:
    x1, x2, rtol, atol, equal_nan = (arguments[name] for name in (*OPERANDS, "rtol", "atol", "equal_nan"))
    strict, loose = (
        _isclose(x1, x2, rtol * scale, atol * scale, equal_nan)
        for scale in (1 - _ISCLOSE_MARGIN, 1 + _ISCLOSE_MARGIN)
    )
    return bool(np.all((observed == strict) | (observed == loose)))


def _where(condition: Array, x1: Any, x2: Any) -> Array:
    return np.asarray(np.where(condition, *wide_arrays(x1, x2)))


def _clip(x: Array, min: Any = None, max: Any = None) -> Array:
    for bound, pick in ((min, np.maximum), (max, np.minimum)):
        x = x if bound is None else pick(*wide_arrays(x, bound))
    return x


def _torch_clip(x: Any, min: Any, max: Any) -> Any:
    for bound, pick in ((min, torch.maximum), (max, torch.minimum)):
        x = x if bound is None else pick(*wide_tensors(x, bound))
    return x


def _lerp(start: Array, end: Array, weight: Any) -> Any:
    return np.where(weight < 0.5, start + weight * (end - start), end - (1 - weight) * (end - start))


def _torch_lerp(start: Any, end: Any, weight: Any) -> Any:
    a, b, w = wide_tensors(start, end, weight)
    return a + w * (b - a)


def _at_the_origin(x1: Any, x2: Any) -> dict[str, Any]:
    return dict.fromkeys(OPERANDS, (x1 == 0) & (x2 == 0))


def _between_equal_bounds(x: Array, min: Any, max: Any) -> dict[str, Any]:
    """Where all three meet, the chain rule gives anything up to 1."""
    return {} if min is None or max is None else {"x": (x == min) & (x == max)}


ADD = _binary(np.add, "add", exact_inputs=True)
SUBTRACT = _binary(np.subtract, "sub", exact_inputs=True)
MULTIPLY = _binary(np.multiply, "mul")
DIVIDE = _real(np.divide, "div", exact_inputs=True)
FLOOR_DIVIDE = _binary(np.floor_divide, _torch_floor_divide, differentiable=(), exact_inputs=True)
REMAINDER = _binary(np.remainder, "remainder", kinks=True, exact_inputs=True, near_kink=_at_a_jump)
FMOD = _binary(np.fmod, "fmod", kinks=True, exact_inputs=True, near_kink=_at_a_jump)
POW = _binary(np.power, "pow", exact_inputs=True, undefined=lambda x1, x2: {"x2": (x1 == 0) & (x2 <= 0)})
MAXIMUM = _picking(np.maximum, "maximum")
MINIMUM = _picking(np.minimum, "minimum")
FMAX = _picking(np.fmax, "fmax")
FMIN = _picking(np.fmin, "fmin")
ATAN2 = _real(np.arctan2, "atan2", kinks=True, exact_inputs=True, undefined=_at_the_origin)
HYPOT = _real(np.hypot, "hypot", undefined=_at_the_origin)
LOGADDEXP = _real(np.logaddexp, "logaddexp")
LOGADDEXP2 = _real(np.logaddexp2, "logaddexp2")
COPYSIGN = _picking(np.copysign, "copysign", as_floats=True)
XLOGY = _times_log(np.log, "log", 0)
XLOG1PY = _times_log(np.log1p, "log1p", -1)
HEAVISIDE = Formula(_heaviside, _torch_heaviside, differentiable=(), result_dtype=promoted, exact=True)
GCD = _binary(np.gcd, "gcd", differentiable=())
LCM = _binary(np.lcm, "lcm", differentiable=())
EQUAL = _test(np.equal, "eq")
NOT_EQUAL = _test(np.not_equal, "ne")
LESS = _test(np.less, "lt")
LESS_EQUAL = _test(np.less_equal, "le")
GREATER = _test(np.greater, "gt")
GREATER_EQUAL = _test(np.greater_equal, "ge")
ISCLOSE = Formula(
    _isclose, _torch_isclose, differentiable=(), result_dtype=boolean, also_right=_close_but_for_rounding
)
LOGICAL_AND = _test(np.logical_and, "logical_and")
LOGICAL_OR = _test(np.logical_or, "logical_or")
LOGICAL_XOR = _test(np.logical_xor, "logical_xor")
BITWISE_AND = _binary(np.bitwise_and, "bitwise_and", differentiable=())
BITWISE_OR = _binary(np.bitwise_or, "bitwise_or", differentiable=())
BITWISE_XOR = _binary(np.bitwise_xor, "bitwise_xor", differentiable=())
BITWISE_LEFT_SHIFT = _binary(np.bitwise_left_shift, "bitwise_left_shift", differentiable=())
BITWISE_RIGHT_SHIFT = _binary(np.bitwise_right_shift, "bitwise_right_shift", differentiable=())
WHERE = Formula(
    _where,
    lambda condition, x1, x2: torch.where(condition, *wide_tensors(x1, x2)),
    differentiable=OPERANDS,
    result_dtype=promoted,
    exact=True,
)
CLIP = Formula(
    _clip,
    _torch_clip,
    differentiable=("x", "min", "max"),
    kinks=True,
    exact=True,
    exact_inputs=True,
    undefined=_between_equal_bounds,
)
LERP = Formula(_lerp, _torch_lerp, differentiable=("start", "end", "weight"))
