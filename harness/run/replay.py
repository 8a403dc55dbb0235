"""Runs one stored finding again."""

import contextlib
import shlex
from collections.abc import Callable
from pathlib import Path

from opconform.harness import adapters
from opconform.harness.errors import UsageError, unknown
from opconform.harness.explain import findings
from opconform.harness.explain.example import Examiner
from opconform.harness.gate.known import is_cleared, run_stored
from opconform.harness.judging import stored
from opconform.harness.repro.script import Shown
from opconform.harness.run import trust
from opconform.harness.run.unit import OpChecker
from opconform.harness.settings import Settings
from opconform.harness.trials.case_runner import CaseRunner
from opconform.reports.files import read_report, report_file
from opconform.reports.record import Finding, Run, StoredCase
from opconform.reports.text import log_line

_TRIES_IF_INTERMITTENT = 20


def replay(
    path: Path, identifier: str, target: str | None, python: str | None, device: str | None = None
) -> Finding | None:
    """The finding as it shows now, or None if its case passes."""
    report = read_report(path)
    finding = next((each for each in report.findings if each.id == identifier), None)
    if finding is None:
        if not report.findings:
            raise UsageError(f"{path} has no findings")
        raise unknown("finding", identifier, [each.id for each in report.findings])
    if adapters.is_builtin(report.run.target) and report.run.workload is None:
        _require_valid(path, finding, lambda case: stored.check_in_catalogue(case, finding.op))
    settings = _settings(path, report.run, {"target": target, "python": python, "device": device})
    with contextlib.closing(OpChecker(settings)) as checker:
        checker.prepare()
        is_offered = settings.workload is not None or finding.op in checker.offered()
        if (op := checker.op(finding.op) if is_offered else None) is None:
            raise UsageError(f"{settings.target} does not have {finding.op}")
        _require_valid(path, finding, lambda case: stored.check(case, op))
        return _run_again(CaseRunner(checker.target, op, {}), checker.examiner, finding)


def _settings(path: Path, run: Run, named: dict[str, str | None]) -> Settings:
    """Raises UsageError if the report alone would have us run something."""
    settings = Settings(
        named["target"] or run.target,
        device=named["device"] or run.device,
        mode=run.mode,
        python=named["python"] or run.python,
        timeout=run.timeout or Settings.timeout,
        huge=run.huge,
        workload=run.workload,  # which is not run, since the stored case is whole
    )
    missing = [name for name in trust.never_named(settings) if not named[name]]
    if missing and not trust.predates_the_record(report_file(path), run):
        flags = shlex.join(word for name in missing for word in (f"--{name}", getattr(run, name)))
        raise UsageError(
            f"{path} names a {' and a '.join(missing)} that you have not given to `opconform run` here, "
            f"and a report may come from anyone.\nIf you trust what it names, add: {log_line(flags)}"
        )
    return settings


def _require_valid(path: Path, finding: Finding, check: Callable[[StoredCase], None]) -> None:
    try:
        for each in (finding.case, *finding.after):
            check(each)
    except ValueError as error:
        raise UsageError(f"{path}: finding {finding.id}: {error}") from None


def _run_again(runner: CaseRunner, examiner: Examiner, finding: Finding) -> Finding | None:
    for _ in range(_TRIES_IF_INTERMITTENT if finding.intermittent else 1):
        case, verdict = run_stored(runner, finding.case, finding.after, finding.conventions)
        failures = sorted(verdict.failures, key=lambda failure: failure.symptom != finding.symptom)
        failure = next((each for each in failures if each.check == finding.check), None)
        if failure is None and not is_cleared(verdict, finding.check):
            failure = next(iter(failures), None)  # something else now gets in the way
            if failure is None:
                raise UsageError(f"the case cannot be judged now: {verdict.unsupported or 'no verdict'}")
        if failure is not None:
            after = [stored.restore(each, runner.op) for each in finding.after]
            example = examiner.examine(Shown(case, verdict, failure, after, not finding.intermittent))
            again = findings.write_again(runner.target, finding, example)
            if finding.severity and again.symptom == finding.symptom:  # which rests on many more cases
                again.severity, again.grounds, again.graver = (
                    finding.severity,
                    finding.grounds,
                    finding.graver,
                )
            return again
    return None
