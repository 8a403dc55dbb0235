"""Faults in the ops that move elements: a lost or spare axis, a misplaced element, a narrower dtype."""

import torch

from planted.effects import INF, backward, floats, forward, in_storage_order, is_permuted, labels, noise, ramp
from planted.fault import Fault, Witness, of_kind


def _overwritten(call, grad):
    """Each picked element's gradient is stored, not added."""
    places = call.sound(x=torch.arange(call.size).view(call.shape))
    return grad.new_zeros(call.size).index_put((places.flatten(),), grad.flatten()).view(call.shape)


def _summed_in_own_dtype(call, grad):
    total = grad.new_zeros(call.x.shape)
    for copy in grad:
        total += copy
    return total


def _wraps_too_far(call):
    return isinstance(call.axis, int) and call.rank > 0 and 0 < 2 * call.length <= call.shift


FAULTS = of_kind(
    "shapes and indexing",
    Fault(
        "flatten",
        "scalar-stays-0-D",
        "shape",
        when=lambda c: c.rank == 0,
        effect=lambda c: c.result.reshape(()),
        witness=Witness(floats(1)),
    ),
    Fault(
        "getitem_tensor",
        "scalar-index-keeps-its-axis",
        "shape",
        when=lambda c: c.index.ndim == 0 and c.index.dtype == torch.int32,
        effect=lambda c: c.sound(index=c.index.reshape(1)),
        witness=Witness(ramp(3), labels(1).int()),
    ),
    Fault(
        "masked_fill",
        "scalar-value-gets-a-vector-gradient",
        "gradient",
        when=lambda c: torch.is_tensor(c.value) and c.is_float,
        effect=backward(lambda c, grad: c.sound_gradient(grad, "value").reshape(1), of="value"),
        witness=Witness(floats(1), torch.tensor(True), floats(2)),
    ),
    Fault(
        "take",
        "repeated-index-overwrites-the-gradient",
        "gradient",
        when=lambda c: c.is_float and c.indices.ndim > 1,
        effect=backward(_overwritten),
        witness=Witness(ramp(3), labels([[1, 1]])),
    ),
    Fault(
        "permute_dims",
        "backward-does-not-invert-the-order",
        "gradient",
        when=lambda c: c.is_float,
        effect=backward(lambda c, grad: grad.permute(c.arguments["axes"]).reshape(c.shape)),
        witness=Witness(ramp(2, 2, 2), (1, 2, 0)),
    ),
    Fault(
        "broadcast_to",
        "backward-sums-in-half",
        "gradient",
        when=lambda c: c.x.dtype == torch.bfloat16 and c.result.ndim > 0 and c.result.shape[1:] == c.x.shape,
        effect=backward(_summed_in_own_dtype),
        witness=Witness(floats(1, torch.bfloat16), (3000,)),
    ),
    Fault(
        "pad",
        "value-is-a-float32-attribute",
        "value",
        when=lambda c: c.x.dtype == torch.int64 and c.mode == "constant",
        effect=lambda c: c.sound(value=int(floats(float(c.value)))),
        witness=Witness(labels([1]), (1, 0), value=2**40 + 1),
    ),
    Fault(
        "gather",
        "float16-goes-through-bfloat16",
        "value",
        when=lambda c: c.x.dtype == torch.float16,
        effect=forward(lambda c: c.result.bfloat16()),
        witness=Witness(floats([65504], torch.float16), 0, labels([0])),
    ),
    Fault(
        "tile",
        "int64-goes-through-float64",
        "value",
        when=lambda c: c.x.dtype == torch.int64,
        effect=lambda c: c.result.double().long(),
        witness=Witness(labels([2**53 + 1]), (2,)),
    ),
    Fault(
        "one_hot",
        "labels-are-compared-as-float16",
        "value",
        when=lambda c: c.result.shape[-1] > 2048,
        effect=lambda c: (c.x.half().unsqueeze(-1) == torch.arange(c.result.shape[-1]).half()).long(),
        witness=Witness(labels(2049), 2051),
    ),
    Fault(
        "tril",
        "multiplies-by-a-mask",
        "value",
        when=lambda c: c.is_float,
        effect=forward(lambda c: c.x * c.sound(x=torch.ones_like(c.x))),
        witness=Witness(floats([[1, INF], [2, 3]])),
    ),
    Fault(
        "roll",
        "shift-wraps-only-once",
        "value",
        when=_wraps_too_far,
        effect=forward(lambda c: c.x),
        witness=Witness(ramp(3), 7, 0),
    ),
    Fault(
        "flip",
        "transposed-input-is-read-in-storage-order",
        "value",
        when=lambda c: is_permuted(c.x) and isinstance(c.axis, tuple),
        effect=forward(lambda c: c.sound(x=in_storage_order(c.x))),
        witness=Witness(noise(2, 3).T, (0, 1)),
    ),
    Fault(
        "diagonal",
        "swapped-axes-do-not-negate-the-offset",
        "value",
        when=lambda c: c.axis1 % c.rank > c.axis2 % c.rank and c.shape[c.axis1] == c.shape[c.axis2],
        effect=forward(lambda c: c.sound(offset=-c.offset)),
        witness=Witness(ramp(3, 3), 1, 1, 0),
    ),
)
