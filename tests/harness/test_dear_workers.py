"""Devices on which a fresh worker is dear, whose kernels may be flaky, and whose sums come in any order."""

import textwrap

import pytest

from opconform.harness.run import runner
from opconform.harness.settings import Settings
from opconform.harness.trials import process

F32, ON_CUDA = ("--dtype", "float32"), ("--device", "cuda")
FEW = ("--max-cases", 30)

# NumPy arrays that say they are on a GPU. Each worker leaves a line as it opens that.
DEVICE = """
state = {}

def from_numpy(array, dtype, device):
    if "random" not in state:
        with open("workers", "a") as workers:
            workers.write("\\n")
        state["random"] = np.random.default_rng(os.path.getsize("workers"))
    return np.array(array, dtype)

abs, negative, sign = lambda x: np.abs(x), lambda x: -x, lambda x: np.sign(x)

def device_of(tensor):
    return "cuda:0"
"""


def run(project, source, *flags):
    return project.run(project.target(DEVICE + textwrap.dedent(source)), *F32, *ON_CUDA, *flags)


def workers(project):
    return (project.folder / "workers").stat().st_size


def warnings(result):
    return [note["text"] for note in result.report["notes"] if note["kind"] == "warning"]


def test_sound_ops_share_one_worker(project):
    result = run(project, "operators = {'abs': abs, 'negative': negative, 'sign': sign}", *FEW)
    assert (result.status, workers(project), warnings(result)) == (0, 1, [])


@pytest.mark.parametrize(
    ("harm", "words"),
    [
        ("return x + 1", "the value is wrong"),
        ("os.abort()", "SIGABRT"),
        ("raise RuntimeError('CUDA out of memory')", "out of memory"),
    ],
)
def test_what_one_op_leaves_behind_is_not_blamed_on_the_next(project, harm, words):
    source = f"""
        def absolute(x):
            state["damaged"] = True
            return np.abs(x)

        def sign(x):
            if "damaged" in state:
                {harm}
            return np.sign(x)

        operators = {{"abs": absolute, "sign": sign}}
    """
    result = run(project, source, *FEW)
    assert (result.status, result.findings, workers(project)) == (0, [], 2)
    assert result.op("sign")["status"] == "partial"
    [warning] = warnings(result)
    assert "sign passed in a fresh worker, but not in one that had run abs" in warning and words in warning


@pytest.mark.slow
def test_a_fault_is_the_same_finding_after_other_ops_as_alone(project):
    source = "operators = {'abs': abs, 'sign': lambda x: np.sign(x) + (x.ndim == 2)}"
    together = run(project, source, *FEW).report
    alone = run(project, source, *FEW, "--op", "sign")
    assert len(alone.findings) == 1 and together["notes"] == alone.report["notes"]
    assert together["findings"] == alone.findings and alone.op("sign") in together["ops"]


def test_the_memory_of_opening_the_device_counts_against_no_call(project, monkeypatch):
    source = """
        make = from_numpy
        def from_numpy(array, dtype, device):
            if "context" not in state:
                state["context"] = np.ones(1 << 27, "uint8")
                time.sleep(0.2)  # for the watchdog to look
            return make(array, dtype, device)

        operators = {"abs": abs}
    """
    target = project.target(DEVICE + textwrap.dedent(source))
    monkeypatch.chdir(project.folder)
    monkeypatch.setattr(process, "memory_limit", lambda: 1 << 26)
    report = runner.run(Settings(target, ("abs",), ("float32",), "cuda", examples=0, max_cases=10))
    assert [each.status for each in report.ops] == ["pass"]


FLAKY = """
def negative(x):
    if {steady}:
        return x + 1
    return -x * x.dtype.type(1.2) if state["random"].random() < {rate} else -x

operators = {{"negative": negative}}
"""


@pytest.mark.parametrize("rate", [0.05, pytest.param(0.5, marks=pytest.mark.slow)])
def test_a_flaky_kernel_is_one_intermittent_finding_from_a_few_workers(project, rate):
    result = run(project, FLAKY.format(steady=False, rate=rate))
    [finding] = result.findings
    assert finding["intermittent"] and finding["hits"] > 5 and workers(project) <= 7
    assert "observed" in result.repro(finding).stderr


@pytest.mark.slow
def test_a_steady_fault_does_not_hide_behind_a_flaky_one(project):
    result = run(project, FLAKY.format(steady="x.ndim == 4", rate=0.05))
    assert sorted(each["intermittent"] for each in result.findings) == [False, True]
    assert next(each["when"] for each in result.findings if not each["intermittent"]).startswith("rank = 4")


@pytest.mark.slow
def test_a_fault_that_counts_calls_is_not_taken_for_a_flaky_one(project):
    source = """
        def negative(x):
            is_stale, state["shape"] = state.get("shape") == x.shape == (1,), x.shape
            return x + 1 if is_stale else -x

        operators = {"negative": negative}
    """
    [finding] = run(project, source).findings
    assert (len(finding["after"]), finding["intermittent"]) == (1, False)


@pytest.mark.slow
def test_last_bits_that_differ_from_call_to_call_are_no_finding(project):
    source = """
        import random

        class Shuffled(torch.autograd.Function):
            @staticmethod
            def forward(ctx, x, w):
                ctx.save_for_backward(x, w)
                order = random.sample(range(len(w)), len(w))
                return (x * w)[:, order].sum(1)

            @staticmethod
            def backward(ctx, g):
                x, w = ctx.saved_tensors
                order = random.sample(range(len(x)), len(x))
                return g[:, None] * w, (g[:, None] * x)[order].sum(0)

        inputs = {"x": "(n, d)", "w": "(d,)"}
        operators = {"mv": {"function": Shuffled.apply, "reference": torch.mv, "inputs": inputs}}
    """
    result = project.run(project.target(source, torch=True), *F32, "--max-cases", 150)
    assert result.stdout.startswith("PASS") and result.op("mv")["gradients"]["judged"] > 50


@pytest.mark.slow
def test_last_bits_that_differ_do_not_make_a_fault_one_of_stray_memory(project):
    source = """
        def negative(x):
            state["calls"] = state.get("calls", 0) + 1
            noise = x.dtype.type(1e-9 * state["calls"]) * np.abs(x).max(initial=0)
            return np.where(x == x.max(initial=-np.inf), noise, -x)[()] if x.size > 1 else -x

        operators = {"negative": negative}
    """
    findings = run(project, source, *FEW).findings
    assert findings and not any("memory" in each["grounds"] for each in findings)
