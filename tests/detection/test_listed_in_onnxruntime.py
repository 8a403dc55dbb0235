"""The cases that every run has show the faults of ONNX Runtime that docs/frameworks.md lists first."""

import os
from pathlib import Path

import numpy as np
import pytest

from opconform.harness.settings import Settings
from opconform.harness.trials.target import Target

ENVIRONMENTS = os.environ.get("OPCONFORM_TEST_ENVS", "")

pytestmark = [
    pytest.mark.frameworks,
    pytest.mark.skipif(not ENVIRONMENTS, reason="OPCONFORM_TEST_ENVS is not set"),
]


@pytest.fixture(scope="module")
def target():
    with Target(Settings(target="onnxruntime", python=str(Path(ENVIRONMENTS, "others")))) as loaded:
        yield loaded


def test_a_masked_entry_makes_the_logsumexp_of_a_negative_row_infinite(shows, target):
    def is_the_fault(trial, failure):
        miss, is_masked = failure.miss, np.isneginf(trial.case.first.values).any()
        return miss and is_masked and np.isfinite(miss.expected) and miss.observed == -np.inf

    assert shows(target, "logsumexp", is_the_fault, ["float32"])


def test_an_int64_sum_loses_its_low_bits(shows, target):
    def is_the_fault(trial, failure):
        miss = failure.miss
        return miss and abs(miss.expected) > 2**53 and 0 < abs(miss.observed - miss.expected) < 2**12

    assert shows(target, "sum", is_the_fault, ["int64"])
