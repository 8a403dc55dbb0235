"""torch's rows for losses."""

from opconform.harness.adapters import rows

CALLS = rows.plain_losses(
    "torch.nn.functional.",
    "l1_loss mse_loss binary_cross_entropy binary_cross_entropy_with_logits margin_ranking_loss nll_loss "
    "cross_entropy soft_cross_entropy=cross_entropy kl_div smooth_l1_loss huber_loss hinge_embedding_loss "
    "soft_margin_loss multi_margin_loss cosine_embedding_loss triplet_margin_loss ctc_loss",
)
