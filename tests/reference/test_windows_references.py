"""The convolutions and poolings: values worked out by hand, ties, and kernels that use a transform."""

import numpy as np
import pytest
import torch

from opconform import ops
from opconform.cases.catalogue import CATALOGUE
from opconform.reference.allowances.convolution import TRANSFORMED
from opconform.reference.dtypes import represent
from opconform.reference.record import Call

INF, NAN = np.inf, np.nan
ROW, SQUARE = [[1, 2, 3, 4, 5]], [[[1, 2, 3], [4, 5, 6], [7, 8, 9]]]
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

BY_HAND = [
    ("conv1d", [ROW, [[[1, 10]]], [100]], {"stride": 2, "padding": 1}, [[110, 132, 154]]),
    ("conv1d", [ROW, [[[1, 10]]]], {"padding": "same"}, [[21, 32, 43, 54, 5]]),
    ("conv1d", [ROW, [[[1, 10]]]], {"padding": "same", "dilation": 3}, [[30, 41, 52, 3, 4]]),
    ("conv1d", [[[2]], [[[3]]], [1]], {"padding": 2}, [[1, 1, 7, 1, 1]]),
    ("conv1d", [[[1], [2]], [[[1]], [[10]], [[100]], [[1000]]]], {"groups": 2}, [[1], [10], [200], [2000]]),
    ("conv2d", [SQUARE, [[[[1, 10]]]]], {"stride": (2, 1), "dilation": (1, 2)}, [[[31], [97]]]),
    ("conv3d", [[SQUARE], [[[[[1], [1], [-1]]]]]], {}, [[[[-2, -1, 0]]]]),
    ("conv_transpose1d", [[[1, 2]], [[[1, 10, 100]]]], {"stride": 2}, [[1, 10, 102, 20, 200]]),
    (
        "conv_transpose1d",
        [[[1, 2]], [[[1, 10, 100]]]],
        {"stride": 2, "padding": 1, "output_padding": 1},
        [[10, 102, 20, 200]],
    ),
    ("conv_transpose2d", [[[[1]], [[2]]], [[[[1, 3]]], [[[10, 30]]]]], {"dilation": 2}, [[[21, 0, 63]]]),
    ("unfold", [SQUARE], {"kernel_size": (1, 2), "stride": (2, 1)}, [[1, 2, 7, 8], [2, 3, 8, 9]]),
    ("max_pool1d", [[[-1, -2, -3]]], {"kernel_size": 2, "padding": 1}, [[-1, -2]]),
    ("max_pool1d", [[[-1, -2, -3]]], {"kernel_size": 2, "padding": 1, "ceil_mode": True}, [[-1, -2]]),
    ("max_pool1d", [[[1, NAN, -INF, -INF, 5]]], {"kernel_size": 2, "ceil_mode": True}, [[NAN, -INF, 5]]),
    ("max_pool2d", [SQUARE], {"kernel_size": (1, 2), "stride": 1, "dilation": 2}, [[[3], [6], [9]]]),
    ("avg_pool1d", [ROW], {"kernel_size": 3, "padding": 1}, [[1, 4]]),
    ("avg_pool1d", [ROW], {"kernel_size": 3, "padding": 1, "count_include_pad": False}, [[1.5, 4]]),
    ("avg_pool1d", [ROW], {"kernel_size": 4, "stride": 2, "padding": 1, "ceil_mode": True}, [[1.5, 3.5, 3]]),
    (
        "avg_pool2d",
        [SQUARE],
        {"kernel_size": 2, "ceil_mode": True, "divisor_override": 3},
        [[[4, 3], [5, 3]]],
    ),
    ("adaptive_avg_pool1d", [ROW], {"output_size": 3}, [[1.5, 3, 4.5]]),
    ("adaptive_avg_pool1d", [[[1, 3]]], {"output_size": 3}, [[1, 2, 3]]),
    ("adaptive_avg_pool2d", [SQUARE], {"output_size": (None, 1)}, [[[2], [5], [8]]]),
]


@pytest.mark.parametrize(("name", "inputs", "options", "expected"), BY_HAND)
def test_both_witnesses_and_ops_give_the_values_worked_out_by_hand(name, inputs, options, expected):
    op = CATALOGUE[name]
    tensors = {key: torch.tensor(x).double() for key, x in zip(op.reference.parameters, inputs, strict=False)}
    arrays = {key: x.numpy() for key, x in tensors.items()}
    for found in (
        op.reference.numpy(**arrays, **options),
        op.reference.torch(**op.defaults | tensors | options).numpy(),
        getattr(ops, name)(**tensors, **options).numpy(),
    ):
        np.testing.assert_allclose(found, np.array(expected, float), rtol=1e-15, strict=True)


