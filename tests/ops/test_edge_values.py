"""Exact answers at ties, zeros, NaN, infinities, large offsets and saturated logits."""

import math
from functools import partial
from math import inf, nan

import mpmath
import pytest
import torch
from torch.testing import assert_close

from opconform import ops

LOG_2 = math.log(2)
TINY = math.exp(-40)


def last(op):
    return lambda x: op(x)[-1]


def first(op):
    return lambda x: op(x)[0]


def against(op, target, **options):
    return lambda x: op(x, torch.tensor(target), **options)


# The call, its float32 input, its value, and the gradient of the value's sum (None where undefined).
EDGES = {
    "max splits ties": (ops.max, [3, 1, 3], 3, [0.5, 0, 0.5]),
    "min of infinities": (ops.min, [inf, inf], inf, [0.5, 0.5]),
    "max of nan": (ops.max, [1, nan, inf], nan, None),
    "median splits ties": (ops.median, [1, 2, 1, 3], 1.5, [0.25, 0.5, 0.25, 0]),
    "median beside inf": (ops.median, [1, inf, 3], 3, [0, 0, 1]),
    "median of inf": (ops.median, [inf, inf, inf], inf, [1 / 3] * 3),
    "median towards inf": (ops.median, [1, inf], inf, [0.5, 0.5]),
    "median of huge": (ops.median, [3e38, 3.2e38], 3.1e38, [0.5, 0.5]),
    "quantile of nan": (partial(ops.quantile, q=0), [1, nan, 3], nan, None),
    "quantile splits ties": (partial(ops.quantile, q=0.1), [2, 2, 2, 5], 2, [1 / 3] * 3 + [0]),
    "prod, one zero": (ops.prod, [2, 0, 3], 0, [0, 6, 0]),
    "prod, two zeros": (ops.prod, [0, 2, 0], 0, [0, 0, 0]),
    "prod, out of range midway": (ops.prod, [1e30, 1e30, 1e-30, 1e-30], 1, [1e-30, 1e-30, 1e30, 1e30]),
    "prod, zero then overflow": (ops.prod, [0] + [1e38] * 10, 0, [inf] + [0] * 10),
    "cumprod, one zero": (ops.cumprod, [2, 0, 3, 4], [2, 0, 0, 0], [1, 32, 0, 0]),
    "cumprod, two zeros": (ops.cumprod, [2, 0, 3, 0, 5], [2, 0, 0, 0, 0], [1, 8, 0, 0, 0]),
    "cumprod, zero then overflow": (ops.cumprod, [2, 0] + [1e38] * 10, [2] + [0] * 11, [1, inf] + [0] * 10),
    "var at an offset": (ops.var, [1e8, 1e8 + 8], 16, [-4, 4]),
    "var without freedom": (partial(ops.var, correction=3), [1, 2], inf, None),
    "var of one without freedom": (partial(ops.var, correction=1), [1], nan, None),
    "std of a constant": (ops.std, [0.1] * 7, 0, [0] * 7),
    "std whose square overflows": (ops.std, [1e30, -1e30], 1e30, [0.5, -0.5]),
    "logsumexp at an offset": (ops.logsumexp, [1e8, 1e8], 1e8, [0.5, 0.5]),
    "logsumexp near zero": (ops.logsumexp, [0, -40], TINY, [1, TINY]),
    "logsumexp, masked": (ops.logsumexp, [-inf, 0], 0, [0, 1]),
    "logsumexp, all masked": (ops.logsumexp, [-inf, -inf], -inf, [0, 0]),
    "logsumexp of inf": (ops.logsumexp, [inf, 0, inf], inf, None),
    "logsumexp of nan": (ops.logsumexp, [inf, nan], nan, None),
    "softmax, masked": (first(ops.softmax), [0, -inf, 0], 0.5, [0.25, 0, -0.25]),
    "softmax, all masked": (ops.softmax, [-inf, -inf], [nan, nan], [0, 0]),
    "softmax, saturated": (first(ops.softmax), [40, 0], 1, [TINY, -TINY]),
    "log_softmax, saturated": (first(ops.log_softmax), [40, 0], -TINY, [TINY, -TINY]),
    "log_softmax, far apart": (ops.log_softmax, [0, -200, -400], [0, -200, -400], [-2, 1, 1]),
    "logcumsumexp, masked": (last(ops.logcumsumexp), [-inf, 1], 1, [0, 1]),
    "logcumsumexp, masked prefix": (ops.logcumsumexp, [-inf, -inf, 0], [-inf, -inf, 0], [0, 0, 1]),
    "logcumsumexp at an offset": (ops.logcumsumexp, [1e8, 1e8], [1e8, 1e8], [1.5, 0.5]),
    "logcumsumexp, far apart": (ops.logcumsumexp, [-500, 0, 500], [-500, 0, 500], [1, 1, 1]),
    "logcumsumexp carries inf, nan": (ops.logcumsumexp, [0, inf, 1, nan, 2], [0, inf, inf, nan, nan], None),
    "bce clamps": (against(ops.binary_cross_entropy, [1.0, 0.0]), [0, 1], 100, [0, 0]),
    "bce, certain and right": (against(ops.binary_cross_entropy, [0.0, 1.0]), [0, 1], 0, [0.5, -0.5]),
    "bce of a tiny input": (against(ops.binary_cross_entropy, 1.0), 1e-20, 20 * math.log(10), -1e20),
    "zero logits": (against(ops.binary_cross_entropy_with_logits, [1.0, 0.0]), [0, 0], LOG_2, [-0.25, 0.25]),
    "logits, saturated": (against(ops.binary_cross_entropy_with_logits, 1.0), 40, TINY, -TINY),
    "cross_entropy, saturated": (against(ops.cross_entropy, 0), [40, 0], TINY, [-TINY, TINY]),
    "cross_entropy, masked class": (against(ops.cross_entropy, 0), [0, 0, -inf], LOG_2, [-0.5, 0.5, 0]),
    "cross_entropy, ignored masked row": (
        against(ops.cross_entropy, [0, -100], label_smoothing=0.5),
        [[0, 0], [-inf, -inf]],
        LOG_2,
        [[-0.25, 0.25], [0, 0]],
    ),
    "nll_loss, ignored class": (
        against(ops.nll_loss, [0, 1], ignore_index=1), [[-2, -inf], [-inf, -inf]], 2, [[-1, 0], [0, 0]]
    ),
    "nll_loss, all ignored": (against(ops.nll_loss, [-100]), [[-1, -2]], nan, [[0, 0]]),
}  # fmt: skip


