"""The harness's end of the process in which a user's reference runs."""

import pickle
import sys
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from opconform.cases.case import OUTPUT, Case
from opconform.cases.declaration import Declaration
from opconform.harness.errors import UsageError
from opconform.harness.judging import stored
from opconform.harness.judging.observation import Died, error_text
from opconform.harness.trials.process import TargetProcess
from opconform.reference.declared.call import Call
from opconform.reference.record import NoAnswer

_SERVER = {
    "kind": "module",
    "source": "opconform.harness.declared.server",
    "path": [],
    "modules": {},
    "may_fork": True,
}
_LEAST_SECONDS = 5  # the first call of a torch function may import much
_RUNS_PER_GRADE = 10  # as a multiple of the time for one; few of a grade's runs are slow


class Raised(UsageError):
    """The reference raised an error on a call that the declaration allows."""


def start_process(stopped: Callable[[], bool]) -> TargetProcess:
    """In our own interpreter. It loads torch once, and each reference gets a fresh fork of it."""
    return TargetProcess(sys.executable, _SERVER, 0, stopped)


class ReferenceProcess:
    def __init__(
        self, process: TargetProcess, declaration: Declaration, reference: Mapping[str, Any], timeout: float
    ) -> None:
        """`reference` is what the target's worker made of it."""
        self._process, self._declaration = process, declaration
        self._seconds = max(timeout, _LEAST_SECONDS)
        self.subject = f"the reference of {declaration.name}"
        masked = [each.name for each in declaration.inputs if each.kind == "masked"]
        try:
            process.start_worker(
                {"executor": "Server", "results": len(declaration.results), "masked": masked, **reference}
            )
        except UsageError as error:
            _, is_unusable, reason = str(error).rpartition("Unusable: ")
            raise UsageError(f"{self.subject}{' ' if is_unusable else ': '}{reason}") from None

    def call(self, case: Case, differentiable: tuple[str, ...] = ()) -> Call:
        declaration, arguments = self._declaration, case.arguments
        return Call(
            {each.name: arguments[each.name] for each in declaration.inputs},
            {name: tensor.dtype for name, tensor in case.tensors.items()},
            {name: arguments[name] for name in declaration.options},
            declaration.results.index(declaration.result(arguments.get(OUTPUT))),
            differentiable,
            case.cotangent,
        )

    def ask(self, case: Case, method: str, *arguments: Any) -> Any:
        """Raises NoAnswer where the reference may leave `case` out, and else UsageError if it fails."""
        seconds = self._seconds * (_RUNS_PER_GRADE if method.startswith("grade") else 1)
        request = {"method": method, "arguments": np.frombuffer(pickle.dumps(arguments), np.uint8)}
        try:
            self._process.send([request], seconds)
            (reply,) = self._process.replies(seconds)
        except Died as death:
            text = f"{self.subject} {death.how} on {stored.call_text(case)}\n{death.output}"
            raise UsageError(text.strip()) from None
        if "unusable" in reply:
            raise UsageError(f"{self.subject} {reply['unusable']}")
        if "error" not in reply:
            return pickle.loads(reply["answer"].tobytes())
        error, arrays = reply["error"], [tensor.values for tensor in case.tensors.values()]
        if error["not_implemented"]:
            raise NoAnswer("the reference raises NotImplementedError")
        if not all(each.size and np.isfinite(each).all() for each in arrays):
            raise NoAnswer(f"the reference raises {error['type']} on an empty, NaN or infinite input")
        raise Raised(
            f"{self.subject} raises on {stored.call_text(case)}; repair it, narrow the declaration, "
            f"or raise NotImplementedError to leave such calls out\n{error_text(error)}"
        )
