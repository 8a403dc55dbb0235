from dataclasses import replace

import numpy as np
import pytest

from opconform.cases.catalogue import CATALOGUE
from opconform.reference.dtypes import represent
from opconform.reference.record import Call

INF, NAN = np.inf, np.nan
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def oracle(name, *arrays, dtype="float32", cotangent=(1.0,), reference=None, **options):
    op = CATALOGUE[name]
    given = {key: represent(array, dtype) for key, array in zip(op.required, arrays, strict=True)}
    return (reference or op.reference).judge(
        Call(op.defaults | given | options, {}, np.array(cotangent)), dtype, dtype, op.allow
    )


def gradient_status(judge, **gradients):
    return judge.grade_gradients({name: np.array(each, float) for name, each in gradients.items()}).status


@pytest.mark.parametrize("name", ["sum", "mean", "prod", "var", "softmax", "logsumexp", "cumsum"])
def test_a_relative_error_of_1e_4_fails_in_float32(name):
    judge = oracle(name, [0.5, 1.25, 3])
    assert judge.grade_value(represent(judge.value, "float32")).status == "pass"
    assert judge.grade_value(represent(judge.value * 1.0001, "float32")).status == "fail"


def test_each_element_has_its_own_bound():
    judge = oracle("softmax", [0, 20])
    grade = judge.grade_value(judge.value * [1.01, 1])
    assert (grade.status, grade.miss.elements) == ("fail", (("", (0,)),))


@pytest.mark.parametrize("values", [np.full(4097, 0.1), np.random.default_rng(0).normal(3, 1, 4097)])
def test_a_sum_may_be_sequential_but_not_in_half_precision(values):
    def sequential(dtype):
        return oracle("sum", values, dtype=dtype).grade_value(np.cumsum(values.astype(dtype))[-1]).status

    assert (sequential("float32"), sequential("float16")) == ("pass", "fail")


def test_the_backward_of_var_may_use_a_rounded_mean():
    x = np.full(8192, -0.7435025, "float32")
    drifted = np.cumsum(x)[-1] / np.float32(x.size)
    assert drifted != x[0]
    assert gradient_status(oracle("var", x), x=2 * (x - drifted) / x.size) != "fail"


def test_each_broadcast_term_may_take_its_own_side_of_a_kink():
    judge = oracle("margin_ranking_loss", [0, 0], 0, [1, -1], cotangent=[1.0, -1], reduction="none")
    statuses = [gradient_status(judge, input1=[0, 0], input2=each) for each in (0, 2, 3)]
    assert statuses == ["pass", "pass", "fail"]


def test_overflow_passes_only_where_the_answer_is_out_of_range():
    large = np.full(4096, 30)
    assert oracle("sum", large, dtype="float16").grade_value(np.array(INF)).status == "pass"
    assert oracle("mean", large, dtype="float16").grade_value(np.array(INF)).miss.symptom == "inf"


def test_a_bound_as_large_as_the_answer_is_no_pass():
    assert oracle("var", [1e8, 1e8 + 8]).grade_value(np.array(40.0)).status == "unjudged"


def test_witnesses_that_disagree_give_no_verdict():
    faulty = replace(CATALOGUE["sum"].reference, torch=lambda x, **_: x.sum() * 2)
    judge = oracle("sum", [1, 2], reference=faulty)
    assert judge.grade_value(np.array(3.0)).status == "unjudged"
    assert gradient_status(judge, x=[2, 2]) == "unjudged"


@pytest.mark.parametrize(
    ("name", "x", "gradient", "status"),
    [
        ("amax", [3, 1, 3], [0.5, 0, 0.5], "pass"),
        ("amax", [3, 1, 3], [0, 0, 1], "pass"),
        ("amax", [3, 1, 3], [0.25, 0, 0.75], "pass"),
        ("amax", [3, 1, 3], [1, 0, 1], "fail"),
        ("amax", [3, 1, 3], [0, 0, 0], "fail"),
        ("amax", [3, 1, 3], [2, 0, -1], "fail"),
        ("amax", [3, 1, 3], [0.5, 0.25, 0.25], "fail"),
        ("median", [2, 2, 2], [0, 1, 0], "pass"),
        ("median", [1, 2, 2, 5], [0, 1, 0, 0], "fail"),
        ("prod", [2, 0, 3], [0, 6, 0], "pass"),
        ("prod", [2, 0, 3], [0, NAN, 0], "fail"),
        ("logsumexp", [1e8, 1e8], [0.5, 0.5], "pass"),
        ("logsumexp", [1e8, 1e8], [1, 1], "fail"),
        ("logsumexp", [-INF, 0], [0, 1], "pass"),
        ("logsumexp", [-INF, 0], [NAN, 1], "fail"),
        ("std", [2, 2], [NAN, NAN], "unjudged"),
        ("sum", [NAN, 2], [5, 5], "unjudged"),
    ],
)
def test_gradients_at_ties_zeros_and_masks(name, x, gradient, status):
    assert gradient_status(oracle(name, x), x=gradient) == status


@pytest.mark.parametrize(
    ("of_input", "of_target", "status"),
    [
        (0, 0, "pass"),
        (1, -1, "pass"),
        (-0.5, 0.5, "pass"),
        (2, -2, "fail"),
        (1, 1, "fail"),
        (NAN, NAN, "fail"),
    ],
)
def test_subgradients_at_a_kink(of_input, of_target, status):
    assert gradient_status(oracle("l1_loss", [1], [1]), input=[of_input], target=[of_target]) == status


def test_std_has_no_gradient_at_a_constant_whose_mean_rounds():
    judge = oracle("std", [-1.8007987987416811e-09] * 7, dtype="float64")
    assert gradient_status(judge, x=[NAN] * 7) == "unjudged"


def test_either_slope_passes_at_a_kink_beside_a_negative_zero():
    judge = oracle("copysign", [0.0], [-0.0])
    assert [gradient_status(judge, x1=[slope]) for slope in (-1, 1, 2)] == ["pass", "pass", "fail"]


def test_a_remainder_has_no_slope_to_get_wrong_at_its_jump():
    assert gradient_status(oracle("remainder", [1.0], [-0.25]), x2=[3]) == "unjudged"
    assert gradient_status(oracle("remainder", [1.1], [-0.25]), x2=[3]) == "fail"
