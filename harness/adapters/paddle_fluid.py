"""Paddle 1.8, through fluid's imperative mode. It has no views and no bfloat16."""

from opconform.harness.adapters.framework import Framework, Given, Row, Unsupported
from opconform.harness.adapters.paddle_limits import WIDE_FLOATS, WIDE_NUMBERS, batched, unless, with_dtypes
from opconform.reference.dtypes import ALL_DTYPES


def _index_of(name: str) -> Row:
    def choose(given: Given) -> str:
        if given.axis is not None:
            return f"fluid.layers.{name}({{x}}, axis={{axis}})"
        if given.x.ndim > 1:  # up to rank 1, the default of the first axis is all of them
            raise Unsupported("no search over several axes")
        return f"fluid.layers.{name}({{x}})"

    return choose


def _along_one_axis(name: str) -> Row:
    row = f"fluid.layers.{name}({{x}}, axis={{axis}})"
    return unless(lambda given: given.axis < -1, "documented for no axis below -1", row)


def _unreduced(row: Row) -> Row:
    return unless(lambda given: given.reduction != "none", "no reduction", row)


def _has_unequal_batch_ranks(given: Given) -> bool:
    return bool(max(given.x.ndim, given.y.ndim) > 3 and given.x.ndim != given.y.ndim)


_REDUCTIONS = ("sum", "mean", "prod", "min", "max", "all", "any")

# softmax_with_cross_entropy and sigmoid_focal_loss take other labels than the catalogue's ops do.
_CALLS: dict[str, Row] = {
    **{
        name: f"fluid.layers.reduce_{name}({{x}}, dim={{axis:list}}, keep_dim={{keepdims}})"
        for name in _REDUCTIONS
    },
    "logsumexp": "fluid.layers.logsumexp({x}, dim={axis:list}, keepdim={keepdims})",
    **{name: _index_of(name) for name in ("argmin", "argmax")},
    **{name: _along_one_axis(name) for name in ("softmax", "log_softmax")},
    "cumsum": "fluid.layers.cumsum({x}, axis={axis})",
    "matmul": unless(
        _has_unequal_batch_ranks, "documented for equal ranks above 3", "fluid.layers.matmul({x}, {y})"
    ),
    "squeeze": lambda given: (
        "fluid.layers.squeeze({x}, axes=" + ("[])" if given.axis is None else "{axis:list})")
    ),
    "shape": "fluid.layers.shape({x})",
    "numel": "fluid.layers.size({x})",
    "l1_loss": batched("fluid.dygraph.L1Loss(reduction={reduction})({input}, {target})", 1),
    "mse_loss": "fluid.dygraph.MSELoss(reduction={reduction})({input}, {target})",
    "binary_cross_entropy": batched(
        "fluid.dygraph.BCELoss({weight}, reduction={reduction})({input}, {target})", 1
    ),
    "binary_cross_entropy_with_logits": unless(
        lambda given: given.input.ndim != 2,
        "documented for rank 2 only",
        _unreduced("fluid.layers.sigmoid_cross_entropy_with_logits({input}, {target})"),
    ),
    "margin_ranking_loss": _unreduced(
        "fluid.layers.margin_rank_loss({target}, {input1}, {input2}, margin={margin})"
    ),
    "nll_loss": batched(
        "fluid.dygraph.NLLLoss({weight}, reduction={reduction}, ignore_index={ignore_index})"
        "({input}, {target})",
        2,
    ),
}

_DTYPES: dict[str, tuple[str, ...]] = {
    **dict.fromkeys(("sum", "mean", "prod", "min", "max", "shape"), WIDE_NUMBERS),
    **dict.fromkeys(("all", "any"), ("bool",)),
    **dict.fromkeys(("argmin", "argmax"), (*WIDE_NUMBERS, "int16", "uint8")),
    "squeeze": (*WIDE_NUMBERS, "float16", "int8"),
    **dict.fromkeys(("logsumexp", "softmax", "log_softmax", "nll_loss"), WIDE_FLOATS),
    **dict.fromkeys(("binary_cross_entropy", "binary_cross_entropy_with_logits"), WIDE_FLOATS),
    **dict.fromkeys(("mse_loss", "margin_ranking_loss"), ("float32",)),
}

FLUID = Framework(
    setup="""\
import signal
from paddle import fluid
for fatal in (signal.SIGSEGV, signal.SIGABRT, signal.SIGFPE, signal.SIGBUS, signal.SIGILL, signal.SIGTERM):
    signal.signal(fatal, signal.SIG_DFL)  # Paddle's own handler can hang
fluid.set_flags({"FLAGS_use_pinned_memory": False})  # or each process first locks 500 MB
kind, _, index = {device!r}.partition(":")
if kind != "cpu" and not (kind == "cuda" and fluid.is_compiled_with_cuda()):
    raise ValueError("this build of Paddle has no device " + kind)
fluid.enable_dygraph(fluid.CPUPlace() if kind == "cpu" else fluid.CUDAPlace(int(index or 0)))""",
    # Without a copy, the tensor would point into an array that may be freed.
    from_numpy="fluid.dygraph.to_variable({array}, zero_copy=False)",
    to_numpy="{t}.numpy()",
    is_tensor="isinstance({t}, fluid.core.VarBase)",
    dtype_of="fluid.data_feeder.convert_dtype({t}.dtype)",
    device_of="(lambda place: 'cuda:%d' % place.gpu_device_id() if place.is_gpu_place() else 'cpu')"
    "({t}.value().get_tensor()._place())",
    vjp="""\
def vjp(function, inputs, cotangents):
    leaves = [each.detach() for each in inputs]
    for leaf in leaves:
        leaf.stop_gradient = False
    output = function(*leaves)
    if output.stop_gradient:
        return [None] * len(leaves)
    return fluid.dygraph.grad([output], leaves, cotangents, allow_unused=True)
""",
    dtypes=tuple(name for name in ALL_DTYPES if name != "bfloat16"),
    no_kernel=r"Operator \w+ does not have kernel for data_type",
    # Where a check has no text of its own, the summary is an apology, and the gist is in the hint.
    message=r"Error Message Summary:\s*-+\s*(?:Error: An error occurred here.*?\[Hint: |\w*Error: )?"
    r"(.*?)(?:\s*\[Hint: |\]? at \(/|$)",
    calls=with_dtypes(_CALLS, _DTYPES),
)
