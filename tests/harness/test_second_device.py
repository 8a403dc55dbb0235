"""`ops` and `torch` on a real second device of torch, that of examples/own_device.py."""

import shutil
import textwrap

import pytest

ON_TOY = ("--device", "toy", "--dtype", "float32")


@pytest.fixture
def on_toy(project, root):
    """Runs a target file that builds on the example. Each load leaves a line in `loads`."""
    shutil.copy(root / "examples" / "own_device.py", project.folder)

    def run(source, *flags):
        opening = "from own_device import *\nprint(file=open('loads', 'a'))\n"
        (project.folder / "target.py").write_text(opening + textwrap.dedent(source))
        return project.run("target.py", *ON_TOY, *flags)

    return run


def named(*ops):
    return [f"--op={op}" for op in ops]


def test_ops_keep_to_the_device_and_to_one_worker(project, on_toy):
    ops = ("median", "sort", "cross_entropy", "gather", "flatten")
    result = on_toy("extends = 'ops'", *named(*ops), "--max-cases", 12)
    assert result.stdout.startswith("PASS") and result.report["run"]["device"] == "toy"
    assert all(result.op(op)["gradients"]["judged"] for op in ops)
    assert (project.folder / "loads").read_text() == "\n"


def test_a_fault_of_one_kernel_of_the_device_is_found(on_toy):
    result = on_toy("", *named("sigmoid"), "--max-cases", 40)
    [finding] = result.findings
    assert (finding["op"], finding["symptom"]) == ("sigmoid", "nan") and "device='toy'" in finding["script"]
    assert finding["opinions"][0]["agrees_with"] == "reference"  # torch on the CPU
    assert "observed: nan" in result.repro(finding).stderr


STICKY = """
    def ruining(x):
        if x.ndim == 0:
            kernels["_copy_from"] = failing
        return borrowed("abs.out", x, out=torch.empty_like(x))

    def failing(*arguments):
        raise RuntimeError("the device has halted")

    library.impl("abs", ruining, "PrivateUse1")
"""


def test_a_sticky_error_is_a_crash_of_the_op_that_caused_it(on_toy):
    result = on_toy(STICKY, *named("sum", "abs", "sign"), "--max-cases", 3)
    assert [(each["op"], each["check"]) for each in result.findings] == [("abs", "crash")]
    assert [result.op(op)["status"] for op in ("sum", "sign")] == ["pass", "pass"]
    assert "the device has halted" in result.repro(result.findings[0]).stderr


@pytest.mark.slow
def test_a_tensor_left_on_the_cpu_shows_only_on_the_device(project, on_toy):
    source = "operators = {'negative': lambda x: torch.zeros(x.shape) - x}"
    result = on_toy(source, *named("negative"), "--max-cases", 12)
    assert any("same device" in each["summary"] for each in result.findings)
    assert project.run("target.py", "--dtype", "float32", "--op", "negative", "--max-cases", 12).status == 0
