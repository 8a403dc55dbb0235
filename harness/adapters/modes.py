"""Each framework's ways to run a call, other than eagerly."""

from dataclasses import replace
from typing import Any

from opconform.harness.adapters.framework import Mode

EAGER = "eager"

_DYNAMO = """\
import torch._dynamo
torch._dynamo.config.cache_size_limit = torch._dynamo.config.accumulated_cache_size_limit = 10000
"""
_ON_META = (
    "call.__wrapped__(*[torch.empty_strided(t.shape, t.stride(), dtype=t.dtype, device='meta') "
    "for t in tensors]).shape"
)

INDUCTOR_RATIONS: dict[str, Any] = {"structures": 14, "sparing": True, "cost": 24, "seconds_to_compile": 60}

TORCH_MODES = {
    EAGER: Mode(),
    "compile": Mode(
        setup=_DYNAMO
        + """\
import torch._functorch.config, torch._inductor.config
# A graph cached on disk would outlive a change to a rule or a custom op.
torch._inductor.config.fx_graph_cache = torch._functorch.config.enable_autograd_cache = False
""",
        wrap="torch.compile(call, fullgraph=True, dynamic=False)",
        watch="watch_torch.Inductor",
        infer=_ON_META,
        **INDUCTOR_RATIONS,
    ),
    "decomposed": Mode(
        setup=_DYNAMO
        + """\
from functorch.compile import make_boxed_func
from torch._dynamo.backends.common import aot_autograd

def run_graph(graph, *inputs):
    return graph(*inputs)

def is_traceable(op):  # a graph must keep its views, and these rules write in place
    writes = op.name() in ("aten::copy_", "aten::constant_pad_nd", "aten::diagonal_scatter")
    return not (writes or getattr(op, "is_view", False))

decomposing = aot_autograd(
    fw_compiler=lambda graph, examples: make_boxed_func(lambda *inputs: run_graph(graph, *inputs)),
    decompositions={op: rule for op, rule in torch._decomp.decomposition_table.items() if is_traceable(op)},
)
""",
        wrap="torch.compile(call, backend=decomposing, fullgraph=True, dynamic=False)",
        watch="watch_torch.Decomposed",
        infer=_ON_META,
        structures=40,
        sparing=True,
        seconds_to_compile=10,
    ),
}

# What a torch target imports in each mode before workers are forked.
TORCH_PRELOADS = {
    "compile": ["opconform.harness.worker.warm_inductor"],
    "decomposed": ["torch._dynamo.backends.common", "torch._inductor.compile_fx", "functorch.compile"],
}

_EVAL_SHAPE = "jax.eval_shape(call, *tensors).shape"
JAX_MODES = {
    "jit": Mode(wrap="jax.jit(call)", watch="watch.Jit", infer=_EVAL_SHAPE, structures=40),
    EAGER: Mode(infer=_EVAL_SHAPE, structures=20),
}

_STATIC = Mode(
    wrap="paddle.jit.to_static(call, full_graph=True)",
    watch="watch_paddle.Static",
    infer="call.get_concrete_program(*tensors)[0].outputs[0].shape",
    structures=60,
    cost=4,
    seconds_to_compile=10,
)
PADDLE_MODES = {
    EAGER: Mode(),
    "static": _STATIC,
    "decomposed": replace(
        _STATIC, setup="paddle.base.core._set_prim_all_enabled(True)\n", watch="watch_paddle.Decomposed"
    ),
}
# Only a static program is lowered to oneDNN. With that on, to_static reads freed memory in Paddle 3.3.
_ON_EXECUTOR = """\
paddle.set_flags({"FLAGS_use_onednn": True})
asked = {}  # for gradients: the inputs and the cotangent

def on_executor(function):
    def run(*given, **named):
        tensors = [*given, *named.values(), *asked.get("cotangents", [])]
        wanted = [i for i, t in enumerate(tensors) if any(t is each for each in asked.get("inputs", []))]
        feed = {"x%d" % i: np.array(t.numpy(), order="C") for i, t in enumerate(tensors)}
        with paddle.pir_utils.IrGuard(), paddle.static.program_guard(paddle.static.Program()):
            data = [paddle.static.data(name, array.shape, array.dtype) for name, array in feed.items()]
            for i in wanted:
                data[i].stop_gradient = False
            results = [function(*data[: len(given) + len(named)])]
            run.static_shape = results[0].shape
            if asked:
                results = paddle.base.gradients(results, [data[i] for i in wanted], [data[-1]])
            fetch = [each for each in results if each is not None]
            executor = paddle.static.Executor(paddle.CPUPlace())
            arrays = executor.run(feed=feed, fetch_list=fetch, scope=paddle.static.Scope()) if fetch else []
        results = [None if each is None else paddle.to_tensor(arrays.pop(0)) for each in results]
        return results if asked else results[0]
    return run
"""
PADDLE_ONEDNN = Mode(
    setup=_ON_EXECUTOR,
    wrap="on_executor(call)",
    vjp="""\
def vjp(function, inputs, cotangents):
    asked.update(inputs=inputs, cotangents=cotangents)
    try:
        return function(*inputs)
    finally:
        asked.clear()
""",
    watch="watch_paddle.OneDnn",
    infer="call.static_shape",
    calls={"shape": "paddle._C_ops.shape({x})"},  # paddle.shape is shape64, which has no oneDNN kernel
    structures=60,
    cost=1,
    seconds_to_compile=10,
)