def judge_of(name, cotangent=None, **arguments):
    op = CATALOGUE[name]
    call = Call(op.defaults | arguments, {}, cotangent)
    return op.reference.judge(call, "float32", op.reference.result_dtype("float32", call.arguments), op.allow)


@pytest.mark.parametrize(
    ("gradient", "status"),
    [
        ([1, 2, 0, 4], "pass"),  # to the first
        ([0, 1, 2, 4], "pass"),  # to the last
        ([0.5, 1.5, 1, 4], "pass"),  # shared
        ([1, 3, 2, 4], "fail"),  # to each in full
        ([0, 0, 0, 4], "fail"),
        ([3, 0, 0, 4], "fail"),  # from a window that it is not in
        ([1, 2, 0, 3], "fail"),
    ],
)
def test_tied_maxima_may_share_only_their_own_windows_cotangent(gradient, status):
    x = np.array([[5.0, 5, 5, 6]])
    judge = judge_of("max_pool1d", np.array([1.0, 2, 4]), input=x, kernel_size=2, stride=1)
    assert judge.grade_gradients({"input": np.array([gradient], float)}).status == status


@pytest.mark.parametrize(
    ("indices", "status"),
    [([0, 1, 4], "pass"), ([0, 2, 4], "pass"), ([-1, 1, 4], "fail"), ([0, 3, 4], "fail")],
)
def test_an_index_names_a_maximum_of_its_own_window_and_never_the_padding(indices, status):
    x = np.array([[-INF, 5, 5, 5, NAN]])
    judge = judge_of("max_pool1d", input=x, kernel_size=2, padding=1, return_indices=True, output="indices")
    assert judge.grade_value(np.array([indices])).status == status


def by_fft(x, weight, padding, stride=1):
    """conv1d in float32."""
    x = torch.nn.functional.pad(torch.tensor(x).float(), (padding, padding))
    spectra = torch.fft.rfft(x)[:, None] * torch.fft.rfft(torch.tensor(weight).float(), x.shape[-1]).conj()
    return torch.fft.irfft(spectra.sum(2), x.shape[-1])[..., : 1 - weight.shape[-1] : stride].numpy()


@pytest.fixture
def operands():
    random = np.random.default_rng(0)
    return [represent(random.standard_normal(shape), "float32") for shape in ((2, 2, 50), (3, 2, 3))]


def test_an_fft_needs_its_allowance_which_hides_no_lost_digits(operands):
    x, weight = operands
    judge = judge_of("conv1d", input=x, weight=weight, padding=4)
    grade = judge.grade_value(by_fft(x, weight, 4))
    assert (grade.status, grade.allowances) == ("pass", (TRANSFORMED[0].name,))
    assert judge.grade_value(judge.value * (1 + 2e-5)).status == "fail"


def test_a_nan_may_spread_only_within_its_sample_and_without_a_stride(operands):
    x, weight = operands
    x[0, 0, 0] = NAN
    judge, spread = judge_of("conv1d", input=x, weight=weight, padding=1), by_fft(x, weight, 1)
    grade = judge.grade_value(spread)
    assert grade.miss is None and TRANSFORMED[1].name in grade.allowances
    assert judge.grade_value(np.full_like(spread, NAN)).status == "fail"
    assert judge.grade_value(np.nan_to_num(judge.value)).status == "fail"
    strided = judge_of("conv1d", input=x, weight=weight, padding=1, stride=2)
    assert strided.grade_value(by_fft(x, weight, 1, stride=2)).status == "fail"


def test_an_overflow_is_excused_only_where_the_shares_of_taps_cancel():
    op, weight = CATALOGUE["conv_transpose1d"], np.array([[[-1.0, 2]]])
    call = Call(op.defaults | {"input": np.full((1, 2), 30_000.0), "weight": weight}, {})
    judge = op.reference.judge(call, "float16", "float16", op.allow)
    assert judge.grade_value(np.array([[-30_000, INF, 60_000]])).miss is None
    assert judge.grade_value(np.array([[-30_000, 30_000, INF]])).status == "fail"
