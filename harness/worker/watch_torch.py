"""Watches torch.compile: which graphs ran, and whether they did more than call eager kernels."""

from __future__ import annotations

import functools
import importlib
import re
import sys
from typing import Any, Callable

from opconform.harness.worker.watch import FellBack, Watch, before_each_call, first_line

# By name, since releases move them between modules.
_GRAPH_BREAKS = {
    "Unsupported",
    "UserError",
    "UncapturedHigherOrderOpError",
    "DataDependentOutputException",
    "DynamicOutputShapeException",
    "GuardOnDataDependentSymNode",
    "UnsupportedFakeTensorException",
    "UnsupportedOperatorException",
}
_WRAPPERS = {"TorchRuntimeError", "BackendCompilerFailed"}
_RAN_EAGERLY = {
    "hit config.": "past its recompile limit",
    "WON'T CONVERT": "after an error that it suppressed",
}
_TRACED_AN_ERROR = ("graph break: Observed exception", "graph break: RuntimeError when making fake tensor")


def _kinds(error: BaseException) -> set[str]:
    return {kind.__name__ for kind in type(error).__mro__}


def _cause(error: BaseException) -> BaseException:
    """The error itself, from inside the compiler's wrappings, whose text begins alike for every fault."""
    while _kinds(error) & _WRAPPERS or str(error).startswith("Dynamo failed to run FX node"):
        inner = getattr(error, "inner_exception", None) or error.__cause__ or error.__context__
        if inner is None:
            break
        error = inner
    return error


class OwnCompile(Watch):
    """For eager mode, where a user's function may call torch.compile itself."""

    def __init__(self, names: dict[str, Any]) -> None:
        self._dynamo: Any = None
        self._gave_up = ""

    def _attach(self) -> None:
        self._dynamo = sys.modules["torch._dynamo"]
        config = self._dynamo.config
        # No model meets as many shapes as one op does here.
        config.cache_size_limit = config.accumulated_cache_size_limit = 10000
        log = sys.modules["torch._dynamo.convert_frame"].log
        warning = log.warning

        def listening(message: Any, *arguments: Any, **options: Any) -> None:
            for sign, cause in _RAN_EAGERLY.items():
                if sign in str(message):
                    self._gave_up = f"torch.compile ran eagerly, {cause}"
            warning(message, *arguments, **options)

        log.warning = listening  # a handler would hear nothing where warnings are switched off

    def run(self, step: Callable[[], Any]) -> Any:
        if self._dynamo is None and "torch._dynamo.convert_frame" in sys.modules:
            self._attach()
        if self._gave_up:  # or it would stay eager for good, without another word
            self._dynamo.reset()
            self._gave_up = ""
        if self._dynamo is not None:
            return step()
        result = step()
        if "torch._dynamo.convert_frame" in sys.modules:  # it compiled unwatched, so it starts again
            self._attach()
            sys.modules["torch._dynamo"].reset()
        return result

    def fallback(self, backward: bool) -> str:
        return self._gave_up

    def compiles_slowly(self) -> bool:
        return self._dynamo is not None and bool(self._dynamo.utils.counters["inductor"])


class Wrapped(OwnCompile):
    """For a target file's `wrap`, which gets one op at a time. After a graph break, that op ran eagerly."""

    def __init__(self, names: dict[str, Any]) -> None:
        super().__init__(names)
        self._call: Any = None
        self._broken: set[Any] = set()  # a break is counted only as it is traced, not each time that it runs

    def _breaks(self) -> int:
        utils = sys.modules.get("torch._dynamo.utils")
        return (
            sum(sum(utils.counters[each].values()) for each in ("graph_break", "unimplemented"))
            if utils
            else 0
        )

    def forward(self, call: Any, tensors: dict[str, Any]) -> Any:
        self._call = call.args[0] if isinstance(call, functools.partial) else call
        return super().forward(call, tensors)

    def run(self, step: Callable[[], Any]) -> Any:
        before = self._breaks()
        result = super().run(step)
        if self._breaks() > before:
            self._broken.add(self._call)
        return result

    def fallback(self, backward: bool) -> str:
        return self._gave_up or "torch.compile ran it eagerly, after a graph break" * (
            self._call in self._broken
        )


class _Compiled(Watch):
    """The base of the watches that note which graphs ran."""

    def __init__(self, names: dict[str, Any]) -> None:
        self._graphs: list[Any] = []

    def forward(self, call: Any, tensors: dict[str, Any]) -> Any:
        try:
            return super().forward(call, tensors)
        except FellBack as error:
            # The tracer met a refusal. It leaves the error itself to the function, as without fullgraph.
            if str(error).startswith(_TRACED_AN_ERROR):
                call.__wrapped__(*tensors.values())
            raise

    def run(self, step: Callable[[], Any]) -> Any:
        self._graphs.clear()
        try:
            return step()
        except Exception as error:
            cause = _cause(error)
        if "FailOnRecompileLimitHit" in _kinds(cause):
            raise FellBack("the recompile limit was hit")
        if "expected to have an entirely functional graph" in str(cause) and "ops.prims." in str(cause):
            raise FellBack("a decomposition that aliases or writes in place cannot be traced")
        if _kinds(cause) & _GRAPH_BREAKS:
            raise FellBack(f"graph break: {first_line(cause)}")
        raise cause

    def fallback(self, backward: bool) -> str:
        # The backward step runs the forward graph first.
        if len(self._graphs) <= backward:
            return "no compiled graph ran"
        return self._eager_kernel(self._graphs[-1])

    def _eager_kernel(self, graph: Any) -> str:
        raise NotImplementedError


class Inductor(_Compiled):
    """For --mode compile, in which Inductor must have generated a kernel."""

    def __init__(self, names: dict[str, Any]) -> None:
        super().__init__(names)
        graph = importlib.import_module("torch._inductor.output_code").CompiledFxGraph
        before_each_call(graph, self._graphs.append)

    def _eager_kernel(self, graph: Any) -> str:
        # A custom op is meant to be called as it is, and so is the BLAS behind extern_kernels.
        eager = re.search(r"^ +(?:\w+ = )?(?:torch\.ops\.)?(aten\.\w+)[.\w]*\(", graph.source_code, re.M)
        own = re.search(
            r"async_compile\.(?!wait)\w+\(|^ +(?:\w+ = )?extern_kernels\.", graph.source_code, re.M
        )
        return f"inductor has no lowering for {eager.group(1)}" if eager and not own else ""

    def engine(self) -> str:
        language = (
            "Triton" if any("async_compile.triton" in each.source_code for each in self._graphs) else "C++"
        )
        return f"Every judged call ran as one graph compiled by inductor, with {language} kernels."


class Decomposed(_Compiled):
    """For --mode decomposed, in which a decomposition must have replaced the op."""

    def __init__(self, names: dict[str, Any]) -> None:
        super().__init__(names)
        run_graph = names["run_graph"]

        def recording(graph: Any, *inputs: Any) -> Any:
            self._graphs.append(graph)
            return run_graph(graph, *inputs)

        names["run_graph"] = recording

    def _eager_kernel(self, graph: Any) -> str:
        nodes = [node for node in graph.graph.nodes if hasattr(node.target, "is_view")]
        origins = [(node.target, node.meta.get("original_aten", node.target)) for node in nodes]
        computing = [(now, was) for now, was in origins if not getattr(was, "is_view", False)]
        if not computing or any(str(now) != str(was) for now, was in computing):
            return ""
        return f"no decomposition for {computing[0][0].overloadpacket}"

    def engine(self) -> str:
        return "Every judged call ran as one graph, rewritten by the rules in torch._decomp."
