"""torch, and our own ops on its tensors."""

from dataclasses import replace

from opconform.cases.catalogue import CATALOGUE
from opconform.harness.adapters.collectives import TORCH_GROUPS
from opconform.harness.adapters.framework import Forms, Framework, Idiom
from opconform.harness.adapters.torch.calls import CALLS
from opconform.harness.adapters.torch.helpers import FORMS, HELPERS
from opconform.harness.adapters.torch.modes import MODES

_IDIOM = Idiom(
    setup="import torch",
    tensor="torch.tensor({array}, dtype=torch.{dtype}{more})",
    wanting="requires_grad=True",
    placing="device={device!r}",
    leaf="{t}.requires_grad_()",
    backward="result.backward({cotangent})",
    gradient="{t}.grad",
    ones="torch.ones_like({t})",
)

TORCH = Framework(
    setup="import torch",
    from_numpy="torch.tensor({array}, dtype=torch.{dtype}, device={device!r})",
    to_numpy="({t}.float() if {t}.dtype == torch.bfloat16 else {t}).numpy(force=True)",
    is_tensor="isinstance({t}, torch.Tensor)",
    device_of="{t}.device",
    views={
        "transposed": "{t}.transpose(0, -1).contiguous().transpose(0, -1)",
        "sliced": "torch.stack([torch.ones_like({t}), {t}], -1)[..., 1]",
        "expanded": "{t}[:1].clone().expand({t}.shape)",
        "padded": "torch.cat([torch.ones_like({t}), {t}], -1)[..., {t}.shape[-1]:]",
        "offset": "torch.nn.functional.pad({t}.flatten(), (3, 3), value={gap})[3:-3].view({t}.shape)",
        "column": "torch.nn.functional.pad({t}[..., None], (1, 3), value={gap})[..., 1]",
        "spaced": "torch.stack([torch.full_like({t}, {gap}), {t}], 1)[:, 1]",
        "permuted": "{t}.permute({order}).contiguous().permute({inverse})",
    },
    base_of="{t}._base",
    helpers=HELPERS,
    forms=FORMS,
    idiom=_IDIOM,
    vjp="""\
def vjp(function, inputs, cotangents):
    leaves = [each.detach().requires_grad_() for each in inputs]
    output = function(*leaves)
    if not output.requires_grad:
        return [None] * len(leaves)
    return torch.autograd.grad(output, leaves, cotangents, allow_unused=True)
""",
    no_kernel=r"not implemented for '\w+'|input tensor must be either float or double dtype"
    r"|only support floating point and complex dtypes",
    gradients_on="torch.set_grad_enabled(True)",
    full_precision="""\
torch.backends.cudnn.allow_tf32 = torch.backends.cuda.matmul.allow_tf32 = False
torch.backends.cuda.matmul.allow_fp16_reduced_precision_reduction = False
torch.backends.cuda.matmul.allow_bf16_reduced_precision_reduction = False""",
    modes=MODES,
    groups=TORCH_GROUPS,
    calls=CALLS,
)

WITH_FLOAT8 = (
    "({t}.float() if str({t}.dtype).startswith(('torch.bf', 'torch.float8')) else {t}).numpy(force=True)"
)

# torch's engine sums a [1] gradient down to a 0-D input without a word, so a custom backward is watched.
WATCHFUL_VJP = """\
def vjp(function, inputs, cotangents):
    leaves = [each.detach().requires_grad_() for each in inputs]
    output = function(*leaves)
    if not output.requires_grad:
        return [None] * len(leaves)
    node, returned = output.grad_fn, []
    if isinstance(node, torch.autograd.function.BackwardCFunction):
        backward = node.apply
        node.apply = lambda *given: returned.append(backward(*given)) or returned[-1]
    gradients = list(torch.autograd.grad(output, leaves, cotangents, allow_unused=True))
    if returned:
        del node.apply
        raw = returned[0] if isinstance(returned[0], tuple) else returned
        raw = [each for each, needed in zip(raw, node.needs_input_grad) if needed]
        for gradient, source in zip(raw, [each for each, _ in node.next_functions if each is not None]):
            for i, leaf in enumerate(leaves):
                if getattr(source, "variable", None) is leaf and leaf.ndim == 0 and gradient is not None:
                    gradients[i] = gradients[i].reshape(gradient.shape if gradient.numel() == 1 else ())
    return gradients
"""


def _own_call(name: str) -> str:
    op = CATALOGUE[name]
    arguments = [f"{{{each}}}" for each in op.required] + [f"{each}={{{each}}}" for each in op.defaults]
    return f"ops.{name}({', '.join(arguments)})"


_OWN_SETUP = "import torch\nfrom opconform import ops"
OPS = replace(
    TORCH,
    setup=_OWN_SETUP,
    idiom=_IDIOM._replace(setup=_OWN_SETUP),
    no_kernel=None,
    forms=Forms(),
    may_refuse=False,
    varies_by_release=False,
    calls={name: _own_call(name) for name in CATALOGUE},
)
