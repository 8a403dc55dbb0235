"""torch's ways to run a call."""

from dataclasses import replace
from typing import Any

from opconform.harness.adapters.framework import EAGER, Mode

_DYNAMO = """\
import torch._dynamo
torch._dynamo.config.cache_size_limit = torch._dynamo.config.accumulated_cache_size_limit = 10000
"""
_ON_META = (
    "call.__wrapped__(*[torch.empty_strided(t.shape, t.stride(), dtype=t.dtype, device='meta') "
    "for t in tensors]).shape"
)

INDUCTOR_RATIONS: dict[str, Any] = {"structures": 14, "sparing": True, "cost": 24, "seconds_to_compile": 60}

_COMPILE = Mode(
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
)

MODES = {
    EAGER: Mode(),
    "compile": _COMPILE,
    "dynamic": replace(_COMPILE, wrap="torch.compile(call, fullgraph=True, dynamic=True)", sizes=8),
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
PRELOADS = {
    **{mode: ["opconform.harness.worker.warm_inductor"] for mode in ("compile", "dynamic")},
    "decomposed": ["torch._dynamo.backends.common", "torch._inductor.compile_fx", "functorch.compile"],
}
