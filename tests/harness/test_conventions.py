"""Which outcome of a convention a target is held to."""

import contextlib

import numpy as np
import pytest

from opconform.cases.case import Case, Tensor
from opconform.harness.run.unit import OpChecker
from opconform.harness.settings import Settings
from opconform.harness.trials.case_runner import CaseRunner

TOPIC = "nearest, halfway between two elements"
ROUNDS_DOWN_BUT_FOR_8 = """
def quantile(x, q, interpolation="linear"):
    return np.asarray(np.sort(x)[int(q * (x.size - 1)) + (x.size == 8)])

operators = {"quantile": quantile}
"""


@pytest.mark.parametrize("settled", [False, True])
def test_a_tie_between_outcomes_waits_for_a_case_that_tells_them_apart(project, settled):
    target = project.folder / project.target(ROUNDS_DOWN_BUT_FOR_8)
    with contextlib.closing(OpChecker(Settings(str(target)))) as checker:
        op = checker.op("quantile")
        runner = CaseRunner(checker.target, op, {})

        def fails(length):
            options = op.defaults | {"q": 0.5, "interpolation": "nearest"}
            case = Case(op, {"x": Tensor.of(np.arange(length), "float64")}, options)
            return bool(runner.run(case).verdict.failures)

        assert not any(fails(2) for _ in range(12))  # 0.5 goes to 0, downwards and to even alike
        if settled:
            runner.conventions.settle()
        assert not fails(4)
        assert runner.conventions.choices[TOPIC] == "rounds down"
        assert fails(8)


@pytest.mark.slow
def test_what_one_framework_documents_is_a_fault_in_any_other_target(project):
    source = """
    operators = {
        "leaky_relu": lambda x, negative_slope=0.01: torch.maximum(x, x * negative_slope),
        "hardsigmoid": lambda x: (x * 0.2 + 0.5).clamp(0, 1),
    }
    """
    result = project.run(project.target(source, torch=True), "--dtype", "float32", "--max-cases", 100)
    assert {each["op"] for each in result.findings if each["check"] == "value"} == {
        "leaky_relu",
        "hardsigmoid",
    }
