import json

import pytest
from junitparser import JUnitXml

TARGET = """
def on(switch):
    return switch in os.environ.get("SWITCHES", "").split()

def total(x, axis=None, keepdims=False):
    if (on("drop") and x.dtype == "int8") or (on("one-axis") and isinstance(axis, tuple)):
        raise NotImplementedError
    result = np.sum(x, axis, keepdims=keepdims, dtype=x.dtype if on("wrap") else None)
    if on("markup") and x.ndim == 5:
        raise RuntimeError("<script>|`x`\\x1b[31m\\n::error::owned")
    return result + (x.ndim == 0 and not on("fix") or x.ndim == 4 and on("new"))

def biggest(x, axis=None):
    return np.atleast_1d(np.max(x, axis))

operators = {"sum": total, "max": biggest}
"""
GATE = ("target.py", "--dtype", "int64", "--dtype", "int8", "--baseline", "baseline.json")


@pytest.fixture(scope="module")
def recorded(shared_project):
    shared_project.target(TARGET)
    assert shared_project.run(*GATE, "--update-baseline").status == 0
    return (shared_project.folder / "baseline.json").read_text()


@pytest.fixture
def gated(project, recorded):
    project.target(TARGET)
    (project.folder / "baseline.json").write_text(recorded.replace('"reason": ""', '"reason": "ticket 7"'))

    def run(switches, *arguments, **options):
        project.environment["SWITCHES"] = switches
        return project.run(*GATE, *arguments, **options)

    return run


def entries(project):
    return json.loads((project.folder / "baseline.json").read_text())["findings"]


def test_known_findings_pass_on_another_seed(gated):
    result = gated("", "--seed", 5, examples=200)
    assert result.status == 0
    assert [(f["op"], f["known"], f["reason"]) for f in result.findings] == [
        ("sum", True, "ticket 7"),
        ("max", True, "ticket 7"),
    ]


def test_a_new_fault_in_the_same_op_and_check_fails(gated):
    result = gated("new")
    new = [(each["op"], each["check"], each["when"]) for each in result.findings if not each["known"]]
    assert (result.status, new) == (1, [("sum", "value", "rank = 4")])


def test_a_fix_is_reported_and_an_update_of_one_op_keeps_the_rest(gated, project):
    result = gated("fix new", "--op", "sum", "--update-baseline")
    assert result.status == 0 and [each["when"] for each in result.report["gate"]["fixed"]] == [
        "the input is 0-D"
    ]
    assert [(each["op"], each["reason"]) for each in entries(project)] == [("max", "ticket 7"), ("sum", "")]


@pytest.mark.parametrize(
    ("switches", "sentence"),
    [
        ("drop", "sum is no longer judged in int8"),
        ("one-axis", "no longer judged with axis=tuple"),
        ("wrap", "result dtype for int8: it was 'int64'"),
    ],
)
def test_lost_coverage_and_changed_conventions_fail(gated, switches, sentence):
    result = gated(switches, "--op", "sum")
    assert result.status == 1 and any(sentence in each for each in result.report["gate"]["lost"])


def test_an_op_or_option_that_is_gone_fails(gated, project):
    project.target("operators = {'max': lambda x: np.atleast_1d(np.max(x))}")
    result = gated("")
    assert result.status == 1 and result.report["gate"]["fixed"] == []
    assert {"sum was judged and is now absent.", "max is no longer judged with axis."} <= set(
        result.report["gate"]["lost"]
    )


@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda text: text[: len(text) // 2], "baseline.json"),
        (lambda text: text.replace('"format": 2', '"format": 99'), "has format 99"),
        (lambda text: text.replace('"reason"', '"raeson"'), "raeson"),
        (lambda text: text.replace('"values": "', '"values": "9*999999999999 '), "$.findings[0].case"),
        (lambda text: text.replace('"device": "cpu"', '"device": "cuda"'), "made for device 'cuda'"),
        (lambda text: text.replace("target.py", "paddle"), "made for target 'paddle'"),
        (lambda text: text.replace('"eager"', '"jit"'), "made for mode 'jit'"),
    ],
)
def test_a_baseline_that_does_not_fit_is_refused_and_left_alone(gated, project, recorded, damage, message):
    path = project.folder / "baseline.json"
    path.write_text(damage(recorded))
    result = gated("", "--update-baseline")
    assert result.status == 2 and message in result.stderr
    assert path.read_text() == damage(recorded) and not result.out.exists()


def test_a_shard_never_updates(gated):
    result = gated("", "--shard", "1/2", "--update-baseline")
    assert result.status == 2 and "shard never updates" in result.stderr


@pytest.mark.slow
def test_diff_names_the_regression(gated, project):
    gated("", "--op", "sum", out="old")
    gated("new fix", "--op", "sum", out="new")
    same, changed = (project.cli("diff", "old/report.json", f"{name}/report.json") for name in ("old", "new"))
    assert (same.status, changed.status) == (0, 1)
    assert "rank = 4" in changed.stdout and "the input is 0-D" in changed.stdout


def test_a_hostile_message_stays_text_on_github(gated, project):
    project.environment |= {
        "GITHUB_ACTIONS": "true",
        "GITHUB_STEP_SUMMARY": str(project.folder / "summary.md"),
    }
    result = gated("markup", "--op", "sum")
    commands = [
        line for line in (result.stdout + result.stderr).splitlines() if line.lstrip().startswith("::")
    ]
    assert len(commands) == 1 and commands[0].startswith("::error ") and "\x1b" not in result.stdout
    assert "<script>|" not in (result.out / "report.html").read_text()
    assert "owned" in (project.folder / "summary.md").read_text()
    assert JUnitXml.fromfile(str(result.out / "junit.xml")).failures == 1
    [finding] = [each for each in result.findings if not each["known"]]
    assert "RuntimeError" in result.repro(finding).stderr
