"""References for the functions of two or three numbers. Any operand may be a Python scalar."""

import math
from typing import Any

import numpy as np

from opconform.reference.dtypes import Array, FloatFormat
from opconform.reference.elementwise.promotion import (
    OPERANDS,
    boolean,
    floating,
    promoted,
    wide_arrays,
    wide_tensors,
)
from opconform.reference.elementwise.slack import (
    gradient_times,
    not_differentiable,
    over_a_square,
    rounding_in_slope,
    rounding_of,
)
from opconform.reference.elementwise.unary import Witness
from opconform.reference.lazy import torch
from opconform.reference.overflow import is_bounding
from opconform.reference.record import Arguments, Reference
from opconform.reference.subgradients import sum_to

_ISCLOSE_MARGIN = 2.0**-5  # a few roundings of the coarsest dtype


def _binary(numpy: Witness, second: Witness | str, as_floats: bool = False, **traits: Any) -> Reference:
    """`second` is the torch witness, or the name of a tensor's method."""

    def numpy_witness(x1: Any, x2: Any) -> Any:
        return numpy(*wide_arrays(x1, x2, as_floats=as_floats))

    def torch_witness(x1: Any, x2: Any) -> Any:
        x, y = wide_tensors(x1, x2, as_floats=as_floats)
        return getattr(x, second)(y) if isinstance(second, str) else second(x, y)

    usual: dict[str, Any] = {"differentiable": OPERANDS, "result_dtype": floating if as_floats else promoted}
    return Reference(numpy_witness, torch_witness, **usual | traits)


def _real(numpy: Witness, second: Witness | str, **traits: Any) -> Reference:
    return _binary(numpy, second, as_floats=True, **traits)


def _picking(numpy: Witness, second: Witness | str, **traits: Any) -> Reference:
    return _binary(numpy, second, exact=True, exact_inputs=True, kinks=True, **traits)


def _test(numpy: Witness, second: str) -> Reference:
    return _binary(numpy, second, differentiable=(), result_dtype=boolean)


def _torch_divide(x: Any, y: Any) -> Any:
    """The divisor's gradient may begin with the cotangent times x, which is up to twice x."""
    lost = (x.detach() * 2).isinf() & x.isfinite()
    return x / not_differentiable(over_a_square(y, y), lost)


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


def _torch_pow(x: Any, y: Any) -> Any:
    """exp(y log x) loses digits in proportion to the exponent, and a slope may come from the result."""
    if not x.is_floating_point():
        return x.pow(y)
    error = 1 + rounding_of(y.detach().abs() * (1 + x.detach().abs().log().abs()))
    if is_bounding():
        result = x.detach().pow(y.detach())
        kept = torch.where(result == 0, (x == 0).double(), result * result.reciprocal()).nan_to_num(1)
        x = gradient_times(x, kept)
    return x.pow(not_differentiable(y, (x == 0) & (y <= 0))) * error


def _torch_atan2(y: Any, x: Any) -> Any:
    """The slopes are over the square of the radius, and so undefined at the origin."""
    radius = x.detach().hypot(y.detach())
    return over_a_square(y, radius).atan2(over_a_square(x, radius))


def _torch_hypot(x: Any, y: Any) -> Any:
    origin = (x == 0) & (y == 0)
    return not_differentiable(x, origin).hypot(not_differentiable(y, origin))


def _log_of_sum(name: str) -> Witness:
    """log(1 + tiny) cancels, and a slope of exp(x - result) has the rounding of the result."""

    def witness(x: Any, y: Any) -> Any:
        total = getattr(x, name)(y)
        size = 1 + total.detach().abs()
        return (
            total + rounding_of(torch.ones_like(x)) + rounding_in_slope(x, size) + rounding_in_slope(y, size)
        )

    return witness


