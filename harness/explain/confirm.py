"""Whether a failure repeats in a fresh worker, and if not, which earlier calls it needs."""

from collections.abc import Callable, Sequence

from opconform.harness.bench import Bench, Trial

Fails = Callable[[Trial], bool]
_BUDGET = 6000  # in ordinary calls


def run_fresh(bench: Bench, trial: Trial, after: Sequence[Trial] = ()) -> Trial:
    bench.fresh()
    for earlier in after:
        bench.run(earlier.source, heal=False)
    again = bench.run(trial.source)
    assert again is not None
    return again


def repeats(bench: Bench, trial: Trial, fails: Fails, after: Sequence[Trial] = ()) -> list[bool]:
    """A few tries where they are cheap, since one cannot tell a steady failure from a flaky one."""
    cheap = bench.target.restarts_cheaply and bench.target.mode.structures is None
    slow = any(
        not failure.symptom.startswith("crash") and failure.check in ("crash", "timeout")
        for failure in trial.verdict.failures
    )
    return [fails(run_fresh(bench, trial, after)) for _ in range(4 if cheap and not slow else 1)]


def needed_history(bench: Bench, trial: Trial, fails: Fails, with_errors: bool) -> list[Trial] | None:
    """The fewest earlier calls after which the failure repeats; None if it does not even after all."""
    earlier = [each for each in trial.history[: trial.position] if with_errors or not each.raised]
    limit = bench.spent + _BUDGET

    def enough(calls: list[Trial]) -> bool:
        return bench.spent < limit and fails(run_fresh(bench, trial, calls))

    lengths = sorted({min(length, len(earlier)) for length in (1, 8, 64, len(earlier))} - {0})
    needed = next((earlier[-length:] for length in lengths if enough(earlier[-length:])), None)
    if needed is None or with_errors:
        return needed
    chunk = len(needed) // 2
    while chunk and bench.spent < limit:
        starts = range(0, len(needed), chunk)
        shorter = (needed[:start] + needed[start + chunk :] for start in starts)
        found = next((calls for calls in shorter if calls and enough(calls)), None)
        needed, chunk = (found, min(chunk, len(found) // 2)) if found else (needed, chunk // 2)
    return _simplified(bench, needed, enough) if len(needed) <= 3 else needed


def _simplified(bench: Bench, calls: list[Trial], enough: Callable[[list[Trial]], bool]) -> list[Trial]:
    """Puts a small, plain call in the place of each large one, where that will do."""
    for index, call in enumerate(calls):
        for shape in ((1,), (2,), (2, 3)) if call.case.first.values.size > 6 else ():
            plain = bench.run(bench.op.recipe(shape, {"dtype": call.dtype}))
            if plain is not None and enough(changed := [*calls[:index], plain, *calls[index + 1 :]]):
                calls = changed
                break
    return calls
