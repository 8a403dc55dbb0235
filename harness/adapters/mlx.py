"""MLX."""

import numpy as np

from opconform.harness.adapters import numpy_like, rows
from opconform.harness.adapters.framework import Algebra, Forms, Framework, Given, Idiom, Row, Unsupported
from opconform.harness.adapters.numpy_like import REDUCE, along_whole_axes, coordinates, without_masks
from opconform.harness.adapters.rows import each_row, named, picked, unless
from opconform.reference.conventions.elementwise import SELU_CONSTANTS, STEEP_LEAK


def _vector_norm(given: Given) -> str:
    if given.axis is None and given.ord == 2:
        return f"mx.linalg.norm{REDUCE})"
    if given.axis is None and given.x.ndim != 1:
        raise Unsupported("documents no vector norm over several axes, but that of order 2")
    return f"mx.linalg.norm{REDUCE}, ord={{ord}})"


_REDUCTIONS: dict[str, Row] = {
    **named(f"mx.${REDUCE})", "sum mean prod min max all any logsumexp median argmin argmax count_nonzero"),
    **picked(numpy_like.reductions("mx"), "var std"),
    "vector_norm": rows.one_axis(_vector_norm),
}

_SCANS: dict[str, Row] = {
    **named("mx.$({x}, axis={axis})", "cumsum cumprod logcumsumexp"),
    **each_row(rows.values_only, named("mx.$({x}, axis={axis})", "cummax cummin")),
    "softmax": "mx.softmax({x}, axis={axis}, precise=True)",
    "log_softmax": "nn.log_softmax({x}, axis={axis})",
    "diff": "mx.diff({x}, n={n}, axis={axis})",
}

_ORDERING: dict[str, Row] = {
    **each_row(rows.always_stable, named("mx.$({x}, axis={axis})", "sort argsort")),
    "topk": rows.values_only(
        unless(
            lambda given: given.sorted and given.k > 1, "documents no order", "mx.topk({x}, {k}, axis={axis})"
        )
    ),
    "searchsorted": numpy_like.searchsorted("mx", sorter=""),
    "unique": numpy_like.sized_unique("mx", equal_nan=False),
}

_ELEMENTWISE: dict[str, Row] = {
    **picked(
        numpy_like.elementwise("mx"), f"{rows.UNARY} {rows.BINARY} isposinf isneginf nan_to_num where clip"
    ),
    **named("mx.$({x})", "rsqrt erf erfinv deg2rad=radians rad2deg=degrees sigmoid bitwise_invert"),
    **named("nn.$({x})", "relu relu6 selu silu mish softplus softsign hardswish logsigmoid=log_sigmoid"),
    **named("nn.$({x}, alpha={alpha})", "elu celu"),
    **named("nn.$({x}, lambd={lambd})", "softshrink hardshrink=hard_shrink"),
    "leaky_relu": "nn.leaky_relu({x}, negative_slope={negative_slope})",
    "gelu": lambda given: "nn.gelu_approx({x})" if given.approximate == "tanh" else "nn.gelu({x})",
    "hardtanh": "nn.hard_tanh({x}, min_val={min_val}, max_val={max_val})",
    **rows.of_tensors(picked(numpy_like.elementwise("mx"), "isclose")),
}


def _tensordot(given: Given) -> str:
    axes = given.axes if isinstance(given.axes, int) else [list(each) for each in given.axes]
    return f"mx.tensordot({{x1}}, {{x2}}, axes={axes})"


_LINALG: dict[str, Row] = {
    **picked(numpy_like.linalg("mx"), "matmul vecdot inner"),
    "outer": "mx.outer({x1}, {x2})",
    "tensordot": _tensordot,
    "trace": "mx.trace({x}, offset={offset}, axis1=-2, axis2=-1)",
    # Its decompositions run on the CPU only.
    **named("mx.linalg.$({x}, stream=mx.cpu)", "det slogdet"),
    "matrix_norm": lambda given: (
        "mx.linalg.norm({x}, ord={ord}, axis=[-2, -1], keepdims={keepdims}"
        + (", stream=mx.cpu)" if given.ord in rows.SPECTRAL else ")")
    ),
}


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


def _over_classes(name: str, options: str = "") -> Row:
    """Its cross_entropy weighs samples, not classes, so that is no `weight` of ours."""
    return lambda given: (
        f"nn.losses.{name}({{input}}, {{target}}, axis={min(given.input.ndim - 1, 1)}, "
        f"{options}reduction={{reduction}})"
    )


def _kl_div(given: Given) -> str:
    """It sums over the last axis first, so its mean over the rows of a matrix is our batchmean."""
    if not given.log_target:
        raise Unsupported("documented for the logarithm of the target only")
    if given.reduction == "sum" and given.input.ndim:
        return "nn.losses.kl_div_loss({input}, {target}, reduction='sum')"
    if given.reduction == "batchmean" and given.input.ndim == 2:
        return "nn.losses.kl_div_loss({input}, {target}, reduction='mean')"
    raise Unsupported("documents a sum over one axis")


_CROSS_ENTROPY = _over_classes("cross_entropy", "label_smoothing={label_smoothing}, ")
_LOSSES: dict[str, Row] = {
    **rows.plain_losses("nn.losses.", "l1_loss mse_loss margin_ranking_loss smooth_l1_loss huber_loss"),
    "binary_cross_entropy": _binary_cross_entropy(with_logits=False),
    "binary_cross_entropy_with_logits": _binary_cross_entropy(with_logits=True),
    "nll_loss": rows.ignoring_no_label(_over_classes("nll_loss")),
    "cross_entropy": rows.ignoring_no_label(_CROSS_ENTROPY),
    "soft_cross_entropy": _CROSS_ENTROPY,
    "kl_div": _kl_div,
    "triplet_margin_loss": "nn.losses.triplet_loss({anchor}, {positive}, {negative}, "
    "margin={margin}, p={p}, eps={eps}, reduction={reduction})",
}


