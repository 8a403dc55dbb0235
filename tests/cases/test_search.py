import os
import subprocess
import sys

import msgspec
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from opconform.cases import fixed
from opconform.cases.array_text import values_from_text, values_to_text
from opconform.cases.catalogue import CATALOGUE
from opconform.cases.further import FurtherCases
from opconform.harness.judging import stored
from opconform.harness.judging.features import features_of
from opconform.harness.search.plan import Plan
from opconform.harness.trials.case_runner import cost_of
from opconform.reference.dtypes import FLOATS, represent
from opconform.reports.record import StoredCase

DRAW = """
import sys
sys.path.insert(0, ".")
if sys.argv[2:]:
    import constants
from opconform.cases.catalogue import CATALOGUE
from opconform.cases.strategies import random_recipes
op = CATALOGUE["quantile"]
print([recipe.key for recipe in random_recipes(op, op.factors, 150, int(sys.argv[1]))])
"""


def test_a_seed_gives_the_same_cases_anywhere_and_leaves_no_files(tmp_path):
    (tmp_path / "constants.py").write_text(f"NUMBERS = {list(range(-300, 5000, 7))}")
    plain = {name: value for name, value in os.environ.items() if name != "CI"} | {
        "PYTHONDONTWRITEBYTECODE": "1"
    }

    def draw(*arguments, **environment):
        command = [sys.executable, "-c", DRAW, *arguments]
        return subprocess.check_output(command, cwd=tmp_path, env=plain | environment, text=True)

    assert draw("3") == draw("3", "with a local module", CI="true", PYTHONHASHSEED="5") != draw("4")
    assert [path.name for path in tmp_path.iterdir()] == ["constants.py"]


def test_the_fixed_cases_reach_conjunctions():
    op = CATALOGUE["sum"]
    found = [features_of(case) for case in map(op.build, Plan(op, op.factors, None).fixed().recipes) if case]
    conjunctions = {
        "length 1 and a zero": lambda f: f["length"] == 1 and f["zero"] and f["rank"] > 0,
        "float64, wide and odd": lambda f: f["dtype"] == "float64" and f["length"] > 1000 and f["odd length"],
        "rank 6 view": lambda f: f["rank"] == 6 and f["view"],
        "float16 sum out of range": lambda f: f["dtype"] == "float16" and f["row sum"] > 65504,
        "past 4096, with rows": lambda f: f["length"] > 4096 and f["rows"] > 1,
        "empty row": lambda f: f["length"] == 0 and f["rows"] > 0,
    }
    assert [name for name, holds in conjunctions.items() if not any(map(holds, found))] == []


@pytest.mark.parametrize("sparing", [False, True])
def test_a_compiler_gets_few_structures_but_every_0d_edge(sparing):
    op = CATALOGUE["mean"]
    whole, spared = Plan(op, op.factors, None).fixed(), Plan(op, op.factors, 20, sparing).fixed()
    edges = [(recipe, op.build(recipe)) for recipe in fixed.edges(op, op.factors)]
    zero_d = {recipe.key for recipe, case in edges if not recipe.shape or not op.result_shape(case)}
    zero_d |= {recipe.key for recipe, case in edges if case.options["axis"] == ()}  # and every empty list
    assert len(zero_d) > 50 and zero_d <= {recipe.key for recipe in spared.recipes}
    probes = [*fixed.single_choices(op, op.factors), *(recipe for recipe, _ in edges if recipe.key in zero_d)]
    others = {r.structure for r in spared.recipes if not r.invalid} - {recipe.structure for recipe in probes}
    assert 0 < len(others) <= 24 and whole.left_out == 0 < spared.left_out


@settings(derandomize=True, database=None, max_examples=60, deadline=None)
@given(st.lists(st.floats() | st.just(-0.0), max_size=6), st.sampled_from(FLOATS))
def test_stored_values_are_exact(numbers, dtype):
    values = represent(np.repeat(numbers, 2), dtype)
    restored = values_from_text(values_to_text(values, dtype), dtype, values.shape)
    assert repr(restored.tolist()) == repr(values.tolist())


@settings(derandomize=True, database=None, max_examples=20, deadline=None)
@given(st.sampled_from(["sum", "add", "cross_entropy"]), st.integers(14_000, 40_000), st.sampled_from(FLOATS))
def test_a_large_case_is_stored_exactly_in_a_few_thousand_characters(name, length, dtype):
    op = CATALOGUE[name]
    for tensor in op.build(op.recipe((length, 2), {"dtype": dtype})).tensors.values():
        text = values_to_text(tensor.values, tensor.dtype)
        assert len(text) < 6000
        assert values_from_text(text, tensor.dtype, tensor.values.shape).tobytes() == tensor.values.tobytes()


@pytest.mark.parametrize("name", ["add", "split", "layer_norm", "kl_div"])
def test_cases_in_every_manner_and_layout_survive_storage(name):
    op = CATALOGUE[name]
    further = FurtherCases(op, op.factors)
    recipes = [each for each in further.by_default() + further.under("higher_order") if each.size < 300]
    for case in filter(None, map(op.build, recipes)):
        kept = msgspec.json.decode(msgspec.json.encode(stored.store(case)), type=StoredCase)
        stored.check(kept, op)
        assert stored.store(stored.restore(kept, op)) == stored.store(case)
        assert features_of(stored.restore(kept, op)) == features_of(case)
    with pytest.raises(ValueError, match="does not fit the manner"):
        stored.check(msgspec.structs.replace(kept, operands=["print()"]), op)


@pytest.mark.parametrize("op", CATALOGUE.values(), ids=CATALOGUE)
def test_cases_survive_storage(op):
    for group in Plan(op, op.factors, None).steering.groups(np.random.default_rng(0), 8, 1):
        case = op.build(group[0])
        if case and case.first.values.size < 300:
            again = stored.restore(
                msgspec.json.decode(msgspec.json.encode(stored.store(case)), type=StoredCase), op
            )
            np.testing.assert_equal(again.arguments, case.arguments)
            np.testing.assert_equal(again.cotangent, case.cotangent)
            assert features_of(again) == features_of(case)


def test_a_large_operand_is_charged_for_wherever_it_stands():
    op = CATALOGUE["matmul"]
    small = op.build(op.recipe((2, 2), {"dtype": "float32"}))
    first, second = (cost_of(small.with_tensor(name, np.ones((768, 768)))) for name in small.tensors)
    assert first == second > cost_of(small)
