"""Every planned case is accounted for, and a real part that was not judged makes the run PARTIAL."""

import subprocess
import sys

import numpy as np
import pytest
from junitparser import Failure, JUnitXml, Skipped

import opconform

REFUSERS = """
def refusing(function, test, message):
    def call(x):
        if test(x):
            raise NotImplementedError(message)
        return function(x)
    return call

def total(x, axis=None, keepdims=False):
    if isinstance(axis, tuple) or (keepdims and x.dtype == "int8"):
        raise NotImplementedError("no such path")
    return np.sum(x, axis, keepdims=keepdims)

operators = {
    "negative": refusing(np.negative, lambda x: x.ndim == 0 or x.ndim > 3, "<b>ranks</b>"),
    "square": refusing(np.square, lambda x: not x.flags.c_contiguous, "dense only"),
    "abs": refusing(np.abs, lambda x: x.dtype == "int8", "no int8"),
    "sum": total,
    "sign": refusing(np.sign, lambda x: x.size, "to do"),
    "positive": lambda x: x + (x.ndim == 0),
}
"""
DTYPES = ("--dtype", "int8", "--dtype", "int64")


@pytest.fixture(scope="module")
def refused(shared_project):
    shared_project.target(REFUSERS)
    shared_project.environment["GITHUB_ACTIONS"] = "true"
    return shared_project.run("target.py", *DTYPES, "--op", "[nsa]*", examples=30)


def gaps(result, op, side="values"):
    return [reason for reason in result.op(op)[side]["reasons"] if reason.get("gap")]


def row(result, op):
    return next(line for line in result.stdout.splitlines() if line.startswith(f"{op} ")).split()


def assert_adds_up(result):
    accounts = [op[side] for op in result.report["ops"] for side in ("values", "gradients") if op[side]]
    assert accounts
    for account in accounts:
        outcomes = {"refused": "refused", "undecided": "undecided", "left_out": "left out"}
        assert account["planned"] == account["judged"] + sum(account[name] for name in outcomes)
        for name, outcome in outcomes.items():
            assert account[name] == sum(r["cases"] for r in account["reasons"] if r["outcome"] == outcome)


def test_refused_ranks_and_layouts_are_gaps_with_a_condition(refused):
    assert refused.status == 0 and refused.stdout.startswith("PARTIAL ")
    assert set(gaps(refused, "negative")[0]["when"].split("; or ")) == {"rank >= 4", "the input is 0-D"}
    assert gaps(refused, "square")[0]["when"] == "the input is not contiguous"
    assert [refused.op(name)["status"] for name in ("negative", "square")] == ["partial", "partial"]
    assert_adds_up(refused)


def test_a_whole_dtype_or_option_is_no_gap(refused):
    for op, words in (("abs", ["dtype is int8"]), ("sum", ["axis is a tuple", "int8, keepdims=True"])):
        account = refused.op(op)["values"]
        assert refused.op(op)["status"] == "pass" and account["refused"] and not gaps(refused, op)
        assert all(each in account["reasons"][0]["when"] for each in words)


def test_a_listed_op_that_answers_only_empty_calls_is_a_gap(refused):
    sign = refused.op("sign")
    assert (sign["status"], sign["cases"], sign["values"]["judged"]) == ("unsupported", 0, 0)
    assert "to do" in gaps(refused, "sign")[0]["text"]


def test_every_output_has_the_counts_and_the_gap(refused):
    account = refused.op("negative")["values"]
    for text in (refused.stdout, *((refused.out / f"report.{kind}").read_text() for kind in ("md", "html"))):
        assert f"{account['judged']} of {account['planned']}" in text and "the input is 0-D" in text
    assert "<b>ranks" not in (refused.out / "report.html").read_text()
    assert "::warning title=opconform partial::negative: " in refused.stdout
    suites = {suite.name: suite for suite in JUnitXml.fromfile(str(refused.out / "junit.xml"))}
    assert [type(r) for test in suites["run"] if test.name == "no gaps" for r in test.result] == [Skipped]
    assert f"{account['judged']} of {account['planned']}" in suites["negative"].tostring().decode()