def _times_log(numpy: Witness, method: str, pole: float) -> Reference:
    def numpy_witness(x: Array, y: Array) -> Array:
        return np.where((x == 0) & ~np.isnan(y), 0, x * numpy(y))

    def torch_witness(x: Any, y: Any) -> Any:
        outside = y <= pole
        product = not_differentiable(x, outside) * getattr(not_differentiable(y, outside), method)()
        return torch.where((x == 0) & (outside | y.isinf()), 0, product)

    return _real(numpy_witness, torch_witness)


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
    if min is not None and max is not None:  # where all three meet, the chain rule gives anything up to 1
        x, low, high = wide_tensors(x, min, max)
        x = not_differentiable(x, (x == low) & (x == high)) if x.requires_grad else x
    for bound, pick in ((min, torch.maximum), (max, torch.minimum)):
        x = x if bound is None else pick(*wide_tensors(x, bound))
    return x


def _lerp(start: Array, end: Array, weight: Any) -> Any:
    return np.where(weight < 0.5, start + weight * (end - start), end - (1 - weight) * (end - start))


def _torch_lerp(start: Any, end: Any, weight: Any) -> Any:
    """Kernels start from either end, or weigh both."""
    a, b, w = wide_tensors(start, end, weight)
    ends, reach = a.detach().abs() + b.detach().abs(), 1 + w.detach().abs()
    slopes = rounding_in_slope(b, reach) + rounding_in_slope(w, ends)
    return a + w * (b - a) + rounding_of(ends * reach) + slopes


REFERENCES = {
    "add": _binary(np.add, "add", exact_inputs=True),
    "subtract": _binary(np.subtract, "sub", exact_inputs=True),
    "multiply": _binary(np.multiply, "mul"),
    "divide": _real(np.divide, _torch_divide, exact_inputs=True),
    "floor_divide": _binary(np.floor_divide, _torch_floor_divide, differentiable=(), exact_inputs=True),
    "remainder": _binary(np.remainder, "remainder", kinks=True, exact_inputs=True, near_kink=_at_a_jump),
    "fmod": _binary(np.fmod, "fmod", kinks=True, exact_inputs=True, near_kink=_at_a_jump),
    "pow": _binary(np.power, _torch_pow, exact_inputs=True),
    "maximum": _picking(np.maximum, "maximum"),
    "minimum": _picking(np.minimum, "minimum"),
    "fmax": _picking(np.fmax, "fmax"),
    "fmin": _picking(np.fmin, "fmin"),
    "atan2": _real(np.arctan2, _torch_atan2, kinks=True, exact_inputs=True),
    "hypot": _real(np.hypot, _torch_hypot),
    "logaddexp": _real(np.logaddexp, _log_of_sum("logaddexp")),
    "logaddexp2": _real(np.logaddexp2, _log_of_sum("logaddexp2")),
    "copysign": _picking(np.copysign, "copysign", as_floats=True),
    "xlogy": _times_log(np.log, "log", 0),
    "xlog1py": _times_log(np.log1p, "log1p", -1),
    "heaviside": Reference(_heaviside, _torch_heaviside, (), promoted, exact=True),
    "gcd": _binary(np.gcd, "gcd", differentiable=()),
    "lcm": _binary(np.lcm, "lcm", differentiable=()),
    "equal": _test(np.equal, "eq"),
    "not_equal": _test(np.not_equal, "ne"),
    "less": _test(np.less, "lt"),
    "less_equal": _test(np.less_equal, "le"),
    "greater": _test(np.greater, "gt"),
    "greater_equal": _test(np.greater_equal, "ge"),
    "isclose": Reference(_isclose, _torch_isclose, (), boolean, also_right=_close_but_for_rounding),
    **{name: _test(getattr(np, name), name) for name in ("logical_and", "logical_or", "logical_xor")},
    **{
        name: _binary(getattr(np, name), name, differentiable=())
        for name in ("bitwise_and", "bitwise_or", "bitwise_xor", "bitwise_left_shift", "bitwise_right_shift")
    },
    "where": Reference(
        _where,
        lambda condition, x1, x2: torch.where(condition, *wide_tensors(x1, x2)),
        OPERANDS,
        promoted,
        exact=True,
    ),
    "clip": Reference(_clip, _torch_clip, ("x", "min", "max"), kinks=True, exact=True, exact_inputs=True),
    "lerp": Reference(_lerp, _torch_lerp, ("start", "end", "weight")),
}
