"""What an example cannot show: an optimizer step, sequence boundaries and a dropout mask.

The first finds that torch 2.13's fused AdamW pairs the wrong elements when a gradient is not contiguous.
"""

import functools

import torch

framework = "torch"


def adamw(parameter, grad, mean, variance, fused=False):
    optimizer = torch.optim.AdamW([parameter], lr=0.1, fused=fused)
    parameter.grad = grad
    optimizer.state[parameter] = {"step": torch.tensor(3.0), "exp_avg": mean, "exp_avg_sq": variance}
    optimizer.step()


def plain_adamw(parameter, grad, mean, variance):
    mean, variance = 0.9 * mean + 0.1 * grad, 0.999 * variance + 0.001 * grad**2
    step = mean / (1 - 0.9**4) / ((variance / (1 - 0.999**4)).sqrt() + 1e-8)
    return parameter * (1 - 0.1 * 0.01) - 0.1 * step, mean, variance


def segment_sums(x, cu_seqlens):
    segments = torch.bucketize(torch.arange(len(x)), cu_seqlens[1:], right=True)
    return x.new_zeros(len(cu_seqlens) - 1, x.shape[1]).index_add(0, segments, x)


def plain_segment_sums(x, cu_seqlens):
    return torch.stack([each.sum(0) for each in x.tensor_split(cu_seqlens[1:-1].tolist())])


def boundaries(rng, lengths):
    return [0, *sorted(rng.integers(lengths["n"] + 1, size=2)), lengths["n"]]


operators = {
    "fused_adamw": {
        "function": functools.partial(adamw, fused=True),
        "reference": plain_adamw,
        "inputs": {
            "parameter": "(n, d) updated contiguous",
            "grad": "(n, d) no_grad",
            "mean": "(n, d) updated contiguous",
            "variance": "(n, d) positive updated contiguous",
        },
        "dtypes": ["float32"],
    },
    "segment_sums": {
        "function": segment_sums,
        "reference": plain_segment_sums,
        "inputs": {"x": "(n, d)", "cu_seqlens": "(4,) int32 contiguous"},
        "make": {"cu_seqlens": boundaries},
        "dtypes": ["float32"],
    },
    "dropout": {
        "function": lambda x: torch.native_dropout(x, 0.25, True),
        "reference": lambda x, mask: x * mask / 0.75,
        "inputs": {"x": "(n, d)", "mask": "(n, d) bool returned"},
    },
}
