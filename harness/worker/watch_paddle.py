"""Watches Paddle's static programs: whether one ran, and with which rules and kernels."""

from __future__ import annotations

import contextlib
import importlib
import os
import re
import shutil
from typing import Any, Callable

from opconform.harness.worker.watch import FellBack, Watch, before_each_call, first_line

# A function that reads a tensor's values, which a partial capture would run eagerly; and a dtype that only
# the dynamic graph lets through.
_NOT_STATIC = re.compile(
    r"is not supported in static graph mode|(only can be called|We only support) .* in dynamic graph mode"
    r"|'(\w+\.)*(Value|Variable)' object has no attribute '(numpy|item|tolist)'"
    r"|The data type of '[\w\[\]]+' in \w+ must be|Check data type error for op|kernel output args \(0\) defs"
)
_BOOKKEEPING = re.compile(r"builtin\.|(pd_op\.)?(data|full|fill_|assign|shape)")


def _op_names(program: Any) -> list[str]:
    ops = program.global_block().ops
    return [op.name() if hasattr(op, "name") else op.type for op in ops]


class _InStaticGraph(Watch):
    """The base of the watches for which a call that needs eager mode is a fallback."""

    def run(self, step: Callable[[], Any]) -> Any:
        try:
            return step()
        except Exception as error:
            # The executor begins with the Python stack that made the op, which is ours.
            stack = re.match(r"\s*In user code:.*?\n    (\w+)Error: ", str(error), re.DOTALL)
            if stack:
                error.args = (f"({stack.group(1)}) {str(error)[stack.end() :]}",)
            if _NOT_STATIC.search(str(error)):
                raise FellBack(f"in a static graph: {first_line(error)}") from None
            raise


class Static(_InStaticGraph):
    """For --mode static, in which a program must have run."""

    def __init__(self, names: dict[str, Any]) -> None:
        self._paddle = names["paddle"]
        self._programs: list[Any] = []
        for module in ("partial_program", "pir_partial_program"):
            with contextlib.suppress(ImportError):  # a release may have only one of them
                layer = importlib.import_module(f"paddle.jit.dy2static.{module}").PartialProgramLayer
                before_each_call(layer, self._programs.append)
        os.environ["TRANSLATOR_DISABLE_NEW_ERROR"] = "1"  # or every message begins with a source listing

    def run(self, step: Callable[[], Any]) -> Any:
        self._programs.clear()
        try:
            return super().run(step)
        finally:
            # Paddle removes the converted sources as the process exits, which a worker never does.
            shutil.rmtree(self._paddle.jit.dy2static.utils.get_temp_dir(), ignore_errors=True)

    def fallback(self, backward: bool) -> str:
        return "" if self._programs else "to_static ran the function eagerly"

    def engine(self) -> str:
        backend = getattr(self._programs[-1], "_backend", None) if self._programs else None
        if getattr(backend, "name", backend) == "CINN":
            return "CINN was used: to_static compiled every judged call with it."
        why = "to_static did not choose it" if self._paddle.is_compiled_with_cinn() else "this build lacks it"
        return f"CINN was not used, since {why}: Paddle's executor ran the static programs."


class Decomposed(Static):
    """For --mode decomposed, in which a rule must have rewritten the program."""

    def fallback(self, backward: bool) -> str:
        if not self._programs:
            return super().fallback(backward)
        layer = self._programs[-1]
        program = layer.program
        if backward:
            ran = _op_names(getattr(program, "backward_program", program))
            kernel = next((name for name in ran if name.endswith("_grad")), None)
            return f"no composite rule for {kernel}" if kernel else ""
        written = [name for name in _op_names(layer._origin_main_program) if not _BOOKKEEPING.match(name)]
        if set(written) - set(_op_names(getattr(program, "forward_program", program))):
            return ""
        return f"no composite rule for {written[-1] if written else 'this call'}"


class OneDnn(_InStaticGraph):
    """Reads the executor's own log: an op lowered to oneDNN may still take the plain kernel as it runs."""

    def __init__(self, names: dict[str, Any]) -> None:
        self._paddle = names["paddle"]
        self._paddle.base.core.set_vlog_level({"onednn_instruction": 6})
        self._log_size = 0

    def forward(self, call: Any, tensors: dict[str, Any]) -> Any:
        dtypes = {tensor.dtype for tensor in tensors.values()}
        if self._paddle.bfloat16 in dtypes and not self._paddle.base.core.supports_bfloat16():
            raise NotImplementedError("oneDNN has no bfloat16 on this processor")
        return super().forward(call, tensors)

    def run(self, step: Callable[[], Any]) -> Any:
        self._log_size = os.fstat(2).st_size  # the harness gives a worker a file as its stderr
        return super().run(step)

    def fallback(self, backward: bool) -> str:
        log = os.pread(2, max(os.fstat(2).st_size - self._log_size, 0), self._log_size)
        kernels = re.findall(r"Run op onednn_op\.(\w+) kernel", log.decode(errors="replace"))
        if any(name.endswith("_grad") == backward and name != "full" for name in kernels):
            return ""
        return "no oneDNN kernel ran"

    def engine(self) -> str:
        return "Every judged call ran a oneDNN kernel, in a static program."
