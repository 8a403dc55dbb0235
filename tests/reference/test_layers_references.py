"""The references of layers, linear algebra and the later losses: what they allow, and what they do not."""

import numpy as np
import pytest

from opconform.cases.catalogue import CATALOGUE
from opconform.reference.record import Call

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def oracle(name, dtype="float32", **arguments):
    op = CATALOGUE[name]
    given = {key: np.array(each) if isinstance(each, list) else each for key, each in arguments.items()}
    return op.reference.judge(Call(op.defaults | given, {}, np.ones(1)), dtype, dtype, op.allow)


def gradient_status(judge, name, gradient):
    return judge.grade_gradients({name: np.array(gradient, float)}).status


def test_the_gradient_of_a_singular_determinant_is_graded():
    judge = oracle("det", x=[[1.0, 2], [2, 4]])
    assert gradient_status(judge, "x", [[4, -2], [-2, 1]]) == "pass"
    assert gradient_status(judge, "x", [[0, 0], [0, 0]]) == "fail"


def test_a_sign_is_graded_only_away_from_singular_matrices():
    for corner, status in ((4.000001, "unjudged"), (4.1, "fail")):
        judge = oracle("slogdet", x=[[1.0, 2], [2, corner]], output="sign")
        assert judge.grade_value(np.array(-1.0)).status == status


def test_a_hinge_frees_only_the_elements_that_it_touches():
    judge = oracle("multi_margin_loss", input=[2.0, 1, 1.5, -3], target=np.array(0), reduction="sum")
    assert gradient_status(judge, "input", [-0.25, 0, 0.25, 0]) == "pass"
    assert gradient_status(judge, "input", [-0.5, 0.25, 0.25, 0]) == "pass"
    assert gradient_status(judge, "input", [-0.5, 0.25, 0.26, 0]) == "fail"
    assert gradient_status(judge, "input", [-0.5, np.nan, 0.25, 0]) == "fail"


def test_squares_that_overflow_float16_are_no_excuse_for_rms_norm():
    judge = oracle("rms_norm", "float16", input=[300.0, -300], normalized_shape=(2,), eps=1e-5)
    assert judge.grade_value(np.array([1.0, -1])).status == "pass"
    assert judge.grade_value(np.zeros(2)).status == "fail"


@pytest.mark.parametrize(
    ("eps", "status"), [(1e-5, "pass"), (float(np.float32(1e-5)), "pass"), (1.001e-5, "fail")]
)
def test_eps_may_be_passed_as_a_float32(eps, status):
    row = np.array([1e-3, -1e-3])
    judge = oracle("layer_norm", "float64", input=row, normalized_shape=(2,))
    assert judge.grade_value(row / np.sqrt(1e-6 + eps)).status == status


@pytest.mark.parametrize(("guard", "status"), [(0, "pass"), (1e-11, "pass"), (1e-8, "fail")])
def test_the_guard_of_a_cosine_is_free_while_it_is_small(guard, status):
    judge = oracle(
        "cosine_embedding_loss", "float64", input1=[1.0, 0], input2=[0.6, 0.8], target=np.array(1.0)
    )
    assert judge.grade_value(np.array(1 - 0.6 / (1 + guard))).status == status


@pytest.mark.parametrize(
    ("variant", "expected"),
    [
        ({}, [1, 2, 2]),
        ({"from_end": True}, [0, 1, 2]),
        ({"from_end": True, "no_key_left": "mean"}, [2, 1, 2]),
        ({"from_end": True, "no_key_left": "nan"}, [np.nan, 1, 2]),
    ],
)
def test_both_witnesses_know_each_way_to_align_a_causal_mask(variant, expected):
    inputs = {"query": np.zeros((3, 1)), "key": np.ones((2, 1)), "value": [[1.0], [3]]}
    judge = oracle("scaled_dot_product_attention", **inputs, is_causal=True, **variant)
    np.testing.assert_allclose(judge.value.ravel(), expected)
    assert judge.grade_value(judge.value).status == "pass"


@pytest.mark.parametrize(("scale", "fails"), [(1e-21, False), (1e-15, True)])
def test_a_determinant_that_underflows_excuses_its_gradient(scale, fails):
    judge = oracle("det", x=[[scale, 0], [0, scale]])
    assert (gradient_status(judge, "x", np.eye(2) * scale * 1.002) == "fail") == fails
