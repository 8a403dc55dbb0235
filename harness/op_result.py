"""Sums up one op's survey."""

from collections import Counter

from opconform.harness import stored
from opconform.harness.bench import Trial
from opconform.harness.survey import Survey
from opconform.reference.dtypes import ALL_DTYPES
from opconform.reports.record import CHECKS, Behaviour, Counts, Coverage, ErrorPoint, OpResult

_POINTS_PER_DTYPE = 12
_MOST_REASONS = 12


def _counts(trials: list[Trial]) -> dict[str, dict[str, Counts]]:
    tally = Counter(
        (t.dtype, check, outcome) for t in trials for check, outcome in t.verdict.outcomes.items()
    )
    counts: dict[str, dict[str, Counts]] = {}
    for dtype in ALL_DTYPES:
        for check in CHECKS:
            passed, failed, *rest = (
                tally[dtype, check, outcome]
                for outcome in ("pass", "fail", "unsupported", "unjudged", "unchecked")
            )
            if passed or failed or any(rest):
                counts.setdefault(dtype, {})[check] = Counts(passed + failed, failed, *rest)
    return counts


def _behaviour(name: str, trial: Trial) -> Behaviour:
    verdict = trial.verdict
    status = "fail" if verdict.failures else "pass" if verdict.judged else "unjudged"
    if verdict.outcomes.get("shape") in ("unsupported", "unchecked") and not verdict.failures:
        status = "unsupported" if verdict.unsupported else "unjudged"
    case = trial.case
    return Behaviour(
        name=name,
        call=stored.call_text(case),
        status=status,
        expected_shape=trial.op.result_shape(case),
        observed_shape=verdict.observed_shape,
        failed_checks=list(dict.fromkeys(failure.check for failure in verdict.failures)),
    )


def _gradient_errors(trials: list[Trial]) -> list[ErrorPoint]:
    points = []
    for dtype in ALL_DTYPES:
        errors = [t.verdict.gradient_error for t in trials if t.dtype == dtype and t.verdict.gradient_error]
        errors = [point for point in errors if max(point) < 1e300]  # garbage must not round to infinity
        errors.sort(key=lambda point: point[0] / point[1], reverse=True)
        sample = errors[:: max(1, -(-len(errors) // _POINTS_PER_DTYPE))]
        points += [ErrorPoint(dtype, float(f"{error:.3g}"), float(f"{bound:.3g}")) for error, bound in sample]
    return points


def summarise(name: str, family: str, survey: Survey, has_findings: bool, complete: bool) -> OpResult:
    trials = survey.trials
    valid = [trial for trial in trials if "accepts" not in trial.verdict.outcomes]
    if not has_findings and not any(trial.verdict.judged for trial in valid):
        trials = valid  # refusing invalid calls means nothing if the valid ones are refused too
    judged = sum(trial.verdict.judged for trial in trials)
    reasons = Counter(trial.verdict.unsupported for trial in valid if trial.verdict.unsupported)
    return OpResult(
        op=name,
        family=family,
        status="fail" if has_findings else "not-run" if not complete else "pass" if judged else "unsupported",
        cases=judged,
        counts=_counts(trials),
        options=sorted(survey.options),
        missing_options=sorted({t.verdict.missing_option for t in trials} - survey.options - {""}),
        unsupported=dict(reasons.most_common(_MOST_REASONS)),
        left_out=dict(survey.left_out),
        behaviours=[_behaviour(*each) for each in survey.named],
        gradient_errors=_gradient_errors(trials),
        coverage=Coverage(*survey.plan.steering.coverage()) if survey.plan and judged else None,
    )
