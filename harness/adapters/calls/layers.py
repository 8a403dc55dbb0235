"""Layers, linear algebra and the later losses in each framework's own calls.

Where a framework wants another order of axes, for a weight or for the heads, its row transposes.
"""

from opconform.harness.adapters.calls import layers_paddle
from opconform.harness.adapters.calls.layers_common import affine_or_plain, holding, is_affine
from opconform.harness.adapters.framework import Given, Row, Unsupported, lacks
from opconform.harness.adapters.paddle_limits import unless

_F = "torch.nn.functional."
_ATTENTION = "scaled_dot_product_attention"
_SPECTRAL = ("nuc", 2, -2)  # the matrix norms that need a decomposition


def _is_half(given: Given) -> bool:
    return given.input_dtype.endswith("float16")


def _loss(name: str, tensors: str, *options: str) -> str:
    listed = [f"{{{each}}}" for each in tensors.split()] + [
        f"{each}={{{each}}}" for each in (*options, "reduction")
    ]
    return f"{name}({', '.join(listed)})"


_TORCH: dict[str, Row] = {
    "layer_norm": _F + "layer_norm({input}, {normalized_shape}, {weight}, {bias}, eps={eps})",
    "rms_norm": _F + "rms_norm({input}, {normalized_shape}, {weight}, eps={eps})",
    "group_norm": _F + "group_norm({input}, {num_groups}, {weight}, {bias}, eps={eps})",
    "linear": _F + "linear({input}, {weight}, {bias})",
    _ATTENTION: _F + _ATTENTION + "({query}, {key}, {value}, {attn_mask}, is_causal={is_causal}, "
    "scale={scale}, enable_gqa={enable_gqa})",
    "cosine_similarity": _F + "cosine_similarity({x1}, {x2}, dim={axis}, eps={eps})",
    "normalize": _F + "normalize({input}, p={p}, dim={axis}, eps={eps})",
    "glu": _F + "glu({input}, dim={axis})",
    **{name: f"torch.{name}({{input}}, {{other}})" for name in ("dot", "inner")},
    "vecdot": "torch.linalg.vecdot({x1}, {x2}, dim={axis})",
    "outer": "torch.outer({x1}, {x2})",
    "tensordot": "torch.tensordot({x1}, {x2}, dims={axes})",
    "trace": unless(lambda given: given.x.ndim > 2, "documented for one matrix only", "torch.trace({x})"),
    **{
        name: unless(_is_half, "documented for no half dtype", f"torch.linalg.{name}({{x}})")
        for name in ("det", "slogdet")
    },
    "matrix_norm": unless(
        lambda given: _is_half(given) and given.ord in _SPECTRAL,
        "documented for no half dtype",
        "torch.linalg.matrix_norm({x}, ord={ord}, keepdim={keepdims})",
    ),
    "dist": "torch.dist({input}, {other}, p={p})",
    "soft_cross_entropy": _F + _loss("cross_entropy", "input target weight", "label_smoothing"),
    **{
        name: _F + _loss(name, *arguments)
        for name, *arguments in (
            ("kl_div", "input target", "log_target"),
            ("smooth_l1_loss", "input target", "beta"),
            ("huber_loss", "input target", "delta"),
            ("hinge_embedding_loss", "input target", "margin"),
            ("soft_margin_loss", "input target"),
            ("multi_margin_loss", "input target", "p", "margin", "weight"),
            ("cosine_embedding_loss", "input1 input2 target", "margin"),
            ("triplet_margin_loss", "anchor positive negative", "margin", "p", "eps", "swap"),
            ("ctc_loss", "log_probs targets input_lengths target_lengths", "blank", "zero_infinity"),
        )
    },
}


def _standard(module: str, precision: str = "") -> dict[str, Row]:
    """The array API standard's functions."""
    return {
        "vecdot": f"{module}.vecdot({{x1}}, {{x2}}, axis={{axis}}{precision})",
        "outer": f"{module}.linalg.outer({{x1}}, {{x2}})",
        "tensordot": f"{module}.tensordot({{x1}}, {{x2}}, axes={{axes}}{precision})",
        "trace": f"{module}.linalg.trace({{x}}, offset={{offset}})",
        **{name: f"{module}.linalg.{name}({{x}})" for name in ("det", "slogdet")},
        "matrix_norm": f"{module}.linalg.matrix_norm({{x}}, keepdims={{keepdims}}, ord={{ord}})",
    }


