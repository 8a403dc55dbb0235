"""The elementwise ops at their edges, with Python scalars and with mixed dtypes."""

import math
import pickle

import pytest
import torch
from torch.testing import assert_close

from opconform import ops

INF, NAN = math.inf, math.nan


def doubles(values):
    return torch.tensor(values, dtype=torch.float64)


def gradients(function, *values, **options):
    leaves = [doubles(each).requires_grad_() for each in values]
    return [each.tolist() for each in torch.autograd.grad(function(*leaves, **options).sum(), leaves)]


@pytest.mark.parametrize(
    ("op", "arguments", "expected"),
    [
        ("round", ([0.5, 1.5, -2.5],), [0, 2, -2]),
        ("sign", ([NAN, -3, 0],), [NAN, -1, 0]),
        ("logit", ([0, 1, 2, 0.5 + 2.0**-40],), [-INF, INF, NAN, 2.0**-38]),
        ("tanhshrink", ([1e-8, 3],), [1e-24 / 3, 3 - math.tanh(3)]),
        ("gelu", ([-INF, -10, INF],), [0, -5 * math.erfc(10 / math.sqrt(2)), INF]),
        ("silu", ([-INF, INF, NAN],), [0, INF, NAN]),
        ("softsign", ([-INF, INF],), [-1, 1]),
        ("softplus", ([-700, 700],), [math.exp(-700), 700]),
        ("hardshrink", ([0.5, -0.5, 0.75, NAN],), [0, 0, 0.75, NAN]),
        ("floor_divide", ([1, -4, -1, 1, -1], [0.1, 2, 3, 0, INF]), [9, -2, -1, INF, -1]),
        ("remainder", ([-4, -1, 1, 1], [2, 3, -3, 0]), [0, 2, -2, NAN]),
        ("hypot", ([3e200, 0, INF], [4e200, 0, NAN]), [5e200, 0, INF]),
        ("logaddexp", ([-INF, INF, 1e3], [-INF, INF, 1e3]), [-INF, INF, 1e3 + math.log(2)]),
        ("xlogy", ([0, 0, 0], [0, INF, NAN]), [0, 0, NAN]),
        ("maximum", ([NAN, 1], [1, NAN]), [NAN, NAN]),
        ("fmin", ([NAN, 1, NAN], [1, NAN, NAN]), [1, 1, NAN]),
        ("copysign", ([2, -2], [-0.0, 0.0]), [-2, 2]),
        ("lerp", ([1e20, 1], [1, 1e20], [1, 0]), [1, 1]),
    ],
)
def test_values_at_the_edges(op, arguments, expected):
    found = getattr(ops, op)(*map(doubles, arguments))
    assert_close(found, doubles(expected), rtol=1e-13, atol=0, equal_nan=True)


@pytest.mark.parametrize(
    ("op", "arguments", "expected"),
    [
        ("tanh", (30,), [4 * math.exp(-60)]),
        ("sigmoid", (50,), [math.exp(-50)]),
        ("asinh", (1e200,), [1e-200]),
        ("sinc", (1e-9,), [-(math.pi**2) / 3 * 1e-9]),
        ("elu", (1e3,), [1]),
        ("silu", (-1e3,), [0]),
        ("celu", (0,), [1]),
        ("pow", (0, 0), [0, 0]),
        ("pow", (0, 2), [0, 0]),
        ("maximum", (2, 2), [0.5, 0.5]),
        ("logaddexp", (1e17, 1e17), [0.5, 0.5]),
        ("atan2", (1e200, 1e200), [0.5e-200, -0.5e-200]),
        ("clip", (0, 1, 1), [0, 1, 0]),
    ],
)
def test_gradients_where_the_textbook_formula_fails(op, arguments, expected):
    assert gradients(getattr(ops, op), *arguments) == pytest.approx(expected, rel=1e-12, abs=0)


def test_a_0d_operand_gets_a_0d_gradient_on_either_side():
    assert gradients(ops.divide, 6, [1, 2]) == [1.5, [-6, -1.5]]
    assert gradients(ops.divide, [1, 2], 2) == [[0.5, 0.5], -0.75]


def test_an_infinite_cotangent_stays_out_of_the_branch_not_taken():
    x = doubles([-1, 1]).requires_grad_()
    assert torch.autograd.grad(ops.relu(x), x, doubles([INF, 2]))[0].tolist() == [0, 2]


@pytest.mark.parametrize(
    ("first", "second", "expected"),
    [
        (torch.ones(2, dtype=torch.float16), 0.1, torch.float16),
        (3, torch.ones((), dtype=torch.int8), torch.int8),
        (torch.ones(2, dtype=torch.int8), 0.5, torch.float64),
        (torch.ones(2, dtype=torch.bool), 2, torch.int64),
        (torch.ones(2), torch.ones((), dtype=torch.float64), torch.float64),
        (torch.ones(2, dtype=torch.int64), torch.ones(2, dtype=torch.float16), torch.float16),
        (torch.ones(2, dtype=torch.uint8), torch.ones(2, dtype=torch.int8), torch.int16),
    ],
)
def test_promotion(first, second, expected):
    assert ops.add(first, second).dtype == expected


def test_a_python_scalar_keeps_its_digits_beside_float64():
    assert ops.subtract(0.1, doubles(0)).item() == 0.1


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: ops.add(1, 2), TypeError, "add: x1 or x2 must be a torch.Tensor"),
        (lambda: ops.add(torch.ones(2), "1"), TypeError, "add: x2 must be a torch.Tensor or a number"),
        (lambda: ops.add(torch.ones(2), torch.ones(3)), ValueError, "add: shapes .* do not broadcast"),
        (lambda: ops.add(torch.ones(2, dtype=torch.uint8), -1), ValueError, "torch.uint8 cannot hold"),
        (lambda: ops.remainder(torch.tensor([1]), 0), ValueError, "remainder: an integer divisor"),
        (lambda: ops.pow(torch.tensor([2]), -1), ValueError, "pow: the exponent of an integer"),
        (lambda: ops.bitwise_and(torch.ones(2), 1), TypeError, "bitwise_and: needs an integer or bool"),
        (lambda: ops.relu(torch.tensor([1])), TypeError, "relu: needs a floating-point input"),
        (lambda: ops.where(torch.ones(2), torch.ones(2), 0), TypeError, "where: condition must be bool"),
        (lambda: ops.gelu(torch.ones(2), "erf"), ValueError, "gelu: approximate must be one of"),
        (lambda: ops.celu(torch.ones(2), 0), ValueError, "celu: alpha must not be 0"),
        (lambda: ops.hardtanh(torch.ones(2), 1, 0), ValueError, "hardtanh: max_val must be in"),
    ],
)
def test_refusals_name_the_op_and_the_cause(call, error, message):
    with pytest.raises(error, match=message):
        call()


@pytest.mark.parametrize("op", ["positive", "floor", "nan_to_num", "clip"])
def test_an_op_that_changes_nothing_still_returns_a_copy(op):
    x = torch.arange(3)
    getattr(ops, op)(x).zero_()
    assert x.tolist() == [0, 1, 2]


def test_an_op_made_from_a_row_can_be_pickled():
    assert pickle.loads(pickle.dumps(ops.sin)) is ops.sin
