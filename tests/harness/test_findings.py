"""Planted faults, through the real command line: what is found, how it is explained, and its repro."""

import pytest

FAULTS = """
BROKEN = not os.path.exists(os.path.join(os.path.dirname(__file__), "fixed"))

def total(x, axis=None, keepdims=False):
    result = ops.sum(x, axis, keepdims)
    if BROKEN and x.ndim == 0:
        return result * 2
    return result * 1.5 if BROKEN and x.numel() > 1000 and x.dtype == torch.float64 else result

def amax(x, axis=None, keepdims=False):
    if BROKEN and isinstance(axis, int) and x.ndim:
        axis %= x.ndim
    result = ops.amax(x, axis, keepdims)
    return result.float() if BROKEN and keepdims else result

class Squeeze(torch.autograd.Function):
    @staticmethod
    def forward(context, x):
        context.save_for_backward(x)
        return x.squeeze().clone()

    @staticmethod
    def backward(context, cotangent):
        (x,) = context.saved_tensors
        return cotangent.reshape(x.shape or ((1,) if BROKEN else ()))

def softmax(x, axis=-1):
    result = ops.softmax(x, axis)
    if BROKEN and x.ndim == 3:
        x.zero_()
    return result

def mse_loss(input, target, reduction="mean"):
    result = ops.mse_loss(input, target, reduction)
    if BROKEN and result.requires_grad and reduction == "sum":
        result.register_hook(lambda gradient: gradient * 1.001)
    return result

operators = {
    "sum": total, "amax": amax, "softmax": softmax, "mse_loss": mse_loss,
    "squeeze": lambda x: Squeeze.apply(x),
    "numel": lambda x: None if BROKEN and x.ndim == 2 else x.numel(),
    "reshape_log_det": lambda x, a, b: ops.reshape_log_det(x, a, b).to("meta" if BROKEN else "cpu"),
}
"""


@pytest.fixture(scope="module")
def planted(shared_project):
    target = shared_project.target("import os\n" + FAULTS, torch=True)
    return shared_project.run(target, "--dtype", "float32", "--dtype", "float64")


def findings_of(result, op):
    return sorted((each for each in result.findings if each["op"] == op), key=lambda each: each["when"])


def test_two_causes_in_one_check_are_two_findings(planted):
    wide, scalar = findings_of(planted, "sum")
    assert (scalar["check"], scalar["when"]) == ("value", "the input is 0-D")
    assert scalar["call"] == "sum(float32[] of 1.0, axis=None)"
    assert (float(scalar["worst"]["expected"]), float(scalar["worst"]["observed"])) == (1, 2)
    assert (wide["check"], wide["dtypes"]) == ("value", ["float64"]) and "size >=" in wide["when"]
    assert "gradient: wrong" in scalar["also"]


@pytest.mark.parametrize(
    ("op", "expected"),
    [
        ("amax", [("accepts", "an axis out of range"), ("dtype", "float64, keepdims=True")]),
        ("softmax", [("mutation", "rank = 3")]),
        ("mse_loss", [("gradient", "reduction='sum'")]),
        ("squeeze", [("gradient", "the input is 0-D")]),
        ("numel", [("dtype", "rank = 2")]),
        ("reshape_log_det", [("device", "always")]),
    ],
)
def test_each_check_finds_its_fault_and_says_when(planted, op, expected):
    found = findings_of(planted, op)
    assert [each["check"] for each in found] == [check for check, _ in expected]
    assert all(when in each["when"] for each, (_, when) in zip(found, expected, strict=True))


def test_repros_and_replay_fail_until_the_fault_is_fixed(planted, shared_project):
    def statuses():
        runs = [planted.repro(finding) for finding in planted.findings]
        assert all("AssertionError: expected:" in run.stderr for run in runs if run.returncode), runs
        replayed = shared_project.cli("replay", planted.out / "report.json", planted.findings[0]["id"])
        return {run.returncode for run in runs} | {replayed.status}

    assert planted.status == 1 and statuses() == {1}
    (shared_project.folder / "fixed").touch()
    assert statuses() == {0}


