"""Seeded properties in float64: shapes and values are NumPy's and torch's, and gradients are torch's.

A row of a table is an op's name, NumPy's version and torch's. Shapes include 0-D, length 1 and empty.
"""

import math
import warnings
from functools import partial

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as npst
from torch.testing import assert_close

from opconform import ops

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=25)

# Eighths, so that ties and zeros are common, and sums of them are exact.
REALS = st.integers(-24, 24).map(lambda n: n / 8)
POSITIVE = st.integers(1, 24).map(lambda n: n / 8)
NONZERO = POSITIVE | POSITIVE.map(lambda x: -x)
CHANCES = st.integers(1, 7).map(lambda n: n / 8)
SIGNS = st.sampled_from([-1.0, 1.0])
WITH_NAN = REALS | st.just(math.nan)


def shapes(min_dims=0, min_side=0):
    """Half are drawn without an empty axis, which would otherwise leave few values to compare."""
    of_sides = partial(npst.array_shapes, min_dims=min_dims, max_dims=3, max_side=4)
    return of_sides(min_side=1) | of_sides(min_side=min_side)


def broadcastable(**signature):
    of_sides = partial(npst.mutually_broadcastable_shapes, max_dims=3, max_side=3, **signature)
    return (of_sides(min_side=1) | of_sides(min_side=0)).map(lambda found: found.input_shapes)


def arrays(shape, elements=REALS, dtype=np.float64):
    return npst.arrays(dtype, shape, elements=elements, fill=st.nothing())


def axis_of(rank):
    return st.integers(-rank, rank - 1)


def axes_of(rank):
    several = st.none() | npst.valid_tuple_axes(rank)
    return several | axis_of(rank) if rank else several


def rows(table):
    return pytest.mark.parametrize("name", table)


def assert_same(found, expected):
    assert found.shape == expected.shape
    assert_close(found, expected, rtol=1e-12, atol=1e-12, equal_nan=True)


def assert_agrees(data, ours, numpys, torchs, *inputs):
    """Either oracle may be None. Gradients are compared under a drawn cotangent."""
    tensors = [torch.tensor(x, requires_grad=x.dtype == np.float64) for x in inputs]
    found = ours(*tensors)
    if numpys:
        with warnings.catch_warnings(action="ignore", category=RuntimeWarning):  # the mean of nothing
            assert_same(found, torch.from_numpy(np.array(numpys(*inputs))))
    if torchs:
        expected = torchs(*tensors)
        assert_same(found, expected)
        leaves = [x for x in tensors if x.requires_grad]
        cotangent = torch.tensor(data.draw(arrays(tuple(found.shape), NONZERO), label="cotangent"))
        gradients = [torch.autograd.grad(output, leaves, cotangent) for output in (found, expected)]
        for gradient, expected_gradient in zip(*gradients, strict=True):
            assert_same(gradient, expected_gradient)


def over_axes(reduce_last, x, axis, keepdims):
    """torch reduces one axis at a time in places, and reads `()` as all; so it gets the axes as one."""
    axes = np.lib.array_utils.normalize_axis_tuple(range(x.ndim) if axis is None else axis, x.ndim)
    kept = [each for each in range(x.ndim) if each not in axes]
    lengths = [x.shape[each] for each in kept]
    result = reduce_last(x.permute([*kept, *axes]).reshape(*lengths, math.prod(x.shape[i] for i in axes)), -1)
    return result.reshape([1 if i in axes else n for i, n in enumerate(x.shape)] if keepdims else lengths)


def numpy_logsumexp(x, **options):
    return np.log(np.sum(np.exp(x), **options))


def numpy_softmax(x, axis):
    return np.exp(x - numpy_logsumexp(x, axis=axis, keepdims=True))


# Also the elements, and the shortest axis: 1 where an oracle refuses an empty extent, or warns of it.
REDUCTIONS = {
    "sum": (np.sum, torch.sum, REALS, 0),
    "mean": (np.mean, torch.mean, REALS, 0),
    "prod": (np.prod, torch.prod, REALS, 0),
    "logsumexp": (numpy_logsumexp, torch.logsumexp, REALS, 0),
    "nansum": (np.nansum, torch.nansum, WITH_NAN, 0),
    "all": (np.all, None, REALS, 0),
    "any": (np.any, None, REALS, 0),
    "count_nonzero": (np.count_nonzero, None, WITH_NAN, 0),
    "var": (np.var, partial(torch.var, correction=0), REALS, 1),
    "std": (np.std, partial(torch.std, correction=0), REALS, 1),
    "min": (np.min, torch.amin, REALS, 1),
    "max": (np.max, torch.amax, REALS, 1),
    "ptp": (np.ptp, lambda x, axis: x.amax(axis) - x.amin(axis), REALS, 1),
    # torch has no nanmax, and its medians take the lower of two middle elements.
    "median": (np.median, None, WITH_NAN, 1),
    "nanmedian": (np.nanmedian, None, WITH_NAN, 1),
    "nanmax": (np.nanmax, None, WITH_NAN, 1),
}


