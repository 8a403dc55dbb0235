"""Comparisons, and operations on truth values and on bits. None has a gradient."""

from functools import partial

import torch
from torch import Tensor

from opconform.ops import arguments
from opconform.ops.autograd import apply
from opconform.ops.dtypes import integers_only, integers_or_bool, integers_to_float64, unchanged
from opconform.ops.elementwise.pointwise import Operand, as_tensors, binary, pointwise, unary

equal = binary("equal", "x1 == x2.", torch.eq)
not_equal = binary("not_equal", "x1 != x2.", torch.ne)
less = binary("less", "x1 < x2.", torch.lt)
less_equal = binary("less_equal", "x1 <= x2.", torch.le)
greater = binary("greater", "x1 > x2.", torch.gt)
greater_equal = binary("greater_equal", "x1 >= x2.", torch.ge)

logical_not = unary("logical_not", "Whether x is zero.", lambda x: x == 0, dtype_rule=unchanged)
logical_and = binary("logical_and", "Whether both operands are nonzero.", lambda x, y: (x != 0) & (y != 0))
logical_or = binary("logical_or", "Whether either operand is nonzero.", lambda x, y: (x != 0) | (y != 0))
logical_xor = binary("logical_xor", "Whether just one operand is nonzero.", lambda x, y: (x != 0) ^ (y != 0))

_bits = partial(binary, dtype_rule=integers_or_bool)
_shift = partial(binary, dtype_rule=integers_only)

bitwise_invert = unary("bitwise_invert", "Every bit flipped.", torch.bitwise_not, dtype_rule=integers_or_bool)
bitwise_and = _bits("bitwise_and", "The bits that are set in both operands.", torch.bitwise_and)
bitwise_or = _bits("bitwise_or", "The bits that are set in either operand.", torch.bitwise_or)
bitwise_xor = _bits("bitwise_xor", "The bits that are set in just one operand.", torch.bitwise_xor)
bitwise_left_shift = _shift("bitwise_left_shift", "x1 moved up by x2 bits.", torch.bitwise_left_shift)
bitwise_right_shift = _shift(
    "bitwise_right_shift", "x1 moved down by x2 bits, keeping its sign.", torch.bitwise_right_shift
)


def _isclose(x: Tensor, y: Tensor, rtol: float, atol: float, equal_nan: bool) -> Tensor:
    close = (x == y) | (x.isfinite() & y.isfinite() & ((x - y).abs() <= atol + rtol * y.abs()))
    return close | (x.isnan() & y.isnan()) if equal_nan else close


_ISCLOSE = pointwise("isclose", _isclose, [], integers_to_float64)


def isclose(
    x1: Operand, x2: Operand, rtol: float = 1e-05, atol: float = 1e-08, equal_nan: bool = False
) -> Tensor:
    """Whether abs(x1 - x2) is at most atol + rtol abs(x2). An infinity is close only to itself."""
    return apply(
        _ISCLOSE,
        as_tensors("isclose", {"x1": x1, "x2": x2}),
        rtol=arguments.number("isclose", "rtol", rtol, 0),
        atol=arguments.number("isclose", "atol", atol, 0),
        equal_nan=arguments.flag("isclose", "equal_nan", equal_nan),
    )
