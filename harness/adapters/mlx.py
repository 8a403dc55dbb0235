"""MLX."""

import numpy as np

from opconform.harness.adapters.framework import Framework, Given, Row, Unsupported, lacks

_REDUCE = "({x}, axis={axis}, keepdims={keepdims}"
_REDUCTIONS = ("sum", "mean", "prod", "min", "max", "all", "any", "logsumexp", "median", "argmin", "argmax")


def _binary_cross_entropy(with_logits: bool) -> Row:
    def choose(given: Given) -> str:
        if not np.isin(given.target, (0, 1)).all():
            raise Unsupported("documented for targets of 0 and 1 only")
        if given.weight is not None and given.weight.shape != given.input.shape:
            raise Unsupported("documented for a weight for each target")
        return (
            "nn.losses.binary_cross_entropy({input}, {target}, {weight}, "
            f"with_logits={with_logits}, reduction={{reduction}})"
        )

    return choose


def _label_loss(name: str, options: str = "") -> Row:
    """Its cross_entropy weighs samples, not classes, so that is no `weight` of ours."""

    def choose(given: Given) -> str:
        if np.any(given.target == -100):
            raise lacks("ignore_index")
        axis = min(given.input.ndim - 1, 1)
        return f"nn.losses.{name}({{input}}, {{target}}, axis={axis}, {options}reduction={{reduction}})"

    return choose


_CALLS: dict[str, Row] = {
    **{name: f"mx.{name}{_REDUCE})" for name in _REDUCTIONS},
    **{name: f"mx.{name}{_REDUCE}, ddof={{correction}})" for name in ("var", "std")},
    **{name: f"mx.{name}({{x}}, axis={{axis}})" for name in ("cumsum", "cumprod", "logcumsumexp", "squeeze")},
    # It documents that halves lose precision otherwise.
    "softmax": "mx.softmax({x}, axis={axis}, precise=True)",
    "log_softmax": "nn.log_softmax({x}, axis={axis})",
    "matmul": "mx.matmul({x}, {y})",
    "shape": "{x}.shape",
    "numel": "{x}.size",
    **{
        name: f"nn.losses.{name}({{input}}, {{target}}, reduction={{reduction}})"
        for name in ("l1_loss", "mse_loss")
    },
    "binary_cross_entropy": _binary_cross_entropy(with_logits=False),
    "binary_cross_entropy_with_logits": _binary_cross_entropy(with_logits=True),
    "margin_ranking_loss": "nn.losses.margin_ranking_loss({input1}, {input2}, {target}, "
    "margin={margin}, reduction={reduction})",
    "nll_loss": _label_loss("nll_loss"),
    "cross_entropy": _label_loss("cross_entropy", "label_smoothing={label_smoothing}, "),
}

# Its arrays belong to no device: ops run on the default one. Without a dtype, float64 is narrowed.
# Parts of nn are compiled, which is slow on the CPU. That stays on: it is what users run, and has faults.
_SETUP = """\
import mlx.core as mx
import mlx.nn as nn

def array(values, dtype, device):
    mx.set_default_device(mx.cpu if device == "cpu" else mx.gpu)
    return mx.array(values, dtype=mx.bool_ if dtype == "bool" else getattr(mx, dtype))
"""

MLX = Framework(
    setup=_SETUP,
    from_numpy="array({array}, {dtype!r}, {device!r})",
    to_numpy="np.array({t}.astype(mx.float32) if {t}.dtype == mx.bfloat16 else {t})",
    is_tensor="isinstance({t}, mx.array)",
    views={
        "transposed": "mx.contiguous({t}.T).T",
        "sliced": "mx.stack([mx.ones_like({t}), {t}], -1)[..., 1]",
        "expanded": "mx.broadcast_to({t}[:1], {t}.shape)",
        "padded": "mx.concatenate([mx.ones_like({t}), {t}], -1)[..., {t}.shape[-1]:]",
    },
    vjp="""\
def vjp(function, inputs, cotangents):
    return mx.vjp(function, inputs, cotangents)[1]
""",
    no_kernel=r"^\[matmul\] Only inexact types are supported|^float64 is not supported on the GPU"
    r"|^\[linalg::\w+\] Arrays must have type |^\[nan_to_num\] Does not yet support given type"
    r"|^\[Primitive::vjp\] Not implemented for ",
    index_dtype="uint32",
    calls=_CALLS,
)
