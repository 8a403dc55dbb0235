"""Triton kernels on the CPU: liger-kernel's, and some that meet the interpreter's own faults."""

import os
import subprocess
import sys
from pathlib import Path

import pytest

ENVIRONMENTS = os.environ.get("OPCONFORM_TEST_ENVS")
pytestmark = [
    pytest.mark.frameworks,
    pytest.mark.skipif(not ENVIRONMENTS, reason="OPCONFORM_TEST_ENVS is not set"),
]


@pytest.fixture(scope="module")
def project(shared_project):
    folders = [str(Path(ENVIRONMENTS, "triton")), os.environ.get("PYTHONPATH")]
    shared_project.environment["PYTHONPATH"] = os.pathsep.join(filter(None, folders))
    return shared_project


@pytest.fixture(scope="module")
def liger(project, root):
    return project.run(root / "examples" / "liger.py", "--max-cases", 40)


@pytest.mark.parametrize(
    ("op", "check", "words"),
    [
        ("cross_entropy", "gradient", "permuted"),
        ("linear_cross_entropy", "gradient", "x is frozen"),
        ("orpo", "value", "gradient: nan"),
    ],
)
def test_a_fault_of_liger_is_found(liger, op, check, words):
    found = [each for each in liger.findings if (each["op"], each["check"]) == (op, check)]
    finding = next(each for each in found if words in f"{each['summary']} {each['when']} {each['also']}")
    assert "memory" not in finding["grounds"]  # torch's own NaN in bfloat16 looks like the worker's poison
    shown = liger.repro(finding)
    assert shown.returncode == 1 and "observed" in shown.stderr, shown.stderr


@pytest.mark.parametrize("op", ["rms_norm", "rope", "swiglu"])
def test_a_sound_kernel_of_liger_passes(liger, op):
    assert liger.op(op)["status"] == "pass" and liger.op(op)["cases"] >= 30


USERS_TEST = """
import opconform, pytest, torch, triton, triton.language as tl
from triton.language.extra import libdevice

@triton.autotune([triton.Config({"BLOCK": 64}), triton.Config({"BLOCK": 128})], key=["n"])
@triton.jit
def kernel(x, y, n, scale, KIND: tl.constexpr, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    loaded = tl.load(x + at, at < n)
    wide = (loaded + loaded).to(tl.float32)
    result = libdevice.j0(wide) if KIND == "lacking" else libdevice.tanh(wide) * scale.to(tl.float32)
    tl.store(y + at, result, at < n - (KIND == "short") * (n > 64))

def check(kind):
    def function(x, scale):
        y = torch.zeros(x.shape, dtype=x.dtype)
        grid = lambda meta: (triton.cdiv(x.numel(), meta["BLOCK"]),)
        kernel[grid](x.contiguous(), y, x.numel(), scale, kind)
        return y

    opconform.assert_conforms(
        function, {"inputs": {"x": "no_grad"}}, reference=lambda x, scale: (2 * x).tanh() * scale,
        example=(torch.randn(2, 20).bfloat16(), 0.5), max_cases=20,
    )

def test_sound():
    check("sound")

def test_short():
    with pytest.raises(AssertionError, match="is wrong"):
        check("short")

def test_lacking():
    with pytest.raises(AssertionError, match="never judged.*libdevice.j0"):
        check("lacking")
"""


@pytest.mark.slow
def test_a_kernel_in_a_users_test_needs_no_patches(project):
    (project.folder / "test_kernel.py").write_text(USERS_TEST)
    done = subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "test_kernel.py"],
        cwd=project.folder,
        env=project.environment,
        capture_output=True,
        text=True,
        timeout=300,
    )
    assert "3 passed" in done.stdout, done.stdout
