"""torch, and our own ops on its tensors."""

from dataclasses import replace

from opconform.cases.catalogue import CATALOGUE
from opconform.harness.adapters.collectives import TORCH_COLLECTIVES, TORCH_GROUPS
from opconform.harness.adapters.framework import Framework, Given, Row, one_axis
from opconform.harness.adapters.modes import TORCH_MODES

_REDUCE = "({x}, dim={axis}, keepdim={keepdims})"
_F = "torch.nn.functional."


def _whole_or_along(name: str, part: str = "") -> Row:
    def choose(given: Given) -> str:
        return f"torch.{name}({{x}})" if given.axis is None else f"torch.{name}{_REDUCE}{part}"

    return one_axis(choose)


def _logsumexp(given: Given) -> str:
    axes = "{axis}" if given.axis is not None else repr(tuple(range(given.x.ndim)) or 0)
    return f"torch.logsumexp({{x}}, dim={axes}, keepdim={{keepdims}})"


def _quantile(given: Given) -> str:
    q = "torch.tensor({q}, dtype={x}.dtype, device={x}.device)" if isinstance(given.q, list) else "{q}"
    return f"torch.quantile({{x}}, {q}, dim={{axis}}, keepdim={{keepdims}}, interpolation={{interpolation}})"


_CALLS: dict[str, Row] = {
    **{
        name: f"torch.{name}{_REDUCE}"
        for name in ("sum", "mean", "amin", "amax", "all", "any", "argmin", "argmax")
    },
    **{name: _whole_or_along(name, ".values") for name in ("min", "max", "median")},
    "prod": _whole_or_along("prod"),
    "logsumexp": _logsumexp,
    **{
        name: f"torch.{name}({{x}}, dim={{axis}}, keepdim={{keepdims}}, correction={{correction}})"
        for name in ("var", "std")
    },
    "quantile": one_axis(_quantile),
    **{
        name: f"torch.{name}({{x}}, dim={{axis}})"
        for name in ("softmax", "log_softmax", "cumsum", "cumprod", "logcumsumexp")
    },
    "matmul": "torch.matmul({x}, {y})",
    "squeeze": lambda given: "torch.squeeze({x})" if given.axis is None else "torch.squeeze({x}, {axis})",
    "shape": "{x}.shape",
    "numel": "torch.numel({x})",
    "reshape_log_det": "torch.distributions.ReshapeTransform({in_event_shape}, {out_event_shape})"
    ".log_abs_det_jacobian({x}, None)",
    "l1_loss": _F + "l1_loss({input}, {target}, reduction={reduction})",
    "mse_loss": _F + "mse_loss({input}, {target}, reduction={reduction})",
    "binary_cross_entropy": _F + "binary_cross_entropy({input}, {target}, {weight}, reduction={reduction})",
    "binary_cross_entropy_with_logits": _F + "binary_cross_entropy_with_logits({input}, {target}, {weight}, "
    "pos_weight={pos_weight}, reduction={reduction})",
    "margin_ranking_loss": _F
    + "margin_ranking_loss({input1}, {input2}, {target}, margin={margin}, reduction={reduction})",
    "nll_loss": _F
    + "nll_loss({input}, {target}, {weight}, ignore_index={ignore_index}, reduction={reduction})",
    "cross_entropy": _F + "cross_entropy({input}, {target}, {weight}, ignore_index={ignore_index}, "
    "label_smoothing={label_smoothing}, reduction={reduction})",
}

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
    },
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
    modes=TORCH_MODES,
    groups=TORCH_GROUPS,
    calls=_CALLS | TORCH_COLLECTIVES,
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


OPS = replace(
    TORCH,
    setup="import torch\nfrom opconform import ops",
    no_kernel=None,
    may_refuse=False,
    varies_by_release=False,
    calls={name: _own_call(name) for name in CATALOGUE},
)
