import pytest

from opconform.reports.condition import Term
from opconform.reports.diff import Kind, compare, render
from opconform.reports.record import Counts, Note, OpResult


@pytest.fixture
def run(samples):
    """A run of `sum` with a value finding for each dict of fields."""

    def build(*findings, op=None, **fields):
        found = [samples.finding("sum", **{"check": "value", "symptom": "wrong"} | one) for one in findings]
        return samples.report([op or samples.op("sum")], found, **fields)

    return build


def outcome(old, new):
    diff = compare(old, new)
    assert diff.regressed == (diff.exit_status == 1)
    return [change.kind for change in diff.changes], diff.exit_status


def test_a_run_equals_itself(samples):
    assert outcome(samples.mixed(), samples.mixed()) == ([], 0)


def test_new_and_fixed(run):
    assert outcome(run(), run({})) == ([Kind.NEW], 1)
    assert outcome(run({}), run()) == ([Kind.FIXED], 0)


def test_a_crash_is_judged_by_any_check(run):
    assert outcome(run(), run({"check": "crash"})) == ([Kind.NEW], 1)
    assert outcome(run({"check": "crash"}), run()) == ([Kind.FIXED], 0)


def test_another_smallest_case_is_the_same_finding(run):
    wide = {"id": "a", "when": "rank >= 1", "condition": [[Term("rank", ">=", 1)]], "features": {"rank": 1}}
    narrow = {"id": "b", "when": "rank >= 2", "condition": [[Term("rank", ">=", 2)]], "features": {"rank": 2}}
    assert outcome(run(wide), run(narrow)) == outcome(run(narrow), run(wide)) == ([Kind.CHANGED], 0)


def test_another_cause_in_the_same_check_is_new(run):
    other = {"id": "b", "condition": [[Term("empty", "==", True)]], "features": {"empty": True}}
    assert outcome(run({}), run({}, other)) == ([Kind.NEW], 1)
    assert outcome(run({}), run({"symptom": "nan"})) == ([Kind.NEW, Kind.FIXED], 1)


def test_spreading_to_a_dtype_or_check_that_passed(run):
    assert outcome(run({"dtypes": ["float32"]}), run({})) == ([Kind.SPREAD], 1)
    assert outcome(run({}), run({"also": ["gradient: nan"]})) == ([Kind.SPREAD], 1)


def test_a_further_symptom_that_outlives_the_first_is_not_new(run):
    old, new = run({"also": ["gradient: nan"]}), run({"check": "gradient", "symptom": "nan"})
    assert outcome(old, new) == ([Kind.FIXED], 0)


def test_a_finding_where_nothing_was_judged_is_no_regression(samples, run):
    assert outcome(run(op=OpResult(op="sum", status="absent")), run({})) == ([Kind.UNCOVERED, Kind.GAINED], 0)
    one_dtype = run({"dtypes": ["float32"]}, op=samples.op("sum", ["float32"]))
    assert outcome(one_dtype, run({})) == ([Kind.UNCOVERED], 0)
    lacking = run(op=samples.op("sum", options=["axis"], missing_options=["keepdims"]))
    assert outcome(lacking, run({"condition": [[Term("keepdims", "==", True)]]})) == ([Kind.UNCOVERED], 0)


def test_a_finding_that_is_no_longer_judged_is_not_fixed(samples, run):
    new = run(op=samples.op("sum", ["float32"]), selected_dtypes=["float32"])
    assert outcome(run({"dtypes": ["float64"]}), new) == ([Kind.UNVERIFIED], 0)
    assert outcome(run({}), new) == ([Kind.FIXED, Kind.UNVERIFIED], 0)


def test_losing_an_op_dtype_gradient_or_option_regresses(samples, run):
    without_gradient = samples.op("sum")
    without_gradient.counts["float32"]["gradient"] = Counts(unchecked=60)
    for op, words in [
        (OpResult(op="sum", status="unsupported"), "the whole op is now unsupported"),
        (samples.op("sum", ["float64"]), "every check  (float32)"),
        (without_gradient, "gradient  (float32)"),
        (samples.op("sum", options=["axis"], missing_options=["keepdims"]), "option keepdims"),
    ]:
        assert outcome(run(), run(op=op)) == ([Kind.LOST], 1)
        assert f"sum  {words}" in render(compare(run(), run(op=op)))


def test_what_the_new_run_did_not_select_is_not_lost(samples, run):
    assert outcome(samples.passing(), run(selected_ops=["s*"])) == ([], 0)
    assert outcome(samples.passing(), run(shard=(1, 2))) == ([], 0)
    assert outcome(samples.passing(), run()) == ([Kind.LOST], 1)


def test_a_changed_convention_regresses(run):
    old, new = (
        run(notes=[Note(op="sum", kind="convention", topic="axis=()", choice=choice, text="")])
        for choice in ("no-op", "all axes")
    )
    assert outcome(old, new) == ([Kind.CONVENTION], 1)
    assert "axis=(): was no-op; now all axes" in render(compare(old, new))


def test_an_incomplete_run_is_never_clean(run):
    diff = compare(run(), run(complete=False))
    assert diff.exit_status == 2
    assert render(diff).startswith("INCOMPLETE")
    assert "no regressions" not in render(diff)


def test_the_move_to_0d_reads_as_one_list(samples):
    names = ["sum", "mean", "matmul"]
    findings = [samples.finding(name) for name in names] + [
        samples.finding("sum", id="second", when="rank == 0")
    ]
    old = samples.report([samples.op(name) for name in names], findings, versions={"paddle": "1.8.5"})
    assert render(compare(old, samples.report([samples.op(name) for name in names]))).split("\n") == [
        "PASS  paddle 1.8.5 on cpu -> paddle 3.3.1 on cpu: no regressions, 0 findings in both",
        "",
        "Went from [1] to 0-D (3)",
        "  sum, mean, matmul",
    ]


def test_between_modes_only_what_the_compiler_adds_is_a_regression(run, samples):
    few = samples.op("sum")
    few.counts, few.options, few.left_out = (
        {name: {"value": Counts(1)} for name in few.counts},
        [],
        {"each new shape is compiled": 9},
    )

    def compiled(*findings):
        return run(*findings, op=few, mode="compile")

    assert outcome(run(), compiled()) == ([], 0)
    assert outcome(run({}), compiled()) == ([Kind.UNSEEN], 0)
    assert outcome(run({}), compiled({"in_eager": "fails"})) == ([], 0)
    assert outcome(run(), compiled({"in_eager": "fails"})) == ([Kind.EAGER_TOO], 0)
    assert outcome(run({}), compiled({"in_eager": "passes"})) == ([Kind.ONLY_IN_MODE, Kind.UNSEEN], 1)
    assert outcome(compiled(), run({})) == ([Kind.UNCOVERED], 0)
