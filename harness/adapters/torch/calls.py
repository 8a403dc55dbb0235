"""torch's rows."""

from opconform.harness.adapters import rows
from opconform.harness.adapters.collectives import collective_rows
from opconform.harness.adapters.framework import Given, Row, Unsupported
from opconform.harness.adapters.rows import named, unless

_F = "torch.nn.functional."
_REDUCE = "({x}, dim={axis}, keepdim={keepdims}"


def _whole_or_along(name: str, part: str = "") -> Row:
    def choose(given: Given) -> str:
        return f"torch.{name}({{x}})" if given.axis is None else f"torch.{name}{_REDUCE}){part}"

    return rows.one_axis(choose)


def _logsumexp(given: Given) -> str:
    axes = "{axis}" if given.axis is not None else repr(tuple(range(given.x.ndim)) or 0)
    return f"torch.logsumexp({{x}}, dim={axes}, keepdim={{keepdims}})"


def _quantile(name: str) -> Row:
    def choose(given: Given) -> str:
        q = "torch.tensor({q}, dtype={x}.dtype, device={x}.device)" if isinstance(given.q, list) else "{q}"
        options = "dim={axis}, keepdim={keepdims}, interpolation={interpolation}"
        return f"torch.{name}({{x}}, {q}, {options})"

    return rows.one_axis(choose)


_REDUCTIONS: dict[str, Row] = {
    **named(f"torch.${_REDUCE})", "sum mean amin amax all any argmin argmax nansum nanmean"),
    **{name: _whole_or_along(name, ".values") for name in ("min", "max", "median", "nanmedian")},
    "prod": _whole_or_along("prod"),
    "logsumexp": _logsumexp,
    **named(f"torch.${_REDUCE}, correction={{correction}})", "var std"),
    **{name: _quantile(name) for name in ("quantile", "nanquantile")},
    "count_nonzero": "torch.count_nonzero({x}, dim={axis})",
    "vector_norm": f"torch.linalg.vector_norm{_REDUCE}, ord={{ord}})",
    "trapezoid": rows.integral("torch.trapezoid", "dim"),
}

_SCANS: dict[str, Row] = {
    **named("torch.$({x}, dim={axis})", "softmax log_softmax cumsum cumprod logcumsumexp cummax cummin"),
    "cumulative_trapezoid": rows.integral("torch.cumulative_trapezoid", "dim"),
    "diff": "torch.diff({x}, n={n}, dim={axis}, prepend={prepend}, append={append})",
}

_ORDERING: dict[str, Row] = {
    "sort": "torch.sort({x}, dim={axis}, descending={descending}, stable={stable}).values",
    "argsort": "torch.argsort({x}, dim={axis}, descending={descending}, stable={stable})",
    "mode": f"torch.mode{_REDUCE})",
    "topk": "torch.topk({x}, {k}, dim={axis}, largest={largest}, sorted={sorted})",
    "kthvalue": "torch.kthvalue({x}, {k}, dim={axis}, keepdim={keepdims})",
    "searchsorted": "torch.searchsorted({x1}, {x2}, side={side}, sorter={sorter})",
    "unique": "torch.unique({x}, return_inverse=True, return_counts=True)",
    "nonzero": "torch.nonzero({x}, as_tuple=True)",
    "argwhere": "torch.argwhere({x})",
}

_ELEMENTWISE: dict[str, Row] = {
    **named(
        "torch.$({x})",
        f"{rows.UNARY} rsqrt exp2 erf erfc erfinv lgamma sinc deg2rad rad2deg frac isposinf isneginf signbit "
        "sigmoid bitwise_invert=bitwise_not",
    ),
    **named(_F + "$({x})", "relu relu6 selu silu mish logsigmoid softsign hardsigmoid hardswish tanhshrink"),
    **named(_F + "$({x}, alpha={alpha})", "elu celu"),
    **named(_F + "$({x}, lambd={lambd})", "hardshrink softshrink"),
    "logit": "torch.logit({x}, eps={eps})",
    "nan_to_num": f"torch.nan_to_num({{x}}, {rows.STAND_INS})",
    "leaky_relu": _F + "leaky_relu({x}, negative_slope={negative_slope})",
    "gelu": _F + "gelu({x}, approximate={approximate})",
    "softplus": _F + "softplus({x}, beta={beta}, threshold={threshold})",
    "hardtanh": _F + "hardtanh({x}, min_val={min_val}, max_val={max_val})",
    "threshold": _F + "threshold({x}, {threshold}, {value})",
    **rows.of_tensors(
        named(
            "torch.$({x1}, {x2})",
            f"{rows.ARITHMETIC} fmod copysign {rows.COMPARISONS} equal=eq {rows.BITWISE} {rows.SHIFTS}",
        ),
        taking_scalars=("x2",),
    ),
    **rows.of_tensors(named("torch.$({x1}, {x2})", f"maximum minimum fmax fmin atan2 hypot {rows.LOGICAL}")),
    **rows.of_tensors(named("torch.$({x1}, {x2})", "logaddexp logaddexp2 heaviside gcd lcm")),
    **rows.of_tensors({"isclose": f"torch.isclose({{x1}}, {{x2}}, {rows.CLOSENESS})"}),
    **named("torch.special.$({x1}, {x2})", "xlogy xlog1py"),
    "where": "torch.where({condition}, {x1}, {x2})",
    "clip": "torch.clamp({x}, {min}, {max})",
    "lerp": "torch.lerp({start}, {end}, {weight})",
}

