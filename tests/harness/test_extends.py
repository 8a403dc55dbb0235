"""A backend takes over a built-in target's rows."""

import pytest

OVERRIDE = """\
import torch
name = "mychip <0.3>"
extends = "torch"
library = torch.library.Library("aten", "IMPL")
library.impl("erfc", lambda x: 1.01 - torch.erf(x), "CPU")
"""

COMPILED = """\
import torch
extends = "torch"
compiles_each_shape = True
def backend(graph, examples):
    for node in graph.graph.find_nodes(op="call_function", target=torch.sinh):
        node.target = torch.sin
    graph.recompile()
    return graph
def wrap(function, op): return torch.compile(function, backend=backend)
"""

SUBCLASS = """\
import torch
extends = "torch"
class Chip(torch.Tensor):
    @classmethod
    def __torch_function__(cls, function, types, arguments=(), options=None):
        if "lgamma" in function.__name__:
            raise NotImplementedError("no kernel")
        function = torch.floor if function is torch.ceil else function
        return super().__torch_function__(function, types, arguments, options)
def from_numpy(array, dtype, device):
    return torch.tensor(array, dtype=getattr(torch, dtype)).as_subclass(Chip)
"""


def run(project, source, *ops, cases=40):
    (project.folder / "chip.py").write_text(source)
    flags = [word for op in ops for word in ("--op", op)]
    return project.run("chip.py", *flags, "--dtype", "float32", "--max-cases", cases)


def statuses(result):
    return {each["op"]: each["status"] for each in result.report["ops"]}


def test_an_override_is_found_under_the_backends_name_and_its_repro_loads_it(project):
    result = run(project, OVERRIDE, "erfc", "erf")
    assert statuses(result) == {"erf": "pass", "erfc": "fail"}
    assert "FAIL  mychip <0.3> (torch " in result.stdout
    assert "mychip &lt;0.3&gt;" in (result.out / "report.html").read_text()
    finding = result.findings[0]
    assert "seen with mychip <0.3>" in finding["script"] and "torch.erfc(x)" in finding["script"]
    assert result.repro(finding).returncode == 1
    (project.folder / "chip.py").write_text(OVERRIDE.rpartition("library.impl")[0])
    assert result.repro(finding).returncode == 0


def test_a_subclass_may_lack_an_op_that_it_has_not_listed(project):
    result = run(project, SUBCLASS, "ceil", "floor", "lgamm?")
    assert statuses(result) == {"ceil": "fail", "floor": "pass", "lgamma": "unsupported"}
    assert not any(reason.get("gap") for reason in result.op("lgamma")["values"]["reasons"])
    assert result.repro(result.findings[0]).returncode == 1


def test_operators_override_and_add(project):
    source = """\
import torch
extends = "torch"
operators = {
    "exp": lambda x: x.exp() + 1,
    "twice": {"function": lambda x: x + x, "reference": lambda x: 2 * x, "inputs": {"x": "(n,)"}},
}
"""
    assert statuses(run(project, source, "exp", "exp2", "twice")) == {
        "exp": "fail",
        "exp2": "pass",
        "twice": "pass",
    }


def test_wrap_gets_each_op_by_name_and_passes_tensors_by_position(project):
    source = """\
extends = "numpy"
def wrap(function, op):
    return lambda *tensors: function(*tensors) * (2 if op == "subtract" else 1)
"""
    result = run(project, source, "add", "subtract")
    assert statuses(result) == {"add": "pass", "subtract": "fail"}
    assert result.repro(result.findings[0]).returncode == 1


def test_a_compile_backend_is_judged_only_where_it_ran(project):
    result = run(project, COMPILED, "sinh", "cosh", "nonzer?", cases=6)
    assert (result.op("sinh")["status"], result.op("cosh")["status"]) == ("fail", "pass")
    assert "after a graph break" in str(result.op("nonzero")["values"]["reasons"])
    assert result.op("nonzero")["status"] != "pass"


def test_a_files_own_wrap_and_name_are_no_settings(project):
    target = project.target("""
        def wrap(function, factor):
            return lambda x: function(x) * factor
        operators = {}
        for name in ("exp", "sin"):
            operators[name] = wrap(getattr(np, name), 1)
    """)
    result = project.run(target, "--dtype", "float64", "--max-cases", 20)
    assert result.stdout.count("PASS  target.py") == 1


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ('extends = "troch"', "did you mean 'torch'"),
        ('extend = "numpy"', "did you mean 'extends'"),
        ('extends = "numpy"\noperator = {"sum": sum}', "did you mean 'operators'"),
        ('extends = "numpy"\noperators = [sum]', "needs a dict"),
        ('extends = "numpy"\nframework = "torch"', "not those of framework 'torch'"),
        ('extends = "numpy"\ndef wrap(function): return function', "wrap(function, op)"),
        ('extends = "numpy"\ncompiles_each_shape = "yes"', "True or False"),
    ],
)
def test_slips_are_named(project, source, message):
    result = run(project, source, "exp")
    assert result.status == 2 and message in result.stderr, result.stderr
