"""A target file of fused kernels. Each is declared sound, and again with one fault, as `faulty_NAME`."""

import math
from functools import partial

import numpy as np
import torch
from torch.nn import functional

framework = "torch"


def wide(x):
    return x.to(torch.promote_types(x.dtype, torch.float32))


class SwiGlu(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, faulty):
        ctx.save_for_backward(x)
        ctx.faulty = faulty
        gate, up = wide(x).tensor_split(2, -1)
        return (gate * (1 + torch.tanh(gate / 2)) / 2 * up).to(x.dtype)

    @staticmethod
    def backward(ctx, grad):
        (x,) = ctx.saved_tensors
        gate, up = wide(x).tensor_split(2, -1)
        sigmoid = gate.sigmoid()
        slope = sigmoid + gate * sigmoid * (1 - sigmoid)
        if ctx.faulty:
            slope = torch.where(gate > 2.5, 1, slope)
        return torch.cat([grad * slope * up, grad * gate * sigmoid], -1).to(x.dtype), None


def swiglu_in_numpy(x):
    gate, up = np.split(x, 2, axis=-1)
    return gate / (1 + np.exp(-gate)) * up


class BiasGelu(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, bias, faulty):
        ctx.save_for_backward(x, bias)
        ctx.density = 0.3989 if faulty else 1 / math.sqrt(2 * math.pi)
        total = wide(x + bias)
        return (total * (1 + torch.erf(total / math.sqrt(2))) / 2).to(x.dtype)

    @staticmethod
    def backward(ctx, grad):
        x, bias = ctx.saved_tensors
        total = wide(x + bias)
        slope = (1 + torch.erf(total / math.sqrt(2))) / 2 + total * (-total * total / 2).exp() * ctx.density
        return (grad * slope).to(x.dtype), (grad * slope).sum_to_size(bias.shape).to(x.dtype), None


def bias_gelu_in_numpy(x, bias):
    total = np.asarray(x, dtype=np.float32) + bias
    return total * (1 + np.vectorize(math.erf, otypes=[float])(total / np.sqrt(2))) / 2


def rope(x, base, faulty):
    dtype, length, half = wide(x).dtype, x.shape[-2], x.shape[-1] // 2
    steps = torch.arange(half, dtype=dtype) / (half + faulty * (half > 8))
    angles = torch.arange(length, dtype=dtype)[:, None] * torch.exp(-math.log(base) * steps)
    turned = torch.complex(*wide(x).tensor_split(2, -1)) * torch.polar(torch.ones_like(angles), angles)
    return torch.cat([turned.real, turned.imag], -1).to(x.dtype)


def rope_in_numpy(x, base):
    half = x.shape[-1] // 2
    angles = np.outer(np.arange(x.shape[-2]), base ** (-np.arange(half) / half))
    turned = np.empty_like(x)
    turned[..., :half] = x[..., :half] * np.cos(angles) - x[..., half:] * np.sin(angles)
    turned[..., half:] = x[..., half:] * np.cos(angles) + x[..., :half] * np.sin(angles)
    return turned


def rms_norm(x, weight, faulty):
    squares = wide(x * x) if faulty else wide(x) ** 2
    return (wide(x) * torch.rsqrt(squares.mean(-1, keepdim=True) + 1e-6)).to(x.dtype) * weight


def rms_norm_in_float32(x, weight):
    upcast = x.float()
    return weight * (upcast * torch.rsqrt(upcast.pow(2).mean(-1, keepdim=True) + 1e-6)).to(x.dtype)


