"""Every fault of the detection benchmark is a real one: its witness shows it."""

import sys
from pathlib import Path

import pytest

sys.path.insert(0, str(Path(__file__).parents[1] / "benchmarks" / "detection"))

from default_runs import is_caught, rounds
from planted import FAULTS
from planted.proof import differences


@pytest.mark.parametrize("fault", FAULTS, ids=lambda fault: fault.name)
def test_the_witness_shows_the_fault(fault):
    assert differences(fault.plant(), fault.sound, fault.witness) >= set(fault.checks.split())
    assert not differences(fault.sound, fault.sound, fault.witness)


def test_names_are_unique():
    assert len({fault.name for fault in FAULTS}) == len(FAULTS) >= 80


def test_rounds_hold_every_fault_once_and_no_op_twice():
    groups = rounds(FAULTS)
    assert sorted(fault.name for group in groups for fault in group) == sorted(each.name for each in FAULTS)
    assert all(len({fault.op for fault in group}) == len(group) for group in groups)


def test_only_an_expected_check_counts_as_a_catch():
    fault = next(each for each in FAULTS if each.checks == "gradient")
    assert is_caught(fault, [{"check": "gradient", "also": []}])
    assert is_caught(fault, [{"check": "value", "also": ["gradient: wrong"]}])
    assert not is_caught(fault, [{"check": "value", "also": ["shape: 0-D as [1]"]}])
