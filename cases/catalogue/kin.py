"""Ops that a framework tends to build from one kernel, so that one fault shows in all of them."""

_KINDREDS = (
    *("min max amin amax nanmin nanmax ptp", "argmin argmax", "cummin cummax", "all any", "var std"),
    *("sum nansum", "mean nanmean", "median nanmedian", "quantile nanquantile", "softmax log_softmax"),
    *("trapezoid cumulative_trapezoid", "sort argsort", "topk kthvalue", "nonzero argwhere"),
    *("matmul linear inner tensordot", "dot vecdot", "det slogdet", "vector_norm dist normalize"),
    *("tril triu", "stack concat", "unstack split", "scatter scatter_add", "take gather"),
    *(
        "nll_loss cross_entropy",
        "smooth_l1_loss huber_loss",
        "layer_norm rms_norm",
        "batch_norm instance_norm",
    ),
    *("log log2 log10 log1p", "deg2rad rad2deg", "floor ceil trunc round", "elu celu selu"),
    *("isnan isinf isposinf isneginf isfinite", "hardsigmoid hardswish", "hardshrink softshrink"),
    *("add subtract", "floor_divide remainder fmod", "maximum minimum fmax fmin", "logaddexp logaddexp2"),
    *("xlogy xlog1py", "gcd lcm", "equal not_equal", "less less_equal greater greater_equal"),
    *("logical_and logical_or logical_xor", "bitwise_and bitwise_or bitwise_xor"),
    "bitwise_left_shift bitwise_right_shift",
    *(
        " ".join(f"{kind}{axes}d" for axes in (1, 2, 3))
        for kind in ("conv", "conv_transpose", "max_pool", "avg_pool", "adaptive_avg_pool")
    ),
)
KIN = {name: kindred for kindred in _KINDREDS for name in kindred.split()}
