"""Which indices and which gradients pass where the statistics and the order ops leave a choice."""

from math import inf, nan

import numpy as np
import pytest

from opconform.cases.catalogue import CATALOGUE
from opconform.reference.record import Call

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")
VALUES, INDICES = {"output": "values"}, {"output": "indices"}


def oracle_for(name, x, options, cotangent=None):
    op = CATALOGUE[name]
    arguments = op.defaults | options | {"x": np.array(x, float)}
    dtype = op.reference.result_dtype("float32", arguments)
    return op.reference.judge(
        Call(arguments, {}, cotangent and np.array(cotangent, float)), "float32", dtype, op.allow
    )


@pytest.mark.parametrize(
    ("name", "x", "options", "right", "wrong"),
    [
        ("argsort", [2, 1, 1], {}, [[1, 2, 0]], [[2, 1, 0]]),
        ("argsort", [2, 1, 1], {"stable": False}, [[1, 2, 0], [2, 1, 0]], [[1, 1, 0], [-1, 1, 0]]),
        ("topk", [2, 1, 2, 3], INDICES | {"k": 2}, [[3, 0], [3, 2]], [[0, 3], [3, 1], [3, 4]]),
        ("topk", [2, 1, 2, 3], INDICES | {"k": 2, "sorted": False}, [[0, 3], [3, 2]], [[0, 2]]),
        ("topk", [2, 1, 3], VALUES | {"k": 2, "sorted": False}, [[2.0, 3], [3.0, 2]], [[3.0, 3]]),
        ("kthvalue", [2, 1, 2], INDICES | {"k": 2}, [0, 2], [1]),
        ("cummax", [1, 1, nan, nan], INDICES, [[0, 0, 2, 2], [0, 1, 2, 3]], [[1, 1, 2, 2], [0, 0, 0, 0]]),
        ("unique", [nan, 1, nan], {"output": "inverse"}, [[1, 0, 2], [2, 0, 1]], [[1, 0, 1]]),
        ("sort", [2, 1], {}, [[1.0, 2]], [[1.0000001, 2]]),
    ],
)
def test_results_that_pass(name, x, options, right, wrong):
    oracle = oracle_for(name, x, options)
    dtype = np.float32 if oracle.value.dtype.kind == "f" else np.int64
    grades = [oracle.grade_value(np.array(each, dtype)).status for each in right + wrong]
    assert grades == ["pass"] * len(right) + ["fail"] * len(wrong)


@pytest.mark.parametrize(
    ("name", "x", "options", "cotangent", "right", "wrong"),
    [
        (
            "cummax",
            [1, 0, 1],
            VALUES,
            [1, 2, -4],
            [[-1, 0, 0], [3, 0, -4], [1, 0, -2]],
            [[0, 0, -1.1], [-4, 0, 3], [-2, 1, 0], [3, 0, nan]],
        ),
        ("cummin", [1, 2, 1], VALUES, [1, 1, 1], [[3, 0, 0], [2, 0, 1]], [[0, 0, 3], [3, 0, 1]]),
        (
            "vector_norm",
            [2, -2, 1],
            {"ord": inf},
            [1],
            [[1, 0, 0], [0.5, -0.5, 0]],
            [[1, -1, 0], [0.5, 0.5, 0]],
        ),
        ("vector_norm", [0, -2], {"ord": 1}, [2], [[0, -2], [2, -2], [-1, -2]], [[3, -2], [0, 2]]),
        ("ptp", [1, 1], {}, [1], [[0, 0], [1, -1], [-0.5, 0.5]], [[1, 0], [2, -2]]),
        ("sort", [1, 0, 1], {}, [1, 2, 4], [[2, 1, 4], [4, 1, 2], [3, 1, 3]], [[6, 1, 0], [1, 2, 4]]),
        ("topk", [3, 1, 2], VALUES | {"k": 2, "sorted": False}, [1, 2], [[1, 0, 2], [2, 0, 1]], [[1, 2, 0]]),
        ("nanmean", [1, nan, 3], {}, [1], [[0.5, 0, 0.5]], [[0.5, nan, 0.5], [0.5, 0.5, 0.5]]),
        ("nanmax", [[1, nan], [nan, nan]], {"axis": 1}, [1, 0], [[[1, 0], [nan, nan]]], [[[0, 1], [0, 0]]]),
    ],
)
def test_gradients_that_pass(name, x, options, cotangent, right, wrong):
    oracle = oracle_for(name, x, options, cotangent)
    grades = [oracle.grade_gradients({"x": np.array(each, float)}).status for each in right + wrong]
    assert grades == ["pass"] * len(right) + ["fail"] * len(wrong)


def test_a_running_extreme_s_equal_cotangents_may_be_added_one_by_one():
    weight = np.float32(0.1)
    judge = oracle_for("cummax", -np.arange(4096), VALUES, [weight])
    total = np.full(4096, weight).cumsum(dtype=np.float32)[-1]

    def status(first):
        return judge.grade_gradients({"x": np.r_[first, np.zeros(4095)]}).status

    assert [status(total), status(total * 1.001)] == ["pass", "fail"]