class ReluPool(torch.autograd.Function):
    """Takes the last of tied maxima, and a slope of 1 at 0, where torch does neither."""

    @staticmethod
    def forward(ctx, x, bias, k, faulty):
        windows = (x + bias).relu().unflatten(-1, (x.shape[-1] // k, k))
        top, index = windows.flip(-1).max(-1, keepdim=True)
        ctx.save_for_backward(windows == top if faulty else torch.arange(k) == k - 1 - index, x + bias >= 0)
        return top[..., 0]

    @staticmethod
    def backward(ctx, grad):
        chosen, is_on = ctx.saved_tensors
        grad = (chosen * grad[..., None]).flatten(-2) * is_on
        return grad, wide(grad).sum().to(grad.dtype), None, None


def pool_in_torch(x, bias, k):
    return (x + bias).relu().unflatten(-1, (x.shape[-1] // k, k)).amax(-1)


def chunked_loss(hidden, weight, labels, reduction, faulty):
    sums, counts = [], []
    for rows, wanted in zip(hidden.split(16), labels.split(16), strict=True):
        logits = wide(rows @ weight.T)
        losses = logits.logsumexp(-1) - logits.gather(1, wanted.clamp_min(0)[:, None])[:, 0]
        sums.append(torch.where(wanted >= 0, losses, 0).sum())
        counts.append((wanted >= 0).sum())
    sums, counts = torch.stack(sums), torch.stack(counts)
    if reduction == "sum":
        return sums.sum()
    return (sums / counts).mean() if faulty else sums.sum() / counts.sum()


def loss_in_torch(hidden, weight, labels, reduction):
    return functional.cross_entropy(wide(hidden @ weight.T), labels, reduction=reduction)


def attention(q, k, v, mask, faulty):
    scores = wide(q) @ wide(k).mT / math.sqrt(q.shape[-1])
    if mask is not None:
        scores = scores + mask
    weights = scores.exp() / scores.exp().sum(-1, keepdim=True) if faulty else scores.softmax(-1)
    return (weights @ wide(v)).to(q.dtype)


def attention_in_torch(q, k, v, mask):
    scores = q @ k.mT / math.sqrt(q.shape[-1]) + (0 if mask is None else mask)
    weights = (scores - scores.amax(-1, keepdim=True)).exp()
    return weights / weights.sum(-1, keepdim=True) @ v


def best_gated(x, keep, faulty):
    gated = x * keep
    index = gated.shape[-1] - 1 - gated.flip(-1).argmax(-1, keepdim=True)
    return gated.gather(-1, index)[..., 0], (index[..., 0] + faulty * (x.shape[-1] > 4)) % x.shape[-1]


def best_gated_in_numpy(x, keep):
    return np.where(keep, x, 0).max(-1), np.where(keep, x, 0).argmax(-1)


ROW = {"x": "(..., d)", "weight": "(d,)"}
KERNELS = {
    "swiglu": (lambda x, faulty: SwiGlu.apply(x, faulty), swiglu_in_numpy, {"x": "(..., 2*d)"}, {}),
    "bias_gelu": (lambda x, weight, faulty: BiasGelu.apply(x, weight, faulty), bias_gelu_in_numpy, ROW, {}),
    "rope": (
        rope,
        rope_in_numpy,
        {"x": "(..., s, 2*d)"},
        {"options": {"base": [10000.0, 100.0]}, "lengths": {"d": range(1, 17)}},
    ),
    "llama_norm": (rms_norm, rms_norm_in_float32, ROW, {"dtypes": [torch.float16, "float64"]}),
    "relu_pool": (
        lambda x, bias, k, faulty: ReluPool.apply(x, bias, k, faulty),
        pool_in_torch,
        {"x": "(..., n*k)", "bias": "()"},
        {"options": {"k": [2, 3, 16]}},
    ),
    "chunked_loss": (
        chunked_loss,
        loss_in_torch,
        {"hidden": "(n, d)", "weight": ("v", "d"), "labels": "(n,) index(v, -100)"},
        {"options": {"reduction": ["mean", "sum"]}},
    ),
    "attention": (
        attention,
        attention_in_torch,
        {
            "q": "(..., n, d)",
            "k": "(..., m, d)",
            "v": "(..., m, d)",
            "mask": "(n, m) masked optional no_grad",
        },
        {},
    ),
    "best_gated": (
        best_gated,
        best_gated_in_numpy,
        {"x": "(..., d)", "keep": "(d,) bool"},
        {"results": ["best", "index"]},
    ),
}
operators = {
    f"{'faulty_' * faulty}{name}": {
        "function": partial(f, faulty=faulty),
        "reference": reference,
        "inputs": inputs,
    }
    | more
    for name, (f, reference, inputs, more) in KERNELS.items()
    for faulty in (False, True)
}
