"""Whether a failure repeats in a fresh worker, and whether it needs earlier calls or the mode."""

import itertools
from collections.abc import Callable, Iterator, Sequence

from opconform.cases.case import Case
from opconform.harness.adapters.framework import EAGER
from opconform.harness.errors import Interrupted
from opconform.harness.judging.conventions import judge_under
from opconform.harness.judging.verdict import Death, Failure, Verdict
from opconform.harness.trials.case_runner import CaseRunner, Trial
from opconform.harness.trials.target import Target

Fails = Callable[[Trial], bool]
_BUDGET, _SIFTING_BUDGET = 6000, 1500  # in ordinary calls
_MOST_IN_A_ROW, _ENOUGH_FAILURES = 200, 3  # to see whether a failure comes and goes
_STEADY_AFTER = 8  # failures of one case in a row


def run_fresh(runner: CaseRunner, trial: Trial, after: Sequence[Trial] = ()) -> Trial:
    runner.fresh()
    for earlier in after:
        runner.run(earlier.source, heal=False)
    again = runner.run(trial.source)
    assert again is not None
    return again


def _outcomes(runner: CaseRunner, trial: Trial, fails: Fails) -> Iterator[bool]:
    """Of the same case over and over, in the worker at hand."""
    batch = [(trial.source, trial.case)]
    while True:
        yield fails(runner.run_batch(batch)[0])


def _differs_when_fresh(runner: CaseRunner, trial: Trial, fails: Fails, outcomes: Sequence[bool]) -> bool:
    """Whether a fresh worker gives other outcomes than the last did. A fault that counts calls does not."""
    runner.fresh()
    return any(old != new for old, new in zip(outcomes, _outcomes(runner, trial, fails), strict=False))


def comes_and_goes(runner: CaseRunner, trial: Trial, fails: Fails) -> bool:
    """For a case that has just passed as the first of its worker. This takes one more worker at most."""
    lasts, outcomes, again = runner.budget(_MOST_IN_A_ROW), [False], _outcomes(runner, trial, fails)
    while lasts() and sum(outcomes) < _ENOUGH_FAILURES:
        outcomes.append(next(again))
    return any(outcomes) and _differs_when_fresh(runner, trial, fails, outcomes)


def failing_every_time(runner: CaseRunner, trials: Sequence[Trial], fails: Fails) -> list[Trial]:
    """So that a steady fault does not hide behind one that comes and goes. Small cases are tried first."""
    lasts = runner.budget(_SIFTING_BUDGET)
    return [
        trial
        for trial in sorted(trials, key=lambda each: each.features["size"])
        if lasts() and all(itertools.islice(_outcomes(runner, trial, fails), _STEADY_AFTER))
    ]


def repeats(runner: CaseRunner, trial: Trial, fails: Fails, after: Sequence[Trial] = ()) -> list[bool]:
    """A few tries where they are cheap, since one cannot tell a steady failure from a flaky one."""
    cheap = runner.target.restarts_cheaply and runner.target.mode.structures is None and not runner.most_cases
    slow = any(failure.death not in (None, Death.CRASH) for failure in trial.verdict.failures)
    outcomes = [fails(run_fresh(runner, trial, after)) for _ in range(4 if cheap and not slow else 1)]
    is_fatal = any(failure.death for failure in trial.verdict.failures)
    if runner.target.restarts_cheaply or is_fatal or after or trial.case.is_large or not outcomes[0]:
        return outcomes
    # Where fresh workers are dear, further calls in this one stand in for them.
    outcomes += itertools.islice(_outcomes(runner, trial, fails), _STEADY_AFTER - 1)
    return [True] if all(outcomes) or not _differs_when_fresh(runner, trial, fails, outcomes) else outcomes


def needed_history(runner: CaseRunner, trial: Trial, fails: Fails, with_errors: bool) -> list[Trial] | None:
    """The fewest earlier calls after which the failure repeats; None if it does not even after all."""
    earlier = [each for each in trial.history[: trial.position] if with_errors or not each.raised]
    lasts = runner.budget(_BUDGET)

    def enough(calls: list[Trial]) -> bool:
        return lasts() and fails(run_fresh(runner, trial, calls))

    lengths = sorted({min(length, len(earlier)) for length in (1, 8, 64, len(earlier))} - {0})
    if earlier and not runner.target.restarts_cheaply and not enough(earlier):
        return None  # from one worker rather than four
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
