"""torch's rows for layers."""

from opconform.harness.adapters.framework import Row

CALLS: dict[str, Row] = {
    "layer_norm": "torch.nn.functional.layer_norm({input}, {normalized_shape}, {weight}, {bias}, eps={eps})",
    "rms_norm": "torch.nn.functional.rms_norm({input}, {normalized_shape}, {weight}, eps={eps})",
    "group_norm": "torch.nn.functional.group_norm({input}, {num_groups}, {weight}, {bias}, eps={eps})",
    "linear": "torch.nn.functional.linear({input}, {weight}, {bias})",
    "scaled_dot_product_attention": "torch.nn.functional.scaled_dot_product_attention("
    "{query}, {key}, {value}, {attn_mask}, is_causal={is_causal}, scale={scale}, enable_gqa={enable_gqa})",
    "cosine_similarity": "torch.nn.functional.cosine_similarity({x1}, {x2}, dim={axis}, eps={eps})",
    "normalize": "torch.nn.functional.normalize({input}, p={p}, dim={axis}, eps={eps})",
    "glu": "torch.nn.functional.glu({input}, dim={axis})",
}
