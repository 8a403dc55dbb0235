"""Verdicts by a user's reference, and what happens when the reference is at fault."""

import contextlib
import textwrap
from pathlib import Path

import numpy as np
import pytest

from opconform.cases.case import Case, Tensor
from opconform.harness.errors import UsageError
from opconform.harness.run.unit import OpChecker
from opconform.harness.search.plan import Plan
from opconform.harness.settings import Settings
from opconform.harness.trials.case_runner import CaseRunner

KERNELS = Path(__file__).with_name("kernels.py")
FAULTS = {
    "swiglu": "gradient",
    "bias_gelu": "gradient",
    "rope": "value",
    "llama_norm": "value",
    "relu_pool": "gradient",
    "chunked_loss": "value",
    "attention": "value",
    "best_gated": "value",
}
MORE = """
import ctypes, time
from helper import doubled

def declare(name, reference, function=lambda x: x * 2, **more):
    operators[name] = {"function": function, "reference": reference, "inputs": {"x": "(..., d)"}, **more}

def only_even(x):
    if x.shape[-1] % 2:
        raise NotImplementedError
    return x * 2

declare("raising", lambda x: x.no_such_method())
declare("raising_when_wide", lambda x: x * 2 if x.shape[-1] < 100 else 1 / 0)
declare("crashing", lambda x: ctypes.string_at(0))
declare("hanging", lambda x: time.sleep(100))
declare("random", lambda x: x * torch.rand(()))
declare("detached", lambda x: x.detach() * 2)
declare("half_detached", lambda x: x + x.detach())
declare("two_results", lambda x: (x, x))
declare("opaque", lambda x: np.vectorize(lambda each: 2 * each)(x))
declare("ambiguous", lambda x: x.var(axis=-1))
declare("never_finite", lambda x: (-x * x - 1).sqrt(), inputs={"x": "(2,) no_grad"})
declare("only_even", only_even)
declare("from_a_module", doubled)
declare("naive", lambda x: x.exp() / x.exp().sum(-1, keepdim=True), lambda x: x.softmax(-1))
declare("by_dtype", *[lambda x: x + torch.finfo(x.dtype).eps * 1e4] * 2)
declare("any_infinity", lambda x: x.exp(), lambda x: x.exp() + 0 * x)
declare("masking", lambda x: x.exp(), lambda x: x.exp() + 0 * x, inputs={"x": "(..., d) masked"})
declare("widened", lambda x: x * 2, lambda x: x.float() * 2)
declare("widened_too", lambda x: x.float() * 2, lambda x: x.float() * 2)
declare("must_widen", lambda x: x * 2, results=["y float32"])
declare("row_max", lambda x: x.amax(-1), lambda x: (x * (x == x.amax(-1, keepdim=True))).sum(-1)
        - (x * (x == x.amax(-1, keepdim=True))).sum(-1).detach() + x.amax(-1).detach())
def one_by_one(terms):
    return torch.from_numpy(terms.numpy().cumsum(0, dtype=terms.numpy().dtype)[-1:].copy())

declare("scattered", lambda x: x.new_zeros(1).index_add(0, torch.zeros(len(x), dtype=int), x), one_by_one,
        inputs={"x": "(d,) no_grad"})
declare("norm", lambda x: torch.linalg.vector_norm(x, 1, keepdim=True), one_by_one,
        inputs={"x": "(d,) no_grad"})
def surprise(x):
    return -torch.log(-torch.expm1(-torch.nn.functional.softplus(-x)))

declare("cancelling", surprise, lambda x: -torch.log(1 - torch.exp(-torch.nn.functional.softplus(-x))))
declare("not_cancelling", surprise, lambda x: torch.nn.functional.softplus(x))
declare("as_naive", *[lambda x: -torch.log(1 - x.sigmoid())] * 2)
declare("overflowing", *[lambda x: x.exp() / (1 + x.exp())] * 2)
declare("spreading", lambda x: x.exp() / (1 + x.exp()), lambda x: x.sigmoid() + 0 * x.exp().sum())

def standardized(x):
    centred = x - x.mean()
    return centred / (centred * centred).mean().sqrt()

declare("standardized", standardized, lambda x: standardized(x - x[0]))
declare("lax", lambda x, w: x * w, lambda x, w: x * w[: x.shape[-1]], checks_shapes=True,
        inputs={"x": "(..., d)", "w": "(d,)"})
"""


@pytest.fixture(scope="module")
def checker(tmp_path_factory):
    folder = tmp_path_factory.mktemp("target")
    (folder / "target.py").write_text(KERNELS.read_text() + textwrap.dedent(MORE))
    (folder / "helper.py").write_text("import numpy as np\ndef doubled(x):\n    return np.asarray(x) * 2\n")
    with contextlib.closing(
        OpChecker(Settings(str(folder / "target.py"), examples=0, timeout=10))
    ) as checker:
        yield checker


def verdicts(checker, name, every=1):
    op = checker.op(name)
    bench = CaseRunner(checker.target, op, {})
    for recipe in Plan(op, op.factors, None).fixed().recipes[::every]:
        if trial := bench.run(recipe):
            yield trial.verdict


def verdict_on(checker, name, x, dtype="float32"):
    op = checker.op(name)
    return (
        CaseRunner(checker.target, op, {}).run(Case(op, {"x": Tensor.of(x, dtype)}, {}, np.ones(1))).verdict
    )


