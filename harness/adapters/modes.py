"""Each framework's ways to run a call, other than eagerly."""

from dataclasses import replace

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
        structures=14,
        sparing=True,
        cost=24,
        seconds_to_compile=60,
    ),
    "decomposed": Mode(
        setup=_DYNAMO
        + """\
from torch._dynamo.backends.common import aot_autograd

class Rewritten:
    _boxed_call = True
    def __init__(self, graph, examples):
        self.graph = graph
    def __call__(self, inputs):
        return self.graph(*inputs)

decomposing = aot_autograd(fw_compiler=Rewritten, decompositions=torch._decomp.decomposition_table)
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
    "decomposed": ["torch._dynamo", "torch._dynamo.backends.common"],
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
# Only a static program is lowered to oneDNN, and only from 3.3 can its executor be asked what it ran.
PADDLE_ONEDNN = replace(
    _STATIC,
    setup='paddle.set_flags({"FLAGS_use_onednn": True})\n',
    wrap="paddle.jit.to_static(call, full_graph=True, backend=None)",
    watch="watch_paddle.OneDnn",
    calls={"shape": "paddle._C_ops.shape({x})"},  # paddle.shape is shape64, which has no oneDNN kernel
)
