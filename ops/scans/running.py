"""Running sums, products and extremes. A product's gradient never divides, so zeros are no special case."""

import torch
from torch import Tensor

from opconform.ops.dtypes import integers_to_int64
from opconform.ops.ordering import Picked, latest_marked, order_picker, pick_in_order, run_starts
from opconform.ops.rows import along_axis, rowwise


def in_float64(rows: Tensor) -> Tensor:
    # A partial product can leave float32's range even though the whole product is inside it.
    return rows.double() if rows.is_floating_point() else rows


def _times(left: Tensor, right: Tensor) -> Tensor:
    """A product in which zero beats a partial product that overflowed."""
    return (left * right).masked_fill(((left == 0) & right.isinf()) | ((right == 0) & left.isinf()), 0)


def _shifted_left(rows: Tensor, distance: int) -> Tensor:
    return torch.cat([rows[..., distance:], torch.zeros_like(rows[..., :distance])], -1)


def _products_before(rows: Tensor) -> Tensor:
    return torch.cat([torch.ones_like(rows[..., :1]), rows[..., :-1]], -1).cumprod(-1)


def prod_gradient(grad: Tensor, rows: Tensor) -> Tensor:
    rows = in_float64(rows)
    return grad * _times(_products_before(rows), _products_before(rows.flip(-1)).flip(-1))


def _cumprod_gradient(grad: Tensor, rows: Tensor) -> Tensor:
    # tail[i] = grad[i] + rows[i + 1] * tail[i + 1], solved by doubling the distance covered.
    rows, tail = in_float64(rows), in_float64(grad)
    factors = _shifted_left(rows, 1)
    distance = 1
    while distance < rows.shape[-1]:
        tail = tail + _times(factors, _shifted_left(tail, distance))
        factors = _times(factors, _shifted_left(factors, distance))
        distance *= 2
    return _times(_products_before(rows), tail)


def _record_holders(extremes: Tensor) -> Tensor:
    missing = extremes.isnan()
    return latest_marked(run_starts(extremes) & (missing.cumsum(-1) <= 1))


_CUMSUM = rowwise(
    "cumsum",
    lambda rows: rows.cumsum(-1),
    lambda grad, rows: grad.flip(-1).cumsum(-1).flip(-1),
    dtype_rule=integers_to_int64,
    linear=True,
)
_CUMPROD = rowwise(
    "cumprod", lambda rows: in_float64(rows).cumprod(-1), _cumprod_gradient, dtype_rule=integers_to_int64
)
_CUMMAX = order_picker("cummax", lambda rows: _record_holders(rows.cummax(-1).values))
_CUMMIN = order_picker("cummin", lambda rows: _record_holders(rows.cummin(-1).values))


def cumsum(x: Tensor, axis: int = -1) -> Tensor:
    """Running sums. Integers and bool give int64."""
    return along_axis(_CUMSUM, x, axis)


def cumprod(x: Tensor, axis: int = -1) -> Tensor:
    """Running products. Integers and bool give int64."""
    return along_axis(_CUMPROD, x, axis)


def cummax(x: Tensor, axis: int = -1) -> Picked:
    """Running maxima, and the index at which each first appeared. NaN is carried forward."""
    return pick_in_order(_CUMMAX, x, axis)


def cummin(x: Tensor, axis: int = -1) -> Picked:
    """Running minima, and the index at which each first appeared. NaN is carried forward."""
    return pick_in_order(_CUMMIN, x, axis)
