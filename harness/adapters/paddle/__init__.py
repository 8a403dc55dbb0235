"""Paddle 2.6 and 3, and 1.8 through fluid's imperative mode."""

import re
from dataclasses import replace

from opconform.harness.adapters.collectives import PADDLE_GROUPS
from opconform.harness.adapters.framework import Algebra, Framework, Idiom, Row
from opconform.harness.adapters.paddle import (
    collectives,
    elementwise,
    indexing,
    layers,
    linalg,
    losses,
    ordering,
    reductions,
    resampling,
    scans,
    structure,
    windows,
)
from opconform.harness.adapters.paddle.helpers import FORMS, HELPERS
from opconform.harness.adapters.paddle.modes import MODES, ONEDNN
from opconform.harness.adapters.paddle.releases import FLUID, Release, as_of
from opconform.harness.adapters.rows import documented_for
from opconform.harness.errors import UsageError
from opconform.reference.conventions.elementwise import HARD_SLOPE, STEEP_LEAK
from opconform.reference.conventions.layers import BIASED_VARIANCE, BLANK_PADDING
from opconform.reference.conventions.losses import SMOOTHED_WEIGHTS, WEIGHT_AND_POWER
from opconform.reference.dtypes import ALL_DTYPES

_FAMILIES = (
    *(reductions, scans, ordering, linalg, losses, layers),
    *(windows, resampling, structure, indexing, collectives),
)

_VJP = """\
def vjp(function, inputs, cotangents):
    leaves = [each.detach() for each in inputs]
    for leaf in leaves:
        leaf.stop_gradient = False
    output = function(*leaves)
    if output.stop_gradient:
        return [None] * len(leaves)
    return paddle.grad([output], leaves, cotangents, allow_unused=True)
"""

_PADDLE = Framework(
    setup="""\
import paddle
paddle.disable_signal_handler()  # it can hang
paddle.set_flags({"FLAGS_enable_api_kernel_fallback": False})  # to the CPU
paddle.set_device({device!r}.replace("cuda", "gpu"))""",
    from_numpy="paddle.to_tensor({array}, dtype={dtype!r})",
    # bfloat16 comes out as its bits, in uint16.
    to_numpy="({t}.astype('float32') if {t}.dtype == paddle.bfloat16 else {t}).numpy()",
    is_tensor="isinstance({t}, paddle.Tensor)",
    device_of="str({t}.place)[len('Place('):-1].replace('gpu', 'cuda')",
    views={
        "transposed": "{t}.T.contiguous().T",
        # Flattened, since Paddle slices nothing of rank 7.
        "sliced": "paddle.stack([paddle.ones_like({t}), {t}], -1).flatten(-2)[..., 1::2]",
        "expanded": "{t}.as_strided(list({t}.shape), [0] + {t}.strides[1:])",  # expand copies
        "padded": "paddle.concat([paddle.ones_like({t}), {t}], -1)[..., {t}.shape[-1]:]",
        "offset": "paddle.concat([{t}.flatten()[:1], {t}.flatten()])[1:].reshape({t}.shape)",
        "spaced": "paddle.stack([paddle.ones_like({t}), {t}], 1)[:, 1]",
        "reversed": "paddle.flip({t}, 0)[::-1]",
        "permuted": "{t}.transpose({order}).contiguous().transpose({inverse})",
    },
    helpers=HELPERS,
    forms=FORMS,
    idiom=Idiom(
        setup="import paddle",
        tensor="paddle.to_tensor({array}, dtype={dtype!r}{more})",
        wanting="stop_gradient=False",
        leaf="{t}.stop_gradient = False",
        backward="result.backward({cotangent})",
        gradient="{t}.grad",
        ones="paddle.ones_like({t})",
    ),
    before_a_crash="paddle.disable_signal_handler()  # it can hang",
    vjp=_VJP,
    no_kernel=r"The kernel (with key \(.*\) of kernel )?`\w+` is not registered",
    message=r"^\s*\([A-Z]\w+\) (.*?)(?:\s*\[Hint: |\s*\(at |$)",
    gradients_on="paddle.set_grad_enabled(True)",
    # NVIDIA's libraries read this themselves, so it holds for every release.
    full_precision='import os; os.environ["NVIDIA_TF32_OVERRIDE"] = "0"',
    modes=MODES,
    groups=PADDLE_GROUPS,
    documents=(HARD_SLOPE, SMOOTHED_WEIGHTS, WEIGHT_AND_POWER, BIASED_VARIANCE, BLANK_PADDING),
)