@pytest.mark.slow
def test_the_historical_faults_are_found_alike_on_any_seed(project, root):
    target = root / "examples/historical_faults.py"
    runs = [
        project.run(target, "--dtype", "float32", "--seed", seed, out=str(seed), examples=30)
        for seed in (1, 2)
    ]
    found = [{(each["op"], each["check"]): each for each in run.findings} for run in runs]
    assert [run.status for run in runs] == [1, 1]
    assert [each["id"] for each in runs[0].findings] == [each["id"] for each in runs[1].findings]
    assert len(runs[0].findings) == 4
    assert set(found[0]) == {
        ("sum", "shape"),
        ("mean", "gradient"),
        ("matmul", "shape"),
        ("argmax", "raises"),
    }
    when = found[0]["mean", "gradient"]["when"]
    assert all(part in when for part in ("keepdims=True", "all axes reduced", "rank >= 2"))
    behaviour = runs[0].op("sum")["behaviours"][0]
    assert (behaviour["expected_shape"], behaviour["observed_shape"]) == ([], [1])


def test_hooks_bring_a_new_framework_in(project, root):
    result = project.run(root / "examples/own_framework.py")
    counts = result.op("sum")["counts"]
    assert result.status == 0 and counts["float32"]["gradient"]["judged"] > 100
    assert "judged" not in counts["float16"]["value"]


def test_what_a_missing_hook_would_allow_is_not_checked(project):
    target = project.target("""
        framework = None
        class Box:
            def __init__(self, array): self.array = array
        from_numpy = lambda array, dtype, device: Box(array)
        to_numpy = lambda box: box.array
        operators = {"cumsum": lambda x, axis=-1: Box(np.cumsum(x.array, axis))}
    """)
    counts = project.run(target, "--dtype", "float64").op("cumsum")["counts"]["float64"]
    assert counts["value"]["judged"] > 100 and "failed" not in counts["value"]
    assert all("judged" not in counts[check] for check in ("shape", "dtype", "gradient"))


MEDIAN = """
def median(x):
    if x.size == 0 or not np.isfinite(x).all():
        raise NotImplementedError
    return np.asarray(np.sort(x, None)[(x.size - 1) // 2] if LOWER else np.median(x))

operators = {"median": median}
"""


@pytest.mark.slow
def test_a_convention_is_a_note_unless_it_is_followed(project):
    arguments = (project.target("LOWER = True\n" + MEDIAN), "--dtype", "float64")
    free, followed = project.run(*arguments), project.run(*arguments, "--follow", "numpy", out="followed")
    assert free.status == 0 and "lower of the middle two" in [note["choice"] for note in free.report["notes"]]
    assert followed.status == 1 and "numpy has 'mean of the middle two'" in followed.findings[0]["summary"]


def test_switching_between_conventions_fails(project):
    result = project.run(project.target(MEDIAN.replace("LOWER", "x.ndim == 5")), "--dtype", "float64")
    [finding] = result.findings
    assert "elsewhere it has 'mean of the middle two'" in finding["summary"] and "rank = 5" in finding["when"]


@pytest.mark.slow
def test_a_fault_that_needs_lucky_numbers_is_one_finding(project):
    target = project.target("""
        operators = {
            "edge_sums": {
                "function": lambda x, i, j: x[i] + x[j] * (i != j),
                "reference": lambda x, i, j: x[i] + x[j],
                "inputs": {"x": "(n,) no_grad", "i": "(e,) index(n)", "j": "(e,) index(n)"},
                "lengths": {"n": range(1, 33)},
            }
        }
    """)
    (finding,) = project.run(target, "--dtype", "float32").findings
    assert finding["call"] == "edge_sums(float32[1] of 1.0, int64[1] of 0, int64[1] of 0)"