@pytest.mark.parametrize("name", EDGES)
def test_edge(name):
    call, values, expected, gradient = EDGES[name]
    as_float32 = partial(torch.tensor, dtype=torch.float32)
    x = as_float32(values, requires_grad=True)
    output = call(x)
    assert_close(output, as_float32(expected), rtol=4e-7, atol=0, equal_nan=True)
    if gradient is not None:
        assert_close(torch.autograd.grad(output.sum(), x)[0], as_float32(gradient), rtol=4e-7, atol=0)


def test_indices_prefer_the_first_nan_then_the_first_extreme():
    x = torch.tensor([[1, nan, inf, nan], [2, 5, 5, 2]])
    assert ops.argmax(x, 1).tolist() == [1, 1]
    assert ops.argmin(x, 1).tolist() == [1, 0]


@pytest.mark.parametrize("dtype", [torch.bool, torch.uint8, torch.int8, torch.int16, torch.int32], ids=str)
def test_integers(dtype):
    x = torch.tensor([100, 127, 0, 90]).to(dtype)
    for op in ["sum", "prod", "cumsum", "cumprod"]:
        assert_close(getattr(ops, op)(x, 0), getattr(torch, op)(x.long(), 0))
    for op in ["mean", "var", "std", "median"]:
        assert_close(getattr(ops, op)(x), getattr(ops, op)(x.double()))
    assert_close([ops.max(x), ops.argmin(x)], [x[1], torch.tensor(2)])
    assert_close([ops.all(x), ops.any(x)], [torch.tensor(False), torch.tensor(True)])


