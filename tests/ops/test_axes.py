"""Every form of axis and keepdims, on shapes with 0-D, length-1 and empty axes, against NumPy."""

import itertools
import math
import warnings

import numpy as np
import pytest
import torch
from torch.testing import assert_close

from opconform import ops

SHAPES = [(), (1,), (0,), (4,), (1, 1), (2, 0), (2, 3, 2), (2, 1, 2, 1, 2, 1)]
NUMPY = {
    **{op: getattr(np, op) for op in ["sum", "mean", "prod", "min", "max", "all", "any", "var", "std"]},
    "logsumexp": lambda x, **options: np.log(np.exp(x).sum(**options)),
    "median": lambda x, **options: np.median(x, **options) if x.size else np.mean(x, **options),
}


def draw(shape, seed=0):
    return torch.tensor(np.random.default_rng(seed).normal(size=shape))


def axis_forms(rank):
    subsets = [axes[::-1] for size in (0, 2, 3) for axes in itertools.combinations(range(rank), size)]
    return [None, *range(-rank, rank), *subsets[::3], *subsets[1:3]]


def assert_gradient_predicts_a_step(function, x):
    output = function(x.requires_grad_())
    cotangent, direction = draw(output.shape, 1), draw(x.shape, 2)
    (gradient,) = torch.autograd.grad(output, x, cotangent)
    assert gradient.shape == x.shape
    if x.numel():
        change = (function(x + 1e-6 * direction) - function(x - 1e-6 * direction)) / 2e-6
        assert_close((gradient * direction).sum(), (change * cotangent).sum(), rtol=1e-6, atol=1e-8)


@pytest.mark.parametrize("op", NUMPY)
@pytest.mark.parametrize("keepdims", [False, True])
def test_reductions(op, keepdims):
    for shape in SHAPES:
        for axis in axis_forms(len(shape)):
            x = draw(shape)

            def call(x, axis=axis):
                return getattr(ops, op)(x, axis, keepdims)

            try:
                with warnings.catch_warnings(action="ignore", category=RuntimeWarning):
                    expected = NUMPY[op](x.numpy(), axis=axis, keepdims=keepdims)
            except ValueError:
                with pytest.raises(ValueError, match=f"^{op}: cannot reduce the empty extent"):
                    call(x)
                continue
            assert_close(call(x), torch.tensor(expected), rtol=1e-13, atol=1e-15, equal_nan=True)
            if op not in ("all", "any"):
                assert_gradient_predicts_a_step(call, x)


@pytest.mark.parametrize("op", ["softmax", "log_softmax", "cumsum", "cumprod", "logcumsumexp"])
def test_scans(op):
    for shape in [*SHAPES, (2, 17)]:
        for axis in range(-max(len(shape), 1), max(len(shape), 1)):
            x = draw(shape)
            assert_close(getattr(ops, op)(x, axis), getattr(torch, op)(x, axis), rtol=1e-13, atol=1e-15)
            assert_gradient_predicts_a_step(lambda x, axis=axis: getattr(ops, op)(x, axis), x)


def test_softmax_over_several_axes():
    x = draw((2, 3, 4))
    assert_close(ops.softmax(x, [2, 0]), x.exp() / x.exp().sum((0, 2), keepdim=True))
    assert_gradient_predicts_a_step(lambda x: ops.log_softmax(x, None), x)


@pytest.mark.parametrize("op", [*NUMPY, "amin", "amax", "argmin", "argmax"])
@pytest.mark.parametrize("axis", [None, 0, -1, [0], ()])
def test_a_0d_input_gives_0d_in_new_storage(op, axis):
    x = torch.tensor(1.5)
    for keepdims in (False, True):
        output = getattr(ops, op)(x, axis, keepdims)
        assert output.shape == ()
        assert output.data_ptr() != x.data_ptr()


@pytest.mark.parametrize("op", ["argmin", "argmax"])
@pytest.mark.parametrize("dtype", ["int32", "int64"])
def test_indices(op, dtype):
    for shape, axis in [((), None), ((3, 5, 4), None), ((3, 5, 4), 1), ((0, 2), 1)]:
        x = draw(shape).round()
        for keepdims in (False, True):
            expected = torch.tensor(getattr(np, op)(x.numpy(), axis, keepdims=keepdims).astype(dtype))
            assert_close(getattr(ops, op)(x, axis, keepdims, dtype), expected)


@pytest.mark.parametrize("interpolation", ["linear", "lower", "higher", "midpoint", "nearest"])
def test_quantiles(interpolation):
    x = draw((5, 2, 3))
    for q, axis, keepdims in itertools.product(
        [0, 0.3, 1.0, [0.5], [0.125, 0.375, 0.9]], [None, 0, (0, 2), ()], [False, True]
    ):
        options = {"q": q, "axis": axis, "keepdims": keepdims}
        expected = np.quantile(x.detach().numpy(), method=interpolation, **options)

        def call(x, options=options):
            return ops.quantile(x, interpolation=interpolation, **options)

        assert_close(call(x), torch.tensor(expected), rtol=1e-13, atol=1e-15)
        assert_gradient_predicts_a_step(call, x)


def test_quantiles_of_nothing_and_no_quantiles():
    assert_close(ops.quantile(torch.ones(0, 3), [0.1, 0.2], 0), torch.full((2, 3), math.nan), equal_nan=True)
    assert ops.quantile(torch.ones(2, 3), [], 0).shape == (0, 3)


@pytest.mark.parametrize(
    ("left", "right"),
    [((3,), (3,)), ((3,), (2, 3, 4)), ((2, 4, 3), (3,)), ((2, 4, 3), (3, 2)), ((4, 3), (2, 3, 1)),
     ((2, 1, 1, 3), (4, 3, 2)), ((0,), (0,)), ((2, 0), (0, 3)), ((0, 2, 3), (1, 3, 2)), ((1,), (1, 1))],
)  # fmt: skip
def test_matmul(left, right):
    x, y = draw(left), draw(right, 3)
    assert_close(ops.matmul(x, y), torch.tensor(x.numpy() @ y.numpy()))
    for dtype in ["bool", "int8", "uint8", "int64"]:
        a, b = [(operand.numpy() * 50).astype("int64").clip(0).astype(dtype) for operand in (x, y)]
        assert_close(ops.matmul(torch.tensor(a), torch.tensor(b)), torch.tensor(a @ b))
    assert_gradient_predicts_a_step(lambda x: ops.matmul(x, y), x)
    assert_gradient_predicts_a_step(lambda y: ops.matmul(x, y), y)


def test_integer_matmul_in_several_steps():
    x = (draw((64, 2049)) * 1000).long()
    assert_close(ops.matmul(x, x.T), x @ x.T)


def test_structure_of_a_0d_input():
    x = torch.tensor(2.0, requires_grad=True)
    assert_close(ops.shape(x), torch.zeros(0, dtype=torch.int64))
    assert_close(ops.numel(x), torch.tensor(1))
    assert_close(ops.reshape_log_det(x, (), (1, 1)), torch.tensor(0.0))
    for axis in (None, 0, -1, ()):
        assert_close(ops.squeeze(x, axis), x)
        assert_gradient_predicts_a_step(lambda x, axis=axis: ops.squeeze(x, axis), x.detach().double())


@pytest.mark.parametrize("axis", [None, 0, -2, (2, 0), ()])
def test_squeeze_of_a_strided_input(axis):
    x = draw((6, 1, 2, 1))[::2].permute(3, 2, 1, 0)
    assert_close(ops.squeeze(x, axis), torch.tensor(np.squeeze(x.numpy(), axis)))
