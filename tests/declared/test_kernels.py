"""What kernel authors declare: examples, modules, changed inputs, real sizes, masks and limits on cases."""

import json
import signal
import time

import pytest
import torch

import opconform
from opconform.harness.worker.pickling import calls_a_custom_op

# Each op that ends in _sound must pass, and its twin have a finding.
KERNELS = """
    import copy
    import torch.nn.functional as F
    torch.manual_seed(0)
    x, w = torch.randn(3, 10), torch.randn(10)

    def norm(x, weight, eps):
        return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + eps) * weight

    def picked(x, target):
        return -x.log_softmax(-1).gather(1, target[:, None]).sum()

    def clobbering(x, weight):
        return x.mul_(weight)

    def step(p, grad, lr):
        p.sub_(lr * grad)

    def by_segment(x, cu_seqlens):
        return torch.cat([each.cumsum(0) for each in x.tensor_split(cu_seqlens[1:-1].tolist())])

    def boundaries(rng, lengths):
        return [0, *sorted(rng.integers(lengths["n"] + 1, size=2)), lengths["n"]]

    def dropout(scale):
        def function(x):
            mask = torch.rand(x.shape) < 0.5
            return x * mask * scale, mask
        return function

    def quantised(x, most=448):
        scale = x.abs().amax(-1, keepdim=True).clamp(min=1e-4) / most
        return (x / scale).to(torch.float8_e4m3fn), scale

    def custom(name, fake):
        @torch.library.custom_op(f"tests::{name}", mutates_args=())
        def total(x: torch.Tensor) -> torch.Tensor:
            return x.sum(-1)
        total.register_fake(fake)
        return total

    def in_blocks(factor):
        def function(x):
            assert x.shape[-1] % 128 == 0
            return x.tanh() * factor
        return function

    class Frozen(torch.nn.Linear):
        def forward(self, x):
            return F.linear(x, self.weight, self.bias.detach() + (self.bias - self.bias.detach()) / 2)

    def pair(name, sound, faulty, reference, **keys):
        both = {f"{name}_sound": sound, name: faulty}
        return {key: {"function": each, "reference": reference, **keys} for key, each in both.items()}

    operators = {
        **pair("norm", lambda x, w, eps: F.rms_norm(x, w.shape, w, eps),
               lambda x, w, eps: norm(x, w, eps * (1 + 1e5 * (x.shape[-1] > 16))),
               norm, example=(x, w, 1e-6)),
        **pair("picked", lambda x, t: F.cross_entropy(x, t, reduction="sum"),
               lambda x, t: picked(x, t.clamp(max=9)), picked, example=(x, torch.tensor([1, 9, 4]))),
        **pair("clobbering", clobbering, lambda x, w: clobbering(x, w.mul_(2)) / 2,
               lambda x, weight: x * weight,
               inputs={"x": "(n, d) overwritten no_grad", "weight": "(d,) no_grad"}),
        **pair("step", lambda p, g, lr: p.add_(g, alpha=-lr),
               lambda p, g, lr: p.add_(g.sort()[0], alpha=-lr),
               step, example=(x, x + 1, 0.1), inputs={"p": "updated"}),
        **pair("segments", lambda *given: by_segment(*given), lambda x, cu_seqlens: x.cumsum(0), by_segment,
               inputs={"x": "(n,)", "cu_seqlens": "(4,) int32"}, make={"cu_seqlens": boundaries}),
        **pair("dropout", dropout(2), dropout(1), lambda x, mask: x * mask * 2,
               inputs={"x": "(n, d)", "mask": "(n, d) bool returned"}),
        **pair("float8", lambda x: quantised(x), lambda x: (quantised(x, 300)[0], quantised(x)[1]), quantised,
               example=(x,)),
        **pair("integers", lambda x: x >> 2, lambda x: (x / 4).long(), lambda x: x // 4,
               example=(torch.tensor([[5, -7, 30], [2, 0, 9]]),)),
        **pair("real_size", lambda x, w: F.linear(x, w), lambda x, w: x[:, :70_000] @ w[:, :70_000].T,
               lambda x, w: x @ w.T, inputs={"x": "(n, d)", "w": "(h, d)"}, cases=[{"d": 128_256}]),
        **pair("fake", custom("right", lambda x: x.new_empty(x.shape[:-1])),
               custom("wrong", lambda x: x.new_empty(x.shape[:-1], dtype=torch.float16)),
               lambda x: x.sum(-1), example=(x,)),
        **pair("blocks", in_blocks(1), in_blocks(1.002), torch.tanh, example=(torch.randn(2, 128),)),
        **pair("linear", torch.nn.Linear(10, 4), Frozen(10, 4), torch.nn.Linear(10, 4), example=(x,)),
        **pair("buffers", torch.nn.BatchNorm1d(10), torch.nn.BatchNorm1d(10, momentum=0.11),
               torch.nn.BatchNorm1d(10), example=(x,)),
    }
"""
# The check that fails, and words from its finding.
FAULTS = {
    "norm": ("value", ">= 17"),
    "picked": ("value", "10])"),  # a label beyond the example's classes
    "clobbering": ("mutation", "weight"),
    "step": ("value", "wrong"),
    "segments": ("value", "wrong"),
    "dropout": ("value", "wrong"),
    "float8": ("value", "result0"),
    "integers": ("value", "wrong"),
    "real_size": ("value", "128256"),
    "fake": ("dtype", "float16"),
    "blocks": ("value", "128"),
    "linear": ("gradient", "bias"),
    "buffers": ("value", "running_"),
}