@pytest.mark.parametrize("name", FAULTS)
def test_a_sound_kernel_is_judged_and_never_fails(checker, name):
    found = list(verdicts(checker, name, every=13))
    assert [failure for verdict in found for failure in verdict.failures] == []
    assert sum(verdict.outcomes["value"] == "pass" for verdict in found) > len(found) / 2 > 20
    assert sum(verdict.outcomes.get("gradient") == "pass" for verdict in found) > len(found) / 5


@pytest.mark.parametrize(("name", "check"), FAULTS.items())
def test_a_fault_is_seen(checker, name, check):
    with contextlib.closing(verdicts(checker, f"faulty_{name}")) as found:
        assert any(verdict.outcomes.get(check) == "fail" for verdict in found)


@pytest.mark.parametrize(
    ("name", "message"),
    [
        ("raising", r"raises on raising\(float64\[2, 3\]\).*\n  line \d+, in <lambda>\n.*no_such_method"),
        ("crashing", "the reference of crashing died with SIGSEGV"),
        ("hanging", "the reference of hanging gave no answer in 10 s"),
        ("random", "gives another result each time"),
        ("detached", "gives x no gradient"),
        ("two_results", 'returns a sequence of 2, where "results" has 1'),
        ("opaque", "cannot be followed step by step.*np.vectorize"),
        ("ambiguous", "annotate its first parameter"),
        ("half_detached", "is not the derivative of its values"),
        ("raising_when_wide", r"raises on raising_when_wide\(float32\[100\]\)(?s:.*)ZeroDivisionError"),
    ],
)
def test_a_faulty_reference_is_an_error_and_no_finding(checker, name, message):
    with pytest.raises(UsageError, match=message):
        verdict_on(checker, name, np.ones(100))


def test_an_op_whose_reference_decides_nothing_does_not_pass(checker):
    unit = checker.check("never_finite")
    assert (unit.result.status, unit.findings) == ("unsupported", [])
    assert "cannot decide the value" in next(iter(unit.result.unsupported))


@pytest.mark.parametrize(
    ("name", "x", "dtype", "outcomes"),
    [
        ("only_even", [1, 2], "float32", {"value": "pass", "gradient": "pass"}),
        ("only_even", [1, 2, 3], "float32", {"value": "unjudged"}),
        ("from_a_module", [1, 2], "bfloat16", {"value": "pass", "gradient": "pass"}),
        ("naive", [100, 90], "float32", {"value": "pass"}),
        ("naive", [709.5, 709.5], "float64", {"value": "unjudged"}),
        ("by_dtype", [1, 2], "float32", {"value": "pass"}),
        ("any_infinity", [1, -np.inf], "float32", {"value": "unjudged"}),
        ("masking", [1, -np.inf], "float32", {"value": "fail"}),
        ("masking", [1, np.inf], "float32", {"value": "unjudged"}),
        ("not_cancelling", [1, 19], "float32", {"value": "pass", "gradient": "pass"}),
        ("cancelling", [1, 19], "float32", {"value": "fail", "gradient": "fail"}),
        ("as_naive", [1, 19], "float32", {"value": "fail", "gradient": "fail"}),
        ("overflowing", [1, 95], "float32", {"value": "unjudged", "gradient": "unjudged"}),
        ("spreading", [1, 95], "float32", {"value": "fail"}),
        ("standardized", [0.1] * 3, "float64", {"value": "unjudged", "gradient": "unjudged"}),
        ("widened", [1, 2], "float16", {"dtype": "fail"}),
        ("widened_too", [1, 2], "float16", {"dtype": "pass"}),
        ("widened_too", [0.1, 0.7], "float64", {"value": "pass", "gradient": "pass"}),
        ("must_widen", [1, 2], "float16", {"dtype": "fail"}),
        ("row_max", [1, 3, 2], "float32", {"gradient": "pass"}),
        ("row_max", [3, 1, 3], "float32", {"gradient": "fail"}),
    ],
)
def test_verdicts_on_edges(checker, name, x, dtype, outcomes):
    assert outcomes.items() <= verdict_on(checker, name, x, dtype).outcomes.items()


def test_a_nan_that_a_wide_bound_would_let_pass_is_marked_so(checker):
    misses = [failure.miss for failure in verdict_on(checker, "as_naive", [1, 19]).failures]
    assert [(miss.elements, miss.beyond_bound) for miss in misses] == [
        ((("", (1,)),), True),
        ((("x", (1,)),), True),
    ]


def test_a_function_that_checks_shapes_must_refuse_a_misfit(checker):
    op = checker.op("lax")
    trial = CaseRunner(checker.target, op, {}).run(op.recipe((2, 3), {}, invalid="w"))
    assert [failure.summary for failure in trial.verdict.failures] == ["accepts a w of the wrong length"]


@pytest.mark.parametrize("name", ["scattered", "norm"])
def test_a_sum_inside_one_step_may_be_added_term_by_term(checker, name):
    op = checker.op(name)
    case = Case(op, {"x": Tensor.of(np.full(20_000, 0.1), "float32")})
    assert CaseRunner(checker.target, op, {}).run(case).verdict.outcomes["value"] == "pass"


def test_a_masked_zero_may_win_a_tie_with_many_inputs(checker):
    tensors = {"x": Tensor.of(np.zeros(257), "float32"), "keep": Tensor.of(np.arange(257) < 256, "bool")}
    op = checker.op("best_gated")
    case = Case(op, tensors, {"output": "best"}, np.ones(1))
    verdict = CaseRunner(checker.target, op, {}).run(case).verdict
    assert verdict.outcomes["value"] == "pass" and verdict.failures == []
