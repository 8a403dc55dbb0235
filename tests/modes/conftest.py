import os
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from opconform.cases.catalogue import CATALOGUE
from opconform.harness.explain import findings
from opconform.harness.explain.causes import Cause, Region
from opconform.harness.run.unit import OpChecker
from opconform.harness.settings import Settings
from opconform.harness.trials.case_runner import CaseRunner


class Loaded:
    """A target in one mode, for single cases: a whole run would compile dozens."""

    def __init__(self, folder, settings):
        self.folder, self.python = folder, settings.interpreter()
        self.checker = OpChecker(settings)
        self.target = self.checker.target

    def trial(self, name, shape, invalid="", **choices):
        op = CATALOGUE[name]
        return CaseRunner(self.target, op, {}).run(op.recipe(shape, choices, invalid=invalid))

    def verdict(self, name, shape, **choices):
        return self.trial(name, shape, **choices).verdict

    def finding(self, trial, aspect):
        failure = trial.verdict.failure(aspect)
        assert failure is not None, trial.verdict
        cause = Cause(failure.aspect, trial, None, [Region([trial], [])])
        return findings.from_cause(self.target, cause, self.checker.examiner.of_cause(cause), [trial], [])

    def repro(self, finding):
        """Its exit status, and its last line."""
        (self.folder / "repro.py").write_text(finding.script)
        ended = subprocess.run(
            [self.python, self.folder / "repro.py"], capture_output=True, text=True, timeout=300
        )
        assert (
            "Traceback" not in ended.stderr or finding.observed in ended.stderr or "observed:" in ended.stderr
        ), ended.stderr
        return ended.returncode, (ended.stdout + ended.stderr).strip().rpartition("\n")[2]


@pytest.fixture
def load(tmp_path):
    loaded = []

    def start(target, environment=None, **settings):
        """`target` is a name, or the text of a target file."""
        python = sys.executable
        if environment is not None:
            if not os.environ.get("OPCONFORM_TEST_ENVS"):
                pytest.skip("OPCONFORM_TEST_ENVS is not set")
            python = str(Path(os.environ["OPCONFORM_TEST_ENVS"], environment))
        if "\n" in target:
            (tmp_path / "target.py").write_text(textwrap.dedent(target))
            target = str(tmp_path / "target.py")
        loaded.append(Loaded(tmp_path, Settings(target, python=python, **{"timeout": 120} | settings)))
        loaded[-1].checker.prepare()
        return loaded[-1]

    yield start
    for each in loaded:
        each.checker.close()
