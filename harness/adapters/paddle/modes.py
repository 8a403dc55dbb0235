"""Paddle's ways to run a call."""

from dataclasses import replace

from opconform.harness.adapters.framework import EAGER, Mode

_STATIC = Mode(
    wrap="paddle.jit.to_static(call, full_graph=True)",
    watch="watch_paddle.Static",
    infer="call.get_concrete_program(*tensors)[0].outputs[0].shape",
    structures=60,
    cost=4,
    seconds_to_compile=10,
)
MODES = {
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
ONEDNN = Mode(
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
