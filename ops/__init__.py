"""Tensor operators on torch tensors, each with its own shape rule, forward and backward."""

# Names are packed, since one to a line would take hundreds. Ruff checks that the two lists agree.
# ruff: noqa: I001, RUF022
# fmt: off
from opconform.ops.collectives import (
    all_gather, all_reduce, all_to_all, broadcast, dist_scatter, reduce, reduce_scatter,
)
from opconform.ops.convolution import (
    conv1d, conv2d, conv3d, conv_transpose1d, conv_transpose2d, conv_transpose3d, unfold,
)
from opconform.ops.elementwise.activations import (
    celu, elu, gelu, hardshrink, hardsigmoid, hardswish, hardtanh, leaky_relu, logsigmoid, mish, relu, relu6,
    selu, sigmoid, silu, softplus, softshrink, softsign, tanhshrink, threshold,
)
from opconform.ops.elementwise.arithmetic import (
    add, atan2, copysign, divide, floor_divide, fmax, fmin, fmod, gcd, heaviside, hypot, lcm, logaddexp,
    logaddexp2, maximum, minimum, multiply, pow, remainder, subtract, xlog1py, xlogy,
)
from opconform.ops.elementwise.logic import (
    bitwise_and, bitwise_invert, bitwise_left_shift, bitwise_or, bitwise_right_shift, bitwise_xor, equal,
    greater, greater_equal, isclose, less, less_equal, logical_and, logical_not, logical_or, logical_xor,
    not_equal,
)
from opconform.ops.elementwise.mathematics import (
    abs, acos, acosh, asin, asinh, atan, atanh, ceil, cos, cosh, deg2rad, erf, erfc, erfinv, exp, exp2, expm1,
    floor, frac, isfinite, isinf, isnan, isneginf, isposinf, lgamma, log, log10, log1p, log2, logit,
    nan_to_num, negative, positive, rad2deg, reciprocal, round, rsqrt, sign, signbit, sin, sinc, sinh, sqrt,
    square, tan, tanh, trunc,
)
from opconform.ops.elementwise.selection import clip, lerp, where
from opconform.ops.indexing.elements import gather, masked_fill, one_hot, scatter, scatter_add
from opconform.ops.indexing.reducing import scatter_reduce
from opconform.ops.indexing.slices import getitem, getitem_slice, getitem_tensor, masked_select, take
from opconform.ops.indexing.updating import index_add, index_put
from opconform.ops.layers.attention import scaled_dot_product_attention
from opconform.ops.layers.channels import batch_norm, instance_norm, prelu
from opconform.ops.layers.feed_forward import glu, linear
from opconform.ops.layers.lookup import embedding
from opconform.ops.layers.normalization import cosine_similarity, group_norm, layer_norm, normalize, rms_norm
from opconform.ops.linalg.decompositions import eigh, qr, svd
from opconform.ops.linalg.determinants import det, slogdet
from opconform.ops.linalg.einsum import einsum
from opconform.ops.linalg.norms import dist, matrix_norm
from opconform.ops.linalg.products import addmm, bmm, dot, inner, matmul, outer, tensordot, trace, vecdot
from opconform.ops.linalg.solving import cholesky, inv, solve, solve_triangular
from opconform.ops.losses.binary import (
    binary_cross_entropy, binary_cross_entropy_with_logits, sigmoid_focal_loss,
)
from opconform.ops.losses.classes import cross_entropy, nll_loss, soft_cross_entropy
from opconform.ops.losses.ctc import ctc_loss
from opconform.ops.losses.distances import huber_loss, kl_div, l1_loss, mse_loss, smooth_l1_loss
from opconform.ops.losses.margins import (
    cosine_embedding_loss, hinge_embedding_loss, margin_ranking_loss, multi_margin_loss, soft_margin_loss,
    triplet_margin_loss,
)
from opconform.ops.ordering import (
    argsort, argwhere, kthvalue, mode, nonzero, searchsorted, sort, topk, unique,
)
from opconform.ops.pooling import (
    adaptive_avg_pool1d, adaptive_avg_pool2d, adaptive_avg_pool3d, avg_pool1d, avg_pool2d, avg_pool3d,
    max_pool1d, max_pool2d, max_pool3d,
)
from opconform.ops.reductions.extremes import (
    amax, amin, argmax, argmin, max, min, nanmax, nanmin, ptp, vector_norm,
)
from opconform.ops.reductions.quantiles import median, nanmedian, nanquantile, quantile
from opconform.ops.reductions.sums import (
    all, any, count_nonzero, logsumexp, mean, nanmean, nansum, prod, std, sum, trapezoid, var,
)
from opconform.ops.resampling import grid_sample, interpolate, pixel_shuffle
from opconform.ops.scans.differences import cumulative_trapezoid, diff
from opconform.ops.scans.exponentials import log_softmax, logcumsumexp, softmax
from opconform.ops.scans.running import cummax, cummin, cumprod, cumsum
from opconform.ops.structure.casting import astype
from opconform.ops.structure.copying import flip, pad, repeat, roll, tile
from opconform.ops.structure.creation import arange, linspace
from opconform.ops.structure.joining import concat, split, stack, unstack
from opconform.ops.structure.matrices import diagonal, tril, triu
from opconform.ops.structure.sizes import numel, reshape_log_det, shape
from opconform.ops.structure.views import (
    atleast_1d, broadcast_to, expand_dims, flatten, moveaxis, permute_dims, reshape, squeeze,
)

