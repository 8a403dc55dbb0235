"""Layers, linear algebra and the later losses in Paddle's calls, within its documented limits."""

import numpy as np

from opconform.harness.adapters.calls.layers_common import holding
from opconform.harness.adapters.framework import Given, Row, Unsupported
from opconform.harness.adapters.paddle_limits import WIDE_FLOATS, WIDE_NUMBERS, batched, unless, with_dtypes

_F = "paddle.nn.functional."
_SAME_SHAPE = "documented for operands of one shape"


def _same_shapes(row: Row) -> Row:
    return batched(unless(lambda given: given.input.shape != given.target.shape, _SAME_SHAPE, row), 1)


def _flat_weights(given: Given, flattened: str) -> str:
    """layer_norm's weights are vectors. `flattened` has $ where the weight goes."""
    return ", ".join(
        f"{name}=" + (flattened if np.ndim(getattr(given, name)) > 1 else "$").replace("$", f"{{{name}}}")
        for name in ("weight", "bias")
    )


def _unless_flattening_nothing(row: Row) -> Row:
    """Before Paddle 3 that fails, which is a fault of reshape and not of the layer."""
    return unless(
        lambda given: any(np.ndim(each) > 1 and not each.size for each in (given.weight, given.bias)),
        "no way to flatten an empty weight",
        row,
    )


def _layer_norm(given: Given) -> str:
    weights = _flat_weights(given, "$.flatten()")
    return f"{_F}layer_norm({{input}}, {{normalized_shape:list}}, {weights}, epsilon={{eps}})"


def _group_norm_layer(given: Given) -> str:
    """Told to have no weight or bias, the layer still holds a constant one, of the default dtype."""
    held = [name for name in ("weight", "bias") if getattr(given, name) is not None]
    lacking = "".join(f", {name}_attr=False" for name in ("weight", "bias") if name not in held)
    layer = f"paddle.nn.GroupNorm({{num_groups}}, {{input}}.shape[1], epsilon={{eps}}{lacking})"
    if lacking and given.input_dtype != "float32":
        layer += f".to(dtype={given.input_dtype!r})"
    return holding(layer, ", ".join(f"{name}={{{name}}}" for name in held))


def _tensordot(given: Given) -> str:
    if isinstance(given.axes, int):
        return "paddle.tensordot({x1}, {x2}, axes={axes})"
    # Its axes count from the front.
    pairs = [
        [axis % x.ndim for axis in axes] for axes, x in zip(given.axes, (given.x1, given.x2), strict=True)
    ]
    return f"paddle.tensordot({{x1}}, {{x2}}, axes={pairs})"


def _soft_cross_entropy(given: Given) -> str:
    if given.reduction == "none":
        raise Unsupported("documents a class axis of length 1 without reduction")
    return (
        _F + "cross_entropy({input}, {target}, soft_label=True, label_smoothing={label_smoothing}, "
        f"reduction={{reduction}}{', axis=1' * (given.input.ndim > 2)})"
    )


def _multi_margin(given: Given) -> str:
    if given.p == 2 and given.weight is not None:
        raise Unsupported("documents a weight inside the power")
    return (
        _F + "multi_margin_loss({input}, {target}, p={p}, margin={margin}, "
        "weight={weight}, reduction={reduction})"
    )


def _ctc(has_zero_infinity: bool) -> Row:
    def choose(given: Given) -> str:
        if given.log_probs.ndim != 3 or given.targets.ndim != 2:
            raise Unsupported("documented for a batch of padded labels only")
        zeroing = ", zero_infinity=True" if has_zero_infinity and given.zero_infinity else ""
        return (
            _F + "ctc_loss({log_probs}, {targets}.astype('int32'), {input_lengths}, {target_lengths}, "
            f"blank={{blank}}, reduction={{reduction}}{zeroing})"
        )

    return choose


def _attention(given: Given) -> str:
    if given.query.ndim not in (3, 4) or given.query.shape[:-3] != given.key.shape[:-3]:
        raise Unsupported("documented for an axis of heads, and one batch axis at most")
    if given.value.shape != given.key.shape:
        raise Unsupported("documented for values of the keys' shape")
    swap = f".transpose({[0, 2, 1, 3] if given.query.ndim == 4 else [1, 0, 2]})"
    inputs = ", ".join(f"{{{name}}}{swap}" for name in ("query", "key", "value"))
    scale = "" if given.scale is None else ", scale={scale}"
    grouped = ", enable_gqa=True" * given.enable_gqa
    return (
        f"{_F}scaled_dot_product_attention({inputs}, {{attn_mask}}, is_causal={{is_causal}}{scale}{grouped})"
        + swap
    )


def _smooth_l1(given: Given) -> str:
    if given.beta == 0:
        raise Unsupported("documents that a delta of 0 is ignored")
    width = "" if given.beta == 1 else ", delta={beta}, is_huber=False"
    return _F + f"smooth_l1_loss({{input}}, {{target}}, reduction={{reduction}}{width})"


