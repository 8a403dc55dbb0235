"""The unit of work: one op, from its first case to its findings. It depends on no other unit."""

import contextlib
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace

from opconform.cases.catalogue import CATALOGUE
from opconform.cases.declaration import FAMILY
from opconform.cases.op import Op
from opconform.harness import findings, habits, op_result, stored
from opconform.harness.baseline import Entry
from opconform.harness.bench import Bench
from opconform.harness.declared.calling import DeclaredRow
from opconform.harness.declared.inconclusive import why_inconclusive
from opconform.harness.declared.op import opened
from opconform.harness.declared.witness import Witness, start_process
from opconform.harness.errors import Interrupted, UsageError
from opconform.harness.explain.triage import Triage
from opconform.harness.known import Known
from opconform.harness.process import TargetProcess
from opconform.harness.settings import Settings
from opconform.harness.survey import Survey
from opconform.harness.target import Target
from opconform.reports.record import Finding, Fixed, Note, OpResult


@dataclass
class UnitResult:
    result: OpResult
    findings: list[Finding] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)
    fixed: list[Fixed] = field(default_factory=list)
    versions: dict[str, str] = field(default_factory=dict)
    mode: str = ""
    complete: bool = True
    never_answered: bool = False


def not_run(name: str, status: str = "not-run") -> OpResult:
    return OpResult(op=name, family=CATALOGUE[name].family if name in CATALOGUE else FAMILY, status=status)


def _require_fit(entry: Entry) -> None:
    try:
        for case in (entry.case, *entry.after):
            stored.check(case, entry.op)
    except ValueError as error:
        raise UsageError(
            f"the baseline's entry {entry.id} is from another declaration of {entry.op} ({error}); delete it"
        ) from None


class Checker:
    """Keeps the target loaded from one op to the next."""

    def __init__(self, settings: Settings, stopped: Callable[[], bool] = lambda: False) -> None:
        self._settings, self._stopped = settings, stopped
        self._references: TargetProcess | None = None  # runs those of the target's own ops
        self.target = Target(settings, stopped)
        self._followed: Target | None = None
        if settings.follow is not None:
            self._followed = Target(
                Settings(target=settings.follow, timeout=max(settings.timeout, 20)), stopped
            )
        self._device_checked = False

    def close(self) -> None:
        self.target.close()
        for each in (self._followed, self._references):
            if each is not None:
                each.close()

    def offered(self) -> list[str]:
        """The target's ops, its own among them."""
        return list(self.target.framework.calls)

    @contextlib.contextmanager
    def opened(self, name: str) -> Iterator[Op]:
        """One of the offered ops. A declared one is in the catalogue for just this long."""
        row = self.target.framework.calls[name]
        if not isinstance(row, DeclaredRow):
            yield CATALOGUE[name]
            return
        self._references = self._references or start_process(self._stopped)
        witness = Witness(self._references, row.declaration, row.reference, self._settings.timeout)
        with opened(row.declaration, witness) as op:
            yield op

    def prepare(self) -> None:
        """Raises UsageError if the target cannot be used as asked."""
        if not self._device_checked:
            if not self._settings.may_select_declared:
                import torch  # noqa: F401  # while the target loads in its own process

            self.target.mode_name  # noqa: B018
            self.target.check_device()
            self._device_checked = True

    def check(self, name: str, entries: Sequence[Entry] = ()) -> UnitResult:
        self.prepare()
        unit = UnitResult(not_run(name, "absent"), versions=self.target.versions, mode=self.target.mode_name)
        if name not in self.target.framework.calls:
            return unit
        with self.opened(name) as op:
            for entry in entries if op.family == FAMILY else ():
                _require_fit(entry)
            return self._check(op, entries, unit)

    def _check(self, op: Op, entries: Sequence[Entry], unit: UnitResult) -> UnitResult:
        name, target = op.name, self.target
        dtypes = tuple(each for each in op.dtypes if each in (self._settings.dtypes or op.dtypes))
        if not dtypes:
            unit.result = not_run(name)
            return unit
        bench = Bench(target, op, self._followed_choices(op, dtypes))
        survey = Survey(bench, dtypes)
        known = Known(bench, [entry for entry in entries if set(entry.dtypes) & set(dtypes)])
        triage = Triage(bench, survey.factors, known.covers)
        try:
            known.run_stored_cases()
            survey.run_fixed()
            if not survey.never_answered:
                triage.explain(survey.trials)
            survey.run_random(self._settings.examples, self._settings.seed)
            if not survey.never_answered:
                triage.explain(survey.trials)
        except Interrupted:
            unit.complete = False
        triage.sweep_up(survey.trials)
        unit.findings, unit.fixed = known.conclude(survey.trials)
        for cause in triage.conclude():
            taken = [each.id for each in unit.findings] + [each.id for each in entries]
            unit.findings.append(findings.from_cause(target, cause, survey.trials, taken))
        unit.result = op_result.summarise(name, op.family, survey, bool(unit.findings), unit.complete)
        if op.family == FAMILY and unit.result.status == "pass" and (why := why_inconclusive(survey.trials)):
            unit.result.status, unit.result.unsupported = "unsupported", {why: unit.result.cases}
        notes = [*target.notes, *bench.habits.notes()]
        return replace(unit, notes=notes, never_answered=survey.never_answered)

    def _followed_choices(self, op: Op, dtypes: tuple[str, ...]) -> dict[str, str]:
        """Asks the installed library itself, since a table of its choices would go stale."""
        if self._followed is None or op.name not in self._followed.framework.calls:
            return {}
        bench = Bench(self._followed, op, {})
        Survey(bench, dtypes).run_fixed(lambda case: bool(habits.applicable(case)))
        return bench.habits.choices
