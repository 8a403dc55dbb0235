"""torch's rows for layers."""

from opconform.harness.adapters.framework import Given, Row


def with_statistics(given: Given, call: str) -> str:
    """For a `call` that updates `mean` and `var` in place. In training it gets copies, and returns them."""
    copy = ".clone()" * (given.training and given.running_mean is not None)
    return f"(lambda mean, var: ({call}, mean, var))({{running_mean}}{copy}, {{running_var}}{copy})"


CALLS: dict[str, Row] = {
    "layer_norm": "torch.nn.functional.layer_norm({input}, {normalized_shape}, {weight}, {bias}, eps={eps})",
    "rms_norm": "torch.nn.functional.rms_norm({input}, {normalized_shape}, {weight}, eps={eps})",
    "group_norm": "torch.nn.functional.group_norm({input}, {num_groups}, {weight}, {bias}, eps={eps})",
    "instance_norm": "torch.nn.functional.instance_norm({input}, weight={weight}, bias={bias}, eps={eps})",
    "batch_norm": lambda given: with_statistics(
        given,
        "torch.nn.functional.batch_norm("
        "{input}, mean, var, {weight}, {bias}, training={training}, momentum={momentum}, eps={eps})",
    ),
    "linear": "torch.nn.functional.linear({input}, {weight}, {bias})",
    "scaled_dot_product_attention": "torch.nn.functional.scaled_dot_product_attention("
    "{query}, {key}, {value}, {attn_mask}, is_causal={is_causal}, scale={scale}, enable_gqa={enable_gqa})",
    "cosine_similarity": "torch.nn.functional.cosine_similarity({x1}, {x2}, dim={axis}, eps={eps})",
    "normalize": "torch.nn.functional.normalize({input}, p={p}, dim={axis}, eps={eps})",
    "glu": "torch.nn.functional.glu({input}, dim={axis})",
    "prelu": "torch.nn.functional.prelu({input}, {weight})",
    "embedding": "torch.nn.functional.embedding("
    "{input}, {weight}, padding_idx={padding_idx}, scale_grad_by_freq={scale_grad_by_freq})",
}
