"""Properties of the signature's parser, and declarations that use its arithmetic or a catalogue's name."""

import contextlib
import json

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from opconform.cases.arithmetic import Mistake
from opconform.cases.parsing import parse

seeded = settings(derandomize=True, database=None, deadline=None, max_examples=150)
NAMES = ("n", "d", "heads", "in")
OPERATIONS = {"+": int.__add__, "-": int.__sub__, "*": int.__mul__}


def leaf(word):
    return str(word), lambda lengths: lengths.get(word, word)


def joined(parts):
    (left, of_left), sign, (right, of_right), space = parts
    text = f"({left}{space}{sign}{space}{right})"
    return text, lambda lengths: OPERATIONS[sign](of_left(lengths), of_right(lengths))


expressions = st.recursive(
    (st.sampled_from(NAMES) | st.integers(0, 3)).map(leaf),
    lambda inner: st.tuples(inner, st.sampled_from("+-*"), inner, st.sampled_from(["", " "])).map(joined),
    max_leaves=4,
)
lengths = st.fixed_dictionaries(dict.fromkeys(NAMES, st.integers(0, 9)))


def signature_of(spec, **further):
    return parse("op", {"function": 0, "reference": 0, "inputs": {"x": spec}, **further})


@seeded
@given(st.lists(expressions, max_size=2), st.booleans(), lengths)
def test_a_shape_means_its_arithmetic(axes, has_batch, given_lengths):
    signature = signature_of(f"({', '.join(['...'] * has_batch + [text for text, _ in axes])})")
    expected = (7,) * has_batch + tuple(value(given_lengths) for _, value in axes)
    assert signature.inputs[0].shape((7,), given_lengths) == expected
    assert signature.has_shapes(given_lengths) == (min(expected, default=0) >= 0)


@seeded
@given(st.text("()[],.*+-/%<>=! \ndn12_", max_size=14), st.sampled_from(["", " positive", " index(", "x"]))
def test_any_text_is_a_signature_or_a_named_mistake(text, rest):
    with contextlib.suppress(Mistake):
        signature = signature_of(f"({text}){rest}")
        shape = signature.inputs[0].shape((), dict.fromkeys(signature.named_lengths, 2))
        assert all(type(length) is int for length in shape)
    with contextlib.suppress(Mistake):
        assert signature_of("(n, d)", requires=text).is_met({"n": 2, "d": 3}) in (True, False)


CONV = """
import os
F = torch.nn.functional

def conv1d(input, weight, stride, dilation):
    if os.environ["FAULT"] and stride == dilation == 2:
        weight = weight.flip(-1)
    return (input.unfold(-1, dilation * (weight.shape[-1] - 1) + 1, stride)[..., ::dilation, None]
            * weight.permute(1, 2, 0)[:, None]).sum((1, 3)).mT

operators = {"conv1d": {
    "function": conv1d,
    "reference": lambda input, weight, stride, dilation: F.conv1d(input, weight, None, stride, 0, dilation),
    "inputs": {"input": "(n, c, l)", "weight": "(o, c, k)"},
    "options": {"stride": [1, 2], "dilation": [1, 2]},
    "lengths": {"k": [1, 2, 3]},
    "requires": "l > dilation*(k-1) and c*o > 0",
}}
"""


@pytest.mark.slow
def test_a_requirement_keeps_the_cases_to_valid_calls(project):
    project.target(CONV, torch=True)
    project.environment["FAULT"] = ""
    assert project.run("target.py", "--dtype", "float32").stdout.startswith("PASS")
    project.environment["FAULT"] = "1"
    when = project.run("target.py", "--dtype", "float32").findings[0]["when"]
    assert "stride=2" in when and "dilation=2" in when


@pytest.mark.slow
def test_a_declaration_wins_over_the_catalogue(project):
    source = """
        operators = {
            "relu": {"function": lambda a, b: a * b + (a.ndim == 2), "reference": torch.mul,
                     "inputs": {"a": "(..., d)", "b": "(d,)"}},
            "numel": torch.numel,
        }
    """
    project.target(source, torch=True)
    gate = ("target.py", "--dtype", "float32", "--max-cases", 60, "--baseline", "b.json")
    [finding] = project.run(*gate, "--op", "declared", "--update-baseline").findings
    assert set(finding["case"]["arrays"]) == {"a", "b"}
    result = project.run(*gate, "--op", "relu")
    assert (result.status, result.op("relu")["family"], result.findings[0]["known"]) == (0, "declared", True)
    assert project.cli("replay", result.out, finding["id"]).status == 1
    assert list(json.loads((project.folder / "b.json").read_text())["judged"]) == ["relu"]
