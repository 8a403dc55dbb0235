"""Tensor operators on torch tensors, each with its own shape rule, forward and backward."""

# ruff: noqa: F403, F405, RUF022

from opconform.ops.binary_losses import (
    binary_cross_entropy,
    binary_cross_entropy_with_logits,
    sigmoid_focal_loss,
)
from opconform.ops.class_losses import cross_entropy, nll_loss
from opconform.ops.collectives import *
from opconform.ops.elementwise import *
from opconform.ops.exponentials import log_softmax, logcumsumexp, logsumexp, softmax
from opconform.ops.indexing import *
from opconform.ops.layers import *
from opconform.ops.linalg import matmul
from opconform.ops.losses import l1_loss, margin_ranking_loss, mse_loss
from opconform.ops.order_statistics import amax, amin, argmax, argmin, max, median, min, quantile
from opconform.ops.products import cumprod, prod
from opconform.ops.statistics import *
from opconform.ops.structure import numel, reshape_log_det, shape, squeeze
from opconform.ops.sums import all, any, cumsum, mean, std, sum, var

__all__ = [
    "abs", "acos", "acosh", "add", "all", "all_gather", "all_reduce", "all_to_all", "amax", "amin", "any",
    "argmax", "argmin", "argsort", "argwhere", "asin", "asinh", "atan", "atan2", "atanh", "atleast_1d",
    "binary_cross_entropy", "binary_cross_entropy_with_logits", "bitwise_and", "bitwise_invert",
    "bitwise_left_shift", "bitwise_or", "bitwise_right_shift", "bitwise_xor", "broadcast", "broadcast_to",
    "ceil", "celu", "clip", "concat", "copysign", "cos", "cosh", "cosine_embedding_loss", "cosine_similarity",
    "count_nonzero", "cross_entropy", "ctc_loss", "cummax", "cummin", "cumprod", "cumsum",
    "cumulative_trapezoid", "deg2rad", "det", "diagonal", "diff", "dist", "dist_scatter", "divide", "dot",
    "elu", "equal", "erf", "erfc", "erfinv", "exp", "exp2", "expand_dims", "expm1", "flatten", "flip",
    "floor", "floor_divide", "fmax", "fmin", "fmod", "frac", "gather", "gcd", "gelu", "getitem",
    "getitem_slice", "getitem_tensor", "glu", "greater", "greater_equal", "group_norm", "hardshrink",
    "hardsigmoid", "hardswish", "hardtanh", "heaviside", "hinge_embedding_loss", "huber_loss", "hypot",
    "inner", "isclose", "isfinite", "isinf", "isnan", "isneginf", "isposinf", "kl_div", "kthvalue", "l1_loss",
    "layer_norm", "lcm", "leaky_relu", "lerp", "less", "less_equal", "lgamma", "linear", "log", "log10",
    "log1p", "log2", "log_softmax", "logaddexp", "logaddexp2", "logcumsumexp", "logical_and", "logical_not",
    "logical_or", "logical_xor", "logit", "logsigmoid", "logsumexp", "margin_ranking_loss", "masked_fill",
    "masked_select", "matmul", "matrix_norm", "max", "maximum", "mean", "median", "min", "minimum", "mish",
    "mode", "moveaxis", "mse_loss", "multi_margin_loss", "multiply", "nan_to_num", "nanmax", "nanmean",
    "nanmedian", "nanmin", "nanquantile", "nansum", "negative", "nll_loss", "nonzero", "normalize",
    "not_equal", "numel", "one_hot", "outer", "pad", "permute_dims", "positive", "pow", "prod", "ptp",
    "quantile", "rad2deg", "reciprocal", "reduce", "reduce_scatter", "relu", "relu6", "remainder", "repeat",
    "reshape", "reshape_log_det", "rms_norm", "roll", "round", "rsqrt", "scaled_dot_product_attention",
    "scatter", "scatter_add", "searchsorted", "selu", "shape", "sigmoid", "sigmoid_focal_loss", "sign",
    "signbit", "silu", "sin", "sinc", "sinh", "slogdet", "smooth_l1_loss", "soft_cross_entropy",
    "soft_margin_loss", "softmax", "softplus", "softshrink", "softsign", "sort", "split", "sqrt", "square",
    "squeeze", "stack", "std", "subtract", "sum", "take", "tan", "tanh", "tanhshrink", "tensordot",
    "threshold", "tile", "topk", "trace", "trapezoid", "tril", "triplet_margin_loss", "triu", "trunc",
    "unique", "unstack", "var", "vecdot", "vector_norm", "where", "xlog1py", "xlogy",
]  # fmt: skip
