"""The harness's end of the process in which a user's reference runs."""

import pickle
import sys
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from opconform.cases.case import OUTPUT
from opconform.cases.signature import Signature
from opconform.harness.errors import UsageError
from opconform.harness.judging.observation import Died, error_text
from opconform.harness.trials.process import TargetProcess
from opconform.reference.declared.call import UserCall
from opconform.reference.record import Call, NoAnswer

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
    """Puts questions to one user's reference, and turns its failures into errors that name the call."""

    def __init__(
        self, process: TargetProcess, signature: Signature, reference: Mapping[str, Any], timeout: float
    ) -> None:
        """`reference` is what the target's worker made of it."""
        self._process, self.signature = process, signature
        self._seconds = max(timeout, _LEAST_SECONDS)
        self.subject = f"the reference of {signature.name}"
        masked = [each.name for each in signature.inputs if each.kind == "masked"]
        try:
            process.start_worker(
                {"executor": "Server", "results": len(signature.results), "masked": masked, **reference}
            )
        except UsageError as error:
            _, is_unusable, reason = str(error).rpartition("Unusable: ")
            raise UsageError(f"{self.subject}{' ' if is_unusable else ': '}{reason}") from None

    def ask(self, call: Call, method: str, *arguments: Any) -> Any:
        """Raises NoAnswer where the reference may leave `call` out, and else UsageError if it fails."""
        seconds = self._seconds * (_RUNS_PER_GRADE if method in ("grade_value", "grade_gradients") else 1)
        request = {"method": method, "arguments": np.frombuffer(pickle.dumps(arguments), np.uint8)}
        try:
            self._process.send([request], seconds)
            (reply,) = self._process.replies(seconds)
        except Died as death:
            raise UsageError(
                f"{self.subject} {death.how} on {self._text(call)}\n{death.output}".strip()
            ) from None
        if "unusable" in reply:
            raise UsageError(f"{self.subject} {reply['unusable']}")
        if "error" not in reply:
            return pickle.loads(reply["answer"].tobytes())
        error, arrays = reply["error"], [call.arguments[name] for name in call.dtypes]
        if error["not_implemented"]:
            raise NoAnswer("the reference raises NotImplementedError")
        if not all(each.size and np.isfinite(each).all() for each in arrays):
            raise NoAnswer(f"the reference raises {error['type']} on an empty, NaN or infinite input")
        raise Raised(
            f"{self.subject} raises on {self._text(call)}; repair it, narrow the declaration, "
            f"or raise NotImplementedError to leave such calls out\n{error_text(error)}"
        )

    def run(self, method: str, call: Call, differentiable: tuple[str, ...] = (), *further: Any) -> Any:
        """For a method of the server that takes a call."""
        signature, arguments = self.signature, call.arguments
        spelled = UserCall(
            {each.name: arguments[each.name] for each in signature.inputs},
            call.dtypes,
            {name: arguments[name] for name in signature.options},
            signature.results.index(signature.result(arguments.get(OUTPUT))),
            differentiable,
            call.cotangent,
            call.tied,
            tuple(map(signature.labels.index, call.joined)),
            call.tangents,
        )
        return self.ask(call, method, spelled, *further)

    def _text(self, call: Call) -> str:
        given = (each.name for each in self.signature.inputs if each.name in call.dtypes)
        arguments = [f"{call.dtypes[name]}{list(call.arguments[name].shape)}" for name in given]
        arguments += [f"{name}={call.arguments[name]!r}" for name in self.signature.options]
        return f"{self.signature.name}({', '.join(arguments)})"
