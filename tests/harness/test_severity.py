"""What comes with a finding: a severity, a group, second opinions, the true trigger and a short repro."""

import subprocess
import sys

import numpy as np
import pytest
from junitparser import Failure, JUnitXml

import opconform
from opconform.cases.catalogue import CATALOGUE
from opconform.cases.catalogue.kin import KIN

FAULTS = """
def extreme(function):
    def call(x, axis=None):
        if x.size == 0:
            return np.empty(5000, x.dtype)[-1, ...]
        return function(x, axis)
    return call

def total(x, axis=None):
    axes = sorted(each % x.ndim for each in axis) if isinstance(axis, tuple) and x.ndim else []
    result = np.sum(x, axis)
    return result * 2 if axes and axes[-1] - axes[0] >= len(axes) else result

def refusing_empty(function):
    def call(x):
        if not x.size:
            raise ValueError(f"{function.__name__} has nothing to do")
        return function(x)
    return call

def cumsum(x, axis=-1):
    return np.cumsum(x, axis % x.ndim if x.ndim else axis).reshape(x.shape)

def square(x):
    is_strided = x.ndim and x.shape[-1] > 1 and x.strides[-1] != x.itemsize and x.size
    return np.square(x) + bool(is_strided)

def reciprocal(x):
    all_ones = np.array(-1).view("float64")  # what a vector logarithm gives for a negative number
    return np.where(np.isinf(x), all_ones, np.reciprocal(x))

def exp(x):
    if not np.isinf(x).any():
        return np.exp(x)
    return np.empty(x.size + 5000, x.dtype)[5000:].reshape(x.shape)

def by_lot(x):
    return np.negative(x) + (x.size > 0 and int.from_bytes(np.ravel(x)[:1].tobytes()) % 13 == 5)

operators = {
    "amin": extreme(np.amin),
    "amax": extreme(np.amax),
    "sum": total,
    "cumsum": cumsum,
    "cos": refusing_empty(np.cos),
    "floor": refusing_empty(np.floor),
    "sqrt": lambda x: np.sqrt(x) * (1 + 1e-9),
    "tanh": lambda x: np.where(np.abs(x) > 1e6, np.nan, np.tanh(x)),
    "abs": lambda x: np.abs(x).astype("float32"),
    "square": square,
    "negative": by_lot,
    "reciprocal": reciprocal,
    "exp": exp,
    "hypot": lambda x1, x2: np.hypot(x1, x2) + (np.asarray(x2) == 0),
}
"""
F64 = ("--dtype", "float64")


@pytest.fixture(scope="module")
def planted(shared_project):
    return shared_project.run(shared_project.target(FAULTS, "my_kernels.py"), *F64)


def only(result, op, check=None):
    [finding] = [each for each in result.findings if each["op"] == op and check in (None, each["check"])]
    return finding


@pytest.mark.parametrize(
    ("op", "check", "severity", "grounds"),
    [
        ("sum", "value", "high", "ordinary inputs"),
        ("amax", "accepts", "high", "memory"),
        ("exp", "value", "high", "memory"),
        ("reciprocal", "value", "medium", "non-finite"),
        ("tanh", "value", "medium", "extreme inputs"),
        ("cos", "raises", "medium", "empty"),
        ("abs", "dtype", "medium", "dtype"),
        ("sqrt", "value", "low", "lost digits"),
        ("cumsum", "accepts", "low", "harmlessly"),
    ],
)
def test_each_kind_of_fault_has_its_severity(planted, op, check, severity, grounds):
    finding = only(planted, op, check)
    assert finding["severity"] == severity and grounds in finding["grounds"]


def test_every_output_is_worst_first_and_gives_the_size(planted):
    severities = [each["severity"] for each in planted.findings]
    assert severities == sorted(severities, key=["high", "medium", "low"].index)
    assert only(planted, "sum")["summary"] == "the value is wrong: 2 for 1"
    assert f"({severities.count('high')} high, " in planted.stdout.splitlines()[0]
    assert planted.stdout.index("FAIL  sum  value  high") < planted.stdout.index("FAIL  sqrt  value  low")
    markdown = (planted.out / "report.md").read_text()
    assert (
        markdown.index("`sum` value (high)") < markdown.index("`sqrt` value (low)")
        and "```python" in markdown
    )


def test_one_cause_is_one_group_across_ops(planted):
    def group(op, check=None):
        return only(planted, op, check)["group"]

    assert group("amin", "accepts") == group("amax", "accepts") != group("cumsum")
    assert group("cos") == group("floor")
    assert len({group(op) for op in ("sum", "tanh", "sqrt", "square", "hypot", "cos")}) == 6
    assert set(KIN) <= set(CATALOGUE)


def test_torch_and_numpy_give_their_opinions(planted):
    opinions = only(planted, "sum")["opinions"]
    assert [(each["library"].split()[0], each["answer"], each["agrees_with"]) for each in opinions] == [
        ("torch", "1", "reference"),
        ("numpy", "1", "reference"),
    ]
    assert all("raises" in each["answer"] for each in only(planted, "amax", "accepts")["opinions"])