_CALLS_2: dict[str, Row] = {
    "layer_norm": _unless_flattening_nothing(_layer_norm),
    "group_norm": _group_norm_layer,
    "linear": _F + "linear({input}, {weight}.T, {bias})",
    "cosine_similarity": _F + "cosine_similarity({x1}, {x2}, axis={axis}, eps={eps})",
    "normalize": _F + "normalize({input}, p={p}, axis={axis}, epsilon={eps})",
    "glu": _F + "glu({input}, axis={axis})",
    **{name: f"paddle.{name}({{input}}, {{other}})" for name in ("dot", "inner")},
    "outer": "paddle.outer({x1}, {x2})",
    "tensordot": _tensordot,
    "trace": "paddle.trace({x}, offset={offset}, axis1=-2, axis2=-1)",
    "det": "paddle.linalg.det({x})",
    "slogdet": "paddle.unbind(paddle.linalg.slogdet({x}))",  # it stacks the two
    "matrix_norm": "paddle.linalg.norm({x}, p='fro', axis=[-2, -1], keepdim={keepdims})",
    "dist": "paddle.dist({input}, {other}, p={p})",
    "soft_cross_entropy": batched(_soft_cross_entropy, 2),
    "kl_div": _same_shapes(_F + "kl_div({input}, {target}, reduction={reduction})"),
    "smooth_l1_loss": _same_shapes(_F + "smooth_l1_loss({input}, {target}, reduction={reduction})"),
    "huber_loss": _same_shapes(
        _F + "smooth_l1_loss({input}, {target}, reduction={reduction}, delta={delta})"
    ),
    "hinge_embedding_loss": _F
    + "hinge_embedding_loss({input}, {target}, margin={margin}, reduction={reduction})",
    "soft_margin_loss": _F + "soft_margin_loss({input}, {target}, reduction={reduction})",
    "multi_margin_loss": batched(_multi_margin, 2),
    "cosine_embedding_loss": unless(
        lambda given: given.target.ndim == 0,
        "documented for a 1-D label",
        _F + "cosine_embedding_loss({input1}, {input2}, {target}, margin={margin}, reduction={reduction})",
    ),
    "triplet_margin_loss": unless(
        lambda given: given.anchor.ndim < 2,
        "documented for a batch only",
        _F + "triplet_margin_loss({anchor}, {positive}, {negative}, margin={margin}, p={p}, epsilon={eps}, "
        "swap={swap}, reduction={reduction})",
    ),
    "ctc_loss": _ctc(has_zero_infinity=False),
}
_CALLS_3: dict[str, Row] = _CALLS_2 | {
    "layer_norm": _layer_norm,
    "group_norm": _F + "group_norm({input}, {num_groups}, epsilon={eps}, weight={weight}, bias={bias})",
    "vecdot": "paddle.linalg.vecdot({x1}, {x2}, axis={axis})",
    "matrix_norm": "paddle.linalg.matrix_norm({x}, p={ord}, keepdim={keepdims})",
    "kl_div": _same_shapes(_F + "kl_div({input}, {target}, reduction={reduction}, log_target={log_target})"),
}
_CALLS_3_3: dict[str, Row] = {
    "rms_norm": _F + "rms_norm({input}, {normalized_shape:list}, {weight}, eps={eps})[0]",
    "scaled_dot_product_attention": _attention,
    "trace": _CALLS_2["trace"],
    "smooth_l1_loss": _same_shapes(_smooth_l1),
    "ctc_loss": _ctc(has_zero_infinity=True),
}


def _unreduced_columns(row: str) -> Row:
    def is_excluded(given: Given) -> bool:
        return bool(
            given.reduction != "none"
            or given.input.shape[1:] != (1,)
            or given.input.shape != given.target.shape
        )

    return unless(is_excluded, "documented for columns of one length, and no reduction", row)


_CALLS_1: dict[str, Row] = {
    "layer_norm": _unless_flattening_nothing(
        lambda given: holding(
            "fluid.dygraph.LayerNorm({normalized_shape:list}, epsilon={eps})",
            _flat_weights(given, "fluid.layers.reshape($, [-1])"),
        )
    ),
    "group_norm": unless(
        lambda given: given.input.ndim != 4,
        "documented for NCHW only",
        holding(
            "fluid.dygraph.GroupNorm({input}.shape[1], {num_groups}, {eps})", "weight={weight}, bias={bias}"
        ),
    ),
    "linear": unless(
        lambda given: given.weight.ndim == 1,
        "no way to give a 1-D weight",
        holding(
            "fluid.dygraph.Linear(*{weight}.shape[::-1])",
            "weight=fluid.layers.transpose({weight}, [1, 0]), bias={bias}",
        ),
    ),
    "glu": "fluid.nets.glu({input}, dim={axis})",
    "dot": "fluid.layers.dot({input}, {other})",
    "trace": "fluid.layers.trace({x}, offset={offset}, dim1=-2, dim2=-1)",
    "dist": "fluid.layers.dist({input}, {other}, p={p})",
    "kl_div": _same_shapes("fluid.layers.kldiv_loss({input}, {target}, reduction={reduction})"),
    "huber_loss": _unreduced_columns("fluid.layers.huber_loss({input}, {target}, delta={delta})"),
}

_DTYPES: dict[str, tuple[str, ...]] = {
    **{name: WIDE_FLOATS for name in _CALLS_3 if name.endswith("_loss")},
    **dict.fromkeys(("cosine_similarity", "normalize", "glu", "kl_div", "soft_cross_entropy"), WIDE_FLOATS),
    "matrix_norm": WIDE_FLOATS,
    **dict.fromkeys(("dot", "vecdot", "trace"), WIDE_NUMBERS),
    "tensordot": (*WIDE_FLOATS, "float16"),
}
_DTYPES_1 = _DTYPES | {"huber_loss": ("float32",), "dist": WIDE_FLOATS, "glu": (*WIDE_FLOATS, "float16")}

CALLS: dict[str, dict[str, Row]] = {
    "paddle1": with_dtypes(_CALLS_1, _DTYPES_1),
    "paddle2": with_dtypes(_CALLS_2, _DTYPES),
    "paddle3": with_dtypes(_CALLS_3, _DTYPES),
    "paddle3.3": with_dtypes(_CALLS_3_3, _DTYPES | {"trace": (*WIDE_NUMBERS, "float16")}),
}
