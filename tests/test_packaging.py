import os
import shutil
import subprocess
import sys
import sysconfig
import zipfile

import pytest

FOLDERS = ("ops", "reference", "cases", "reports", "harness")


def run(*command, **options):
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=500, **options)


@pytest.fixture(scope="module")
def clone(root, tmp_path_factory):
    """The working tree as a repository of its own, symlinks and all."""
    folder = tmp_path_factory.mktemp("clone")
    for name in (*FOLDERS, "src"):
        shutil.copytree(root / name, folder / name, True, shutil.ignore_patterns("__pycache__", "*.egg-info"))
    for name in ("pyproject.toml", "README.md"):
        shutil.copy(root / name, folder)
    for arguments in (
        ["init"],
        ["add", "."],
        ["-c", "user.name=test", "-c", "user.email=", "commit", "-m", "all"],
    ):
        run("git", *arguments, cwd=folder, check=True)
    return folder


@pytest.fixture(scope="module")
def wheel(clone, tmp_path_factory):
    out = tmp_path_factory.mktemp("dist")
    run(sys.executable, "-m", "pip", "wheel", "--no-deps", "-w", out, clone, check=True)
    return next(out.glob("*.whl"))


def test_the_wheel_holds_every_file_of_the_tree(clone, wheel):
    tracked = run("git", "ls-files", *FOLDERS, cwd=clone).stdout.split()
    assert len(tracked) > 50
    assert {f"opconform/{name}" for name in (*tracked, "py.typed")} <= set(zipfile.ZipFile(wheel).namelist())


@pytest.mark.parametrize("source", ["wheel", pytest.param("git", marks=pytest.mark.slow)])
def test_an_install_runs_beside_an_ops_py_of_the_users(source, clone, wheel, tmp_path):
    environment = tmp_path / "venv"
    run(sys.executable, "-m", "venv", "--without-pip", environment, check=True)
    # The dependencies are borrowed; a path in a .pth file does not bring this checkout's editable install.
    next(environment.glob("lib/*/site-packages")).joinpath("borrowed.pth").write_text(
        sysconfig.get_path("purelib")
    )
    package = wheel if source == "wheel" else f"git+{clone.as_uri()}"
    run(
        environment / "bin/python",
        "-m",
        "pip",
        "install",
        "--no-deps",
        "--ignore-installed",
        package,
        check=True,
    )
    (tmp_path / "ops.py").write_text("raise SystemExit('the wrong ops')")
    options = {
        "cwd": tmp_path,
        "env": {name: value for name, value in os.environ.items() if "GITHUB" not in name},
    }
    location = run(environment / "bin/python", "-c", "import opconform; print(opconform.__file__)", **options)
    result = run(environment / "bin/opconform", "run", "--op", "numel", "--examples", "5", **options)
    assert str(environment) in location.stdout
    assert result.returncode == 0, result.stderr
    assert "numel" in (tmp_path / "opconform-report/report.html").read_text()


def test_the_import_rules_catch_a_breach(root, tmp_path):
    (tmp_path / "reference").mkdir()
    (tmp_path / "reference/cheat.py").write_text("import numpy\nfrom opconform import ops\n")
    result = run(sys.executable, root / "scripts/check_imports.py", tmp_path)
    assert (result.returncode, result.stderr) == (
        1,
        "reference/cheat.py:2: reference/ may not import opconform.ops\n",
    )


def test_the_layers_of_the_harness_import_one_way(root, tmp_path):
    (tmp_path / "harness/judging").mkdir(parents=True)
    (tmp_path / "harness/judging/up.py").write_text("from opconform.harness import errors, trials\n")
    result = run(sys.executable, root / "scripts/check_imports.py", tmp_path)
    assert (
        result.stderr == "harness/judging/up.py:1: judging is below opconform.harness.trials, or beside it\n"
    )


def test_the_list_of_ops_in_the_docs_is_the_catalogues(root):
    printed = subprocess.check_output([sys.executable, root / "scripts/list_ops.py"], text=True)
    assert (root / "docs/catalogue.md").read_text() == printed
