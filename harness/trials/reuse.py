"""Keeps a worker from one op to the next where a fresh one is dear, as on a GPU.

Only a clean result counts from such a worker. At the first sign of trouble the op starts again in a fresh
one, so no op answers for what another has left behind.
"""

from collections.abc import Sequence

from opconform.harness.trials.target import Target
from opconform.reports.record import LEFT_OUT, Note, OpResult, Reason

_MOST_NAMED = 3


class MayBeInherited(Exception):
    """Something went wrong in a worker that had served `earlier` ops."""

    def __init__(self, op: str, earlier: Sequence[str], trouble: str) -> None:
        super().__init__(trouble)
        self._op, self._earlier, self._trouble = op, earlier, trouble

    def note(self) -> Note:
        """For an op that then passed on its own."""
        further = len(self._earlier) - _MOST_NAMED
        names = ", ".join(self._earlier[-_MOST_NAMED:]) + f" and {further} before them" * (further > 0)
        text = (
            f"{self._op} passed in a fresh worker, but not in one that had run {names} ({self._trouble}). "
            f"Either an earlier op damages its process, or {self._op} fails now and then."
        )
        return Note(op=self._op, kind="warning", topic="worker", text=text)

    def count_as_gap(self, result: OpResult) -> None:
        """A case has failed, and nobody knows whose fault that was. That is no pass."""
        text = "it failed after other ops, and passed in a fresh worker"
        result.leave_out(Reason(LEFT_OUT, 1, text, gap="value, after other ops"))


def keeps_its_worker(target: Target) -> bool:
    """Compiling an op's shapes twice would cost more than a restart, and huge inputs fill a device."""
    is_worth_it = not (target.restarts_cheaply or target.settings.huge) and target.mode.structures is None
    return is_worth_it and not target.has_grown
