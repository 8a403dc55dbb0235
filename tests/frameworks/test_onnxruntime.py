"""ONNX Runtime, through the command line."""

import os
import re
from pathlib import Path

import pytest

ENVIRONMENTS = os.environ.get("OPCONFORM_TEST_ENVS", "")
PYTHON = str(Path(ENVIRONMENTS, "others", "bin", "python"))

pytestmark = [
    pytest.mark.frameworks,
    pytest.mark.skipif(not ENVIRONMENTS, reason="OPCONFORM_TEST_ENVS is not set"),
]


def run(project, arguments):
    project.environment["ORT_DISABLE_TELEMETRY"] = "1"  # for the repros
    return project.run("onnxruntime", "--python", PYTHON, *arguments.split())


def refusals(result, op):
    return " ".join(each["text"] for each in result.op(op)["values"]["reasons"])


def shown_by_its_repro(result, finding):
    """What it expected and observed, as text."""
    assert "CUDA" not in finding["script"]  # the short form
    ended = result.repro(finding, PYTHON)
    return re.search(r"AssertionError: expected: (\S+), observed: (\S+)", ended.stderr).groups()


def wrong_value(result):
    [finding] = [each for each in result.findings if each["check"] == "value"]
    return finding


@pytest.mark.slow
def test_a_short_repro_shows_the_logsumexp_of_a_masked_negative_row(project):
    result = run(project, "--op logsumexp --dtype float32")
    expected, observed = map(float, shown_by_its_repro(result, wrong_value(result)))
    assert -1e9 < expected < -80 and observed < expected - 1e-3


def test_a_short_repro_shows_the_low_bits_that_an_int64_sum_loses(project):
    result = run(project, "--op sum --dtype int64 --max-cases 100")
    expected, observed = map(int, shown_by_its_repro(result, wrong_value(result)))
    assert abs(expected) > 2**53 and 0 < abs(observed - expected) < abs(expected) / 2**48


def test_what_the_spec_or_the_runtime_lacks_is_no_finding(project):
    result = run(project, "--op atan --op expm1 --op negative --dtype float64 --dtype uint8 --max-cases 20")
    assert not result.findings
    assert "Could not find an implementation for Atan" in refusals(result, "atan")
    assert "Type 'tensor(uint8)' of input parameter" in refusals(result, "negative")
    assert "Opset 29" in refusals(result, "expm1")


def test_clip_is_held_to_its_spec(project):
    result = run(project, "--op clip --dtype float16")
    assert not result.findings
    assert "the spec asks for 0-D bounds" in refusals(result, "clip")
    assert "clipped to a finite number" in [each.get("choice") for each in result.report["notes"]]


def test_bfloat16_crosses_in_both_directions(project):
    result = run(project, "--op positive --op isnan --dtype bfloat16 --max-cases 60")
    assert not result.findings
    assert all(result.op(op)["counts"]["bfloat16"]["value"]["judged"] > 30 for op in ("positive", "isnan"))


def test_cuda_never_falls_back_to_the_cpu(project):
    result = run(project, "--op abs --device cuda")
    assert result.status == 2
    assert "this build has no CUDAExecutionProvider" in result.stderr


def test_telemetry_is_off_before_a_target_is_imported(project):
    project.environment.pop("ORT_DISABLE_TELEMETRY", None)
    target = project.target("import os; raise OSError('it is ' + os.environ['ORT_DISABLE_TELEMETRY'])")
    assert "OSError: it is 1" in project.run(target).stderr
