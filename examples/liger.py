"""Triton kernels of liger-kernel 0.8.7, each from one call. The first three have a fault.

pip install triton liger-kernel==0.8.7 && opconform run examples/liger.py
"""

import torch
import torch.nn.functional as F
from liger_kernel.chunked_loss import LigerFusedLinearORPOLoss
from liger_kernel.transformers import functional as liger


def linear_cross_entropy(x, weight, target):
    return F.cross_entropy(x @ weight.T, target)


def orpo(weight, x, target):
    """The first half of the batch holds the chosen answers, and the second the rejected ones."""
    means = -F.cross_entropy((x @ weight.T).mT, target, reduction="none").mean(-1).view(2, -1)
    odds = means - torch.log(-torch.expm1(means))
    return -means[0].mean() - 0.1 * F.logsigmoid(odds[0] - odds[1]).mean()


def rms_norm(x, weight, eps):
    return (x.float() * torch.rsqrt(x.float().square().mean(-1, keepdim=True) + eps)).to(x.dtype) * weight


def rope(q, k, cos, sin):
    def turned(x):
        first, second = x.chunk(2, -1)
        return x * cos[:, None] + torch.cat([-second, first], -1) * sin[:, None]

    return turned(q), turned(k)


torch.manual_seed(0)
x, target, angles = torch.randn(4, 32), torch.tensor([3, 0, 7, 3]), torch.randn(1, 6, 8).repeat(1, 1, 2)
q, k, labels = torch.randn(2, 4, 6, 16), torch.randn(2, 2, 6, 16), torch.randint(10, (4, 3))

# fmt: off
operators = {
    "cross_entropy": {"function": liger.liger_cross_entropy, "reference": F.cross_entropy,
                      "example": (x, target), "inputs": {"input": "overwritten"}},
    "linear_cross_entropy": {"function": liger.liger_fused_linear_cross_entropy,
                             "reference": linear_cross_entropy, "example": (x, torch.randn(10, 32), target)},
    "orpo": {"function": lambda *given: LigerFusedLinearORPOLoss(compiled=False)(*given)[0],
             "reference": orpo, "example": (torch.randn(10, 8), torch.randn(4, 3, 8), labels)},
    "rms_norm": {"function": liger.liger_rms_norm, "reference": rms_norm,
                 "example": (x, torch.randn(32), 1e-6), "overwrites_cotangent": True},
    "rope": {"function": liger.liger_rope, "reference": rope, "example": (q, k, angles.cos(), angles.sin()),
             "inputs": {"q": "overwritten", "k": "overwritten"}, "overwrites_cotangent": True},
    "swiglu": {"function": liger.liger_swiglu, "reference": lambda a, b: F.silu(a) * b,
               "example": (x, torch.randn(4, 32)), "inputs": {"a": "overwritten", "b": "overwritten"}},
}
