"""Products. Their gradients never divide, so zeros need no special treatment."""

import torch
from torch import Tensor

from opconform.ops.arguments import Axis
from opconform.ops.dtypes import integers_to_int64
from opconform.ops.families import along_axis, reduce, reduction, rowwise


def _wide(rows: Tensor) -> Tensor:
    # A partial product can leave float32's range even though the whole product is inside it.
    return rows.double() if rows.is_floating_point() else rows


def _times(left: Tensor, right: Tensor) -> Tensor:
    """A product in which zero beats a partial product that overflowed."""
    return (left * right).masked_fill(((left == 0) & right.isinf()) | ((right == 0) & left.isinf()), 0)


def _shifted_left(rows: Tensor, distance: int) -> Tensor:
    return torch.cat([rows[..., distance:], torch.zeros_like(rows[..., :distance])], -1)


def _products_before(rows: Tensor) -> Tensor:
    return torch.cat([torch.ones_like(rows[..., :1]), rows[..., :-1]], -1).cumprod(-1)


def _prod_gradient(grad: Tensor, rows: Tensor) -> Tensor:
    rows = _wide(rows)
    return grad * _times(_products_before(rows), _products_before(rows.flip(-1)).flip(-1))


def _cumprod_gradient(grad: Tensor, rows: Tensor) -> Tensor:
    # tail[i] = grad[i] + rows[i + 1] * tail[i + 1], solved by doubling the distance covered.
    rows, tail = _wide(rows), _wide(grad)
    factors = _shifted_left(rows, 1)
    distance = 1
    while distance < rows.shape[-1]:
        tail = tail + _times(factors, _shifted_left(tail, distance))
        factors = _times(factors, _shifted_left(factors, distance))
        distance *= 2
    return _times(_products_before(rows), tail)


_PROD = reduction(
    "prod",
    lambda rows: _wide(rows).cumprod(-1)[..., -1].clone(),  # the copy frees the partial products
    _prod_gradient,
    of_nothing=1,
    dtype_rule=integers_to_int64,
)
_CUMPROD = rowwise(
    "cumprod", lambda rows: _wide(rows).cumprod(-1), _cumprod_gradient, dtype_rule=integers_to_int64
)


def prod(x: Tensor, axis: Axis = None, keepdims: bool = False) -> Tensor:
    """The product. Integers and bool give int64."""
    return reduce(_PROD, x, axis, keepdims)


def cumprod(x: Tensor, axis: int = -1) -> Tensor:
    """Running products. Integers and bool give int64."""
    return along_axis(_CUMPROD, x, axis)
