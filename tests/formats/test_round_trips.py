"""Properties of what is stored: cases, conditions, error sizes and baselines all read back as they were."""

import math

import msgspec
import numpy as np
from hypothesis import assume, given, settings
from hypothesis import strategies as st

from opconform.cases.catalogue import CATALOGUE
from opconform.harness.explain.phrases import in_words
from opconform.harness.gate import baseline
from opconform.harness.gate.recorded import error_of, has_grown, size_of
from opconform.harness.judging import stored
from opconform.harness.judging.features import features_of
from opconform.reports.condition import Condition, Term, holds
from opconform.reports.record import StoredCase

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)


@st.composite
def cases(draw):
    op = CATALOGUE[draw(st.sampled_from(list(CATALOGUE)))]
    choices = {factor.name: draw(st.sampled_from(factor.levels)) for factor in op.factors}
    case = op.build(
        op.recipe(tuple(draw(st.lists(st.integers(0, 3), max_size=3))), choices, draw(st.integers(0, 9)))
    )
    assume(case is not None)
    return case


@st.composite
def terms_that_hold(draw, features):
    name = draw(st.sampled_from(sorted(features)))
    is_number = not isinstance(features[name], bool | str)
    return Term(name, draw(st.sampled_from(["==", ">=", "<="] if is_number else ["=="])), features[name])


@seeded
@given(cases())
def test_a_stored_case_is_the_same_call(case):
    read = msgspec.json.decode(msgspec.json.encode(stored.store(case)), type=StoredCase)
    stored.check(read, case.op)
    again = stored.restore(read, case.op)
    assert (again.options, again.invalid, again.cotangent_layout) == (
        case.options,
        case.invalid,
        case.cotangent_layout,
    )
    for name, tensor in case.tensors.items():
        assert (again.tensors[name].dtype, again.tensors[name].layout) == (tensor.dtype, tensor.layout)
        np.testing.assert_array_equal(again.tensors[name].values, tensor.values, strict=True)
    assert features_of(again) == features_of(case)


@seeded
@given(cases(), st.data())
def test_a_condition_holds_if_all_terms_of_one_alternative_do(case, data):
    features = features_of(case)
    terms = data.draw(
        st.lists(terms_that_hold(features), min_size=1, max_size=3, unique_by=lambda t: t.feature)
    )
    broken = [*terms[1:], Term(terms[0].feature, "!=", terms[0].value)]
    for condition, expected in (([terms], True), ([broken], False), ([broken, terms], True), ([], False)):
        assert (
            holds(msgspec.json.decode(msgspec.json.encode(condition), type=Condition), features) == expected
        )
    assert in_words(terms) != in_words(broken)


@seeded
@given(st.floats(1e-17, 1e17))
def test_a_stored_error_shows_tenfold_growth_and_no_lesser_one_than_sevenfold(error):
    recorded = error_of(size_of(error))
    assert has_grown(recorded, 10.001 * error) and has_grown(recorded, math.inf)
    assert not has_grown(recorded, 7 * error)


@settings(seeded, max_examples=40)
@given(cases(), st.text(), st.binary(), st.floats(0, 1e30))
def test_a_baseline_reads_back_whole(tmp_path_factory, case, text, packed, error):
    words = dict.fromkeys(("id", "reason", "check", "symptom", "summary", "when"), text)
    entry = baseline.Entry(
        op=case.op.name, dtypes=[case.dtype], condition=[[]], case=stored.store(case), error=error, **words
    )
    outcomes = baseline.Outcomes("digest", packed, {text: {"value": packed}})
    judged = baseline.Judged(
        [case.dtype],
        gaps={text: text},
        cases=[baseline.Record(revision=2, planned=[case.dtype], fixed=outcomes)],
    )
    written = baseline.Baseline(
        format=2, target="torch", device="cpu", mode="eager", findings=[entry], judged={case.op.name: judged}
    )
    path = tmp_path_factory.mktemp("baseline") / "b.json"
    baseline.write(path, written)
    assert msgspec.json.encode(baseline.read(path)) == msgspec.json.encode(written)