_LINALG: dict[str, Row] = {
    "matmul": "torch.matmul({x}, {y})",
    **named("torch.$({input}, {other})", "dot inner"),
    "vecdot": "torch.linalg.vecdot({x1}, {x2}, dim={axis})",
    "outer": "torch.outer({x1}, {x2})",
    "tensordot": "torch.tensordot({x1}, {x2}, dims={axes})",
    "trace": unless(lambda given: given.x.ndim > 2, "documented for one matrix only", "torch.trace({x})"),
    **{
        name: unless(rows.is_half, "documented for no half dtype", f"torch.linalg.{name}({{x}})")
        for name in ("det", "slogdet")
    },
    "matrix_norm": unless(
        lambda given: rows.is_half(given) and given.ord in rows.SPECTRAL,
        "documented for no half dtype",
        "torch.linalg.matrix_norm({x}, ord={ord}, keepdim={keepdims})",
    ),
    "dist": "torch.dist({input}, {other}, p={p})",
}

_LOSSES = rows.plain_losses(
    _F,
    "l1_loss mse_loss binary_cross_entropy binary_cross_entropy_with_logits margin_ranking_loss nll_loss "
    "cross_entropy soft_cross_entropy=cross_entropy kl_div smooth_l1_loss huber_loss hinge_embedding_loss "
    "soft_margin_loss multi_margin_loss cosine_embedding_loss triplet_margin_loss ctc_loss",
)

_LAYERS: dict[str, Row] = {
    "layer_norm": _F + "layer_norm({input}, {normalized_shape}, {weight}, {bias}, eps={eps})",
    "rms_norm": _F + "rms_norm({input}, {normalized_shape}, {weight}, eps={eps})",
    "group_norm": _F + "group_norm({input}, {num_groups}, {weight}, {bias}, eps={eps})",
    "linear": _F + "linear({input}, {weight}, {bias})",
    "scaled_dot_product_attention": _F + "scaled_dot_product_attention({query}, {key}, {value}, {attn_mask}, "
    "is_causal={is_causal}, scale={scale}, enable_gqa={enable_gqa})",
    "cosine_similarity": _F + "cosine_similarity({x1}, {x2}, dim={axis}, eps={eps})",
    "normalize": _F + "normalize({input}, p={p}, dim={axis}, eps={eps})",
    "glu": _F + "glu({input}, dim={axis})",
}


def _pad(given: Given) -> str:
    if given.mode == "constant":
        return "torch.nn.functional.pad({x}, {pad}, value={value})"
    if given.x.ndim - len(given.pad) // 2 not in (1, 2):
        raise Unsupported("documents this mode for one or two axes that are not padded")
    return "torch.nn.functional.pad({x}, {pad}, mode={mode})"


_STRUCTURE: dict[str, Row] = {
    "squeeze": lambda given: "torch.squeeze({x})" if given.axis is None else "torch.squeeze({x}, {axis})",
    "shape": "{x}.shape",
    "numel": "torch.numel({x})",
    "reshape_log_det": "torch.distributions.ReshapeTransform({in_event_shape}, {out_event_shape})"
    ".log_abs_det_jacobian({x}, None)",
    "reshape": "torch.reshape({x}, {shape})",
    "flatten": "torch.flatten({x}, {start_axis}, {end_axis})",
    "expand_dims": rows.one_axis("torch.unsqueeze({x}, {axis})"),
    "atleast_1d": "torch.atleast_1d({x})",
    "broadcast_to": "torch.broadcast_to({x}, {shape})",
    "permute_dims": "torch.permute({x}, {axes})",
    "moveaxis": "torch.movedim({x}, {source}, {destination})",
    "stack": "torch.stack({arrays}, dim={axis})",
    "unstack": "torch.unbind({x}, dim={axis})",
    "concat": rows.joined_along_an_axis("torch.cat({arrays}, dim={axis})"),
    "split": "torch.split({x}, {split_size_or_sections}, dim={axis})",
    "flip": lambda given: f"torch.flip({{x}}, {rows.every_axis(given)})",
    "roll": lambda given: "torch.roll({x}, {shift}" + (")" if given.axis is None else ", dims={axis})"),
    "tile": "torch.tile({x}, {repetitions})",
    "repeat": "torch.repeat_interleave({x}, {repeats}, dim={axis})",
    "pad": rows.with_float_value(_pad),
    "diagonal": "torch.diagonal({x}, {offset}, {axis1}, {axis2})",
    **named("torch.$({x}, {k})", "tril triu"),
}


def _take(given: Given) -> str:
    if given.axis is None:
        if given.dtypes["indices"] != "int64":
            raise Unsupported("take is documented for int64 indices only")
        return "torch.take({x}, {indices})"
    if given.indices.ndim != 1:
        raise Unsupported("index_select is documented for a vector of indices")
    return "torch.index_select({x}, {axis}, {indices})"


_INDEXING: dict[str, Row] = {
    **rows.subscripts(),
    "take": rows.from_the_front_along_an_axis(_take),
    "gather": "torch.gather({x}, {axis}, {index})",
    **named("torch.$({x}, {axis}, {index}, {src})", "scatter scatter_add"),
    "masked_select": "torch.masked_select({x}, {mask})",
    "masked_fill": "{x}.masked_fill({mask}, {value})",
    "one_hot": unless(
        lambda given: given.input_dtype != "int64",
        "documented for int64 only",
        _F + "one_hot({x}, {num_classes})",
    ),
}

_COLLECTIVES = collective_rows("LIKE.new_zeros(LIKE.shape)", "PRODUCT", "all_to_all")

CALLS = _REDUCTIONS | _SCANS | _ORDERING | _ELEMENTWISE | _LINALG | _LOSSES | _LAYERS
CALLS |= _STRUCTURE | _INDEXING | _COLLECTIVES
