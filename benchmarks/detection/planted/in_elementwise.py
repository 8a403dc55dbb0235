"""Faults in the elementwise ops: formulas that fail at an edge, vector tails, broadcasting and promotion."""

import torch

from planted.effects import INF, NAN, always, backward, floats, forward, ramp, widened
from planted.fault import Fault, Witness, of_kind


def _of_tensors(call):
    return torch.is_tensor(call.x1) and torch.is_tensor(call.x2)


def _of_floats(call):
    return _of_tensors(call) and call.x1.dtype == call.x2.dtype and call.x1.is_floating_point()


def _scalar_tail(call):
    """A loop over 16 lanes, then a scalar one that has forgotten the upper limit."""
    in_tail = torch.arange(call.size).reshape(call.shape) >= call.size // 16 * 16
    return torch.where(in_tail, call.x.clamp(min=0), call.result)


def _first_term_only(call, grad):
    return call.sound_gradient(grad * (torch.arange(grad.numel()) == 0).reshape(grad.shape), "x2")


FAULTS = of_kind(
    "elementwise",
    Fault(
        "asinh",
        "cancels-for-negative-x",
        "value",
        when=lambda c: c.x.dtype == torch.float32 and (c.x.abs() < 1e15).all(),
        effect=forward(lambda c: (c.x + (c.x.square() + 1).sqrt()).log()),
        witness=Witness(floats([-300])),
    ),
    Fault(
        "round",
        "adds-a-half-and-floors",
        "value",
        when=lambda c: c.is_float,
        effect=forward(lambda c: (widened(c.x).abs() + 0.5).floor().copysign(c.x)),
        witness=Witness(floats([2.0**23 + 1, 0.5 - 2.0**-25])),
    ),
    Fault(
        "floor",
        "through-int32",
        "value",
        when=lambda c: c.is_float and c.x.isfinite().all(),
        effect=forward(lambda c: c.result.double().clamp(-(2.0**31), 2.0**31)),
        witness=Witness(floats([3e20])),
    ),
    Fault(
        "relu6",
        "tail-not-capped",
        "value",
        when=lambda c: c.size > 16,
        effect=forward(_scalar_tail),
        witness=Witness(ramp(17)),
    ),
    Fault(
        "hardshrink",
        "keeps-the-threshold",
        "value",
        when=always,
        effect=forward(lambda c: c.x.masked_fill(c.x.abs() < c.lambd, 0)),
        witness=Witness(floats([0.5])),
    ),
    Fault(
        "elu",
        "backward-masks-an-overflow",
        "gradient",
        when=always,
        effect=backward(lambda c, grad: grad * ((c.x > 0) + (c.x <= 0) * c.alpha * widened(c.x).exp())),
        witness=Witness(floats([100])),
    ),
    Fault(
        "gelu",
        "backward-ignores-approximate",
        "gradient",
        when=lambda c: c.approximate == "tanh",
        effect=backward(lambda c, grad: c.sound_gradient(grad, approximate="none")),
        witness=Witness(floats([2]), approximate="tanh"),
    ),
    Fault(
        "multiply",
        "0-D-gradient-not-summed",
        "gradient",
        when=lambda c: _of_floats(c) and c.x2.ndim == 0 and c.x1.numel() > 1,
        effect=backward(_first_term_only, of="x2"),
        witness=Witness(floats([1, 2]), floats(3)),
    ),
    Fault(
        "remainder",
        "shifts-an-exact-zero",
        "value",
        when=_of_floats,
        effect=forward(lambda c: torch.where((c.result == 0) & (c.x1 * c.x2 < 0), c.x2, c.result)),
        witness=Witness(floats([-4]), floats([2])),
    ),
    Fault(
        "maximum",
        "drops-nan-in-x2",
        "value",
        when=_of_floats,
        effect=forward(lambda c: torch.where(c.x2 > c.x1, c.x2, c.x1)),
        witness=Witness(floats([1]), floats([NAN])),
    ),
    Fault(
        "subtract",
        "takes-the-first-dtype",
        "dtype",
        when=lambda c: _of_tensors(c) and c.x1.ndim > 0 and c.x2.ndim > 0 and c.is_float,
        effect=lambda c: c.result.to(c.x1.dtype),
        witness=Witness(floats([1]), floats([2], torch.float64)),
    ),
    Fault(
        "less",
        "int64-through-float32",
        "value",
        when=lambda c: _of_tensors(c) and c.x1.dtype == c.x2.dtype == torch.int64,
        effect=lambda c: c.x1.float() < c.x2.float(),
        witness=Witness(torch.tensor([2**28]), torch.tensor([2**28 + 1])),
    ),
    Fault(
        "logical_xor",
        "compares-the-values",
        "value",
        when=_of_tensors,
        effect=lambda c: c.x1 != c.x2,
        witness=Witness(torch.tensor([1]), torch.tensor([2])),
    ),
    Fault(
        "bitwise_right_shift",
        "int8-sign-not-extended",
        "value",
        when=lambda c: c.result.dtype == torch.int8 and _of_tensors(c),
        effect=lambda c: (c.x1.to(torch.uint8) >> c.x2.to(torch.uint8)).to(torch.int8),
        witness=Witness(floats([-8], torch.int8), floats([1], torch.int8)),
    ),
    Fault(
        "where",
        "blends-by-multiplying",
        "value",
        when=_of_floats,
        effect=forward(lambda c: c.condition * c.x1 + ~c.condition * c.x2),
        witness=Witness(torch.tensor([True]), floats([1]), floats([INF])),
    ),
)
