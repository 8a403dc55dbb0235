"""The references of the updating ops, astype and the creation ops, and which of their cases are made."""

import itertools
import math

import numpy as np
import pytest

from opconform.cases import fixed
from opconform.cases.case import Manner
from opconform.cases.catalogue import CATALOGUE
from opconform.cases.manners import variants_of
from opconform.cases.steering import Steering
from opconform.reference.dtypes import FORMATS
from opconform.reference.record import Call, members

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
X, INDEX, SRC = np.array([1.0, 2, 3]), np.array([2, 0, 2]), np.array([4.0, -5, 6])


def cases_of(name):
    op = CATALOGUE[name]
    steered = itertools.chain(*Steering(op, op.factors).groups(np.random.default_rng(0), 60, 1))
    return list(filter(None, map(op.build, (*fixed.small_crossings(op, op.factors), *steered))))


@pytest.mark.parametrize(
    ("op", "arguments", "expected"),
    [
        ("index_add", (X, 0, INDEX, SRC, 2), [-9, 2, 23]),
        ("scatter_reduce", (X, 0, INDEX, SRC, "prod"), [-5, 2, 72]),
        ("scatter_reduce", (X, 0, INDEX, SRC, "mean"), [-2, 2, 13 / 3]),
        ("scatter_reduce", (X, 0, INDEX, SRC, "mean", False), [-5, 2, 5]),
        ("scatter_reduce", (X, 0, INDEX, SRC, "amax", False), [-5, 2, 6]),
        ("scatter_reduce", (X, 0, INDEX, SRC, "amin"), [-5, 2, 3]),
        ("scatter_reduce", (np.array([-1]), 0, np.array([0]), np.array([-2]), "mean"), [-2]),
        ("astype", (np.array([-2.7, 2.7]), "int8"), [-2, 2]),
        ("astype", (np.array([np.nan, -0.0, 1e-300]), "bool"), [True, False, True]),
        ("arange", (7, 0, -3), [7, 4, 1]),
        ("arange", (2**62 + 1, 2**62 + 3), [2**62 + 1, 2**62 + 2]),
        ("arange", (1.25, None, 0.5), [0, 0.5, 1]),
        ("linspace", (1, 0, 5), [1, 0.75, 0.5, 0.25, 0]),
        ("linspace", (1, 0, 4, None, "cpu", False), [1, 0.75, 0.5, 0.25]),
        ("linspace", (3, 9, 1), [3]),
    ],
)
def test_values(op, arguments, expected):
    assert CATALOGUE[op].reference.numpy(*arguments).tolist() == expected


def test_index_put_adds_at_a_place_that_is_named_from_both_ends():
    put = CATALOGUE["index_put"].reference.numpy
    assert put(x=X, indices_0=np.array([2, -1]), values=np.array(4.0), accumulate=True).tolist() == [1, 2, 11]


@pytest.mark.parametrize(
    ("include_self", "gradients", "status"),
    [
        (True, {"x": [1], "src": [1, 1, 0]}, "pass"),
        (True, {"x": [0], "src": [0, 3, 0]}, "pass"),
        (True, {"src": [0, 1, 0]}, "pass"),  # x is frozen, and may have the rest
        (True, {"x": [3], "src": [1.5, 1.5, 0]}, "fail"),
        (True, {"x": [0], "src": [1, 1, 1]}, "fail"),
        (True, {"x": [4], "src": [-1, 0, 0]}, "fail"),
        (True, {"src": [3, 3, 0]}, "fail"),
        (False, {"x": [0], "src": [1.5, 1.5, 0]}, "pass"),
        (False, {"x": [0], "src": [1, 1, 0]}, "fail"),
        (False, {"x": [1], "src": [1, 1, 0]}, "fail"),
    ],
)
def test_tied_elements_share_one_cotangent_across_x_and_src(include_self, gradients, status):
    arguments = {"x": np.array([5.0]), "axis": 0, "index": np.zeros(3, int), "src": np.array([5.0, 5, 4])}
    call = Call(arguments | {"reduce": "amax", "include_self": include_self}, {}, np.array([3.0]))
    judge = CATALOGUE["scatter_reduce"].reference.judge(call, "float32", "float32", ())
    assert judge.grade_gradients({n: np.array(g, float) for n, g in gradients.items()}).status == status


def test_an_index_repeats_only_where_it_accumulates():
    repeats = {False: 0, True: 0}
    for case in cases_of("index_put"):
        given = case.arguments
        named = np.zeros(given["x"].shape, int)
        np.add.at(named, tuple(given[name] for name in members("indices", given)), 1)
        repeats[given["accumulate"]] += named.max(initial=0) > 1
    assert repeats[False] == 0 and repeats[True] > 20


def test_casts_reach_the_ends_of_an_integer_dtype_and_never_pass_them():
    reached = set()
    for case in cases_of("astype"):
        if (to := case.options["dtype"]) not in (*FORMATS, "bool"):
            whole, limits = set(map(math.trunc, case.first.values.ravel().tolist())), np.iinfo(to)
            assert all(limits.min <= each <= limits.max for each in whole)
            reached |= {(case.dtype, to)} if {limits.min, limits.max} <= whole else set()
    assert {("float64", "int32"), ("float32", "int16"), ("float16", "uint8"), ("int64", "int8")} <= reached


@pytest.mark.parametrize("name", ["arange", "linspace"])
def test_the_stand_in_has_the_shape_of_the_result(name):
    cases = cases_of(name)
    assert [case.first.values.shape for case in cases] == [case.op.result_shape(case) for case in cases]


@pytest.mark.parametrize(("name", "pairs"), [("gather", []), ("scatter_reduce", [("x", "src")])])
def test_integer_data_is_never_passed_again_as_its_own_index(name, pairs):
    op = CATALOGUE[name]
    case = op.build(op.recipe((2, 3), {"dtype": "int64"}))
    assert [each.operands for each in variants_of(Manner.TWICE, case)] == pairs


@pytest.mark.parametrize(("gradient", "status"), [([6.0, 0], "pass"), ([0.0, 0], "fail")])
def test_the_gradient_of_a_product_by_its_one_zero_is_judged(gradient, status):
    arguments = {"x": np.array([2.0]), "axis": 0, "index": np.zeros(2, int), "src": np.array([0.0, 3])}
    call = Call(arguments | {"reduce": "prod", "include_self": True}, {}, np.ones(1))
    judge = CATALOGUE["scatter_reduce"].reference.judge(call, "float32", "float32", ())
    assert judge.grade_gradients({"src": np.array(gradient)}).status == status
