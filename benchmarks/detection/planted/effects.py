"""Ways to spoil one part of a call and leave the rest sound, and shorthand for witnesses."""

import math
import resource
import signal

import torch

INF, NAN = math.inf, math.nan


class _Kernel(torch.autograd.Function):
    @staticmethod
    def forward(ctx, call, value, rules, *inputs):
        ctx.call, ctx.rules = call, rules
        # A forward that overwrites its input must not spoil the gradient as well.
        ctx.originals = {name: each.clone() for name, each in call.arguments.items() if torch.is_tensor(each)}
        return value(call).to(call.result.dtype).reshape(call.result.shape).clone()

    @staticmethod
    def backward(ctx, cotangent):
        def gradient(name):
            if name in ctx.rules:
                return ctx.rules[name](ctx.call, cotangent).to(ctx.originals[name].dtype)
            return ctx.call.sound_gradient(cotangent, name, **ctx.originals)

        wanted = zip(ctx.call.arguments, ctx.needs_input_grad[3:], strict=True)
        return None, None, None, *[gradient(name) if is_wanted else None for name, is_wanted in wanted]


def forward(value):
    """The values are `value(call)`; shape, dtype and gradients stay right."""
    return lambda call: _Kernel.apply(call, value, {}, *call.arguments.values())


def backward(rule, of=None):
    """The gradient of one input, by default the first, is `rule(call, cotangent)`."""

    def effect(call):
        rules = {of or next(iter(call.arguments)): rule}
        return _Kernel.apply(call, lambda call: call.result, rules, *call.arguments.values())

    return effect


def row_kernel(kernel):
    """The values of a reduction or scan come from a kernel on a [rows, length] matrix."""

    def value(call):
        if call.size == 0:
            return call.result
        computed = kernel(widened(call.rows))
        return call.from_rows(computed) if computed.ndim == 2 else computed

    return forward(value)


def row_gradient(rule):
    """The gradient is `rule(rows, cotangent)`, where a reduction's cotangent is a column."""

    def gradient(call, cotangent):
        if call.size == 0:
            return call.sound_gradient(cotangent)
        is_scan = "keepdims" not in call.arguments
        aligned = call.as_rows(cotangent) if is_scan else cotangent.reshape(-1, 1)
        return call.from_rows(rule(widened(call.rows), widened(aligned)))

    return backward(gradient)


def refuse(message):
    def effect(*_):
        raise RuntimeError(message)

    return effect


def segfault(*_):
    resource.setrlimit(resource.RLIMIT_CORE, (0, resource.getrlimit(resource.RLIMIT_CORE)[1]))
    signal.raise_signal(signal.SIGSEGV)


def always(call):
    return True


def widened(x):
    """Halves as float32, as a sound kernel would hold them."""
    return x.float() if x.dtype in (torch.float16, torch.bfloat16) else x


def reduced(losses, reduction):
    return losses if reduction == "none" else getattr(losses, reduction)()


def is_permuted(x):
    """A dense view whose axes are out of order, such as a transpose."""
    by_stride = sorted(range(x.ndim), key=x.stride, reverse=True)
    return not x.is_contiguous() and x.permute(by_stride).is_contiguous()


def in_storage_order(x):
    """What a kernel reads from a permuted view if it takes it for contiguous."""
    return x.as_strided((x.numel(),), (1,)).view(x.shape)


def floats(values, dtype=torch.float32):
    return torch.tensor(values, dtype=dtype)


def noise(*shape, dtype=torch.float32):
    return torch.randn(shape, generator=torch.Generator().manual_seed(sum(shape))).to(dtype)


def ramp(*shape, dtype=torch.float32):
    return torch.arange(1, math.prod(shape) + 1).reshape(shape).to(dtype)


def labels(values):
    return torch.tensor(values)
