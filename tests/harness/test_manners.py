"""Faults that one plain call cannot show: each is found, is put down to its manner, and has a true repro."""

import json
import subprocess
import sys

import pytest

TARGET = """
import os
BROKEN, kept = not os.environ.get("SOUND"), {}

def dense(t):
    return t.as_strided(t.shape, torch.empty(t.shape).stride(), 0)

def product(fault):
    fault = fault if BROKEN else ""

    class Product(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, w):
            ctx.save_for_backward(x, w)
            ctx.save_for_forward(x, w)
            ctx.passes, ctx.is_square, kept["w"] = 0, x is w, w.detach().clone()
            if fault == "offset" and x.is_contiguous():
                x = dense(x)
            if fault == "channels_last" and w.ndim > 3 and w.movedim(1, -1).is_contiguous():
                w = dense(w)
            if fault == "overrun" and x.ndim == 1 and x.stride(0) == 5 and len(x) > 1:
                x.data.as_strided((1,), (1,), x.storage_offset() + 1).zero_()
            if fault == "stale":
                w = kept.setdefault(id(w), (w, w.detach().clone()))[1]
            y = x * w
            if fault == "recording" and all(ctx.needs_input_grad) and kept["recording"]:
                y = y + 1
            if fault == "long" and y.numel() > 65536:
                y.view(-1)[65536:] = 0
            if fault == "threads" and torch.get_num_threads() > 1:
                y = y * 2
            if fault == "unwritten" and y.shape[-1:] == (768,):
                y = torch.cat([y[..., :-1], torch.empty(*y.shape[:-1], 1)], -1)
            if fault == "reused":
                y = kept.setdefault((y.shape, y.dtype), y.clone()).data.copy_(y)
            return y

        @staticmethod
        def backward(ctx, g):
            (x, w), ctx.passes = ctx.saved_tensors, ctx.passes + 1
            w = kept["w"] if fault == "overlapping" else w.detach() if fault == "second" else w
            is_lost = {
                "frozen": not ctx.needs_input_grad[1], "twice": ctx.passes > 1, "shared": ctx.is_square
            }
            return g * w * (not is_lost.get(fault)), g * x

        @staticmethod
        def jvp(ctx, dx, dw):
            x, w = ctx.saved_tensors
            return dx * w + x * dw * (fault != "forward_mode")

    def function(x, w, out=None, inplace=False):
        kept["recording"] = torch.is_grad_enabled()
        if inplace:
            return x * w if fault == "in_place" else x.mul_(w)
        if out is None:
            return Product.apply(x, w)
        return torch.mul(x, w, out=out.contiguous() if fault == "out" else out)

    inputs = {"x": "(..., d)", "w": "(..., d)"}
    return {"function": function, "reference": lambda x, w: x * w, "inputs": inputs, "dtypes": ["float32"]}

def pair(x):
    first, second = x * 2, x * 3
    if BROKEN and x.requires_grad:
        seen = []
        first.register_hook(lambda g: g * (not seen))
        second.register_hook(seen.append)
    return first, second

def kl_div(input, target):
    return ops.kl_div(input, target.detach() if BROKEN else target)

operators = {name: product(name) for name in os.environ["FAULTS"].split()} | {
    "kl_div": kl_div,
    "joint": {"function": pair, "reference": lambda x: (x * 2, x * 3), "inputs": {"x": "(d,)"},
              "results": ["a", "b"]},
}
"""

