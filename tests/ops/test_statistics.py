"""Exact answers of the statistics, and of sorting and searching, on their edges."""

from functools import partial
from math import inf, nan

import pytest
import torch
from torch.testing import assert_close

from opconform import ops


def floats(values):
    return torch.tensor(values, dtype=torch.float32)


def assert_holds(found, expected):
    assert_close(found, torch.tensor(expected, dtype=found.dtype), equal_nan=True, rtol=1e-6, atol=0)


@pytest.mark.parametrize(
    ("op", "x", "value", "gradient"),
    [
        (ops.nansum, [1, nan, 2], 3, [1, 0, 1]),
        (ops.nansum, nan, 0, 0),
        (ops.nanmean, [1, nan, 2], 1.5, [0.5, 0, 0.5]),
        (ops.nanmean, [nan, nan], nan, [0, 0]),
        (ops.nanmax, [nan, -inf], -inf, [0, 1]),
        (ops.nanmin, [1, nan, 1, 2], 1, [0.5, 0, 0.5, 0]),
        (ops.nanmin, [nan, nan], nan, [0, 0]),
        (ops.nanmedian, [4, nan, 1], 2.5, [0.5, 0, 0.5]),
        (ops.nanmedian, [inf, nan, inf], inf, [0.5, 0, 0.5]),
        (partial(ops.nanquantile, q=[0.25, 1]), [nan, 4, 0], [1, 4], [0, 1.25, 0.75]),
        (partial(ops.nanmedian, axis=1), [[1, nan, 3], [9, 5, 7]], [2, 7], [[0.5, 0, 0.5], [0, 0, 1]]),
        (partial(ops.vector_norm, axis=-1), -1.5, 1.5, -1),
        (ops.vector_norm, [3e30, -4e30], 5e30, [0.6, -0.8]),
        (ops.vector_norm, [3e-30, 4e-30], 5e-30, [0.6, 0.8]),
        (ops.vector_norm, [0, 0], 0, [0, 0]),
        (partial(ops.vector_norm, ord=inf), [2, -2, 1], 2, [0.5, -0.5, 0]),
        (partial(ops.vector_norm, ord=-1), [0, 3], 0, [0, 0]),
        (partial(ops.vector_norm, ord=0), [0, 3, nan], 2, [0, 0, 0]),
        (partial(ops.vector_norm, ord=-inf), [], inf, []),
        (ops.ptp, [1, 4, 4], 3, [-1, 0.5, 0.5]),
        (ops.trapezoid, [3e38, 3e38], 3e38, [0.5, 0.5]),
        (ops.trapezoid, [inf, 1], inf, [0.5, 0.5]),
        (ops.trapezoid, 2, 0, 0),
        (partial(ops.cumulative_trapezoid, x=floats([0, 2, 1])), [1, 3, 5], [4, 0], [2, 1.5, -0.5]),
        (partial(ops.diff, n=2, prepend=floats([0])), [1, 4, 9], [2, 2], [-1, -1, 1]),
        (partial(ops.diff, n=3), [1, 4], [], [0, 0]),
        (ops.sort, [nan, 1, inf], [1, inf, nan], [1, 1, 1]),
    ],
)
def test_value_and_gradient_of_the_sum(op, x, value, gradient):
    leaf = floats(x).requires_grad_()
    result = op(leaf)
    assert_holds(result, value)
    assert_holds(torch.autograd.grad(result.sum(), leaf)[0], gradient)


@pytest.mark.parametrize(
    ("op", "x", "values", "indices", "gradient"),
    [
        (ops.cummax, [1, 3, nan, 5, nan], [1, 3, nan, nan, nan], [0, 1, 2, 2, 2], [1, 1, 3, 0, 0]),
        (ops.cummin, [2, 2, 1, 3], [2, 2, 1, 1], [0, 0, 2, 2], [2, 0, 2, 0]),
        (ops.cummax, 7, 7, 0, 1),
        (partial(ops.topk, k=3), [2, nan, 5, 2], [nan, 5, 2], [1, 2, 0], [1, 1, 1, 0]),
        (partial(ops.topk, k=0), [2, 1], [], [], [0, 0]),
        (partial(ops.kthvalue, k=2), [nan, 5, 2], 5, 1, [0, 1, 0]),
        (ops.mode, [3, 1, 3, 1, 0], 1, 1, [0, 1, 0, 0, 0]),
    ],
)
def test_the_gradient_follows_the_indices(op, x, values, indices, gradient):
    leaf = floats(x).requires_grad_()
    picked = op(leaf)
    assert_holds(picked.values, values)
    assert_close(picked.indices, torch.tensor(indices, dtype=torch.int64))
    assert_holds(torch.autograd.grad(picked.values.sum(), leaf)[0], gradient)


def test_a_descending_sort_is_stable():
    assert ops.argsort(floats([1, nan, 1, 2]), descending=True).tolist() == [1, 3, 0, 2]


def test_searchsorted_puts_nan_last():
    ordered, values = floats([-inf, 2, 2, inf, nan]), floats([-inf, 2, inf, nan])
    assert ops.searchsorted(ordered, values).tolist() == [0, 1, 3, 4]
    assert ops.searchsorted(ordered, values, "right").tolist() == [1, 3, 4, 5]
    assert_close(ops.searchsorted(floats([]), floats(1)), torch.tensor(0))


def test_unique_keeps_nans_apart_and_the_inverse_in_shape():
    found = ops.unique(floats([[2, nan], [nan, 2]]))
    assert_holds(found.values, [2, nan, nan])
    assert (found.inverse.tolist(), found.counts.tolist()) == ([[0, 1], [2, 0]], [2, 1, 1])
    assert [each.shape for each in ops.unique(floats(3))] == [(1,), (), (1,)]


def test_positions_of_nonzero_elements():
    x = floats([[0, nan], [-1, -0.0]])
    assert [each.tolist() for each in ops.nonzero(x)] == [[0, 1], [1, 0]]
    assert ops.argwhere(x).tolist() == [[0, 1], [1, 0]]
    assert [ops.argwhere(floats(each)).shape for each in (3, 0)] == [(1, 0), (0, 0)]


@pytest.mark.parametrize(
    ("op", "message"),
    [
        (partial(ops.topk, k=4), "topk: k must be between 0 and the axis's length, 3"),
        (partial(ops.kthvalue, k=0), "kthvalue: k must be between 1"),
        (lambda x: ops.mode(x[:0]), "mode: cannot pick from an axis of length 0"),
        (lambda x: ops.diff(x[0]), "diff: needs an input of rank 1 or more"),
        (lambda x: ops.diff(x, append=x[None]), "diff: append has shape"),
        (lambda x: ops.trapezoid(x, x[1:]), "trapezoid: x has shape"),
        (lambda x: ops.ptp(x > 0), "ptp: needs numbers"),
        (partial(ops.vector_norm, ord=nan), "vector_norm: ord must be in"),
        (partial(ops.nanquantile, q=2), "nanquantile: q must be in"),
        (lambda x: ops.searchsorted(x, x, sorter=torch.tensor([0, 1, 3])), "searchsorted: sorter must hold"),
    ],
)
def test_refusals_name_the_op_and_the_cause(op, message):
    with pytest.raises((TypeError, ValueError), match=message):
        op(floats([1, 2, 3]))