def test_a_row_never_shows_0d_for_0d_cases_that_are_refused_or_wrong(refused, project):
    assert row(refused, "negative")[5:7] == ["0-D", "refused"]
    assert row(refused, "abs")[5:7] == ["0-D", "0-D"]
    project.target("operators = {'sum': lambda x, axis=None: np.sum(x, axis) + (x.shape == (1, 3))}")
    assert row(project.run("target.py", "--dtype", "int64"), "sum")[5:8] == ["0-D", "wrong", "value"]


def test_strict_fails_a_gap_until_a_baseline_accepts_it(project):
    project.target(REFUSERS)
    (project.folder / "pyproject.toml").write_text(
        "[tool.opconform]\nstrict = true\nop = 'negative'\ndtype = 'int8'\nexamples = 0\n"
    )
    strict = project.run("target.py")
    assert strict.status == 1 and strict.stdout.startswith("PARTIAL ")
    results = [
        r for suite in JUnitXml.fromfile(str(strict.out / "junit.xml")) for t in suite for r in t.result
    ]
    assert Failure in map(type, results)
    command = [sys.executable, "-m", "pytest", "-q", "--opconform", "target.py"]
    assert "1 failed" in subprocess.run(command, cwd=project.folder, capture_output=True, text=True).stdout
    assert project.run("target.py", "--no-strict", "--baseline", "b.json", "--update-baseline").status == 0
    gated = project.run("target.py", "--baseline", "b.json", "--seed", 3, examples=50)
    assert gated.status == 0 and gated.stdout.startswith("PASS ") and gaps(gated, "negative")[0]["known"]


def test_assert_conforms_warns_of_a_gap_and_fails_under_strict():
    def vectors_only(x):
        if x.ndim != 1:
            raise NotImplementedError("1-D only")
        return np.negative(x)

    options = {"op": "negative", "framework": "numpy", "dtypes": ["int8"], "examples": 0}
    with pytest.warns(UserWarning, match=r"PARTIAL negative: .* refused when rank >= 2"):
        opconform.assert_conforms(vectors_only, **options)
    with pytest.raises(AssertionError, match="1-D only"):
        opconform.assert_conforms(vectors_only, **options, strict=True)


def test_diff_calls_a_new_gap_a_regression(refused, project):
    project.target("operators = {'negative': np.negative}")
    project.run("target.py", *DTYPES, out="whole")
    changes = project.cli("diff", "whole", refused.out)
    assert changes.status == 1 and "negative  values refused when" in changes.stdout


def test_a_named_dtype_that_no_op_judged_is_an_error(project):
    project.target(REFUSERS)
    result = project.run("target.py", "--op", "abs", *DTYPES)
    assert (
        result.status == 2 and "No op was judged in int8 (abs: NotImplementedError: no int8)" in result.stdout
    )


GRADIENTS = """
class Forward(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        return -x

def small(x):
    if x.numel() > 20:
        raise NotImplementedError("slow")
    return 2 * x

def twice(x):
    return x + x

operators = {
    "negative": Forward.apply,
    "shy": {"function": twice, "reference": small, "inputs": {"x": "(..., d)"}},
    "vain": {"function": twice, "reference": twice, "inputs": {"x": "(d,)"}},
}
"""


def test_a_missing_backward_and_a_reference_that_gives_up_are_gaps(project):
    project.target(GRADIENTS, torch=True)
    result = project.run("target.py", "--dtype", "float32")
    assert result.status == 0 and result.stdout.startswith("PARTIAL ")
    assert not gaps(result, "negative") and gaps(result, "negative", "gradients")[0]["outcome"] == "refused"
    [gap] = gaps(result, "shy")
    assert gap["outcome"] == "undecided" and gap["when"].startswith("size >= 2")
    assert result.op("vain")["status"] == "pass" and "WARN  vain is its own reference" in result.stdout
    assert_adds_up(result)


def test_forward_only_on_purpose_is_stated_and_no_gap(project):
    project.target(GRADIENTS + "gradients = False\n", torch=True)
    result = project.run("target.py", "--op", "negative", "--dtype", "float32", "--strict")
    gradients = result.op("negative")["gradients"]
    assert result.status == 0 and gradients["left_out"] == gradients["planned"] > 100
    assert "the target has no gradients" in result.stdout
