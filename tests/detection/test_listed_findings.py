"""The cases that every run has show each fault of torch and Paddle that docs/frameworks.md lists."""

import os
import sys
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from types import SimpleNamespace

import msgspec
import numpy as np
import pytest

from opconform.cases.catalogue import CATALOGUE
from opconform.harness.judging.stored import restore
from opconform.harness.settings import Settings
from opconform.harness.trials.target import Target
from opconform.reports.record import StoredCase

ENVIRONMENTS = os.environ.get("OPCONFORM_TEST_ENVS", "")
# A kernel that touches memory which it does not own may fail in any of these ways.
WILD = "crash value gradient raises timeout"


@dataclass(frozen=True)
class Listed:
    op: str
    flaw: str
    checks: str  # space-separated: any of these may report it
    shows: Callable  # of a failing case; tells this fault from the op's others
    dtypes: str = "float32"  # space-separated, or empty for all
    repro: bool = False  # whether it also goes through the command line, and its script is run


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
    Listed("margin_ranking_loss", "0-D", "shape", gives_1),
    Listed("hinge_embedding_loss", "0-D", "shape", gives_1),
    Listed("floor_divide", "0-D-by-a-number", "shape", gives_1),
    Listed(
        "binary_cross_entropy_with_logits", "at-0", "gradient", lambda c: (c.input == 0).any(), repro=True
    ),
    Listed("prod", "at-0", "gradient", lambda c: c.finite and c.symptom == "nan" and (c.x == 0).any()),
    *(Listed(op, "high-rank", WILD, over_several_axes_of_a_high_rank) for op in ("min", "max")),
    Listed("cross_entropy", "ignored", "value", lambda c: has_an_ignored_label(c) and not c.label_smoothing),
    Listed("log_softmax", "clipped", "value", lambda c: c.finite and np.ptp(c.x) > 64),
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
    Listed("sum", "stalls", "value", lambda c: c.finite and "float16" in c.dtypes, "float16"),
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
    Listed("sum", "0-D", "shape", gives_1),
    *(Listed(op, "0-D", "shape", gives_1) for op in ("mse_loss", "matmul", "dot", "getitem")),
    Listed("mean", "keepdims", "gradient", says("D must match arity(DDim)"), repro=True),
    *(Listed(op, "keepdims", "gradient", says("D must match arity(DDim)")) for op in ("prod", "min", "max")),
    Listed("sum", "keepdims", "gradient", lambda c: c.keepdims and "raises" not in c.symptom),
    *(Listed(op, "of-0-D", "raises crash", of_rank_0) for op in ("sum", "mean")),
    Listed("argmax", "of-0-D", "raises", of_rank_0),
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


def described(case, failure):
    """Its arguments and the failure's own fields, as attributes."""
    arrays = [tensor.values for tensor in case.tensors.values()]
    options = {name: list(each) if isinstance(each, tuple) else each for name, each in case.arguments.items()}
    layouts = {name: tensor.layout for name, tensor in case.tensors.items()}
    return SimpleNamespace(
        **options,
        **{field: getattr(failure, field) for field in ("symptom", "summary", "expected", "observed")},
        dtypes={tensor.dtype for tensor in case.tensors.values()},
        layouts=layouts,
        views={name for name, layout in layouts.items() if layout != "contiguous"},
        finite=all(np.isfinite(each).all() for each in arrays),
        empty=any(each.size == 0 for each in arrays),
    )


@pytest.fixture(scope="module")
def target_of():
    loaded = {}

    def load(release):
        if release not in loaded:  # wild kernels hang
            loaded[release] = Target(Settings(release.rstrip("123"), python=python_of(release), timeout=3))
        return loaded[release]

    yield load
    for target in loaded.values():
        target.close()


@pytest.mark.parametrize(("release", "row"), ROWS)
def test_is_found(target_of, shows, release, row):
    def is_the_fault(trial, failure):
        return failure.check in row.checks.split() and row.shows(described(trial.case, failure))

    dtypes = [each for each in CATALOGUE[row.op].dtypes if each in row.dtypes.split()]
    assert shows(target_of(release), row.op, is_the_fault, dtypes)


@pytest.mark.slow
@pytest.mark.parametrize(("release", "row"), [each for each in ROWS if each.values[1].repro])
def test_is_reported_with_a_short_repro_that_shows_it(project, release, row):
    flags = ("--python", python_of(release), "--op", row.op, "--dtype", row.dtypes, "--timeout", 3)
    result = project.run(release.rstrip("123"), *flags)

    def is_the_fault(finding):
        case = restore(msgspec.convert(finding["case"], StoredCase), CATALOGUE[row.op])
        return finding["check"] in row.checks.split() and row.shows(
            described(case, SimpleNamespace(**finding))
        )

    finding = next(filter(is_the_fault, result.findings))
    shown = result.repro(finding, python_of(release))
    assert "def " not in finding["script"]
    if finding["check"] == "crash":
        assert shown.returncode < 0, shown.stderr
    else:
        words = finding["symptom"].rpartition("raises ")[2] if "raises" in finding["symptom"] else "observed:"
        assert shown.returncode == 1 and words in shown.stderr, shown.stderr
