"""What a declaration may say, the cases that it gives, and the errors for its mistakes."""

import numpy as np
import pytest
import torch

from opconform.cases.builders.filling import Filler
from opconform.cases.builders.named_lengths import Costs, named_lengths
from opconform.cases.op import Op
from opconform.cases.parsing import parse
from opconform.harness.adapters import target_file
from opconform.harness.errors import UsageError
from opconform.harness.search.plan import Plan
from opconform.harness.settings import Settings
from opconform.harness.worker import loading
from opconform.harness.worker.declarations import plain
from opconform.reference.formula import Formula

SCALE = {
    "function": lambda x, w: x * w,
    "reference": lambda x, w: x * w,
    "inputs": {"x": "(..., d)", "w": "(d,)"},
}


def row(entry, name="scale", python=None):
    request = Settings("numpy").load_request()
    request["harness"]["python"] = python or request["harness"]["python"]
    _, description = loading.load(request)
    description["operators"] = {name: loading._operator(entry, request)}
    return target_file.adapter(description).calls[name]


def shaped(w):
    return {"inputs": {"x": "(..., d)", "w": w}}


@pytest.mark.parametrize(
    ("change", "message"),
    [
        ({"input": {}}, "unknown key 'input'; did you mean 'inputs'"),
        ({"reference": "x * w"}, "the reference cannot be called"),
        ({"inputs": ["x", "w"]}, "'inputs' must be a dict"),
        ({"inputs": {}}, "needs an input that the function always gets"),
        ({"inputs": {"x": "(d,)"}}, "the reference needs 'w'"),
        ({"inputs": {"w": "(d,)", "x": "(d,)"}}, "would get w as its x"),
        ({"inputs": {"x": "(d,) optional", "w": "(d,)"}}, "optional inputs come after"),
        ({"inputs": {"x": "(d,)", "np": "(d,)"}}, "the name is taken"),
        (shaped("d"), r"inputs\['w'\]: 'd' is no shape"),
        (shaped("(d/2,)"), "'d/2' is no length"),
        (shaped("(d**2,)"), "is no length"),
        (shaped("(len(d),)"), "is no length"),
        (shaped("(*)"), "is no length"),
        (shaped("(d,) huge"), "unknown word 'huge'"),
        ({"requires": "d"}, "is no requirement"),
        ({"requires": "__import__('os') == 1"}, "is no requirement"),
        ({"requires": "e > 1"}, "'e' is neither a length nor an option"),
        ({"options": {"axis": "any axes"}}, "an axis is None, an int"),
        (shaped("(..., ...)"), "at most one"),
        (shaped("(d,) postive"), "did you mean 'positive'"),
        (shaped("(d,) positive probability"), "do not go together"),
        (shaped("(d,) index"), r"write index\(n\)"),
        (shaped("(4097, 4096)"), "at most 16,777,216"),
        (shaped("(d,) updated overwritten"), "do not go together"),
        (shaped("(d,) like_example"), "follows the example, but there is none"),
        ({"cases": [{"n": 8}]}, "unknown dimension 'n'"),
        ({"cases": [{"d": 2**24}]}, "at most 16,777,216"),
        ({"make": {"v": len}}, "unknown input 'v'"),
        ({"options": {"eps": [1e-5]}}, "not the option 'eps'"),
        ({"options": {"eps": []}}, "the list is empty"),
        ({"options": {"out": [torch.float16]}}, "torch.float16 is no value for an option"),
        ({"options": {"d": [0.5]}}, "takes whole numbers"),
        ({"lengths": {"n": [8]}}, "unknown dimension 'n'"),
        ({"dtypes": ["flaot16"]}, "did you mean 'float16'"),
        ({"results": ["y", "y"]}, "two results have one name"),
    ],
)
def test_a_mistake_is_named(change, message):
    with pytest.raises(UsageError, match=rf"operators\['scale'\]: .*{message}"):
        row(SCALE | change)


def test_only_the_name_of_their_family_is_refused():
    assert row(SCALE, "softmax").signature.name == "softmax"
    with pytest.raises(UsageError, match="the name of all declared ops"):
        row(SCALE, "declared")


def test_a_reference_cannot_cross_python_versions():
    with pytest.raises(UsageError, match=r"opconform in 3\.99; use one version for both"):
        row(SCALE, python="3.99")


def test_an_autograd_function_gets_its_options_by_position():
    class Shift(torch.autograd.Function):
        @staticmethod
        def forward(ctx, x, w, first, second): ...

    entry = {
        "function": Shift.apply,
        "reference": lambda x, w, **options: x,
        "options": {"second": 1, "first": 2},
    }
    assert row(SCALE | entry).options_by_position == ["first", "second"]


def test_every_case_is_as_declared_and_every_dimension_meets_its_edges():
    inputs = {
        "labels": "(..., n) index(v, -100) int32",
        "x": (..., "n", "2*h+1"),
        "chance": "(v, g*k) probability",
        "scale": "() positive float32",
        "keep": "(n, 3) bool optional",
    }
    entry = SCALE | {"inputs": inputs, "options": {"k": [2, 5]}, "lengths": {"g": [4, 8]}}
    declaration = parse("mixed", plain(entry))
    form = named_lengths(Filler(declaration), Costs(), is_refused=bool)
    op = Op("mixed", Formula(lambda **given: 0, print, differentiable=()), form)
    seen = {"n": set(), "v": set(), "2*h+1": set()}
    for case in filter(None, map(op.build, Plan(op, op.factors, None).fixed().recipes)):
        arrays = case.arguments
        measured = declaration.measure({name: each.values.shape for name, each in case.tensors.items()})
        assert measured["g*k"] in (4 * arrays["k"], 8 * arrays["k"])
        assert next(iter(case.tensors)) == "x"
        assert np.isin(arrays["labels"], [-100, *range(measured["v"])]).all()
        assert (arrays["scale"] > 0) and ((arrays["chance"] >= 0) & (arrays["chance"] <= 1)).all()
        assert (case.tensors["labels"].dtype, case.tensors["scale"].dtype) == ("int32", "float32")
        for name, lengths in seen.items():
            lengths.add(measured[name])
    assert {0, 1} <= seen["n"] and 1 in seen["v"] and {1, 3} <= seen["2*h+1"]
    assert all(max(lengths) > 1000 for lengths in seen.values())