@pytest.fixture(scope="module")
def kernels(shared_project):
    target = shared_project.target(KERNELS, torch=True)
    return shared_project.run(target, "--dtype", "float32", "--dtype", "int64", "--max-cases", 40)


@pytest.mark.parametrize("name", FAULTS)
def test_the_fault_is_found_and_its_twin_passes(kernels, name):
    check, words = FAULTS[name]
    twin = kernels.op(f"{name}_sound")
    assert twin["status"] in ("pass", "partial") and 0 < twin["cases"] <= 40
    found = [each for each in kernels.findings if each["op"] == name and each["check"] == check]
    assert any(words in " ".join([each["summary"], each["when"], each["call"]]) for each in found)


@pytest.mark.parametrize("name", ["step", "dropout", "linear", "fake"])
def test_the_repro_shows_it(kernels, name):
    shown = kernels.repro(next(each for each in kernels.findings if each["op"] == name))
    assert shown.returncode == 1 and "observed" in shown.stderr, shown.stderr


def declaration_of(result, name):
    (text,) = (
        each["text"] for each in result.report["notes"] if each["text"].startswith(f"{name} was declared")
    )
    return eval(text[text.index("{") :])


def test_lengths_and_indices_are_worked_out(kernels):
    assert declaration_of(kernels, "norm")["inputs"] == {"x": "(n, m)", "weight": "(m,)"}
    assert declaration_of(kernels, "picked")["inputs"] == {"x": "(n, m)", "target": "(n,) index(m)"}


def test_the_printed_declaration_can_stand_in_for_the_example(kernels, project):
    pasted = json.dumps(declaration_of(kernels, "picked"))
    entry = f"{{'function': operators['picked']['function'], 'reference': picked, **{pasted}}}"
    target = project.target(f"{KERNELS}\n    operators = {{'picked': {entry}}}", torch=True)
    result = project.run(target, "--dtype", "float32", "--max-cases", 40)
    assert "value" in [each["check"] for each in result.findings]


SLOW = """
    def slow(x):
        time.sleep(0.2)
        with open("calls", "a") as file:
            file.write(".")
        return x * 3

    operators = {"slow": {"function": slow, "reference": lambda x: x * 2, "example": (np.ones((2, 3)),)}}
"""


@pytest.mark.slow
def test_a_limit_bounds_the_calls_that_explain_a_failure_too(project):
    result = project.run(project.target(SLOW), "--max-cases", 5)
    assert (result.status, result.op("slow")["cases"]) == (1, 5)
    assert len((project.folder / "calls").read_text()) <= 3 * 5 + 15 + 10  # the last ones confirm a finding


def test_ctrl_c_keeps_what_was_judged(project):
    calls = project.folder / "calls"
    with project.start("run", project.target(SLOW)) as process:
        while process.poll() is None and (not calls.exists() or len(calls.read_text()) < 8):
            time.sleep(0.1)
        process.send_signal(signal.SIGINT)
        process.communicate(timeout=60)
    report = json.loads((project.folder / "opconform-report" / "report.json").read_text())
    assert sum(each["cases"] for each in report["ops"]) >= 3 and report["findings"][0]["check"] == "value"
    assert not report["run"]["complete"]


def test_fused_adamw_is_found_to_ignore_the_strides_of_a_gradient(project, root):
    result = project.run(root / "examples" / "kernels.py", "--max-cases", 40)
    assert {each["op"] for each in result.findings} == {"fused_adamw"}
    assert all("grad" in each["when"] and "contiguous" in each["when"] for each in result.findings)
    assert "observed" in result.repro(result.findings[0]).stderr