@rows(REDUCTIONS)
@seeded
@given(data=st.data(), keepdims=st.booleans())
def test_reductions_over_any_axes(name, data, keepdims):
    numpys, torchs, elements, min_side = REDUCTIONS[name]
    x = data.draw(arrays(shapes(min_side=min_side), elements))
    options = {"axis": data.draw(axes_of(x.ndim)), "keepdims": keepdims}
    torchs = torchs and partial(over_axes, torchs, **options)
    assert_agrees(data, partial(getattr(ops, name), **options), partial(numpys, **options), torchs, x)


SCANS = {
    "cumsum": (np.cumsum, torch.cumsum),
    "cumprod": (np.cumprod, torch.cumprod),
    "logcumsumexp": (np.logaddexp.accumulate, torch.logcumsumexp),
    "softmax": (numpy_softmax, torch.softmax),
    "log_softmax": (lambda x, axis: np.log(numpy_softmax(x, axis)), torch.log_softmax),
    "sort": (np.sort, lambda x, axis: x.sort(dim=axis, stable=True).values),
    "argsort": (partial(np.argsort, stable=True), None),
}


@rows(SCANS)
@seeded
@given(data=st.data(), x=arrays(shapes()))
def test_scans_and_sorts_keep_the_shape(name, data, x):
    numpys, torchs = SCANS[name]
    axis = data.draw(axis_of(max(x.ndim, 1)))

    def numpys_in_shape(x):  # NumPy scans a 0-D input as [1], or refuses it
        return numpys(np.atleast_1d(x), axis).reshape(x.shape)

    ours = partial(getattr(ops, name), axis=axis)
    assert_agrees(data, ours, numpys_in_shape, torchs and (lambda x: torchs(x, axis)), x)


# Also the elements of each operand.
ELEMENTWISE = {
    "abs": (np.abs, torch.abs, REALS),
    "exp": (np.exp, torch.exp, REALS),
    "log": (np.log, torch.log, POSITIVE),
    "sqrt": (np.sqrt, torch.sqrt, POSITIVE),
    "tanh": (np.tanh, torch.tanh, REALS),
    "round": (np.round, torch.round, REALS),
    "isnan": (np.isnan, None, WITH_NAN),
    "relu": (lambda x: np.maximum(x, 0), torch.relu, REALS),
    "sigmoid": (lambda x: 1 / (1 + np.exp(-x)), torch.sigmoid, REALS),
    "gelu": (None, F.gelu, REALS),
    "add": (np.add, torch.add, REALS, REALS),
    "subtract": (np.subtract, torch.sub, REALS, REALS),
    "multiply": (np.multiply, torch.mul, REALS, REALS),
    "divide": (np.divide, torch.div, REALS, NONZERO),
    "remainder": (np.remainder, torch.remainder, REALS, NONZERO),
    "pow": (np.power, torch.pow, POSITIVE, REALS),
    "maximum": (np.maximum, torch.maximum, REALS, REALS),
    "atan2": (np.arctan2, torch.atan2, REALS, NONZERO),
    "logaddexp": (np.logaddexp, torch.logaddexp, REALS, REALS),
    "less": (np.less, None, WITH_NAN, WITH_NAN),
    "lerp": (lambda start, end, weight: start + weight * (end - start), torch.lerp, REALS, REALS, CHANCES),
}


@rows(ELEMENTWISE)
@seeded
@given(data=st.data())
def test_elementwise_ops_broadcast(name, data):
    numpys, torchs, *elements = ELEMENTWISE[name]
    operand_shapes = data.draw(broadcastable(num_shapes=len(elements)))
    operands = [data.draw(arrays(shape, each)) for shape, each in zip(operand_shapes, elements, strict=True)]
    assert_agrees(data, getattr(ops, name), numpys, torchs, *operands)


# Also the signature of the operands' shapes.
PRODUCTS = {
    "matmul": (np.matmul, torch.matmul, np.matmul.signature),
    "vecdot": (np.vecdot, lambda x, y: (x * y).sum(-1), np.vecdot.signature),
}


@rows(PRODUCTS)
@settings(seeded, max_examples=75)
@given(data=st.data())
def test_products_broadcast_their_batches(name, data):
    numpys, torchs, signature = PRODUCTS[name]
    operands = [data.draw(arrays(shape)) for shape in data.draw(broadcastable(signature=signature))]
    assert_agrees(data, getattr(ops, name), numpys, torchs, *operands)


