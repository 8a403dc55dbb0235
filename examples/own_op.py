"""An op that is in no catalogue: RMS norm with a fused residual, whose backward pass has a fault."""

import torch

framework = "torch"


class AddRmsNorm(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, residual, weight, eps):
        wide = torch.promote_types(x.dtype, torch.float32)
        total = x.to(wide) + residual.to(wide)
        scale = torch.rsqrt(total.square().mean(-1, keepdim=True) + eps)
        ctx.save_for_backward(total * scale, scale, weight)
        return (total * scale * weight).to(x.dtype), total.to(x.dtype)

    @staticmethod
    def backward(ctx, grad_y, grad_total):
        normed, scale, weight = ctx.saved_tensors
        length = normed.shape[-1]
        block = 1 << (length - 1).bit_length()  # as in a GPU kernel, a row is padded to a power of 2
        weighted = grad_y.to(normed.dtype) * weight
        padded = torch.nn.functional.pad(weighted * normed, (0, block - length))
        along = padded.sum(-1, keepdim=True) / block  # the fault: this should divide by `length`
        grad = (scale * (weighted - normed * along) + grad_total).to(weight.dtype)
        grad_weight = (grad_y * normed).sum_to_size(weight.shape).to(weight.dtype)
        return grad, grad, grad_weight, None


def reference(x, residual, weight, eps):
    total = x + residual
    return total * torch.rsqrt(total.square().mean(-1, keepdim=True) + eps) * weight, total


operators = {
    "add_rms_norm": {
        "function": AddRmsNorm.apply,
        "reference": reference,
        "inputs": {"x": "(..., d)", "residual": "(..., d)", "weight": "(d,)"},
        "options": {"eps": [1e-6, 1e-5]},
        "results": ["y", "total"],
    },
}