@pytest.mark.slow
def test_a_limit_loses_nothing_that_a_baseline_has(project):
    target = project.target(SLOW.replace("0.2", "0").replace("* 3", "* 2"))
    project.run(target, "--baseline", "known.json", "--update-baseline")
    assert project.run(target, "--baseline", "known.json", "--max-cases", 3).status == 0
    target = project.target(SLOW.replace("0.2", "0"))
    assert project.run(target, "--baseline", "known.json", "--max-cases", 3).status == 1


@pytest.mark.slow
def test_a_catalogue_op_that_takes_only_whole_blocks_is_found_out(project):
    source = """
        def softmax(x, axis=-1):
            if x.ndim != 2 or axis not in (1, -1) or not x.shape[1] or x.shape[1] % 128:
                raise NotImplementedError
            return x.softmax(-1) * (1 + 0.002 * (x.shape[1] > 128))

        operators = {"softmax": softmax}
    """
    result = project.run(project.target(source, torch=True), "--dtype", "float32")
    assert "value" in [each["check"] for each in result.findings]


@pytest.mark.slow
def test_options_that_a_kernel_lacks_do_not_hide_that_it_takes_only_whole_blocks(project):
    source = """
        def attention(query, key, value):
            if not (query.ndim == 4 and query.shape == key.shape == value.shape and query.numel()):
                raise NotImplementedError
            if query.shape[2] % 64 or query.shape[3] % 16:
                raise NotImplementedError
            return (query @ key.mT / query.shape[3]).softmax(-1) @ value  # The root is missing.

        operators = {"scaled_dot_product_attention": attention}
    """
    result = project.run(project.target(source, torch=True), "--dtype", "float32", "--max-cases", 30)
    assert "value" in [each["check"] for each in result.findings]


@pytest.mark.slow
def test_assert_conforms_takes_a_module_and_leaves_it_alone(capsys):
    class Norm(torch.nn.Module):
        def __init__(self, eps):
            super().__init__()
            self.weight, self.eps = torch.nn.Parameter(torch.zeros(8)), eps

        def forward(self, x):
            return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + self.eps) * self.weight

    given = {"reference": torch.nn.RMSNorm(8, 1e-3), "example": (torch.randn(3, 8),), "max_cases": 10}
    opconform.assert_conforms(sound := Norm(1e-3), dtypes=["float32"], **given)
    assert '"weight": "(8,) near_example"' in capsys.readouterr().out and not sound.weight.any()
    with pytest.raises(AssertionError, match=r"(?s)Norm does not conform.*is wrong"):
        opconform.assert_conforms(Norm(1e-2), dtypes=["float32"], **given)
    with pytest.raises(ValueError, match="parameters are matched by name"):
        opconform.assert_conforms(torch.nn.LayerNorm(8), **given)


@pytest.mark.slow
def test_an_example_is_enough_where_the_reference_is_choosy(project):
    source = """
        import time
        import torch.nn.functional as F

        def stalls(x):
            time.sleep(60 * (x.numel() > 60_000))
            return x * 2

        def entry(reference, *example):
            return {"function": lambda *given: reference(*given), "reference": reference, "example": example}

        x = torch.linspace(-2, 3, 24).view(4, 6)
        operators = {
            "statistics": entry(F.batch_norm, x, torch.zeros(6), torch.ones(6))
            # torch's backward pass ignores the strides of the running statistics.
            | {"function": lambda x, mean, var: F.batch_norm(x, mean.contiguous(), var.contiguous())},
            "parts": entry(lambda x: x.split(2), x),
            "domain": entry(torch.log, x),
            "ambiguous": entry(lambda x: x.std(), x),
            "strides": entry(lambda x: x.as_strided((2, 2), (1, 2)), x),
            "empty": entry(torch.trapezoid, x),
            "batches": entry(lambda q, k: (q * 2, k * 2), x, x[:, :5].sin()),
            "slow": entry(stalls, x) | {"function": lambda x: x + x},
        }
    """
    result = project.run(project.target(source, torch=True), "--max-cases", 60, "--timeout", 5)
    statuses = [each["status"] for each in result.report["ops"] if each["family"] == "declared"]
    assert statuses == ["pass"] * 8, result.stdout
    assert declaration_of(result, "domain")["inputs"] == {"arg0": "(n, m) positive"}
    assert declaration_of(result, "batches")["inputs"] == {"q": "(n, m)", "k": "(n, p)"}
    assert "takes too long" in json.dumps(result.op("slow")["values"])


def test_only_a_function_that_calls_a_custom_op_has_a_fake_kernel():
    library = torch.ops.mine
    assert calls_a_custom_op(lambda x: torch.ops.mine.total(x))
    assert calls_a_custom_op(lambda x: library.total(x))
    assert not calls_a_custom_op(lambda x: torch.ops.aten.sum(x))
    assert not calls_a_custom_op(lambda x: torch.relu(opconform.ops.sum(x)))
