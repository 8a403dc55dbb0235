"""Layers, linear algebra with scalar results, and the losses beyond the first few."""

from opconform.ops.class_losses import soft_cross_entropy
from opconform.ops.layers.attention import scaled_dot_product_attention
from opconform.ops.layers.contractions import dot, inner, outer, tensordot, trace, vecdot
from opconform.ops.layers.ctc import ctc_loss
from opconform.ops.layers.determinants import det, slogdet
from opconform.ops.layers.directions import cosine_similarity, normalize
from opconform.ops.layers.feed_forward import glu, linear
from opconform.ops.layers.margin_losses import cosine_embedding_loss, multi_margin_loss, triplet_margin_loss
from opconform.ops.layers.normalization import group_norm, layer_norm, rms_norm
from opconform.ops.layers.norms import dist, matrix_norm
from opconform.ops.layers.pair_losses import (
    hinge_embedding_loss,
    huber_loss,
    kl_div,
    smooth_l1_loss,
    soft_margin_loss,
)

__all__ = [
    "cosine_embedding_loss",
    "cosine_similarity",
    "ctc_loss",
    "det",
    "dist",
    "dot",
    "glu",
    "group_norm",
    "hinge_embedding_loss",
    "huber_loss",
    "inner",
    "kl_div",
    "layer_norm",
    "linear",
    "matrix_norm",
    "multi_margin_loss",
    "normalize",
    "outer",
    "rms_norm",
    "scaled_dot_product_attention",
    "slogdet",
    "smooth_l1_loss",
    "soft_cross_entropy",
    "soft_margin_loss",
    "tensordot",
    "trace",
    "triplet_margin_loss",
    "vecdot",
]
