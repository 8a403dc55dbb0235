"""The example script, before and after `--fix`, on a Paddle with [1] results and on one with 0-D results."""

import os
import shutil
import subprocess
from pathlib import Path

import pytest

from opconform.harness.lint.command import lint_paths

EXAMPLE = Path(__file__).parents[2] / "examples" / "old_training_script.py"


@pytest.fixture
def fixed(tmp_path):
    copy = Path(shutil.copy(EXAMPLE, tmp_path))
    assert lint_paths([copy], fix=True) == 0
    return copy


def run(environment, script):
    root = os.environ.get("OPCONFORM_TEST_ENVS")
    if not root:
        pytest.skip("set OPCONFORM_TEST_ENVS to a folder with the environments paddle1 and paddle3")
    python = Path(root, environment, "bin", "python")
    return subprocess.run([python, script], capture_output=True, text=True, timeout=120)


def test_three_lines_change(fixed):
    lines = zip(EXAMPLE.read_text().splitlines(), fixed.read_text().splitlines(), strict=True)
    assert [new.strip() for old, new in lines if old != new] == [
        'print(f"step {step}: loss {loss.numpy().item():.4f}")',
        "final_loss = loss.numpy().item()",
        'print("values in the loss:", reduce(lambda a, b: a * b, loss.shape, 1))',
    ]


@pytest.mark.frameworks
def test_the_original_breaks_on_zero_d():
    assert "IndexError" in run("paddle3", EXAMPLE).stderr


@pytest.mark.frameworks
def test_the_fixed_script_prints_what_the_original_did_under_both_shapes(fixed):
    original = run("paddle1", EXAMPLE)
    assert "converged: True" in original.stdout, original.stderr
    for environment in ("paddle1", "paddle3"):
        result = run(environment, fixed)
        assert (result.returncode, result.stdout) == (0, original.stdout), result.stderr
