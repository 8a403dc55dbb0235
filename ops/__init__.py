"""Tensor operators on torch tensors, each with its own shape rule, forward and backward."""

from opconform.ops.binary_losses import (
    binary_cross_entropy,
    binary_cross_entropy_with_logits,
    sigmoid_focal_loss,
)
from opconform.ops.class_losses import cross_entropy, nll_loss
from opconform.ops.collectives import *  # noqa: F403
from opconform.ops.elementwise import *  # noqa: F403
from opconform.ops.exponentials import log_softmax, logcumsumexp, logsumexp, softmax
from opconform.ops.indexing import *  # noqa: F403
from opconform.ops.layers import *  # noqa: F403
from opconform.ops.linalg import matmul
from opconform.ops.losses import l1_loss, margin_ranking_loss, mse_loss
from opconform.ops.order_statistics import amax, amin, argmax, argmin, max, median, min, quantile
from opconform.ops.products import cumprod, prod
from opconform.ops.statistics import *  # noqa: F403
from opconform.ops.structure import numel, reshape_log_det, shape, squeeze
from opconform.ops.sums import all, any, cumsum, mean, std, sum, var

__all__ = [
    "all",
    "amax",
    "amin",
    "any",
    "argmax",
    "argmin",
    "binary_cross_entropy",
    "binary_cross_entropy_with_logits",
    "cross_entropy",
    "cumprod",
    "cumsum",
    "l1_loss",
    "log_softmax",
    "logcumsumexp",
    "logsumexp",
    "margin_ranking_loss",
    "matmul",
    "max",
    "mean",
    "median",
    "min",
    "mse_loss",
    "nll_loss",
    "numel",
    "prod",
    "quantile",
    "reshape_log_det",
    "shape",
    "sigmoid_focal_loss",
    "softmax",
    "squeeze",
    "std",
    "sum",
    "var",
]
