"""A target as pytest items, one for each op. Settings come from `[tool.opconform]`."""

import warnings
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import pytest

from opconform.cases.catalogue import CATALOGUE
from opconform.harness import config
from opconform.harness.api import failure_message, warning_message
from opconform.harness.errors import UsageError
from opconform.harness.gate import opening
from opconform.harness.run import runner
from opconform.harness.run.unit import OpChecker
from opconform.reports.files import FileError
from opconform.reports.record import Report


class TargetCollector(pytest.Collector):
    """Loads the target, and makes an item for each of its ops."""

    def collect(self) -> Iterator["OpItem"]:
        try:
            given = config.read(Path.cwd()) | {"target": self.config.getoption("opconform")}
            given |= {"strict": True} if self.config.getoption("opconform_strict") else {}
            self._settings = config.settings_from(given)
            self._path = self.config.getoption("opconform_baseline") or given.get("baseline") or ""
            self._baseline = self._path and opening.open_baseline(
                Path(self._path), self._settings, updating=False
            )
            self._checker = OpChecker(self._settings)
            self.config.add_cleanup(self._checker.close)
            target = self._checker.target
            if self._baseline:
                opening.require_same(Path(self._path), "mode", self._baseline.mode, target.mode_name)
            # An op that has gone since the baseline must fail, not vanish.
            gone = {name: name not in CATALOGUE for name in (self._baseline.judged if self._baseline else ())}
            offered = gone | self._checker.offered()
            names = [
                name
                for name in self._settings.selected_ops([*filter(offered.get, offered)])
                if name in offered
            ]
            if not names:
                raise UsageError(f"{self._settings.target} has none of the selected ops")
        except (UsageError, FileError) as error:
            raise self.CollectError(f"opconform: {error}") from None
        for name in names:
            yield OpItem.from_parent(self, name=name)

    def check(self, op: str) -> Report:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            unit = self._checker.check(op, opening.accepted(self._baseline, op) if self._baseline else None)
        report = runner.assemble(replace(self._settings, ops=(op,)), [op], [unit], [])
        if self._baseline:
            report.gate = runner.gate_of(Path(self._path), [unit])
        return report

    def is_listed(self, op: str) -> bool:
        return self._checker.target.is_listed(op)


class OpItem(pytest.Item):
    """The test of one op."""

    def runtest(self) -> None:
        assert isinstance(self.parent, TargetCollector)
        try:
            report = self.parent.check(self.name)
        except UsageError as error:
            raise pytest.fail.Exception(f"opconform: {error}", pytrace=False) from None
        # A framework may lack a kernel; a user who lists an op expects it to be checked.
        is_lacking = (
            report.ops[0].status in ("absent", "unsupported", "not-run") and len(report.run.problems) == 1
        )
        if (
            is_lacking
            and not self.parent.is_listed(self.name)
            and not report.has_failed
            and not report.is_partial
        ):
            pytest.skip(report.run.problems[0])
        if message := failure_message(report):
            pytest.fail(message, pytrace=False)
        if message := warning_message(report):
            warnings.warn(message, stacklevel=1)

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, 0, self.nodeid