def _group_norm(given: Given) -> str:
    """Its channels come last."""
    affine = rows.is_affine(given)
    layer = f"nn.GroupNorm({{num_groups}}, {{input}}.shape[1], {{eps}}, {affine}, pytorch_compatible=True)"
    weights = ".update(dict(weight={weight}, bias={bias}))" * affine
    return f"{layer}{weights}({{input}}.moveaxis(1, -1)).moveaxis(-1, 1)"


def _linear(given: Given) -> str:
    if given.weight.ndim != 2:
        raise Unsupported("documented for a 2-D weight")
    outputs, inputs = given.weight.shape
    inputs = max(inputs, 1)  # it divides by this to draw the weights that we replace
    if given.bias is None:
        return f"nn.Linear({inputs}, {outputs}, bias=False).update(dict(weight={{weight}}))({{input}})"
    return f"nn.Linear({inputs}, {outputs}).update(dict(weight={{weight}}, bias={{bias}}))({{input}})"


def _attention(given: Given) -> str:
    if given.query.ndim != 4:
        raise Unsupported("documented for rank 4 only")
    given.read.update(("enable_gqa", "attn_mask"))
    scale = given.query.shape[-1] ** -0.5 if given.scale is None else given.scale
    mask = "'causal'" if given.is_causal else "{attn_mask}"
    return f"mx.fast.scaled_dot_product_attention({{query}}, {{key}}, {{value}}, scale={scale}, mask={mask})"


_LAYERS: dict[str, Row] = {
    "layer_norm": rows.last_axis_only("mx.fast.layer_norm({input}, {weight}, {bias}, {eps})"),
    "rms_norm": rows.last_axis_only("mx.fast.rms_norm({input}, {weight}, {eps})"),
    "group_norm": _group_norm,
    "linear": _linear,
    "scaled_dot_product_attention": _attention,
    "cosine_similarity": "nn.losses.cosine_similarity_loss({x1}, {x2}, axis={axis}, eps={eps})",
    "glu": "nn.glu({input}, axis={axis})",
}


def _outside_the_axes(given: Given) -> bool:
    rank = max(given.x.ndim, 1)
    return not all(-rank <= axis < rank for axis in (given.start_axis, given.end_axis))


_STRUCTURE = numpy_like.structure("mx")
_STRUCTURE |= {
    **named("{x}.$", "shape numel=size"),
    "flatten": unless(
        _outside_the_axes, "documents that it clamps axes", "mx.flatten({x}, {start_axis}, {end_axis})"
    ),
    "moveaxis": unless(
        lambda given: isinstance(given.source, tuple), "no tuple of axes", _STRUCTURE["moveaxis"]
    ),
    "repeat": rows.with_one_count(_STRUCTURE["repeat"]),
    "pad": numpy_like.pad_by_axis(
        "mx.pad", {"constant": "constant", "reflect": "reflect", "replicate": "edge"}
    ),
}

_INDEXING: dict[str, Row] = {
    **numpy_like.indexing("mx"),
    "getitem_tensor": without_masks("documents a mask for assignment only"),
    "scatter": unless(
        lambda given: not rows.is_array(given.src),
        "documented for an array as the source",
        along_whole_axes("mx.put_along_axis({x}, {index}, {src}, {axis})"),
    ),
    "scatter_add": lambda given: f"{{x}}.at[{coordinates(given, 'mx')}].add({{src}})",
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

_CALLS = (
    _REDUCTIONS | _SCANS | _ORDERING | _ELEMENTWISE | _LINALG | _LOSSES | _LAYERS | _STRUCTURE | _INDEXING
)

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
        "offset": "mx.pad({t}.reshape(-1), 3, constant_values={gap})[3:-3].reshape({t}.shape)",
        "spaced": "mx.stack([mx.ones_like({t}), {t}], 1)[:, 1]",
        "reversed": "mx.contiguous({t}[::-1])[::-1]",
        "permuted": "mx.contiguous({t}.transpose({order})).transpose({inverse})",
    },
    helpers=rows.functional_helpers("mx", "mx.jvp(function, inputs, tangents)[1][0]"),
    idiom=Idiom(
        setup="import mlx.core as mx\nimport mlx.nn as nn\nmx.set_default_device(mx.cpu)",
        tensor="mx.array({array}, dtype=mx.{dtype})",
        backward="gradients = mx.vjp({function}, [{inputs}], [{cotangent}])[1]",
        ones="mx.ones_like({t})",
        is_lazy=True,
    ),
    algebra=Algebra(transposed=".swapaxes(-1, -2)"),
    forms=Forms(numbers=r"mx\.\w+"),
    vjp="""\
def vjp(function, inputs, cotangents):
    return mx.vjp(function, inputs, cotangents)[1]
""",
    no_kernel=r"^\[matmul\] Only inexact types are supported|^float64 is not supported on the GPU"
    r"|^\[linalg::\w+\] Arrays must have type |^\[nan_to_num\] Does not yet support given type"
    r"|^\[Primitive::vjp\] Not implemented for ",
    index_dtype="uint32",
    calls=_CALLS,
    documents=(SELU_CONSTANTS, STEEP_LEAK),
    remarks={
        "softmax": "precise=True, since halves are documented to lose precision without it",
        "group_norm": "pytorch_compatible=True, since its default groups the channels in another order",
    },
)
