import codecs
import os
import stat
from types import SimpleNamespace

import numpy as np
import pytest

from opconform.harness.lint import files
from opconform.harness.lint.command import lint_paths
from opconform.harness.lint.source import Refused

KNOWN = "import paddle, operator\nt = paddle.mean(x)\n"
OLD = KNOWN + "print(t.numpy()[0])\n"
NEW = KNOWN + "print(t.numpy().item())\n"


@pytest.fixture
def script(tmp_path):
    path = tmp_path / "train.py"
    path.write_text(OLD)
    return path


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("t.numpy()[0]", "t.numpy().item()"),
        ("( t.numpy() ) [ -1 ]", "( t.numpy() ) .item()"),
        ("t.numpy()[0].astype(int)", "t.numpy().flat[0].astype(int)"),
        ("v = t.numpy()[0]; v.round()", "v = t.numpy().flat[0]; v.round()"),
        ("loss.numpy()[0]", "loss.numpy().flat[0]"),
        ("f'é{t.numpy()[0]:.2f} {t.numpy()[0]}'", "f'é{t.numpy().item():.2f} {t.numpy().item()}'"),
        (
            'f"""a\n é {t.numpy()[0]}\n{t.numpy()[0]}"""',
            'f"""a\n é {t.numpy().item()}\n{t.numpy().item()}"""',
        ),
        ("('a'\n f'{t.numpy()[0]}')", "('a'\n f'{t.numpy().item()}')"),
        ("reduce(lambda a, b: b * a, x.shape)", "reduce(lambda a, b: b * a, x.shape, 1)"),
        ("reduce(operator.add, (x.shape))", "reduce(operator.add, (x.shape), 0)"),
        ("reduce(operator.mul, (x.shape),)", "reduce(operator.mul, (x.shape), 1,)"),
        ("reduce(\n operator.mul,\n x.shape,  # all\n)", "reduce(\n operator.mul,\n x.shape, 1,  # all\n)"),
    ],
)
def test_rewrites_once(script, before, after):
    script.write_bytes((KNOWN + before).encode())
    for _ in range(2):
        assert lint_paths([script], fix=True) == 0
        assert script.read_bytes() == (KNOWN + after).encode()


@pytest.mark.parametrize(
    "line",
    [
        "t[0]",
        "len(t)",
        "paddle.concat([t, t])",
        "t.numpy()[0] = 1",
        "t.numpy()[  # the only one\n 0]",
        "f'{t.numpy()[0]=}'",
        "reduce(max, x.shape)",
        "reduce(lambda a, b: a * a, x.shape)",
    ],
)
def test_the_rest_is_only_reported(script, line):
    script.write_text(KNOWN + line)
    assert lint_paths([script], fix=True) == 1
    assert script.read_text() == KNOWN + line


@pytest.mark.parametrize("shape", [(), (1,), (4,)])
def test_a_fix_from_the_name_alone_survives_a_wrong_guess(script, shape):
    script.write_text("first = loss.numpy()[0]")
    lint_paths([script], fix=True)
    names = {"loss": SimpleNamespace(numpy=lambda: np.full(shape, 2.5))}
    exec(script.read_text(), names)
    assert names["first"] == 2.5


@pytest.mark.parametrize(
    "save",
    [
        lambda text: text.replace("\n", "\r\n").encode(),
        lambda text: text.replace("\n", "\r").encode(),
        lambda text: text.replace("\n", "\r\n", 1).encode(),
        lambda text: codecs.BOM_UTF8 + text.encode(),
        lambda text: text.rstrip().encode(),
        lambda text: text.replace("print(", "\f\nif t:\n\tprint('损失😀\u2028',\t").encode(),
        lambda text: ("# coding: gbk\n" + text.replace("print(", "print('损失', ")).encode("gbk"),
        lambda text: ("# coding: latin-1\n" + text.replace("print(", "print('é\x85', ")).encode("latin-1"),
    ],
    ids=["crlf", "cr", "mixed", "bom", "no final newline", "tabs and wide text", "gbk", "latin-1"],
)
def test_every_other_byte_is_kept(script, save):
    script.write_bytes(save(OLD))
    assert lint_paths([script], fix=True) == 0
    assert script.read_bytes() == save(NEW)


def test_an_encoding_that_does_not_round_trip_is_left_alone(script):
    content = b"# coding: cp932\n# \x87\x90\n" + OLD.encode()
    script.write_bytes(content)
    assert lint_paths([script], fix=True) == 2
    assert script.read_bytes() == content


def test_mode_and_symlink_are_kept(script):
    script.chmod(0o751)
    link = script.with_name("link.py")
    link.symlink_to(script.name)
    assert lint_paths([link], fix=True) == 0
    assert link.is_symlink()
    assert (script.read_text(), stat.S_IMODE(script.stat().st_mode)) == (NEW, 0o751)


def test_a_read_only_file_is_left_alone(script, capsys):
    script.chmod(0o444)
    assert lint_paths([script], fix=True) == 2
    assert "read-only" in capsys.readouterr().err
    assert script.read_text() == OLD


def test_a_failed_write_leaves_no_trace(script, monkeypatch, capsys):
    def disk_full(descriptor):
        raise OSError(28, "No space left on device")

    monkeypatch.setattr(os, "fsync", disk_full)
    assert lint_paths([script], fix=True) == 2
    assert "not fixed: No space left" in capsys.readouterr().err
    assert (script.read_text(), os.listdir(script.parent)) == (OLD, [script.name])


def test_somebody_elses_edit_is_not_overwritten(script):
    with pytest.raises(Refused, match="changed"):
        files.replace(script, b"what was read earlier", NEW.encode())
    assert script.read_text() == OLD
