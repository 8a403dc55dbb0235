"""Changing the dtype."""

import torch
from torch import Tensor

from opconform.ops.autograd import Operator, apply, mover
from opconform.ops.dtypes import SUPPORTED
from opconform.ops.shapes import same_shape

_BY_NAME = {str(dtype).removeprefix("torch."): dtype for dtype in SUPPORTED}


def named_dtype(op: str, value: object) -> torch.dtype:
    """Given as such, or by its name."""
    dtype = _BY_NAME.get(value) if isinstance(value, str) else value
    if not isinstance(dtype, torch.dtype) or dtype not in SUPPORTED:
        raise TypeError(f"{op}: dtype must be one of {', '.join(_BY_NAME)}, got {value!r}")
    return dtype


def _caster(dtype: torch.dtype) -> Operator:
    """`apply` casts the input to the rule's dtype, and the gradient back."""
    backward = (lambda grad, wanted, x: [grad]) if dtype.is_floating_point else None
    return mover("astype", same_shape, torch.clone, backward, dtype_rule=lambda _: dtype)


_CASTERS = {dtype: _caster(dtype) for dtype in SUPPORTED}


def astype(x: Tensor, dtype: torch.dtype | str) -> Tensor:
    """A copy in another dtype: the nearest float, the whole part as an integer, or whether it is not 0.

    The result is unspecified for a number that an integer dtype cannot hold.
    """
    return apply(_CASTERS[named_dtype("astype", dtype)], {"x": x})
