"""tinygrad."""

import numpy as np

from opconform.harness.adapters.framework import Framework, Given, Mode, Row, lacks, one_axis
from opconform.reference.dtypes import ALL_DTYPES

_REDUCE = "(axis={axis}, keepdim={keepdims}"
_REDUCTIONS = ("sum", "mean", "prod", "min", "max", "all", "any", "logsumexp", "argmin", "argmax")


def _cross_entropy(given: Given) -> str:
    if np.any(given.target == -100):
        raise lacks("ignore_index")
    return "{input}.cross_entropy({target}, label_smoothing={label_smoothing}, reduction={reduction})"


_CALLS: dict[str, Row] = {
    **{name: f"{{x}}.{name}{_REDUCE})" for name in _REDUCTIONS},
    **{name: f"{{x}}.{name}{_REDUCE}, correction={{correction}})" for name in ("var", "std")},
    **{
        name: f"{{x}}.{name}(axis={{axis}})"
        for name in ("softmax", "log_softmax", "cumsum", "cumprod", "logcumsumexp")
    },
    "matmul": "{x}.matmul({y})",
    "squeeze": one_axis("{x}.squeeze({axis})"),
    "shape": "{x}.shape",
    "numel": "{x}.numel()",
    "binary_cross_entropy": "{input}.binary_crossentropy({target}, reduction={reduction})",
    "binary_cross_entropy_with_logits": "{input}.binary_crossentropy_logits({target}, "
    "pos_weight={pos_weight}, reduction={reduction})",
    "nll_loss": "{input}.nll_loss({target}, {weight}, ignore_index={ignore_index}, reduction={reduction})",
    "cross_entropy": _cross_entropy,
}

# Without clang, the kernels in its disk cache would still run, and every new one would raise.
_SETUP = """\
import os
import shutil
from tinygrad import Context, Tensor, dtypes, nn

Context(DEV={device!r}, PARALLEL=0).__enter__()  # no pool of compilers
if Tensor.empty(1).device == "CPU" and not shutil.which(os.environ.get("CC", "clang")):
    raise RuntimeError("tinygrad needs clang on the CPU: install it, or try the slow --device python")

def tensor(array, dtype, device):
    # Given a 0-D array, Tensor makes a constant, which is one node with every equal constant.
    return Tensor(array.ravel(), device, dtype).realize().reshape(array.shape)
"""

# It prints C's names, such as half and char.
_NAMES = (*ALL_DTYPES, "uint32", "uint64")
_DTYPE_OF = f"next((name for name in {_NAMES} if getattr(dtypes, name) == {{t}}.dtype), {{t}}.dtype)"

TINYGRAD = Framework(
    setup=_SETUP,
    from_numpy="tensor({array}, {dtype!r}, {device!r})",
    to_numpy="{t}.numpy()",
    is_tensor="isinstance({t}, Tensor)",
    dtype_of=_DTYPE_OF,
    device_of="{t}.device",
    views={
        "transposed": "{t}.transpose(0, -1).contiguous().realize().transpose(0, -1)",
        "sliced": "{t}.ones_like().stack({t}, dim=-1).contiguous().realize()[..., 1]",
        "expanded": "{t}[:1].expand({t}.shape)",
        "padded": "{t}.ones_like().cat({t}, dim=-1).contiguous().realize()[..., {t}.shape[-1]:]",
    },
    vjp="""\
def vjp(function, inputs, cotangents):
    return function(*inputs).gradient(*inputs, gradient=cotangents[0])
""",
    modes={"eager": Mode(structures=30)},
    index_dtype="int32",
    calls=_CALLS,
)
