"""Paddle's instance_norm of a large constant channel is far from 0, and the usual large cases show it."""

import os
from pathlib import Path

import numpy as np
import pytest

from opconform.harness.settings import Settings
from opconform.harness.trials.target import Target

ENVIRONMENTS = os.environ.get("OPCONFORM_TEST_ENVS", "")


@pytest.mark.frameworks
@pytest.mark.skipif(not ENVIRONMENTS, reason="OPCONFORM_TEST_ENVS is not set")
def test_the_fixed_cases_show_it(shows):
    def is_the_fault(trial, failure):
        return (
            failure.check == "value" and np.ptp(trial.case.first.values) == 0 and failure.miss.expected == 0
        )

    target = Target(Settings("paddle", python=str(Path(ENVIRONMENTS, "paddle3", "bin", "python")), timeout=5))
    try:
        assert shows(target, "instance_norm", is_the_fault, ["float32"])
    finally:
        target.close()
