"""What the installed torch and NumPy make of a failing case."""

import math
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from opconform.cases.case import Case
from opconform.harness.adapters.framework import EAGER
from opconform.harness.errors import UsageError
from opconform.harness.judging.conventions import judge_under
from opconform.harness.judging.observation import Observation
from opconform.harness.judging.verdict import Aspect, Failure
from opconform.harness.judging.words import shape_text, told_apart
from opconform.harness.settings import Settings
from opconform.harness.trials.target import Target
from opconform.reference.dtypes import dtype_name
from opconform.reports.record import Opinion

_LIBRARIES = ("torch", "numpy")
TARGET = "target"


def _tensor(seen: Observation, name: str) -> Mapping[str, Any]:
    return ((seen.gradients or {}).get(name) if name else seen.output) or {}


def _number(seen: Observation, failure: Failure) -> tuple[str, bool] | None:
    miss, total = failure.miss, 0
    assert miss is not None
    for name, indices in miss.elements:
        values = np.ravel(_tensor(seen, name).get("values", ()))
        if values.size <= max(indices) or (
            name == failure.subject and values.size != math.prod(failure.shape)
        ):
            return None
        total += sum(values[list(indices)].tolist())
    is_near = abs(total - miss.observed) <= abs(miss.observed - miss.expected) / 10 < math.inf
    is_same = is_near or total == miss.observed or (math.isnan(total) and math.isnan(miss.observed))
    return told_apart(total, miss.expected if is_same else miss.observed)[0], is_same


def _answer(seen: Observation, failure: Failure) -> tuple[str, bool]:
    """In words, and whether it is the target's."""
    aspect = failure.aspect
    is_reached = failure.backward or not seen.is_past_forward
    if seen.died and is_reached:
        return f"its process {seen.died.how}", aspect.is_fatal
    if seen.error and is_reached:
        return f"raises {seen.error['gist']}", aspect in (Aspect.RAISES, Aspect.BACKWARD_RAISES)
    if aspect.is_mutation:
        changed = [*seen.changed, *seen.changed_by_backward, *seen.overrun, *seen.overrun_by_backward]
        return ("changes it too", True) if failure.subject in changed else ("leaves it alone", False)
    if failure.backward and aspect.is_about_errors:
        return "a gradient", False
    if failure.symptom == "missing" and "shape" in _tensor(seen, failure.subject):
        return "a gradient", False
    tensor = _tensor(seen, failure.subject)
    if "shape" not in tensor:
        foreign = tensor.get("foreign", "None")
        return foreign, foreign == failure.observed
    if aspect in (Aspect.DTYPE, Aspect.GRADIENT_DTYPE):
        return str(dtype := dtype_name(tensor["dtype"])), dtype == failure.observed
    shape = shape_text(tensor["shape"])
    number = _number(seen, failure) if failure.miss else None
    return number or (f"a result of shape {shape}", shape == failure.observed or aspect is Aspect.ACCEPTS)


class SecondOpinions:
    """Each library is loaded in a process of its own, when a finding first needs it."""

    def __init__(self, settings: Settings, stopped: Callable[[], bool]) -> None:
        is_plain = (settings.python, settings.device, settings.mode or EAGER) == (None, "cpu", EAGER)
        self._names = [name for name in _LIBRARIES if not (is_plain and name == settings.target)]
        self._stopped = stopped
        self._libraries: list[Target] = []

    def close(self) -> None:
        for library in self._libraries:
            library.close()

    def of(self, case: Case, failure: Failure) -> list[Opinion]:
        """None for an op of the user's own, which neither has."""
        if case.op.is_users or case.op.on_ranks or case.is_huge:
            return []
        self._libraries = self._libraries or [
            Target(Settings(name), self._stopped, preloads=False) for name in self._names
        ]
        return [self._ask(library, case, failure) for library in self._libraries]

    def _ask(self, library: Target, case: Case, failure: Failure) -> Opinion:
        name = library.settings.target
        try:
            name += f" {library.versions[name]}"
            if case.op.name not in library.framework.calls:
                return Opinion(name, "has no such op")
            if failure.backward and library.framework.vjp is None:
                return Opinion(name, "has no gradients")
            seen = library.observe(case)
        except UsageError:  # the finding stands without it
            return Opinion(name, "could not be run")
        if seen.excuse and (failure.backward or not seen.is_past_forward):
            return Opinion(name, "refuses this call" if seen.error else "cannot make this call")
        answer, is_same = _answer(seen, failure)
        verdict = judge_under(case, seen, {})
        is_wrong = any(
            each.backward <= failure.backward and not each.aspect.is_mutation for each in verdict.failures
        )
        return Opinion(name, answer, TARGET if is_same else "neither" if is_wrong else "reference")
