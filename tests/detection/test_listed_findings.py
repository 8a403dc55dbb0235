"""A run through the command line reports each fault of torch and Paddle that docs/frameworks.md lists."""

import functools
import json
import os
import subprocess
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

from opconform.cases.array_text import values_from_text

ENVIRONMENTS = os.environ.get("OPCONFORM_TEST_ENVS", "")
# A kernel that touches memory which it does not own may fail in any of these ways.
WILD = "crash value gradient raises timeout"


@dataclass(frozen=True)
class Listed:
    op: str
    flaw: str
    checks: str  # space-separated: any of these may report it
    shows: Callable  # of a finding's smallest case; tells this fault from the op's others
    dtypes: str = "float32"  # space-separated, or empty for all; rows with the same ones share a run
    repro: bool = False  # whether its script is run too


def gives_1(case):
    return (case.expected, case.observed) == ("[]", "[1]")


def says(words):
    return lambda case: words in case.summary


def of_rank_0(case):
    return case.x.ndim == 0


def over_several_axes_of_a_high_rank(case):
    return case.x.ndim >= 5 and np.size(case.axis) >= 2


def has_an_ignored_label(case):
    return bool((case.target == case.ignore_index).any())


def overflows(case):
    return case.finite and case.symptom == "inf"


TORCH = [
    Listed("logsumexp", "large-tie", "gradient", lambda c: c.finite and np.abs(c.x).max() > 1e6),
    Listed("var", "no-axes", "gradient", lambda c: c.finite and c.axis == []),
    Listed("median", "expanded", WILD, lambda c: c.layouts["x"] == "expanded"),
    Listed("det", "singular", "gradient", lambda c: c.finite and (np.linalg.det(c.x) == 0).any()),
    Listed("soft_margin_loss", "overflow", "value", overflows),
    Listed("ctc_loss", "strided", WILD, lambda c: c.targets.ndim == 1 and "targets" in c.views),
    Listed("nll_loss", "transposed", "gradient", says("must be contiguous"), "float16 int64"),
    Listed(
        "group_norm", "bias-alone", "gradient", lambda c: "bias" in c.layouts and "weight" not in c.layouts
    ),
    Listed("remainder", "of-a-number", "gradient", says("is not implemented")),
    Listed("nansum", "padded-float16", "value", lambda c: c.layouts["x"] == "padded", ""),
    Listed("nll_loss", "mean-overflows", "value", overflows, "float16 int64"),
    Listed("vecdot", "integers", "raises", says("Expected a floating point"), "float16 int64"),
]

PADDLE_3 = [
    Listed("margin_ranking_loss", "0-D", "shape", gives_1, repro=True),
    Listed("hinge_embedding_loss", "0-D", "shape", gives_1),
    Listed("floor_divide", "0-D-by-a-number", "shape", gives_1),
    Listed("binary_cross_entropy_with_logits", "at-0", "gradient", lambda c: (c.input == 0).any()),
    Listed("prod", "at-0", "gradient", lambda c: c.finite and c.symptom == "nan" and (c.x == 0).any()),
    *(Listed(op, "high-rank", WILD, over_several_axes_of_a_high_rank) for op in ("min", "max")),
    Listed("cross_entropy", "ignored", "value", lambda c: has_an_ignored_label(c) and not c.label_smoothing),
    Listed("log_softmax", "clipped", "value", lambda c: c.finite and np.ptp(c.x) > 64, repro=True),
    *(Listed(op, "of-nothing", "accepts", lambda c: c.empty) for op in ("amax", "argmax")),
    Listed("vector_norm", "0-D", WILD, lambda c: c.finite and of_rank_0(c) and c.axis in (0, -1)),
    Listed("cummax", "0-D-backward", WILD, of_rank_0),
    Listed("unstack", "one-result", "crash", lambda c: "backward" in c.symptom and not c.empty),
    Listed("nll_loss", "ignored", WILD, lambda c: c.input.ndim >= 3 and has_an_ignored_label(c)),
    Listed("matmul", "through-floats", "value", lambda c: "int64" in c.dtypes, "float64 int64"),
    Listed("isclose", "to-infinity", "value", lambda c: np.isinf(c.x2).any()),
    Listed("equal", "neighbours", "value", lambda c: c.finite and c.dtypes == {"float64"}, "float64 int64"),
    Listed("silu", "far-below-0", "gradient", lambda c: c.finite and c.symptom == "nan"),
    Listed("getitem_tensor", "transposed", "value shape raises", lambda c: c.layouts["x"] == "transposed"),
    Listed("clip", "tensor-bound", "gradient", says("of min is missing")),
    Listed("expand_dims", "axes-one-after-another", "shape", lambda c: np.size(c.axis) > 1),
]

