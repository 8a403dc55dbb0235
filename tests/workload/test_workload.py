"""--workload, from a script to its findings."""

import json

import pytest

from opconform.harness.settings import Settings
from opconform.harness.workload.recording import Recording, recorded

TRAINING = """\
import torch
model = torch.nn.Sequential(torch.nn.Linear(6, 5), torch.nn.Tanh(), torch.nn.Dropout(0.5))
optimizer = torch.optim.SGD(model.parameters(), lr=0.1)
for step in range(STEPS):
    optimizer.param_groups[0]["lr"] /= 2
    y = model(torch.randn(4, 6))
    y.sum().backward()
    optimizer.step()
    optimizer.zero_grad()
"""

BACKEND = """\
import torch
extends = "torch"
library = torch.library.Library("aten", "IMPL")
"""
WRONG_SLOPE = 'library.impl("tanh_backward", lambda gradient, y: gradient * (1 - y.abs()), "CPU")'


def write(project, script=TRAINING, kernel="", steps=2):
    (project.folder / "train.py").write_text(script.replace("STEPS", str(steps)))
    (project.folder / "chip.py").write_text(BACKEND + kernel)


def run(project, *flags, **options):
    return project.run("chip.py", "--workload", "train.py", *flags, **options)


def calls_of(project, script, steps=1):
    write(project, script, steps=steps)
    with recorded(Settings("torch", workload=str(project.folder / "train.py"))) as settings:
        return Recording(settings.recording).calls


def test_a_broken_backward_kernel_is_the_only_op_named(project):
    write(project, kernel=WRONG_SLOPE)
    result = run(project, "--max-cases", 10, "--baseline", "known.json", "--update-baseline", jobs=2)
    (finding,) = result.findings
    assert finding["op"] == "aten.tanh_backward" and "the backward pass of train.py:6" in finding["summary"]
    assert "train.py:6" in finding["script"] and result.repro(finding).returncode == 1
    assert result.op("aten.add_")["status"] == "pass"  # the optimizer's step
    assert result.op("aten.bernoulli_")["calls"]["not_judged"] == {"it is random": 1}
    assert "aten.uniform_" not in result.stdout  # setting the model up is no part of a step
    assert project.cli("replay", result.out, finding["id"]).status == 1

    gate = ["--op", "aten.tanh*", "--max-cases", 10, "--baseline", "known.json"]
    shards = [run(project, *gate, "--shard", f"{n}/2", out=f"shard{n}") for n in (1, 2)]
    merged = project.cli("merge", *(each.out for each in shards), "--out", "merged", out="merged")
    assert merged.status == 0 and [each["known"] for each in merged.findings] == [True]
    assert [each["op"] for each in merged.report["ops"]] == ["aten.tanh", "aten.tanh_backward"]

    write(project)
    assert result.repro(finding).returncode == project.cli("replay", result.out, finding["id"]).status == 0


def test_a_call_has_its_real_strides(project):
    script = "import torch\ntorch.arange(60.0).view(3, 20)[:, 7:12].sqrt()"
    fault = "lambda x: x.pow(0.5) + (x.stride() == (20, 1) and x.storage_offset() == 7)"
    write(project, script, f'library.impl("sqrt", {fault}, "CPU")')
    result = run(project, "--op", "aten.sqrt", "--max-cases", 10)
    (finding,) = result.findings
    assert finding["case"]["arrays"]["self"]["layout"] == "strides-20-1+7"
    assert result.repro(finding).returncode == 1


def test_the_search_goes_beyond_the_scripts_own_sizes(project):
    script = """\
import torch
x = torch.randn(8, 16, requires_grad=True)
x.log_softmax(-1).backward(torch.randn(8, 16))
"""
    fault = "lambda g, y, dim, _: g - y.exp() * g[..., : y.shape[-1] // 2 * 2].sum(dim, keepdim=True)"
    write(project, script, f'library.impl("_log_softmax_backward_data", {fault}, "CPU")')
    result = run(project, "--op", "aten._log_softmax_backward_data", "--dtype", "float32", "--max-cases", 30)
    assert result.findings and all("whose own calls do not show it" in f["summary"] for f in result.findings)


