"""The cases of the ops on shapes and indexing ask only what is specified, and hide no misplaced element."""

import numpy as np
import pytest

from opconform.cases.builders.indexing import most_repeats
from opconform.cases.catalogue import CATALOGUE
from opconform.cases.steering import Steering
from opconform.reference.axes import as_rows
from opconform.reference.dtypes import ALL_DTYPES, represent
from opconform.reference.record import Call


def cases_of(name):
    op = CATALOGUE[name]
    groups = Steering(op, op.factors).groups(np.random.default_rng(2), 120, 1)
    return [case for group in groups if (case := op.build(group[0])) and not case.invalid]


def times_named(case):
    """How often the most frequent index of any row is named."""
    rows = as_rows(case.tensors["index"].values, case.options["axis"])
    return max((np.bincount(row).max() for row in rows if row.size), default=0)


def test_scatter_never_repeats_an_index():
    assert {times_named(case) for case in cases_of("scatter")} == {0, 1}


@pytest.mark.parametrize("name", ["gather", "scatter_add"])
def test_indices_repeat_often_but_not_so_that_halves_stop_counting(name):
    cases = cases_of(name)
    assert max(map(times_named, cases)) > 256
    assert all(times_named(case) <= most_repeats(case.dtype) + 2 for case in cases)


def grade(dtype, kind, spoil):
    op = CATALOGUE["flip"]
    case = op.build(op.recipe((6,), {"dtype": dtype, "values": kind}))
    oracle = op.reference.judge(Call(case.arguments, {}, None), dtype, dtype, op.allow)
    with np.errstate(all="ignore"):
        return oracle.grade_value(spoil(oracle.value).astype("float32" if dtype == "bfloat16" else dtype))


@pytest.mark.parametrize("dtype", ALL_DTYPES)
def test_the_simplest_values_show_a_misplaced_element(dtype):
    assert grade(dtype, "plain", lambda right: right).status == "pass"
    assert grade(dtype, "plain", lambda right: right[::-1]).status == "fail"
    assert grade(dtype, "plain", lambda right: np.roll(right, 1)).status == "fail"


@pytest.mark.parametrize(
    ("dtype", "narrower", "kind"),
    [
        ("float64", "float32", "every digit"),
        ("float16", "bfloat16", "every digit"),
        ("bfloat16", "float16", "extreme"),
        ("int64", "float64", "every digit"),
        ("int32", "float32", "every digit"),
        ("int64", "int32", "extreme"),
    ],
)
def test_a_detour_through_a_narrower_dtype_shows(dtype, narrower, kind):
    assert grade(dtype, kind, lambda right: represent(right, narrower)).status == "fail"
