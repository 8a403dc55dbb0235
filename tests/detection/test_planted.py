"""The cases that every run has show each planted fault, but for the known misses."""

import sys
from pathlib import Path

import pytest

from opconform.harness.settings import Settings
from opconform.harness.trials.target import Target

sys.path.insert(0, str(Path(__file__).parents[2] / "benchmarks" / "detection"))

from default_runs import TARGET, is_caught, rounds, run_round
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
ROUNDS = rounds([fault for fault in FAULTS if fault.name not in KNOWN_MISSES])


@pytest.fixture(scope="module")
def target_with():
    """A loaded target that has the fault, and one of each other op in its round."""
    loaded = {}

    def load(fault):
        if fault.name not in loaded:
            for each in set(loaded.values()):
                each.close()
            names = next([each.name for each in faults] for faults in ROUNDS if fault in faults)
            with pytest.MonkeyPatch.context() as patch:
                patch.setenv("PLANTED_FAULTS", " ".join(names))
                loaded.clear()
                loaded.update(dict.fromkeys(names, Target(Settings(str(TARGET)))))
        return loaded[fault.name]

    yield load
    for each in set(loaded.values()):
        each.close()


@pytest.mark.parametrize(
    "fault", [fault for faults in ROUNDS for fault in faults], ids=lambda fault: fault.name
)
def test_is_caught(target_with, shows, fault):
    assert shows(target_with(fault), fault.op, lambda trial, failure: failure.check in fault.checks.split())


@pytest.mark.slow
def test_a_small_error_is_reported_by_a_whole_run():
    faults = [fault for fault in FAULTS if fault.flaw == "float32-value-off-by-3e-5-absolute"][:1]
    findings, trouble = run_round(faults, 0, ["--examples=0", "--jobs=1", "--dtype=float32"])
    assert faults and not trouble and all(is_caught(fault, findings[fault.name]) for fault in faults)


def test_the_known_misses_are_planted_faults():
    assert {fault.name for fault in FAULTS} >= KNOWN_MISSES
