import subprocess
import sys

import numpy as np
import pytest

import opconform


def test_assert_conforms_takes_a_closure():
    def make(lift):
        return lambda x, axis=None, keepdims=False: lift(np.sum(x, axis, keepdims=keepdims))

    options = {"op": "sum", "framework": "numpy", "dtypes": ["int32"], "examples": 10}
    opconform.assert_conforms(make(np.asarray), **options)
    with pytest.raises(
        AssertionError, match=r"(?s)shape \[1\], not \[\].*when .*all axes reduced.*smallest: sum\("
    ):
        opconform.assert_conforms(make(np.atleast_1d), **options)


def refuse(x):
    raise NotImplementedError("not yet")


def test_assert_conforms_fails_if_nothing_was_judged():
    with pytest.raises(AssertionError, match=r"never judged.*not yet"):
        opconform.assert_conforms(refuse, op="numel", framework="numpy")
    with pytest.raises(ValueError, match="did you mean 'numel'"):
        opconform.assert_conforms(refuse, op="numle")


def run_pytest(project, *arguments):
    command = [sys.executable, "-m", "pytest", "-q", *arguments]
    return subprocess.run(command, cwd=project.folder, capture_output=True, text=True, timeout=300).stdout


@pytest.mark.slow
def test_the_plugin_makes_an_item_of_each_op(project):
    project.target("operators = {'shape': np.shape, 'numel': lambda x: max(x.size, 1)}")
    (project.folder / "pyproject.toml").write_text("[tool.opconform]\ndtype = 'int8'\nexamples = 0\n")
    spread = run_pytest(project, "--opconform", "target.py", "-n", "2")
    assert "1 failed, 1 passed" in spread and "smallest: numel(int8[0]" in spread
    assert "1 passed, 1 deselected" in run_pytest(project, "--opconform", "target.py", "-k", "shape")
    project.run("target.py", "--baseline", "known.json", "--update-baseline")
    assert "2 passed" in run_pytest(project, "--opconform", "target.py", "--opconform-baseline", "known.json")


def test_the_plugin_loads_nothing_heavy_unless_asked(project):
    (project.folder / "test_light.py").write_text(
        "import sys\n"
        "def test():\n"
        "    assert 'opconform.harness.pytest_plugin' in sys.modules\n"
        "    assert not {'torch', 'numpy', 'msgspec'} & set(sys.modules)\n"
    )
    assert "1 passed" in run_pytest(project)