@pytest.mark.parametrize(
    ("op", "when"),
    [("sum", "axes apart"), ("hypot", "a zero in x2"), ("square", "the last axis of the input is strided")],
)
def test_the_condition_is_the_true_trigger(planted, op, when):
    finding = only(planted, op)
    failed, judged = finding["tested"]
    assert finding["when"].startswith(when) and failed >= 0.8 * judged > 8
    assert "rank <=" not in finding["when"]


def test_it_says_so_when_no_condition_holds_up(planted):
    assert all("condition holds up" in each["when"] for each in planted.findings if each["op"] == "negative")
    assert any(each["op"] == "negative" for each in planted.findings)


def test_a_repro_is_short_has_no_absolute_path_and_runs_from_anywhere(planted, shared_project):
    for finding in planted.findings:
        code = [line for line in finding["script"].splitlines() if line and not line.startswith("#")]
        assert len(code) <= 10 + (finding["check"] == "accepts") * 2, finding["script"]
        assert str(shared_project.folder) not in finding["script"] and "def " not in finding["script"]
    finding = only(planted, "sum")
    pasted = subprocess.run(
        [sys.executable], input=finding["script"], cwd=shared_project.folder, capture_output=True, text=True
    )
    elsewhere = subprocess.run(
        [sys.executable, planted.out / finding["repro"]], cwd="/", capture_output=True, text=True
    )
    assert all(each.stderr.endswith("expected: 1.0, observed: 2.0\n") for each in (pasted, elsewhere))


def test_a_small_target_is_not_measured_against_the_catalogue(planted):
    assert "[14/14]" in planted.stderr
    for text in (
        planted.stdout,
        *((planted.out / name).read_text() for name in ("report.md", "report.html")),
    ):
        assert "logcumsumexp" not in text and "absent" not in text


def test_fail_on_lets_milder_findings_pass_but_shows_them(shared_project, planted):
    arguments = ("my_kernels.py", *F64, "--op", "sqrt", "--op", "cos")
    shared_project.environment["GITHUB_ACTIONS"] = "true"
    high = shared_project.run(*arguments, "--fail-on", "high", out="high")
    assert (
        high.status == 0
        and high.stdout.startswith("PASS")
        and "2 less severe (1 medium, 1 low)" in high.stdout
    )
    assert (
        "MINOR cos  raises  medium" in high.stdout
        and "::warning" in high.stdout
        and "::error" not in high.stdout
    )
    cases = [case for suite in JUnitXml.fromfile(str(high.out / "junit.xml")) for case in suite]
    assert not any(isinstance(each, Failure) for case in cases for each in case.result)

    (shared_project.folder / "pyproject.toml").write_text("[tool.opconform]\nfail-on = 'medium'\n")
    medium = shared_project.run(*arguments, out="medium")
    assert medium.status == 1 and "FAIL  cos" in medium.stdout and "MINOR sqrt" in medium.stdout
    assert "did you mean 'high'" in shared_project.run(*arguments, "--fail-on", "hihg", out="typo").stderr


def test_assert_conforms_warns_of_a_milder_finding():
    with pytest.warns(UserWarning, match="MINOR sqrt  value  low"):
        opconform.assert_conforms(
            lambda x: np.sqrt(x) * (1 + 1e-9),
            "sqrt",
            framework="numpy",
            dtypes=["float64"],
            examples=0,
            fail_on="medium",
        )


@pytest.mark.slow
def test_an_answer_that_torch_shares_is_low_unless_other_cases_are_worse(project):
    source = """
        import os
        def loss(input, target, reduction="mean"):
            result = torch.nn.functional.soft_margin_loss(input, target, reduction=reduction)
            is_spoiled = os.environ.get("WORSE") and input.numel() and input.abs().max() > 20
            return result * torch.inf if is_spoiled else result
        operators = {"soft_margin_loss": loss}
        gradients = False
    """
    project.target(source, torch=True)
    [shared] = (
        each for each in project.run("target.py", "--dtype", "float32").findings if each["symptom"] == "inf"
    )
    assert (shared["severity"], shared["opinions"][0]["agrees_with"]) == ("low", "target")
    project.environment["WORSE"] = "1"
    assert project.run("target.py", "--dtype", "float32", "--fail-on", "medium").status == 1


def test_the_mean_of_an_empty_batch_is_a_convention_of_its_own(project):
    source = """
        def loss(input, target):
            if (target != -100).any():
                return ops.nll_loss(input, target)
            return ops.nll_loss(input, target).fill_(0 if target.numel() else torch.nan)
        operators = {"nll_loss": loss}
        gradients = False
    """
    result = project.run(project.target(source, torch=True), "--dtype", "float32")
    choices = {note["topic"]: note["choice"] for note in result.report["notes"]}
    assert not [each for each in result.findings if each["check"] == "value"]
    assert (choices["mean over an empty batch"], choices["mean with no label counted"]) == ("nan", "0")