def _like_numpy(module: str, precision: str = "") -> dict[str, Row]:
    products = {name: f"{module}.{name}({{input}}, {{other}}{precision})" for name in ("dot", "inner")}
    return _standard(module, precision) | products


def _jax_attention(given: Given) -> str:
    if given.query.ndim not in (3, 4) or given.query.shape[:-3] != given.key.shape[:-3]:
        raise Unsupported("documented for an axis of heads, and one batch axis at most")
    if given.value.shape != given.key.shape:
        raise Unsupported("documented for values of the keys' shape")
    given.read.add("enable_gqa")  # heads are grouped wherever there are fewer for the keys
    kind = "mask" if given.attn_mask is None or given.attn_mask.dtype == bool else "bias"
    return (
        "jax.nn.dot_product_attention({query}.swapaxes(-3, -2), {key}.swapaxes(-3, -2), "
        f"{{value}}.swapaxes(-3, -2), {kind}={{attn_mask}}, is_causal={{is_causal}}, scale={{scale}})"
        ".swapaxes(-3, -2)"
    )


def _normalized_axes(given: Given) -> tuple[int, ...]:
    if given.normalized_shape != given.input.shape[-len(given.normalized_shape) :]:
        raise lacks("normalized_shape")
    return tuple(range(-len(given.normalized_shape), 0))


_JAX: dict[str, Row] = _like_numpy("jnp", ", precision='highest'") | {
    # Its default algorithm is documented to cancel.
    "layer_norm": lambda given: (
        f"jax.nn.standardize({{input}}, axis={_normalized_axes(given)}, epsilon={{eps}}, algorithm='stable')"
    ),
    "glu": "jax.nn.glu({input}, axis={axis})",
    _ATTENTION: _jax_attention,
}

_XP = _standard("xp")
_ARRAY_API = _XP | {
    "vecdot": unless(lambda given: given.axis >= 0, "the standard asks for a negative axis", _XP["vecdot"]),
    **{
        name: unless(_is_half, "the standard has no half dtype", _XP[name])
        for name in ("det", "slogdet", "matrix_norm")
    },
}


def _last_axis_only(row: Row) -> Row:
    def is_excluded(given: Given) -> bool:
        return bool(given.normalized_shape != given.input.shape[-1:])

    return unless(is_excluded, "no way to normalize other axes than the last", row)


def _mlx_attention(given: Given) -> str:
    if given.query.ndim != 4:
        raise Unsupported("documented for rank 4 only")
    given.read.update(("enable_gqa", "attn_mask"))
    scale = given.query.shape[-1] ** -0.5 if given.scale is None else given.scale
    mask = "'causal'" if given.is_causal else "{attn_mask}"
    return f"mx.fast.{_ATTENTION}({{query}}, {{key}}, {{value}}, scale={scale}, mask={mask})"


def _mlx_kl_div(given: Given) -> str:
    """It sums over the last axis first, so its mean over the rows of a matrix is our batchmean."""
    if not given.log_target:
        raise Unsupported("documented for the logarithm of the target only")
    if given.reduction == "sum" and given.input.ndim:
        return "nn.losses.kl_div_loss({input}, {target}, reduction='sum')"
    if given.reduction == "batchmean" and given.input.ndim == 2:
        return "nn.losses.kl_div_loss({input}, {target}, reduction='mean')"
    raise Unsupported("documents a sum over one axis")


def _mlx_tensordot(given: Given) -> str:
    axes = given.axes if isinstance(given.axes, int) else [list(each) for each in given.axes]
    return f"mx.tensordot({{x1}}, {{x2}}, axes={axes})"


def _mlx_soft_cross_entropy(given: Given) -> str:
    return (
        f"nn.losses.cross_entropy({{input}}, {{target}}, axis={min(given.input.ndim - 1, 1)}, "
        "label_smoothing={label_smoothing}, reduction={reduction})"
    )