PADDLE_2 = [
    Listed("sum", "stalls", "value", lambda c: c.finite and "float16" in c.dtypes, "float16", repro=True),
    Listed("l1_loss", "empty", "crash", lambda c: c.empty and "backward" in c.symptom, repro=True),
    Listed("sum", "empty", "raises", lambda c: c.empty, "float16"),
    Listed("binary_cross_entropy_with_logits", "pos_weight", "value", lambda c: "pos_weight" in c.layouts),
    Listed("group_norm", "zero-weight", "gradient", lambda c: "weight" in c.summary and 0 in c.weight, ""),
    Listed("cosine_similarity", "large", "value", lambda c: c.finite and np.abs(c.x1).max() > 1e9, "float64"),
    Listed(
        "getitem_slice", "early-stop", "shape", lambda c: c.step > 0 and (c.stop or 0) < -c.x.shape[c.axis]
    ),
]

PADDLE_1 = [
    Listed("sum", "0-D", "shape", gives_1, repro=True),
    *(Listed(op, "0-D", "shape", gives_1) for op in ("mse_loss", "matmul", "dot", "getitem")),
    Listed("mean", "keepdims", "gradient", says("D must match arity(DDim)"), repro=True),
    *(Listed(op, "keepdims", "gradient", says("D must match arity(DDim)")) for op in ("prod", "min", "max")),
    Listed("sum", "keepdims", "gradient", lambda c: c.keepdims and "raises" not in c.symptom, repro=True),
    *(Listed(op, "of-0-D", "raises crash", of_rank_0) for op in ("sum", "mean")),
    Listed("argmax", "of-0-D", "raises", of_rank_0, repro=True),
]

NEEDS_PADDLE = [
    pytest.mark.frameworks,
    pytest.mark.skipif(not ENVIRONMENTS, reason="OPCONFORM_TEST_ENVS is not set"),
]
ROWS = [
    pytest.param(release, row, id=f"{release}-{row.op}/{row.flaw}", marks=marks)
    for release, table, marks in (
        ("torch", TORCH, []),
        ("paddle3", PADDLE_3, NEEDS_PADDLE),
        ("paddle2", PADDLE_2, NEEDS_PADDLE),
        ("paddle1", PADDLE_1, NEEDS_PADDLE),
    )
    for row in table
]


def python_of(release):
    return sys.executable if release == "torch" else str(Path(ENVIRONMENTS, release, "bin", "python"))


def values_of(array):
    return values_from_text(array["values"], "float64", tuple(array["shape"]))


def smallest_case(finding):
    """Its arguments and the finding's own fields, as attributes."""
    case = finding["case"]
    arrays = {name: values_of(array) for name, array in case["arrays"].items()}
    layouts = {name: array.get("layout", "contiguous") for name, array in case["arrays"].items()}
    return SimpleNamespace(
        **case.get("options", {}) | arrays,
        **{field: finding[field] for field in ("symptom", "summary", "expected", "observed")},
        dtypes={array["dtype"] for array in case["arrays"].values()},
        layouts=layouts,
        views={name for name, layout in layouts.items() if layout != "contiguous"},
        finite=all(np.isfinite(each).all() for each in arrays.values()),
        empty=any(each.size == 0 for each in arrays.values()),
    )


@pytest.fixture(scope="module")
def run(request, tmp_path_factory):
    """The folder of reports for a release and dtypes, with the ops of the rows that pytest selected."""
    items = (item for item in request.session.items if getattr(item, "function", None) is test_is_found)
    selected = [(item.callspec.params["release"], item.callspec.params["row"]) for item in items]

    @functools.cache
    def run(release, dtypes):
        out = tmp_path_factory.mktemp(release)
        ops = {row.op for each, row in selected if (each, row.dtypes) == (release, dtypes)}
        command = [
            sys.executable,
            "-m",
            "opconform",
            "run",
            release.rstrip("123"),
            "--examples=0",
            "--jobs=1",
        ]
        command += [f"--python={python_of(release)}", f"--out={out}", "--timeout=3"]  # wild kernels hang
        command += [f"--op={op}" for op in sorted(ops)] + [f"--dtype={dtype}" for dtype in dtypes.split()]
        return out, subprocess.run(command, capture_output=True, text=True, timeout=900)

    return run


@pytest.mark.parametrize(("release", "row"), ROWS)
def test_is_found(run, release, row):
    out, done = run(release, row.dtypes)
    assert done.returncode == 1, done.stdout + done.stderr
    findings = [
        each for each in json.loads((out / "report.json").read_text())["findings"] if each["op"] == row.op
    ]
    found = [
        each for each in findings if each["check"] in row.checks.split() and row.shows(smallest_case(each))
    ]
    assert found, [f"{each['call']}: {each['summary']}" for each in findings]
    if row.repro:
        command = [python_of(release), out / found[0]["repro"]]
        shown = subprocess.run(command, capture_output=True, text=True, timeout=300)
        if found[0]["check"] == "crash":
            assert shown.returncode < 0 or "observed: the process" in shown.stderr, shown.stderr
        else:
            words = (
                found[0]["symptom"].rpartition("raises ")[2]
                if "raises" in found[0]["symptom"]
                else "observed:"
            )
            assert shown.returncode == 1 and words in shown.stderr, shown.stderr
