"""A declared op through the real commands."""

import subprocess
import sys

import pytest

import opconform

SCALE = """
    def scale(x, w):
        return np.atleast_1d((x * w).sum(-1)) if os.path.exists("faulty") else (x * w).sum(-1)

    operators = {"numel": lambda x: x.size}
    if not os.path.exists("gone"):
        operators["scale"] = {
            "function": scale,
            "reference": lambda x, w: (x * w).sum(-1),
            "inputs": {"x": "(..., d)", "w": "(d,)"},
            "dtypes": ["float32"],
        }
"""


@pytest.mark.slow
def test_the_example_has_one_finding_that_its_repair_clears(project, root):
    source, target = (root / "examples" / "own_op.py").read_text(), project.folder / "own_op.py"
    target.write_text(source)
    result = project.run(target.name, "--dtype", "float32")
    (finding,) = result.findings
    assert (result.status, finding["check"]) == (1, "gradient")
    assert "output='y'" in finding["when"] and "a power of 2" in finding["when"]
    assert finding["case"]["arrays"]["x"]["shape"] == [3]
    assert result.repro(finding).returncode == 1
    target.write_text(source.replace("/ block  #", "/ length  #"))
    assert result.repro(finding).returncode == 0
    assert project.cli("replay", result.out, finding["id"]).status == 0


@pytest.mark.slow
def test_shards_and_the_gate(project):
    target, gate = project.target(SCALE), ["--baseline", "baseline.json"]
    (project.folder / "faulty").touch()
    whole = project.run(target, "--op", "declared", *gate, "--update-baseline", out="whole")
    assert (whole.status, [(each["op"], each["check"]) for each in whole.findings]) == (
        0,
        [("scale", "shape")],
    )
    for index in (1, 2):
        shard = project.run(
            target, "--op", "sc?le", "--op", "numel", *gate, "--shard", f"{index}/2", out=f"{index}"
        )
        assert (shard.status, [each["op"] for each in shard.report["ops"]]) == (
            0,
            [["numel", "scale"][index - 1]],
        )
    (project.folder / "gone").touch()
    merged = project.cli("merge", "1", "2", "--out", "merged", out="merged")
    assert (merged.status, [each["known"] for each in merged.findings]) == (0, [True])
    assert project.cli("diff", "whole", "merged").status == 0
    gone = project.run(target, "--op", "scale", *gate)
    assert gone.status != 0 and "scale was judged and is now absent" in gone.stdout
    assert "did you mean 'numel'" in project.run(target, "--op", "numl").stderr


def test_as_a_pytest_item(project):
    command = [sys.executable, "-m", "pytest", "--opconform", project.target(SCALE), "--collect-only", "-q"]
    listed = subprocess.run(
        command, cwd=project.folder, capture_output=True, text=True, env=project.environment
    )
    assert listed.stdout.split()[:2] == ["opconform::numel", "opconform::scale"]


def test_assert_conforms_takes_a_declaration():
    def softmax(x):
        return x[..., :64].sum(-1)

    declaration = {"reference": lambda x: x.sum(-1), "inputs": {"x": "(..., d)"}}
    with pytest.raises(AssertionError, match=r"as softmax(?s:.*)length( of d)? >= 65"):
        opconform.assert_conforms(softmax, declaration, framework="numpy", dtypes=["float64"], examples=0)
    with pytest.raises(ValueError, match="the key 'inputs' is missing"):
        opconform.assert_conforms(softmax, {"reference": softmax}, framework="numpy")
