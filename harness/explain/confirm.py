"""Whether a failure repeats in a fresh worker, and whether it needs earlier calls or the mode."""

from collections.abc import Callable, Sequence

from opconform.cases.case import Case
from opconform.harness.adapters.framework import EAGER
from opconform.harness.errors import Interrupted
from opconform.harness.judging.conventions import judge_under
from opconform.harness.judging.verdict import Death, Failure, Verdict
from opconform.harness.trials.case_runner import CaseRunner, Trial
from opconform.harness.trials.target import Target

Fails = Callable[[Trial], bool]
_BUDGET = 6000  # in ordinary calls


def run_fresh(runner: CaseRunner, trial: Trial, after: Sequence[Trial] = ()) -> Trial:
    runner.fresh()
    for earlier in after:
        runner.run(earlier.source, heal=False)
    again = runner.run(trial.source)
    assert again is not None
    return again


def repeats(runner: CaseRunner, trial: Trial, fails: Fails, after: Sequence[Trial] = ()) -> list[bool]:
    """A few tries where they are cheap, since one cannot tell a steady failure from a flaky one."""
    cheap = runner.target.restarts_cheaply and runner.target.mode.structures is None and not runner.most_cases
    slow = any(failure.death not in (None, Death.CRASH) for failure in trial.verdict.failures)
    return [fails(run_fresh(runner, trial, after)) for _ in range(4 if cheap and not slow else 1)]


def needed_history(runner: CaseRunner, trial: Trial, fails: Fails, with_errors: bool) -> list[Trial] | None:
    """The fewest earlier calls after which the failure repeats; None if it does not even after all."""
    earlier = [each for each in trial.history[: trial.position] if with_errors or not each.raised]
    lasts = runner.budget(_BUDGET)

    def enough(calls: list[Trial]) -> bool:
        return lasts() and fails(run_fresh(runner, trial, calls))

    lengths = sorted({min(length, len(earlier)) for length in (1, 8, 64, len(earlier))} - {0})
    needed = next((earlier[-length:] for length in lengths if enough(earlier[-length:])), None)
    if needed is None or with_errors:
        return needed
    chunk = len(needed) // 2
    while chunk and lasts():
        starts = range(0, len(needed), chunk)
        shorter = (needed[:start] + needed[start + chunk :] for start in starts)
        found = next((calls for calls in shorter if calls and enough(calls)), None)
        needed, chunk = (found, min(chunk, len(found) // 2)) if found else (needed, chunk // 2)
    return _simplified(runner, needed, enough) if len(needed) <= 3 else needed


def _simplified(runner: CaseRunner, calls: list[Trial], enough: Callable[[list[Trial]], bool]) -> list[Trial]:
    """Puts a small, plain call in the place of each large one, where that will do."""
    for index, call in enumerate(calls):
        for shape in ((1,), (2,), (2, 3)) if call.case.first.values.size > 6 else ():
            plain = runner.run(runner.op.recipe(shape, {"dtype": call.dtype}))
            if plain is not None and enough(changed := [*calls[:index], plain, *calls[index + 1 :]]):
                calls = changed
                break
    return calls


def in_eager(target: Target, case: Case, verdict: Verdict, failure: Failure, after: Sequence[Case]) -> str:
    """Whether the case "fails" or "passes" in eager mode; empty if that is the mode, or cannot be told."""
    if target.mode_name == EAGER:
        return ""
    try:
        with target.in_eager_mode():
            for earlier in after:
                target.observe(earlier)
            eager = judge_under(case, target.observe(case), verdict.choices)
    except Interrupted:
        return ""
    if eager.failure(failure.aspect):
        return "fails"
    return "passes" if failure.aspect in eager.cleared or eager.outcomes.get(failure.check) == "pass" else ""
