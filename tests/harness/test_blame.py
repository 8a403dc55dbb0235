"""Nothing passes for a refusal that is not one, and no finding switches another check off."""

import pytest

F32, FEW = ("--dtype", "float32"), ("--max-cases", 60)

SCALED = """
class Triple(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x):
        result, ctx.has_changed = x * 3, x.is_contiguous() and bool(x.any())
        if ctx.has_changed:
            x.data.zero_()
        return result

    @staticmethod
    def backward(ctx, g):
        return g * (float(os.environ.get("SLOPE", 3)) if ctx.has_changed else 3)

class Product(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, w):
        ctx.save_for_backward(x, w)
        return x * w

    @staticmethod
    def backward(ctx, g):
        x, w = ctx.saved_tensors
        return g * w * 5, g * x * float(os.environ.get("SLOPE", 3)) / 3

operators = {
    "triple": {"function": Triple.apply, "reference": lambda x: x * 3, "inputs": {"x": "(n, d)"}},
    "product": {"function": Product.apply, "reference": torch.mul, "inputs": {"x": "(d,)", "w": "(d,)"}},
}
"""


def test_a_known_fault_does_not_hide_a_wrong_gradient(project):
    project.target("import os\n" + SCALED, torch=True)
    gate = ("target.py", *F32, *FEW, "--baseline", "b.json")
    recorded = project.run(*gate, "--update-baseline")
    assert {(f["op"], f["check"]) for f in recorded.findings} == {
        ("triple", "mutation"),
        ("product", "gradient"),
    }

    project.environment["SLOPE"] = "-3"
    result = project.run(*gate)
    new = {f["op"]: f for f in result.findings if not f["known"]}
    assert {op: f["summary"].partition(":")[0] for op, f in new.items()} == {
        "triple": "the gradient of x is wrong",
        "product": "the gradient of w is wrong",
    }

    assert result.repro(new["triple"]).returncode == 1
    result.environment["SLOPE"] = "3"
    assert result.repro(new["triple"]).returncode == 0


@pytest.mark.slow
def test_a_finding_of_a_check_that_the_baseline_predates_says_so(project):
    project.target("import os\n" + SCALED, torch=True)
    gate = ("target.py", *F32, *FEW, "--op", "triple", "--baseline", "b.json")
    project.run(*gate, "--update-baseline")
    path = project.folder / "b.json"
    path.write_text(path.read_text().replace('"revision": 2', '"revision": 1'))
    project.environment["SLOPE"] = "-3"
    [finding] = [each for each in project.run(*gate).findings if each["check"] == "gradient"]
    assert "predates the check for the gradient of an op that changes" in finding["since_baseline"]


def test_the_frameworks_own_not_implemented_error_is_no_refusal(project):
    project.target("operators = {'cos': lambda x: torch.nn.Module()(x)}", torch=True)
    assert [each["symptom"] for each in project.run("target.py", *F32).findings] == [
        "raises NotImplementedError"
    ]


def test_a_file_that_switches_gradients_off_is_not_blamed_for_it(project):
    project.target("torch.set_grad_enabled(False)\noperators = {'cos': torch.cos}", torch=True)
    result = project.run("target.py", *F32)
    assert result.status == 0 and result.op("cos")["gradients"]["judged"] > 100


@pytest.mark.slow
def test_a_targets_own_compiler_does_not_give_up_unseen(project):
    source = """
        def backend(graph, inputs):
            return (lambda *a: [each + 1 for each in graph(*a)]) if inputs[0].ndim == 4 else graph
        compiled = torch.compile(lambda x: torch.cos(x), backend=backend, dynamic=False)
        operators = {"cos": lambda x: compiled(x)}
    """
    project.target(source, torch=True)
    assert [(f["check"], f["when"]) for f in project.run("target.py", *F32).findings] == [
        ("value", "rank = 4")
    ]


DEVICE = """
state = {"ruined": False}

def check():
    if state["ruined"]:
        raise RuntimeError("the device is gone")

def from_numpy(array, dtype, device):
    check()
    if os.environ["TROUBLE"] == "maker" and array.ndim == 3:
        raise IndexError("a slip in the hook")
    return np.array(array, dtype)

def to_numpy(tensor):
    return np.asarray(tensor)

def dot(x, y):
    if os.environ["TROUBLE"] == "memory":
        raise RuntimeError("CUDA out of memory. Tried to allocate 2.00 MiB")
    if os.environ["TROUBLE"] == "sticky" and x.ndim == y.ndim == 1 and x.shape != y.shape:
        state["ruined"] = True
        check()
    if x.ndim != 1 or y.ndim != 1:
        raise ValueError("vectors only")
    return np.dot(x, y)

operators = {"numel": lambda x: x.size, "dot": dot}
"""


@pytest.mark.parametrize(
    ("trouble", "status", "words"),
    [
        ("memory", 2, "ERROR device 'cpu' failed during dot"),
        ("sticky", 1, "FAIL  dot  crash"),
        ("maker", 2, "ERROR Some cases of numel could not be tried"),
        ("none", 0, "no findings in 2 ops"),
    ],
)
def test_trouble_with_the_device_or_the_inputs_is_never_a_refusal(project, trouble, status, words):
    project.target(DEVICE)
    project.environment["TROUBLE"] = trouble
    result = project.run("target.py", "--dtype", "int64")
    assert result.status == status and words in result.stdout + result.stderr.replace("opconform:", "ERROR")
    assert "unsupported" not in result.stdout


def test_a_convention_that_changes_the_shape_leaves_the_cotangent_to_be_made(project):
    project.target("operators = {'mean': lambda x, axis=None: torch.mean(x, axis)}", torch=True)
    result = project.run("target.py", *F32)
    assert "mean, axis=(): all axes." in [note["text"] for note in result.report["notes"]]
    assert result.status == 0 and not result.op("mean")["gradients"]["left_out"]


@pytest.mark.slow
def test_a_declared_op_may_have_many_lengths(project):
    source = """
        operators = {"outer_total": {
            "function": lambda x, y: y.sum() * x.sum(),
            "reference": lambda x, y: x.sum() * y.sum(),
            "inputs": {"x": "(a, b, c, d)", "y": "(e, f, g, h)"},
        }}
    """
    project.target(source, torch=True)
    assert project.run("target.py", *F32).stdout.startswith("PASS")


def test_a_missing_framework_suggests_another_interpreter(project):
    result = project.run("paddle", "--op", "sum")
    assert result.status == 2 and "--python" in result.stderr and 'File "' not in result.stderr
