import numpy as np
import pytest

from opconform.cases import fixed
from opconform.cases.catalogue import CATALOGUE
from opconform.cases.steering import Steering
from opconform.reference import differences
from opconform.reference.dtypes import represent
from opconform.reference.formula import FormulaWitnesses
from opconform.reference.record import Call

INF, NAN = np.inf, np.nan
pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")


@pytest.mark.parametrize("op", CATALOGUE.values(), ids=CATALOGUE)
def test_numpy_and_torch_agree(op):
    groups = Steering(op, op.factors).groups(np.random.default_rng(1), 30, 2)
    recipes = [recipe for group in groups for recipe in group] + list(fixed.edges(op, op.factors))[::7]
    cases = [case for case in map(op.build, recipes) if case and not case.invalid]
    confirmed = []
    for case in cases:
        dtype = op.result_dtype(case)
        oracle = op.reference.judge(Call(case.arguments, {}, case.cotangent), case.dtype, dtype, op.allow)
        witnesses = FormulaWitnesses(op.reference, case.call, case.dtype, dtype)
        assert witnesses.second_value.shape == witnesses.value.shape
        assert oracle.grade_value(represent(oracle.value, dtype)).status == "pass"
        if case.cotangent is not None and witnesses.has_gradients():
            confirmed.append(witnesses.confirm_gradients(have_failed=False))
    assert len(cases) > 40
    assert sum(confirmed) >= 0.95 * len(confirmed)


@pytest.mark.parametrize("op", CATALOGUE.values(), ids=CATALOGUE)
def test_the_reference_refuses_every_invalid_call(op):
    cases = [
        op.build(recipe) for recipe in (*fixed.invalid_calls(op, op.factors), *fixed.edges(op, op.factors))
    ]
    invalid = [case for case in cases if case and case.invalid]
    assert bool(invalid) == bool(op.form.invalid)
    for case in invalid:
        with pytest.raises(ValueError):
            op.reference.numpy(**case.arguments)


@pytest.mark.parametrize(
    ("op", "arguments", "expected"),
    [
        ("quantile", (np.array([100, -128, 100], "int8"), 0.3), 8.8),
        ("quantile", (np.array([1, INF, 3]), 0.5), 3),
        ("median", (np.full(3, INF),), INF),
        ("median", (np.array([1, NAN, 3]),), NAN),
        ("logsumexp", (np.array([1e8, 1e8]),), 1e8 + np.log(2)),
        ("logsumexp", (np.zeros(0),), -INF),
        ("log_softmax", (np.array([0.0, -100, -200]),), [0, -100, -200]),
        ("sum", (np.array([200, 100], "uint8"),), 300),
        ("cross_entropy", (np.zeros((2, 2)), np.array([0, -100])), np.log(2)),
        ("sigmoid_focal_loss", (np.zeros(1), np.ones(1)), 0.25 * 0.25 * np.log(2)),
        ("binary_cross_entropy", (np.zeros(1), np.ones(1)), 100),
    ],
)
def test_values_that_libraries_get_wrong(op, arguments, expected):
    np.testing.assert_allclose(CATALOGUE[op].reference.numpy(*arguments), expected, rtol=1e-12, atol=1e-40)


def test_finite_differences_reject_a_wrong_gradient():
    inputs, cotangent = {"x": np.array([1.0, 2, -3])}, np.array([1.0, -2, 0.5])

    def confirms(factor):
        gradients = {"x": factor * inputs["x"] * cotangent}
        return differences.confirms(lambda at: at["x"] ** 2, inputs, cotangent, gradients)

    assert confirms(2)
    assert not confirms(2.01)
