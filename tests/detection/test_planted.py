"""A run through the command line reports every planted fault but the known misses.

All of them take about 15 minutes of one core, so they run only if OPCONFORM_TEST_ALL_FAULTS is set.
"""

import os
import sys
from pathlib import Path

import pytest
import torch

sys.path.insert(0, str(Path(__file__).parents[2] / "benchmarks" / "detection"))

from default_runs import is_caught, rounds, run_round
from planted import FAULTS

KNOWN_MISSES = {
    # The bounds allow these.
    "cos/range-reduced-by-a-float32-two-pi",
    "divide/backward-squares-the-divisor-in-float16",
    "floor_divide/floors-the-rounded-quotient",
    "mse_loss/float16-squares-overflow",
    "sinh/overflows-before-halving",
    # No case has its best elements close together in a long row.
    "topk/each-block-keeps-only-32",
}
CAUGHT = [fault for fault in FAULTS if fault.name not in KNOWN_MISSES]
_AT_THE_BOUNDS = ("small errors", "halves", "offsets")


def _sample():
    """The kinds that a wider bound hides first, and one of each other kind, in an op not yet taken if any."""
    sample, kinds = [fault for fault in CAUGHT if fault.kind in _AT_THE_BOUNDS], {}
    for fault in CAUGHT:
        if fault.kind not in _AT_THE_BOUNDS:
            kinds.setdefault(fault.kind.partition(":")[0], []).append(fault)
    for faults in kinds.values():
        taken = [fault.op for fault in sample]
        sample.append(min(faults, key=lambda fault: taken.count(fault.op)))
    return sample


def _shows_in_float32(fault):
    first = next(each for each in fault.witness.arguments if isinstance(each, torch.Tensor))
    return first.dtype == torch.float32


def _findings(faults, *flags):
    found = {}
    for group in rounds(faults):
        findings, trouble = run_round(group, 0, ["--examples=0", "--jobs=1", *flags])
        assert not trouble, trouble
        found |= findings
    return found


@pytest.fixture(scope="module")
def findings(request):
    """By name, for the faults that pytest selected: loading a target costs more than checking an op."""
    items = (item for item in request.session.items if getattr(item, "function", None) is test_is_caught)
    faults = [item.callspec.params["fault"] for item in items]
    found = _findings(filter(_shows_in_float32, faults), "--dtype=float32")
    # One dtype is quicker, but gets other cases. What it misses gets the benchmark's own run.
    return found | _findings(each for each in faults if not is_caught(each, found.get(each.name, [])))


@pytest.mark.parametrize(
    "fault",
    CAUGHT if os.environ.get("OPCONFORM_TEST_ALL_FAULTS") else _sample(),
    ids=lambda fault: fault.name,
)
def test_is_caught(findings, fault):
    assert is_caught(fault, findings[fault.name])


def test_the_known_misses_are_planted_faults():
    assert {fault.name for fault in FAULTS} >= KNOWN_MISSES