def test_a_large_call_runs_at_its_real_size(project):
    script = "import torch\ntorch.randn(9001, 1000).neg()"
    kernel = """
def neg(x):
    y = x * -1
    if x.shape == (9001, 1000):
        y[5000, 3] += 1
    return y
library.impl("neg", neg, "CPU")
"""
    write(project, script, kernel)
    result = run(project, "--op", "aten.neg", "--max-cases", 4)
    assert result.op("aten.neg")["calls"] == {"recorded": 1, "judged": 1, "by_rows": 1, "not_judged": {}}
    (finding,) = result.findings
    assert len(finding["script"]) < 5000 and result.repro(finding).returncode == 1


def test_what_the_target_lacks_or_nothing_can_judge_is_a_gap(project):
    script = (
        "import torch\nx = torch.ones(3, dtype=torch.float64)\ntorch.fft.rfft(x), x.sin(), x.float().sin()"
    )
    kernel = """
def sin(x):
    if x.dtype == torch.float64:
        raise NotImplementedError("no float64")
    return torch.cos(x.double() - torch.pi / 2).to(x.dtype)
library.impl("sin", sin, "CPU")
"""
    write(project, script, kernel)
    result = run(project, "--op", "aten.sin", "--op", "aten._fft*", "--max-cases", 2, "--strict")
    assert result.status == 1 and result.stdout.count("PARTIAL") == 1
    assert result.op("aten.sin")["status"] == "partial"
    assert "aten._fft_r2c not judged: it gives a complex128 tensor" in result.stdout


def test_more_steps_record_no_more(project):
    assert calls_of(project, TRAINING, steps=30) == calls_of(project, TRAINING, steps=1)


def test_calls_that_change_with_every_step_are_cut_off_and_counted(project):
    write(project, "import torch\nfor n in range(230):\n    torch.zeros(n)")
    result = run(project, "--max-cases", 2)
    assert result.op("aten.zeros")["calls"]["recorded"] == 200
    assert "PARTIAL" in result.stdout and "30 of " in result.stdout


def test_an_optimizers_lists_and_running_statistics_are_judged(project):
    script = """\
import torch
model = torch.nn.Sequential(*[torch.nn.BatchNorm1d(3) for _ in range(3)])
model(torch.randn(5, 3)).sum().backward()
torch.optim.SGD(model.parameters(), 0.1, foreach=True).step()
"""
    outputs = {call["op"]: [x["output"] for x in call["results"]] for call in calls_of(project, script)}
    assert outputs["aten._foreach_add_"] == ["self_0"]
    assert outputs["aten.native_batch_norm"] == [0, 1, 2, "running_mean", "running_var"]


def test_a_report_cannot_put_code_into_a_call(project):
    write(project, "import torch\ntorch.ones(3).tanh()", 'library.impl("tanh", torch.sin, "CPU")')
    result = run(project, "--op", "aten.tanh", "--max-cases", 2)
    report = result.report
    report["findings"][0]["case"]["options"]["output"] = "open('made', 'w')"
    (result.out / "report.json").write_text(json.dumps(report))
    assert project.cli("replay", result.out, report["findings"][0]["id"]).status == 2
    assert not (project.folder / "made").exists()


@pytest.mark.parametrize(
    ("script", "flags", "message"),
    [
        ("import torch\ntorch.ones(2) @ torch.ones(3)", [], "train.py fails in plain torch"),
        ("print('nothing')", [], "made no call"),
        ("import torch\ntorch.ones(2)", ["numpy"], 'extends = "torch"'),
        ("", ["--workload", "absent.py"], "no such script"),
        ("", ["--huge"], "takes none of"),
    ],
)
def test_errors_name_their_cause(project, script, flags, message):
    write(project, script)
    result = project.run("--workload", "train.py", *flags)
    assert result.status == 2 and message in result.stderr, result.stderr


def test_no_variation_has_strides_that_a_kernel_leaves_to_its_callers(project):
    script = """\
import torch
x = torch.nn.BatchNorm2d(3)(torch.randn(2, 3, 5, 4))
torch.nn.functional.scaled_dot_product_attention(x, x, x)
"""
    write(project, script)
    result = run(project, "--op", "aten.native_batch_norm", "--op", "aten._scaled*", "--dtype", "float32")
    assert [each["status"] for each in result.report["ops"]] == ["pass", "pass"]
