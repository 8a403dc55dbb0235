"""Paddle's layers."""

import numpy as np

from opconform.harness.adapters import rows
from opconform.harness.adapters.framework import Given, Row
from opconform.harness.adapters.paddle.releases import WIDE_FLOATS, CallsSince, DtypesSince, F
from opconform.harness.adapters.rows import unless
from opconform.harness.adapters.torch.layers import with_statistics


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
    return f"{F}layer_norm({{input}}, {{normalized_shape:list}}, {weights}, epsilon={{eps}})"


def _group_norm_layer(given: Given) -> str:
    """Told to have no weight or bias, the layer still holds a constant one, of the default dtype."""
    held = [name for name in ("weight", "bias") if getattr(given, name) is not None]
    lacking = "".join(f", {name}_attr=False" for name in ("weight", "bias") if name not in held)
    layer = f"paddle.nn.GroupNorm({{num_groups}}, {{input}}.shape[1], epsilon={{eps}}{lacking})"
    if lacking and given.input_dtype != "float32":
        layer += f".to(dtype={given.input_dtype!r})"
    return rows.holding(layer, ", ".join(f"{name}={{{name}}}" for name in held))


def _attention(given: Given) -> str:
    rows.require_heads(given)
    swap = f".transpose({[0, 2, 1, 3] if given.query.ndim == 4 else [1, 0, 2]})"
    inputs = ", ".join(f"{{{name}}}{swap}" for name in ("query", "key", "value"))
    scale = "" if given.scale is None else ", scale={scale}"
    grouped = ", enable_gqa=True" * given.enable_gqa
    return (
        f"{F}scaled_dot_product_attention({inputs}, {{attn_mask}}, is_causal={{is_causal}}{scale}{grouped})"
        + swap
    )


def _batch_norm(given: Given) -> str:
    """Its momentum is the share of the old statistics, and it cannot train without any."""
    options = f"{{weight}}, {{bias}}, training={{training}}, momentum={1 - given.momentum}, epsilon={{eps}}"
    if given.training and given.running_mean is None:
        unused = "paddle.ones({input}.shape[1:2], {input}.dtype)"
        return f"({F}batch_norm({{input}}, {unused}, {unused}, {options}), {{running_mean}}, {{running_var}})"
    return with_statistics(given, f"{F}batch_norm({{input}}, mean, var, {options})")


CALLS: CallsSince = {
    (1, 8): {
        "layer_norm": _unless_flattening_nothing(
            lambda given: rows.holding(
                "fluid.dygraph.LayerNorm({normalized_shape:list}, epsilon={eps})",
                _flat_weights(given, "fluid.layers.reshape($, [-1])"),
            )
        ),
        "group_norm": unless(
            lambda given: given.input.ndim != 4,
            "documented for NCHW only",
            rows.holding(
                "fluid.dygraph.GroupNorm({input}.shape[1], {num_groups}, {eps})",
                "weight={weight}, bias={bias}",
            ),
        ),
        "linear": unless(
            lambda given: given.weight.ndim == 1,
            "no way to give a 1-D weight",
            rows.holding(
                "fluid.dygraph.Linear(*{weight}.shape[::-1])",
                "weight=fluid.layers.transpose({weight}, [1, 0]), bias={bias}",
            ),
        ),
        "glu": "fluid.nets.glu({input}, dim={axis})",
    },
    (2, 6): {
        "layer_norm": _unless_flattening_nothing(_layer_norm),
        "group_norm": _group_norm_layer,
        "linear": F + "linear({input}, {weight}.T, {bias})",
        "cosine_similarity": F + "cosine_similarity({x1}, {x2}, axis={axis}, eps={eps})",
        "normalize": F + "normalize({input}, p={p}, axis={axis}, epsilon={eps})",
        "glu": F + "glu({input}, axis={axis})",
        "instance_norm": F + "instance_norm({input}, weight={weight}, bias={bias}, eps={eps})",
        "batch_norm": _batch_norm,
        "prelu": F + "prelu({input}, {weight})",
        "embedding": F + "embedding({input}, {weight}, padding_idx={padding_idx})",
    },
    (3, 0): {
        "layer_norm": _layer_norm,
        "group_norm": F + "group_norm({input}, {num_groups}, epsilon={eps}, weight={weight}, bias={bias})",
    },
    (3, 3): {
        "rms_norm": F + "rms_norm({input}, {normalized_shape:list}, {weight}, eps={eps})[0]",
        "scaled_dot_product_attention": _attention,
        "embedding": F
        + "embedding({input}, {weight}, padding_idx={padding_idx}, scale_grad_by_freq={scale_grad_by_freq})",
    },
}
DTYPES: DtypesSince = {
    (1, 8): {"glu": (*WIDE_FLOATS, "float16")},
    (2, 6): {"cosine_similarity normalize glu instance_norm batch_norm prelu": WIDE_FLOATS},
}