__all__ = [
    "abs", "acos", "acosh", "adaptive_avg_pool1d", "adaptive_avg_pool2d", "adaptive_avg_pool3d", "add",
    "addmm", "all", "all_gather", "all_reduce", "all_to_all", "amax", "amin", "any", "arange", "argmax",
    "argmin", "argsort", "argwhere", "asin", "asinh", "astype", "atan", "atan2", "atanh", "atleast_1d",
    "avg_pool1d", "avg_pool2d", "avg_pool3d", "batch_norm", "binary_cross_entropy",
    "binary_cross_entropy_with_logits", "bitwise_and", "bitwise_invert", "bitwise_left_shift", "bitwise_or",
    "bitwise_right_shift", "bitwise_xor", "bmm", "broadcast", "broadcast_to", "ceil", "celu", "cholesky",
    "clip", "concat", "conv1d", "conv2d", "conv3d", "conv_transpose1d", "conv_transpose2d",
    "conv_transpose3d", "copysign", "cos", "cosh", "cosine_embedding_loss", "cosine_similarity",
    "count_nonzero", "cross_entropy", "ctc_loss", "cummax", "cummin", "cumprod", "cumsum",
    "cumulative_trapezoid", "deg2rad", "det", "diagonal", "diff", "dist", "dist_scatter", "divide", "dot",
    "eigh", "einsum", "elu", "embedding", "equal", "erf", "erfc", "erfinv", "exp", "exp2", "expand_dims",
    "expm1", "flatten", "flip", "floor", "floor_divide", "fmax", "fmin", "fmod", "frac", "gather", "gcd",
    "gelu", "getitem", "getitem_slice", "getitem_tensor", "glu", "greater", "greater_equal", "grid_sample",
    "group_norm", "hardshrink", "hardsigmoid", "hardswish", "hardtanh", "heaviside", "hinge_embedding_loss",
    "huber_loss", "hypot", "index_add", "index_put", "inner", "instance_norm", "interpolate", "inv",
    "isclose", "isfinite", "isinf", "isnan", "isneginf", "isposinf", "kl_div", "kthvalue", "l1_loss",
    "layer_norm", "lcm", "leaky_relu", "lerp", "less", "less_equal", "lgamma", "linear", "linspace", "log",
    "log10", "log1p", "log2", "log_softmax", "logaddexp", "logaddexp2", "logcumsumexp", "logical_and",
    "logical_not", "logical_or", "logical_xor", "logit", "logsigmoid", "logsumexp", "margin_ranking_loss",
    "masked_fill", "masked_select", "matmul", "matrix_norm", "max", "max_pool1d", "max_pool2d", "max_pool3d",
    "maximum", "mean", "median", "min", "minimum", "mish", "mode", "moveaxis", "mse_loss",
    "multi_margin_loss", "multiply", "nan_to_num", "nanmax", "nanmean", "nanmedian", "nanmin", "nanquantile",
    "nansum", "negative", "nll_loss", "nonzero", "normalize", "not_equal", "numel", "one_hot", "outer", "pad",
    "permute_dims", "pixel_shuffle", "positive", "pow", "prelu", "prod", "ptp", "qr", "quantile", "rad2deg",
    "reciprocal", "reduce", "reduce_scatter", "relu", "relu6", "remainder", "repeat", "reshape",
    "reshape_log_det", "rms_norm", "roll", "round", "rsqrt", "scaled_dot_product_attention", "scatter",
    "scatter_add", "scatter_reduce", "searchsorted", "selu", "shape", "sigmoid", "sigmoid_focal_loss", "sign",
    "signbit", "silu", "sin", "sinc", "sinh", "slogdet", "smooth_l1_loss", "soft_cross_entropy",
    "soft_margin_loss", "softmax", "softplus", "softshrink", "softsign", "solve", "solve_triangular", "sort",
    "split", "sqrt", "square", "squeeze", "stack", "std", "subtract", "sum", "svd", "take", "tan", "tanh",
    "tanhshrink", "tensordot", "threshold", "tile", "topk", "trace", "trapezoid", "tril",
    "triplet_margin_loss", "triu", "trunc", "unfold", "unique", "unstack", "var", "vecdot", "vector_norm",
    "where", "xlog1py", "xlogy",
]