# By op: the check, and words of the condition.
EXPECTED = {
    "recording": ("value", "gradients are recorded"),
    "frozen": ("gradient", "w is frozen"),
    "twice": ("gradient", "the backward pass runs twice"),
    "overlapping": ("gradient", "two forward calls"),
    "second": ("gradient", "differentiated again"),
    "forward_mode": ("gradient", "forward mode"),
    "reused": ("value", "another call follows"),
    "stale": ("value", "changed in place"),
    "shared": ("gradient", "passed twice"),
    "out": ("value", "layout of out"),
    "in_place": ("value", "in place"),
    "overrun": ("mutation", "column"),
    "unwritten": ("value", "length"),
    "offset": ("value", "layout of x"),
    "channels_last": ("value", "layout of w"),
    "long": ("value", ">= 65"),
    "threads": ("value", "several threads"),
    "joint": ("gradient", "several results"),
    "kl_div": ("gradient", "target or mask wants a gradient"),
}
# One import of torch for all the scripts.
RUN_EACH = """
import json, os, runpy, sys, torch
statuses = []
for script in sys.argv[1:]:
    if not os.fork():
        sys.stdout = sys.stderr
        try:
            runpy.run_path(script, run_name="__main__")
        except SystemExit as end:
            os._exit(end.code)
        os._exit(2)
    statuses.append(os.waitstatus_to_exitcode(os.wait()[1]))
print(json.dumps(statuses))
"""
FLAGS = ("--dtype", "float32", "--higher-order")


@pytest.fixture(scope="module")
def found(shared_project):
    shared_project.environment["FAULTS"] = " ".join(list(EXPECTED)[:-2])
    return shared_project.run(shared_project.target(TARGET, torch=True), *FLAGS)


@pytest.mark.parametrize("op", EXPECTED)
def test_the_fault_is_one_finding_whose_condition_names_the_state(found, op):
    check, words = EXPECTED[op]
    [finding] = [each for each in found.findings if each["op"] == op]
    assert (finding["check"], words in finding["when"], finding["intermittent"]) == (check, True, False), (
        finding
    )


def test_each_repro_fails_until_the_fault_is_fixed(found):
    def statuses(**variables):
        command = [sys.executable, "-c", RUN_EACH, *(found.out / each["repro"] for each in found.findings)]
        done = subprocess.run(command, capture_output=True, text=True, env=found.environment | variables)
        assert "Traceback" not in done.stderr, done.stderr
        return dict(zip((each["op"] for each in found.findings), json.loads(done.stdout), strict=True))

    assert statuses() == dict.fromkeys(EXPECTED, 1)
    assert statuses(SOUND="1") == dict.fromkeys(EXPECTED, 0)


def test_a_large_case_is_stored_briefly_and_replays(found, shared_project):
    long, overlapping = (next(f for f in found.findings if f["op"] == op) for op in ("long", "overlapping"))
    assert len(json.dumps(long["case"])) < 5000 and len(long["script"]) < 5000
    assert [shared_project.cli("replay", found.out, each["id"]).status for each in (long, overlapping)] == [
        1,
        1,
    ]


def test_the_sound_kernel_passes_in_every_manner_and_a_baseline_then_holds_it_to_them(project):
    project.environment |= {"FAULTS": "frozen", "SOUND": "1"}
    gate = (project.target(TARGET, torch=True), *FLAGS, "--baseline", "b.json")
    sound = project.run(*gate, "--update-baseline")
    assert (sound.stdout[:4], sound.findings) == ("PASS", [])
    assert len(sound.op("frozen")["manners"]) == 12
    del project.environment["SOUND"]
    [finding] = project.run(*gate, "--op", "frozen").findings
    assert "that passed now fail" in finding["since_baseline"]


def test_a_fault_of_the_plain_call_is_not_found_again_in_each_manner(project):
    source = """
        operators = {"multiply": lambda x1, x2: ops.multiply(x1, x2) * 2, "add": lambda x1, x2: x1 + x2,
                     "exp": lambda x: x.exp() + (not x.requires_grad)}
    """
    result = project.run(project.target(source, torch=True), *FLAGS)
    assert [each["op"] for each in result.findings] == ["exp", "multiply"]
    assert result.findings[0]["when"].startswith("no gradient is wanted")


def test_huge_inputs_show_an_index_that_loses_its_low_bits(project):
    source = """
        def negative(x):
            if x.size > 2**25:
                raise MemoryError
            return -x.ravel()[np.arange(x.size, dtype="float32").astype(int) % max(x.size, 1)].reshape(x.shape)

        operators = {"negative": negative}
    """
    result = project.run(project.target(source), "--dtype", "int8", "--huge")
    [finding] = result.findings
    assert "the input is huge" in finding["when"] and result.repro(finding).returncode == 1
