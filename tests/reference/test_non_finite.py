"""No bound excuses a NaN or infinity in place of a number. Only a named overflow does, and it is no pass."""

import numpy as np
import pytest

from opconform.cases.catalogue import CATALOGUE
from opconform.reference.dtypes import represent
from opconform.reference.record import Call

INF, NAN = np.inf, np.nan
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def oracle(name, *arrays, dtype="float32", **options):
    op = CATALOGUE[name]
    given = {key: represent(array, dtype) for key, array in zip(op.required, arrays, strict=False)}
    return op.reference.judge(Call(op.defaults | given | options, {}, np.ones(1)), dtype, dtype, op.allow)


def gradient(judge, **gradients):
    return judge.grade_gradients({name: np.array(each, float) for name, each in gradients.items()})


@pytest.mark.parametrize("name", ["asinh", "acosh"])
@pytest.mark.parametrize(("dtype", "x"), [("float16", 1024), ("float32", 2.0**70), ("float64", 2.0**520)])
def test_a_gradient_that_may_be_zero_may_not_be_nan(name, dtype, x):
    judge = oracle(name, [x], dtype=dtype)
    statuses = [gradient(judge, x=[each]).status for each in (1 / x, 0, NAN, INF)]
    assert statuses == ["pass", "unjudged", "fail", "fail"]
    miss = gradient(judge, x=[NAN]).miss
    assert (miss.symptom, miss.expected * x) == ("nan", pytest.approx(1))
    assert np.isfinite(miss.bound)  # a repro compares with it


def test_a_nan_that_the_bound_rules_out_is_not_beyond_it():
    assert gradient(oracle("asinh", [2]), x=[NAN]).miss.beyond_bound is False


def test_a_slope_that_may_come_from_a_vanishing_power_may_not_be_nan():
    assert gradient(oracle("pow", [2.0**-6], [3], dtype="float16"), x1=[NAN]).status == "fail"


def test_a_spread_below_the_rounding_of_the_mean_excuses_no_nan():
    judge = oracle("layer_norm", [1e8, 1e8 + 8], normalized_shape=(2,))
    assert judge.grade_value(np.array([0.0, 5])).status == "unjudged"
    assert judge.grade_value(np.array([NAN, NAN])).miss.beyond_bound
    assert gradient(judge, input=[INF, 0]).miss.beyond_bound


def test_an_overflow_in_the_formula_excuses_only_what_it_reaches():
    judge = oracle("var", [[-300, 300, 0, 0], [1, 2, 3, 4]], dtype="float16", axis=1)
    assert judge.grade_value(np.array([INF, 1.25])).status == "unjudged"
    assert judge.grade_value(np.array([INF, NAN])).status == "fail"
    right = [-0.75, -0.25, 0.25, 0.75]
    assert gradient(judge, x=[[NAN] * 4, right]).status == "unjudged"
    assert gradient(judge, x=[[NAN] * 4, [NAN, *right[1:]]]).miss.elements == (("x", (4,)),)


def test_a_divisor_whose_square_has_no_reciprocal_excuses_its_gradient():
    judge = oracle("divide", [2.0**-13], [2.0**-13], dtype="float16")
    assert gradient(judge, x2=[-INF]).status == "unjudged"
    assert gradient(oracle("divide", [512], [512], dtype="float16"), x2=[NAN]).status == "fail"


@pytest.mark.parametrize("keepdims", [False, True])
def test_a_product_may_overflow_only_in_a_row_where_some_order_does(keepdims):
    judge = oracle("prod", [[1e30, 1e-30, 1e30, 1e-30], [1, 2, 3, 4]], axis=1, keepdims=keepdims)
    statuses = [judge.grade_value(np.array(each)).status for each in ([NAN, 24], [1, INF])]
    assert statuses == ["unjudged", "fail"]


def test_only_a_nearly_singular_matrix_may_have_a_zero_pivot():
    judge = oracle("slogdet", [[[3, 1], [1, 1 / 3]], [[2, 0], [0, 1]]], output="logabsdet")
    statuses = [judge.grade_value(np.array(each)).status for each in ([-INF, np.log(2)], [-INF, -INF])]
    assert statuses == ["unjudged", "fail"]


def test_infinity_for_the_largest_number_is_never_a_pass():
    assert oracle("sum", [65504, 0], dtype="float16").grade_value(np.array(INF)).status == "unjudged"
    picked = oracle("nan_to_num", [INF], dtype="float16", largest=65504.0)
    assert picked.grade_value(np.array([INF])).status == "fail"