def _mlx_group_norm(given: Given) -> str:
    """Its channels come last."""
    affine = is_affine(given)
    layer = f"nn.GroupNorm({{num_groups}}, {{input}}.shape[1], {{eps}}, {affine}, pytorch_compatible=True)"
    weights = ".update(dict(weight={weight}, bias={bias}))" * affine
    return f"{layer}{weights}({{input}}.moveaxis(1, -1)).moveaxis(-1, 1)"


def _mlx_linear(given: Given) -> str:
    if given.weight.ndim != 2:
        raise Unsupported("documented for a 2-D weight")
    outputs, inputs = given.weight.shape
    inputs = max(inputs, 1)  # it divides by this to draw the weights that we replace
    if given.bias is None:
        return f"nn.Linear({inputs}, {outputs}, bias=False).update(dict(weight={{weight}}))({{input}})"
    return f"nn.Linear({inputs}, {outputs}).update(dict(weight={{weight}}, bias={{bias}}))({{input}})"


_MLX: dict[str, Row] = {
    "group_norm": _mlx_group_norm,
    "linear": _mlx_linear,
    "layer_norm": _last_axis_only("mx.fast.layer_norm({input}, {weight}, {bias}, {eps})"),
    "rms_norm": _last_axis_only("mx.fast.rms_norm({input}, {weight}, {eps})"),
    _ATTENTION: _mlx_attention,
    "cosine_similarity": "nn.losses.cosine_similarity_loss({x1}, {x2}, axis={axis}, eps={eps})",
    "glu": "nn.glu({input}, axis={axis})",
    "vecdot": "mx.vecdot({x1}, {x2}, axis={axis})",
    "inner": "mx.inner({input}, {other})",
    "outer": "mx.outer({x1}, {x2})",
    "tensordot": _mlx_tensordot,
    "trace": "mx.trace({x}, offset={offset}, axis1=-2, axis2=-1)",
    # Its decompositions run on the CPU only.
    **{name: f"mx.linalg.{name}({{x}}, stream=mx.cpu)" for name in ("det", "slogdet")},
    "matrix_norm": lambda given: (
        "mx.linalg.norm({x}, ord={ord}, axis=[-2, -1], keepdims={keepdims}"
        + (", stream=mx.cpu)" if given.ord in _SPECTRAL else ")")
    ),
    "soft_cross_entropy": _mlx_soft_cross_entropy,
    "kl_div": _mlx_kl_div,
    "smooth_l1_loss": _loss("nn.losses.smooth_l1_loss", "input target", "beta"),
    "huber_loss": _loss("nn.losses.huber_loss", "input target", "delta"),
    "triplet_margin_loss": _loss("nn.losses.triplet_loss", "anchor positive negative", "margin", "p", "eps"),
}


_TINYGRAD: dict[str, Row] = {
    "layer_norm": affine_or_plain(
        lambda given: f"{{input}}.layernorm(axis={_normalized_axes(given)}, eps={{eps}})",
        "nn.LayerNorm({normalized_shape}, eps={eps})",
    ),
    "rms_norm": _last_axis_only(holding("nn.RMSNorm({input}.shape[-1], eps={eps})", "weight={weight}")),
    "group_norm": affine_or_plain(
        "nn.GroupNorm({num_groups}, {input}.shape[1], eps={eps}, affine=False)({input})",
        "nn.GroupNorm({num_groups}, {input}.shape[1], eps={eps})",
    ),
    "linear": unless(
        lambda given: given.weight.ndim == 1,
        "no way to contract with a 1-D weight, which scales each feature",
        "{input}.linear({weight}.T, {bias})",
    ),
    _ATTENTION: "{query}."
    + _ATTENTION
    + "({key}, {value}, {attn_mask}, is_causal={is_causal}, enable_gqa={enable_gqa})",
    "normalize": "{input}.normalize(p={p}, dim={axis}, eps={eps})",
    "dot": "{input}.dot({other})",
    "soft_cross_entropy": "{input}." + _loss("cross_entropy", "target", "label_smoothing"),
}

CALLS: dict[str, dict[str, Row]] = {
    "torch": _TORCH,
    "numpy": _like_numpy("np"),
    "jax": _JAX,
    "array-api": _ARRAY_API,
    "mlx": _MLX,
    "tinygrad": _TINYGRAD,
    **layers_paddle.CALLS,
}
