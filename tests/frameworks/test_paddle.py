"""Released Paddle versions, through the command line."""

import json
import os
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pytest

from opconform.cases.case import Case, Tensor
from opconform.cases.catalogue import CATALOGUE
from opconform.harness.adapters.framework import Unsupported, translate
from opconform.harness.adapters.paddle import for_version
from opconform.harness.errors import UsageError
from opconform.harness.judging.verdict import Why
from opconform.harness.settings import Settings
from opconform.harness.trials.target import Target

needs_paddle = pytest.mark.frameworks

_SECONDS = 900
_BACKWARD_WORKS = "all axes with keepdims give ones, and the backward works"
# By op and name, the check that each behaviour fails on 1.8.5.
_HISTORICAL = {
    ("sum", "all axes give 0-D"): "shape",
    ("mean", _BACKWARD_WORKS): "gradient",
    ("sum", _BACKWARD_WORKS): "gradient",
    ("argmax", "a 0-D input gives a 0-D int64 zero"): "raises",
}


@dataclass(frozen=True)
class Run:
    report: dict[str, Any]

    def behaviour(self, op: str, name: str) -> dict[str, Any]:
        [result] = [each for each in self.report["ops"] if each["op"] == op]
        [behaviour] = [each for each in result["behaviours"] if each["name"] == name]
        return dict(behaviour)


def _python(environment: str) -> Path:
    if "OPCONFORM_TEST_ENVS" not in os.environ:
        pytest.skip("OPCONFORM_TEST_ENVS does not name the folder of framework environments")
    return Path(os.environ["OPCONFORM_TEST_ENVS"], environment, "bin", "python")


def _opconform(python: Path, out: Path, *options: str) -> subprocess.CompletedProcess[str]:
    command = [sys.executable, "-m", "opconform", "run", "paddle", "--examples", "0", "--jobs", "1"]
    command += ["--python", str(python), "--out", str(out), *options]
    return subprocess.run(command, capture_output=True, text=True, timeout=_SECONDS)


def _run(folders: pytest.TempPathFactory, environment: str) -> Run:
    python, out = _python(environment), folders.mktemp(environment)
    done = _opconform(python, out, "--op=sum", "--op=mean", "--op=argmax", "--dtype=float32")
    assert done.returncode == 1, done.stdout + done.stderr
    return Run(json.loads((out / "report.json").read_text()))


@pytest.fixture(scope="module")
def paddle1(tmp_path_factory: pytest.TempPathFactory) -> Run:
    return _run(tmp_path_factory, "paddle1")


@pytest.fixture(scope="module")
def paddle3(tmp_path_factory: pytest.TempPathFactory) -> Run:
    return _run(tmp_path_factory, "paddle3")


@pytest.mark.slow
@needs_paddle
@pytest.mark.parametrize(("op", "name"), _HISTORICAL)
def test_historical_behaviour_fails_on_1_8(paddle1: Run, op: str, name: str) -> None:
    assert _HISTORICAL[op, name] in paddle1.behaviour(op, name)["failed_checks"]


@needs_paddle
@pytest.mark.parametrize(("op", "name"), _HISTORICAL)
@pytest.mark.slow
def test_historical_behaviour_passes_on_3(paddle3: Run, op: str, name: str) -> None:
    assert paddle3.behaviour(op, name)["status"] == "pass"


@needs_paddle
@pytest.mark.slow
def test_a_sound_op_passes_on_every_view(paddle3: Run) -> None:
    [result] = [each for each in paddle3.report["ops"] if each["op"] == "sum"]
    assert result["status"] == "pass"
    assert not result["unsupported"]


@needs_paddle
def test_a_view_that_paddle_cannot_slice_is_refused_and_no_error() -> None:
    settings = Settings(target="paddle", python=str(_python("paddle3")))
    x = Tensor.of(np.ones((2,) * 7), "float32", "sliced")
    with Target(settings) as target:
        seen = target.observe(Case(CATALOGUE["exp"], {"x": x}, {}))
    assert seen.excuse.why is Why.REFUSED
    assert "cannot be made as a view" in seen.excuse.text


@needs_paddle
@pytest.mark.parametrize("environment", ["paddle1", "paddle3"])
def test_a_build_for_the_cpu_refuses_cuda(environment: str, tmp_path: Path) -> None:
    done = _opconform(_python(environment), tmp_path, "--op=numel", "--device=cuda")
    assert done.returncode == 2
    assert "cuda" in done.stderr.lower()


@pytest.mark.parametrize(
    ("version", "op", "shape", "dtype", "options"),
    [
        ("1.8.5", "argmax", (1, 1), "float32", {}),
        ("1.8.5", "sum", (1,), "float16", {}),
        ("2.6.2", "var", (1,), "float32", {"correction": 2}),
        ("2.6.2", "quantile", (1,), "float32", {"q": 0.5, "interpolation": "lower"}),
        ("3.3.1", "amax", (1,) * 5, "float32", {}),
    ],
)
def test_an_undocumented_call_is_unsupported(
    version: str, op: str, shape: tuple[int, ...], dtype: str, options: dict[str, Any]
) -> None:
    case = Case(CATALOGUE[op], {"x": Tensor.of(np.ones(shape), dtype)}, CATALOGUE[op].defaults | options)
    with pytest.raises(Unsupported):
        translate(for_version(version).calls[op], CATALOGUE[op], case)


def test_a_release_without_an_adapter_is_refused() -> None:
    with pytest.raises(UsageError, match=r"no adapter for Paddle 2\.4\.2"):
        for_version("2.4.2")