def test_integers_neither_wrap_nor_round():
    assert ops.quantile(torch.tensor([100, -128, 100], dtype=torch.int8), 0.3).item() == pytest.approx(8.8)
    assert ops.sum(torch.tensor([2**60, 1])).item() == 2**60 + 1


def test_long_half_precision_sums():
    thirties = torch.full((4096, 2), 30, dtype=torch.float16)
    assert ops.mean(thirties, 0).tolist() == [30, 30]
    assert ops.nll_loss(-thirties, torch.zeros(4096, dtype=torch.int64)).item() == 30


@pytest.mark.parametrize("offset", [0, 1e4, 1e8])
def test_long_logcumsumexp_gradient_ignores_an_offset(offset):
    random = torch.Generator().manual_seed(0)
    x = (torch.randn(2, 4097, generator=random).sort().values * 8 + offset).requires_grad_()
    cotangent = torch.rand(2, 4097, generator=random)
    centred = x.double() - offset
    (expected,) = torch.autograd.grad(centred.logcumsumexp(-1), centred, cotangent.double())
    assert_close(
        torch.autograd.grad(ops.logcumsumexp(x), x, cotangent)[0], expected.float(), rtol=2e-6, atol=0
    )


@pytest.mark.parametrize("gamma", [0, 0.5, 1, 2])
@pytest.mark.parametrize("label", [0, 1])
def test_focal_loss_at_saturated_logits(gamma, label):
    def exact(x):
        wrongness = -x if label else x
        miss = 1 / (1 + mpmath.exp(-wrongness))
        return (0.25 if label else 0.75) * miss**gamma * mpmath.log1p(mpmath.exp(wrongness))

    logits = [-1e4, -120, -20, 0, 20, 120, 1e4]
    x = torch.tensor(logits, requires_grad=True)
    y = torch.full_like(x, label, requires_grad=True)
    ops.sigmoid_focal_loss(x, y, gamma=gamma).backward()
    expected = torch.tensor([float(mpmath.diff(exact, logit)) for logit in logits])
    assert_close(x.grad, expected, rtol=1e-6, atol=torch.finfo().tiny)
    assert y.grad.isfinite().all()


LOSSES = {
    "l1_loss": 2,
    "mse_loss": 2,
    "margin_ranking_loss": 3,
    "binary_cross_entropy": 3,
    "binary_cross_entropy_with_logits": 4,
    "sigmoid_focal_loss": 3,
}


@pytest.mark.parametrize("op", LOSSES)
@pytest.mark.parametrize("shape", [(), (1,), (0,), (2, 0)])
def test_losses_of_0d_and_empty_inputs(op, shape):
    inputs = [torch.full(shape, 0.25, requires_grad=True) for _ in range(LOSSES[op])]
    terms = getattr(ops, op)(*inputs, reduction="none")
    assert terms.shape == shape
    for reduction in ("sum", "mean"):
        loss = getattr(ops, op)(*inputs, reduction=reduction)
        assert_close(loss, getattr(terms, reduction)(), equal_nan=True)
        assert [gradient.shape for gradient in torch.autograd.grad(loss, inputs)] == [shape] * len(inputs)


@pytest.mark.parametrize("op", [ops.nll_loss, ops.cross_entropy])
@pytest.mark.parametrize("shape", [(0, 3), (0, 0), (2, 0), (2, 3, 0)])
def test_class_losses_with_no_label_that_counts(op, shape):
    x, weight = torch.zeros(shape, requires_grad=True), torch.ones(shape[1], requires_grad=True)
    labels = torch.full((shape[0], *shape[2:]), -100)
    assert op(x, labels).isnan()
    loss = op(x, labels, weight, reduction="sum")
    assert_close([loss, *torch.autograd.grad(loss, [x, weight])], [torch.tensor(0.0), x * 0, weight * 0])


def test_a_normalizer_of_length_one_leaves_a_0d_loss_0d():
    loss = ops.sigmoid_focal_loss(torch.tensor(0.0), torch.tensor(1.0), torch.tensor([2.0]), reduction="none")
    assert_close(loss, torch.tensor(LOG_2 / 32))
