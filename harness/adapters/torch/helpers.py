"""What the manners of calling need from torch."""

from opconform.harness.adapters.framework import Forms

HELPERS = {
    "leaf": """\
def _leaf(tensor):
    return tensor.detach().requires_grad_()
""",
    "grad": """\
def _grad(result, leaves, cotangent, keep=False):
    if not result.requires_grad:
        return [None] * len(leaves)
    return torch.autograd.grad(result, leaves, cotangent, retain_graph=keep, allow_unused=True)
""",
    "no_grad": "_no_grad = torch.no_grad\n",
    "inference": "_inference = torch.inference_mode\n",
    "assign": "_assign = torch.Tensor.copy_\n",
    "join": """\
def _join(results, like):
    return torch.cat([each.reshape(-1).to(like.dtype) for each in results])
""",
    "threads": """\
def _threads(step):
    usual = torch.get_num_threads()
    torch.set_num_threads(4)
    try:
        return step()
    finally:
        torch.set_num_threads(usual)
""",
    "second": """\
def _second(function, inputs, cotangent, tangents):
    leaves = [each.detach().requires_grad_() for each in (*inputs, cotangent)]
    gradients = torch.autograd.grad(function(*leaves[:-1]), leaves[:-1], leaves[-1], create_graph=True)
    total = sum((gradient * tangent).sum() for gradient, tangent in zip(gradients, tangents))
    if total.requires_grad:
        total.backward()  # autograd.grad would pass by the error of a once_differentiable function
    return [torch.zeros_like(each) if each.grad is None else each.grad for each in leaves]
""",
    "jvp": """\
def _jvp(function, inputs, tangents):
    forward_ad = torch.autograd.forward_ad
    with forward_ad.dual_level():
        result, tangent = forward_ad.unpack_dual(function(*map(forward_ad.make_dual, inputs, tangents)))
    return torch.zeros_like(result) if tangent is None else tangent
""",
    "tile": """\
def _tile(tensor, count):
    return tensor.repeat(count, *[1] * (tensor.ndim - 1))
""",
}

FORMS = Forms(
    out=r"torch(\.linalg|\.special)?\.\w+",
    flagged=r"torch\.nn\.functional\.\w+",
    method=r"torch\.\w+",
    numbers=r"torch\.[\w.]+",
)
