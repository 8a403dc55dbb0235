"""The elementwise references: accurate, strict at jumps, and lenient where sound kernels cancel."""

import math

import numpy as np
import pytest

from opconform.cases.catalogue import CATALOGUE
from opconform.reference.dtypes import represent
from opconform.reference.formulas.elementwise import special
from opconform.reference.formulas.elementwise.promotion import promote
from opconform.reference.record import Call

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


def oracle(op, **arguments):
    given = {name: represent(x, "float32") if isinstance(x, list) else x for name, x in arguments.items()}
    return CATALOGUE[op].reference.judge(
        Call(given, {}, np.ones(1)), "float32", "float32", CATALOGUE[op].allow
    )


def test_erfinv_inverts_erf_from_the_origin_to_the_last_float_below_1():
    x = np.array([1e-300, 1e-9, 0.0099, 0.0101, 0.3, -0.49])
    np.testing.assert_allclose(special.erf(special.erfinv(x)), x, rtol=1e-15)
    rest = 2.0 ** -np.arange(1, 54)
    np.testing.assert_allclose(special.erfc(special.erfinv(1 - rest)), rest, rtol=2e-14)
    np.testing.assert_equal(special.erfinv(np.array([1, -1, 2, np.nan])), [np.inf, -np.inf, np.nan, np.nan])


@pytest.mark.parametrize(
    ("op", "arguments", "wrong"),
    [
        ("floor", {"x": [3, 100]}, [2, 100]),
        ("round", {"x": [2.5, 100]}, [3, 100]),
        ("hardshrink", {"x": [0.5, 100], "lambd": 0.5}, [0.5, 100]),
        ("remainder", {"x1": [-4, 7], "x2": [2, 4]}, [2, 3]),
        ("floor_divide", {"x1": [-4, 700], "x2": [2, 4]}, [-3, 175]),
        ("atan2", {"x1": [-0.0], "x2": [-1]}, [math.pi]),
        ("pow", {"x1": [-2], "x2": [2]}, [math.nan]),
        ("expm1", {"x": [1e-9, 1]}, [0, math.e - 1]),
        ("log1p", {"x": [1e-9, 1]}, [0, math.log(2)]),
        ("sigmoid", {"x": [1]}, [1.0001 / (1 + math.exp(-1))]),
    ],
)
def test_an_error_at_a_jump_or_near_zero_fails(op, arguments, wrong):
    assert oracle(op, **arguments).grade_value(np.array(wrong, float)).status == "fail"


@pytest.mark.parametrize(
    ("op", "arguments", "sound"),
    [
        ("gelu", {"x": [-6, 1], "approximate": "none"}, [0, (1 + math.erf(0.5**0.5)) / 2]),
        ("softplus", {"x": [-20, 30], "beta": 1.0, "threshold": 20.0}, [0, 30]),
        ("elu", {"x": [-1e-9, 1], "alpha": 1.0}, [0, 1]),
        ("floor_divide", {"x1": [1, 700], "x2": [0.1, 4]}, [10, 175]),
    ],
)
def test_the_textbook_formulas_cancellation_passes(op, arguments, sound):
    assert oracle(op, **arguments).grade_value(np.array(sound, float)).status == "pass"


@pytest.mark.parametrize(
    ("op", "x", "gradient", "status"),
    [
        ("tanh", [12, 0], [0, 1], "pass"),
        ("tanh", [12, 0], [1e-3, 1], "fail"),
        ("relu", [0, 1], [0.5, 1], "pass"),
        ("relu", [0, 1], [-0.5, 1], "fail"),
        ("silu", [-1e3, 0], [math.nan, 0.5], "fail"),
    ],
)
def test_gradients(op, x, gradient, status):
    assert oracle(op, x=x).grade_gradients({"x": np.array(gradient, float)}).status == status


def test_promotion_is_the_standards_within_a_kind():
    pairs = {("int8", "uint8"): "int16", ("float16", "bfloat16"): "float32", ("int64", "float16"): "float16"}
    assert {pair: promote(*pair) for pair in pairs} == pairs


def test_an_ungraded_jump_stays_ungraded_beside_a_kink():
    """The first quotient is whole, and the second within a rounding of 5."""
    judge = oracle("fmod", x1=[1, 1], x2=[0.5, float(np.float32(0.2))])

    def status(slopes):
        return judge.grade_gradients({"x2": np.array(slopes, float)}).status

    assert [status([-2, -4]), status([-2, -5]), status([-2, -7])] == ["pass", "pass", "fail"]


@pytest.mark.parametrize(("dividend", "fails"), [(60000, False), (6000, True)])
def test_a_divisor_s_gradient_may_overflow_on_the_way(dividend, fails):
    arguments = {"x1": np.array([float(dividend)]), "x2": np.array([2.0])}
    judge = CATALOGUE["divide"].reference.judge(
        Call(arguments, {}, np.full(1, 1.5)), "float16", "float16", CATALOGUE["divide"].allow
    )
    assert (judge.grade_gradients({"x2": np.array([np.nan])}).status == "fail") == fails


def test_an_integer_result_in_too_wide_a_dtype_is_not_also_wrong():
    arguments = dict.fromkeys(("x1", "x2"), np.array([100], "int8"))
    judge = CATALOGUE["add"].reference.judge(Call(arguments, {}), "int8", "int8", ())
    statuses = [judge.grade_value(np.array([each], "int32")).status for each in (200, -56, 199)]
    assert statuses == ["pass", "pass", "fail"]


@pytest.mark.parametrize(("x", "status"), [(3e38, "pass"), (1e38, "fail")])
def test_nan_will_do_only_for_an_answer_beyond_the_range(x, status):
    assert oracle("add", x1=[x], x2=[x]).grade_value(np.array([np.nan])).status == status