_TENSOR_2 = """

def tensor(array, dtype):  # to_tensor doubles the last length of an empty bfloat16 array
    is_misread = dtype == "bfloat16" and not array.size
    return paddle.empty(array.shape, dtype) if is_misread else paddle.to_tensor(array, dtype=dtype)"""

# Paddle 1.8 has no views and no bfloat16.
_PADDLE_1 = Framework(
    setup="""\
import signal
from paddle import fluid
for fatal in (signal.SIGSEGV, signal.SIGABRT, signal.SIGFPE, signal.SIGBUS, signal.SIGILL, signal.SIGTERM):
    signal.signal(fatal, signal.SIG_DFL)  # Paddle's own handler can hang
# Or each process first takes and locks 500 MB.
fluid.set_flags({"FLAGS_use_pinned_memory": False, "FLAGS_initial_cpu_memory_in_mb": 16})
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
    idiom=Idiom(
        setup="from paddle import fluid\nfluid.enable_dygraph(fluid.CPUPlace())",
        tensor="fluid.dygraph.to_variable({array}, zero_copy=False)",
        leaf="{t}.stop_gradient = False",
        backward="gradients = fluid.dygraph.grad([result], [{inputs}], [{cotangent}], allow_unused=True)",
        to_list="{t}.numpy().tolist()",
        takes_lists=False,
    ),
    before_a_crash="for fatal in (signal.SIGSEGV, signal.SIGABRT, signal.SIGFPE):\n"
    "    signal.signal(fatal, signal.SIG_DFL)  # Paddle's own handler can hang",
    vjp=_VJP.replace("paddle.grad", "fluid.dygraph.grad"),
    dtypes=tuple(name for name in ALL_DTYPES if name != "bfloat16"),
    no_kernel=r"Operator \w+ does not have kernel for data_type",
    # Where a check has no text of its own, the summary is an apology, and the gist is in the hint.
    message=r"Error Message Summary:\s*-+\s*(?:Error: An error occurred here.*?\[Hint: |\w*Error: )?"
    r"(.*?)(?:\s*\[Hint: |\]? at \(/|$)",
    documents=(HARD_SLOPE, STEEP_LEAK),
)


def _release_of(version: str) -> Release:
    release = tuple(int(number) for number in re.findall(r"\d+", version)[:2])
    return (3, 3) if release == (0, 0) else release  # a build from source calls itself 0.0.0


def _calls(release: Release) -> dict[str, Row]:
    calls = documented_for(
        as_of(release, elementwise.CALLS), as_of(release, elementwise.DTYPES), every_operand=True
    )
    for family in _FAMILIES:
        calls |= documented_for(as_of(release, family.CALLS), as_of(release, family.DTYPES))
    return calls


def for_version(version: str) -> Framework:
    release = _release_of(version)
    if release == FLUID:
        return replace(_PADDLE_1, calls=_calls(release))
    if release != (2, 6) and release < (3, 0):
        raise UsageError(f"no adapter for Paddle {version}: there are adapters for 1.8, 2.6 and 3")
    modes = MODES | {"onednn": ONEDNN} if release >= (3, 3) else MODES
    framework = replace(_PADDLE, calls=_calls(release), modes=modes)
    if release == (2, 6):
        framework = replace(framework, algebra=Algebra(transposed=".moveaxis(-1, -2)"))
        return replace(framework, setup=framework.setup + _TENSOR_2, from_numpy="tensor({array}, {dtype!r})")
    return framework