# NumPy's version gives the terms, and torch's has the op's name. Then the elements of each operand.
LOSSES = {
    "l1_loss": (lambda x, y: np.abs(x - y), REALS, REALS),
    "mse_loss": (lambda x, y: (x - y) ** 2, REALS, REALS),
    "huber_loss": (lambda x, y: np.where(abs(x - y) < 1, (x - y) ** 2 / 2, abs(x - y) - 0.5), REALS, REALS),
    "binary_cross_entropy": (lambda p, y: -y * np.log(p) - (1 - y) * np.log(1 - p), CHANCES, CHANCES),
    "binary_cross_entropy_with_logits": (lambda x, y: np.logaddexp(0, x) - x * y, REALS, CHANCES),
    "margin_ranking_loss": (lambda x1, x2, y: np.maximum(y * (x2 - x1), 0), REALS, REALS, SIGNS),
}
REDUCED = {"none": np.asarray, "sum": np.sum, "mean": np.mean}


@rows(LOSSES)
@pytest.mark.parametrize("reduction", REDUCED)
@settings(seeded, max_examples=15)
@given(data=st.data(), shape=shapes())
def test_losses_with_a_term_per_element(name, reduction, data, shape):
    terms, *elements = LOSSES[name]
    ours, torchs = [partial(getattr(library, name), reduction=reduction) for library in (ops, F)]
    operands = [data.draw(arrays(shape, each)) for each in elements]
    assert_agrees(data, ours, lambda *inputs: REDUCED[reduction](terms(*inputs)), torchs, *operands)


@rows(["nll_loss", "cross_entropy"])
@pytest.mark.parametrize("reduction", REDUCED)
@settings(seeded, max_examples=15)
@given(data=st.data(), batch=npst.array_shapes(min_dims=0, max_dims=1, min_side=0), classes=st.integers(1, 4))
def test_losses_with_a_label_per_row(name, reduction, data, batch, classes):
    def numpys(x, labels):
        logs = x if name == "nll_loss" else np.log(numpy_softmax(x, -1))
        return REDUCED[reduction](-np.take_along_axis(logs, labels[..., None], -1)[..., 0])

    ours, torchs = [partial(getattr(library, name), reduction=reduction) for library in (ops, F)]
    x = data.draw(arrays((*batch, classes)))
    labels = data.draw(arrays(batch, st.integers(0, classes - 1), np.int64))
    assert_agrees(data, ours, numpys, torchs, x, labels)


def axes_of_length_1(shape):
    return npst.valid_tuple_axes(len(shape)).map(lambda axes: tuple(i for i in axes if shape[i] == 1))


def wider_shapes(shape):
    return npst.broadcastable_shapes(shape, min_side=0).map(partial(np.broadcast_shapes, shape))


# Also the second argument, given the shape of the first.
STRUCTURE = {
    "reshape": (np.reshape, torch.reshape, lambda shape: st.permutations([*shape, 1])),
    "squeeze": (np.squeeze, torch.squeeze, axes_of_length_1),
    "expand_dims": (np.expand_dims, torch.unsqueeze, lambda shape: axis_of(len(shape) + 1)),
    "permute_dims": (np.permute_dims, torch.permute, lambda shape: st.permutations(range(len(shape)))),
    "broadcast_to": (np.broadcast_to, torch.broadcast_to, wider_shapes),
    "flip": (np.flip, torch.flip, lambda shape: npst.valid_tuple_axes(len(shape))),
    "roll": (np.roll, torch.roll, lambda shape: st.integers(-5, 5)),
    "tile": (np.tile, torch.tile, lambda shape: npst.array_shapes(min_dims=1, min_side=0, max_side=2)),
}


@rows(STRUCTURE)
@seeded
@given(data=st.data(), x=arrays(shapes()))
def test_ops_on_shapes(name, data, x):
    numpys, torchs, arguments = STRUCTURE[name]
    argument = data.draw(arguments(x.shape))
    versions = [lambda x, op=op: op(x, argument) for op in (getattr(ops, name), numpys, torchs)]
    assert_agrees(data, *versions, x)


def indexed(x, index, axis):
    return x[(slice(None),) * (axis % x.ndim) + (index,)]


@rows(["take", "getitem_tensor"])
@seeded
@given(data=st.data(), x=arrays(shapes(min_dims=1, min_side=1)), index_shape=shapes())
def test_an_index_tensor_replaces_its_axis(name, data, x, index_shape):
    axis = data.draw(axis_of(x.ndim))
    index = data.draw(arrays(index_shape, axis_of(x.shape[axis]), np.int64))
    assert_agrees(data, *[partial(op, axis=axis) for op in (getattr(ops, name), np.take, indexed)], x, index)


@seeded
@given(data=st.data(), both=broadcastable(num_shapes=2))
def test_a_mask_selects_a_vector(data, both):
    def numpys(x, mask):
        return np.extract(*np.broadcast_arrays(mask, x))

    x, mask = data.draw(arrays(both[0])), data.draw(arrays(both[1], st.booleans(), bool))
    assert_agrees(data, ops.masked_select, numpys, torch.masked_select, x, mask)
