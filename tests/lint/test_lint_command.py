import os
import subprocess
import sys
from pathlib import Path

import pytest

from opconform.harness.lint.command import lint_paths
from opconform.harness.lint.files import MAX_BYTES

BROKEN = "loss.numpy()[0]\n"


@pytest.fixture(autouse=True)
def in_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def write(name, content=BROKEN):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return path


def test_a_finding_has_its_place_in_characters(capsys):
    path = write("a.py", "\nprint('损失', loss.numpy()[0])")
    before = path.read_bytes()
    assert lint_paths([path], fix=False) == 1
    assert capsys.readouterr().out.startswith("a.py:2:13: ZD001 `loss.numpy()` is 0-D")
    assert path.read_bytes() == before


@pytest.mark.parametrize("content", ["", "batch.numpy()[0]", "'\\d loss.numpy()[0]'  # loss.numpy()[0]"])
def test_clean_files(content, capsys):
    assert lint_paths([write("a.py", content)], fix=False) == 0
    assert capsys.readouterr() == ("", "1 file checked, 0 findings\n")


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("x = 1\nprint 'old'", "bad.py:2:1: error: cannot parse"),
        (b"x = 1\0", "cannot parse"),
        (b"x = '\xff'", "cannot decode"),
        (b"# coding: hex\n", "cannot decode"),
        (BROKEN.encode("utf-16"), "cannot decode"),
        ("#" * (MAX_BYTES + 1), "too large"),
        ("x" + " + x" * 300, "nested too deeply"),
        ("x" + ".y" * 50_000, "nested too deeply"),
        ("-" * 50_000 + "x", "nested too deeply"),
        ("(" * 1000 + ")" * 1000, "cannot parse"),
    ],
    ids=lambda value: ascii(value[:12]),
)
def test_a_bad_file_is_named_and_the_rest_go_on(content, message, capsys):
    assert lint_paths([write("bad.py", content), write("good.py")], fix=False) == 2
    out, err = capsys.readouterr()
    assert err.startswith("bad.py") and message in err
    assert out.startswith("good.py:1:1: ZD001")


def test_the_work_on_one_file_is_bounded(monkeypatch, capsys):
    monkeypatch.setattr("opconform.harness.lint.scopes.MAX_STEPS", 100)
    assert lint_paths([write("a.py", BROKEN * 100)], fix=False) == 2
    assert "the limit is 100 steps" in capsys.readouterr().err


def test_deep_code_within_the_limit_is_checked():
    loops = "".join(f"{' ' * n}t = 0\n{' ' * n}for i in x:\n{' ' * n} t = [t]\n" for n in range(30))
    chain = "if x: pass\n" + "elif x: pass\n" * 190
    calls = "x" + ".f()" * 95
    assert lint_paths([write("a.py", f"{loops}{chain}{calls}\n{BROKEN}")], fix=False) == 1


def test_paths_that_give_nothing_to_check(capsys):
    os.mkfifo("pipe.py")
    reasons = {
        Path("missing.py"): "No such file",
        write("empty/notes.txt").parent: "no Python files",
        write("book.ipynb", "{}"): "not a Python file",
        Path("pipe.py"): "not a regular file",
    }
    for path, reason in reasons.items():
        assert lint_paths([path], fix=False) == 2
        assert reason in capsys.readouterr().err


def test_folders_are_walked_once_without_environments(capsys):
    for name in [
        "b.py",
        "sub/a.py",
        ".git/c.py",
        "env/d.py",
        "env/pyvenv.cfg",
        "conda/e.py",
        "conda/conda-meta/x",
    ]:
        write(name)
    Path("sub/loop").symlink_to("..")
    assert lint_paths([Path("."), Path("b.py")], fix=False) == 1
    assert [line.split(":")[0] for line in capsys.readouterr().out.splitlines()] == ["b.py", "sub/a.py"]
    assert lint_paths([Path(".git")], fix=False) == 1


def test_output_is_plain_text(capsys):
    write("\x1b[2J\n[bold]\udcff.py", "out['\x1b[31m\u202e_loss'].numpy()[0]")
    assert lint_paths([Path(".")], fix=False) == 1
    (line,) = capsys.readouterr().out.splitlines()
    assert line.isprintable() and line.startswith(r"\x1b[2J\n[bold]\udcff.py:1:1:")


def test_no_array_library_is_imported():
    probe = "import sys, opconform.harness.lint.command; print({'torch', 'numpy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", probe], text=True).strip() == "set()"
