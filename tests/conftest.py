import json
import os
import subprocess
import sys
import textwrap
from dataclasses import dataclass
from pathlib import Path

import pytest
import warm

HEADER = 'import os, sys, time\nimport numpy as np\nframework = "numpy"\n'
TORCH_HEADER = 'import torch\nfrom opconform import ops\nframework = "torch"\n'


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="Fail a test that skips, unless it needs a GPU.")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    report = yield
    if report.skipped and item.config.getoption("no_skips") and not item.get_closest_marker("cuda"):
        report.outcome, report.longrepr = "failed", f"skipped: {report.longrepr[-1]}"
    return report


def _can_be_warm(environment):
    """Only a new interpreter reads PYTHONPATH."""
    return environment.get("PYTHONPATH") == os.environ.get("PYTHONPATH")


@dataclass
class Result:
    status: int
    stdout: str
    stderr: str
    out: Path
    environment: dict

    @property
    def report(self):
        return json.loads((self.out / "report.json").read_text())

    @property
    def findings(self):
        return self.report["findings"]

    def op(self, name):
        return next(each for each in self.report["ops"] if each["op"] == name)

    def repro(self, finding, python=None):
        """Naming an interpreter starts a new one."""
        script = str(self.out / finding["repro"])
        if python is None and "import torch" in finding["script"] and _can_be_warm(self.environment):
            return subprocess.CompletedProcess(script, *warm.run([], self.out, self.environment, script))
        return subprocess.run(
            [python or sys.executable, script],
            capture_output=True,
            text=True,
            timeout=200,
            cwd=self.out,
            env=self.environment,
        )


class Project:
    """A user's folder, and the real command line run in it."""

    def __init__(self, folder):
        self.folder = folder
        self.environment = {
            name: value for name, value in os.environ.items() if not name.startswith("GITHUB_")
        }

    def target(self, source, name="target.py", torch=False):
        (self.folder / name).write_text((TORCH_HEADER if torch else HEADER) + textwrap.dedent(source))
        return name

    def start(self, *arguments, **options):
        return subprocess.Popen(
            [sys.executable, "-m", "opconform", *map(str, arguments)],
            cwd=self.folder,
            env=self.environment,
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
            **options,
        )

    def cli(self, *arguments, out="opconform-report"):
        if _can_be_warm(self.environment):
            status, stdout, stderr = warm.run(list(map(str, arguments)), self.folder, self.environment)
        else:
            process = self.start(*arguments)
            stdout, stderr = process.communicate(timeout=500)
            status = process.returncode
        assert "opconform: internal error" not in stderr, stderr
        return Result(status, stdout, stderr, self.folder / out, dict(self.environment))

    def run(self, *arguments, out="opconform-report", examples=0, jobs=1):
        return self.cli("run", *arguments, "--out", out, "--examples", examples, "--jobs", jobs, out=out)


@pytest.fixture(scope="session", autouse=True)
def _state_outside_the_home(tmp_path_factory):
    """`opconform run` records the targets that it is given, and those of tests are not the user's."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_STATE_HOME", str(tmp_path_factory.mktemp("state")))
        yield


@pytest.fixture
def project(tmp_path):
    return Project(tmp_path)


@pytest.fixture(scope="module")
def shared_project(tmp_path_factory):
    return Project(tmp_path_factory.mktemp("project"))


@pytest.fixture(scope="session")
def root():
    return Path(__file__).parent.parent
