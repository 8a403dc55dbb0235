"""torch.compile with inductor, and torch's decompositions."""

import pytest

from opconform.harness.errors import UsageError

IN_INDUCTOR = """
    import torch, torch._inductor.config
    from opconform import ops
    framework = "torch"

    def miscompile(graph):
        for node in graph.find_nodes(op="call_function", target=torch.ops.aten.amin.default):
            node.target = torch.ops.aten.amax.default

    torch._inductor.config.post_grad_custom_post_pass = miscompile

    def branching(x):
        return x.max() if x.sum() > 0 else -(-x).min()

    def wrong_on_meta(x):
        return x.squeeze().reshape(1) if x.is_meta else x.squeeze()

    operators = {
        "amin": lambda x: x.amin(),
        "max": branching,
        "cumsum": lambda x: x.cumsum(-1),
        "squeeze": wrong_on_meta,
        "mean": ops.mean,
    }
"""


@pytest.mark.slow
def test_inductor(load):
    compiled = load(IN_INDUCTOR, mode="compile")
    assert "inductor" in compiled.target.notes[0].text

    finding = compiled.finding(compiled.trial("amin", (3,), dtype="int64"), "value")
    assert finding.in_eager == "passes"
    assert compiled.repro(finding)[0] == 1

    own = compiled.verdict("mean", (3,))
    assert own.outcomes["value"] == own.outcomes["gradient"] == "pass" and "inferred shape" in own.cleared
    assert compiled.verdict("mean", (3,), invalid="axis too high").outcomes == {"accepts": "pass"}

    for name, reason in (("max", "graph break"), ("cumsum", "no lowering for aten.cumsum")):
        verdict = compiled.verdict(name, (3,), dtype="int64")
        assert (
            reason in verdict.unsupported and not verdict.judged and "pass" not in verdict.outcomes.values()
        )

    assert [each.symptom for each in compiled.verdict("squeeze", (1, 1)).failures] == ["0-D inferred as [1]"]


@pytest.mark.slow
def test_a_missing_compiler_is_no_finding(load, monkeypatch, tmp_path):
    monkeypatch.setenv("CXX", str(tmp_path / "absent"))
    with pytest.raises(UsageError, match=r"mode 'compile' is not available.*C\+\+ compiler"):
        load("torch", mode="compile")


IN_A_RULE = """
    @torch.library.custom_op("demo::largest", mutates_args=())
    def largest(x: torch.Tensor) -> torch.Tensor:
        return x.amax()

    largest.register_fake(lambda x: x.new_empty(()))

    @torch._decomp.register_decomposition(torch.ops.demo.largest.default)
    def rule(x):
        return x.amin()

    operators = {"amax": lambda x: largest(x)}
"""


@pytest.mark.slow
def test_a_diff_shows_what_only_a_decomposition_gets_wrong(project):
    target = project.target(IN_A_RULE, torch=True)
    eager = project.run(target, "--dtype", "int64", "--dtype", "int32", out="eager")
    decomposed = project.run(target, "--dtype", "int64", "--mode", "decomposed", out="decomposed")
    assert (eager.status, decomposed.status) == (0, 1)
    [finding] = decomposed.findings
    assert (finding["check"], finding["in_eager"]) == ("value", "passes")
    assert decomposed.op("amax")["left_out"] and "left out" in decomposed.stdout
    assert decomposed.repro(finding).returncode == 1

    diff = project.cli("diff", eager.out / "report.json", decomposed.out / "report.json")
    assert diff.status == 1 and "1 regression," in diff.stdout and "right in eager mode (1)" in diff.stdout


FALLING_BACK = """
    import torch, torch._decomp
    framework = "torch"

    del torch._decomp.decomposition_table[torch.ops.aten._softmax_backward_data.default]

    @torch._decomp.register_decomposition(torch.ops.aten._softmax_backward_data.default)
    def without_the_sum(grad, output, dim, dtype):
        return grad * output

    operators = {
        "softmax": lambda x: x.softmax(-1),
        "mean": lambda x: torch.nn.functional.pad(x, (0, 1)).sum() / x.numel(),
        "median": lambda x: x.median(),
        "sum": torch.compiler.disable(lambda x: x.sum()),
        "squeeze": lambda x: x.squeeze().reshape(1) if x.is_meta else x.squeeze(),
    }
"""


@pytest.mark.slow
def test_decomposed_gradients_and_fallbacks(load):
    decomposed = load(FALLING_BACK, mode="decomposed")
    finding = decomposed.finding(decomposed.trial("softmax", (3,)), "gradient value")
    assert finding.in_eager == "passes"

    padded = decomposed.verdict("mean", (3,))  # the rule for padding writes in place
    assert padded.outcomes["value"] == padded.outcomes["gradient"] == "pass"

    median = decomposed.verdict("median", (3,))
    assert (median.outcomes["value"], median.outcomes["gradient"]) == ("unsupported", "pass")
    assert median.unsupported == "no decomposition for aten.median"
    assert "graph break" in decomposed.verdict("sum", (3,)).unsupported

    inferred = decomposed.finding(decomposed.trial("squeeze", (1, 1)), "inferred shape")
    assert decomposed.repro(inferred) == (1, "AssertionError: expected: [], observed: [1]")


def test_a_compiler_that_is_switched_off_passes_nothing(load, monkeypatch):
    monkeypatch.setenv("TORCHDYNAMO_DISABLE", "1")
    verdict = load("torch", mode="decomposed").verdict("sum", (3,))
    assert verdict.unsupported == "no compiled graph ran" and "pass" not in verdict.outcomes.values()


BAKED_IN = """
    import torch._inductor.config
    from torch.fx.experimental.symbolic_shapes import optimization_hint

    def bake_in(graph):  # a pass that takes the first length that it meets for the only one
        for node in graph.find_nodes(op="call_function", target=torch.ops.aten.div.Tensor):
            if isinstance(node.args[1], torch.fx.Node) and isinstance(node.args[1].meta["val"], torch.SymInt):
                node.update_arg(1, optimization_hint(node.args[1].meta["val"]))

    torch._inductor.config.post_grad_custom_post_pass = bake_in
    gradients = False
    operators = {"mean": lambda x: x.sum() / x.numel()}
"""


@pytest.mark.slow
def test_a_dynamic_graph_meets_other_sizes(project):
    result = project.run(project.target(BAKED_IN, torch=True), "--mode", "dynamic", "--dtype", "float32")
    finding = next(each for each in result.findings if each["check"] == "value")
    assert finding["after"] and result.repro(finding).returncode == 1
