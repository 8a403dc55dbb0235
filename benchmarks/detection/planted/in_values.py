"""Faults that need special values: zeros, ties, NaN, infinities, one sign, saturation."""

import torch

from opconform import ops
from planted.effects import (
    INF,
    NAN,
    always,
    backward,
    floats,
    forward,
    ramp,
    reduced,
    row_gradient,
    row_kernel,
    widened,
)
from planted.fault import Fault, Witness, of_kind


def _later_block_wins(rows):
    is_peak = rows == rows.amax(1, keepdim=True)
    blocks = torch.arange(rows.shape[1]) // 64
    last_block = (is_peak * blocks).amax(1, keepdim=True)
    return (is_peak & (blocks == last_block)).int().argmax(1)


def _after_the_last_nan(rows):
    """The loop `best = best < v ? best : v`."""
    forgotten = rows.isnan().flip(1).cumsum(1).flip(1) > 0
    return rows.masked_fill(forgotten, INF).amin(1).masked_fill(rows[:, -1].isnan(), NAN)


def _shifted_by_at_least_zero(rows):
    powers = (rows - rows.amax(1, keepdim=True).clamp(min=0)).exp()
    return powers / powers.sum(1, keepdim=True)


def _through_the_sigmoid(c):
    chance = widened(c.x).sigmoid()
    losses = -(c.target * chance.log().clamp(min=-100) + (1 - c.target) * (1 - chance).log().clamp(min=-100))
    return reduced(losses, c.reduction)


def _has_nan(c):
    return c.x.isnan().any()


FAULTS = [
    *of_kind(
        "zeros",
        Fault(
            "prod",
            "backward-divides-by-zero",
            "gradient",
            when=lambda c: (c.x == 0).any(),
            effect=backward(lambda c, grad: c.sound_gradient(grad).masked_fill(c.x == 0, NAN)),
            witness=Witness(floats([2, 0, 3])),
        ),
        Fault(
            "prod",
            "second-zero-overlooked",
            "gradient",
            when=lambda c: ((c.rows == 0).sum(1) >= 2).any(),
            effect=backward(
                lambda c, grad: torch.where(
                    c.x == 0, c.sound_gradient(grad, x=c.x.masked_fill(c.x == 0, 1)), c.sound_gradient(grad)
                )
            ),
            witness=Witness(floats([0, 2, 0])),
        ),
        Fault(
            "binary_cross_entropy_with_logits",
            "kinks-of-the-stable-form-at-zero",
            "gradient",
            when=lambda c: (c.x == 0).any(),
            effect=backward(lambda c, grad: c.sound_gradient(grad, input=c.x.masked_fill(c.x == 0, -80))),
            witness=Witness(floats([0, 0]), floats([1, 0]), reduction="sum"),
        ),
    ),
    *of_kind(
        "ties",
        Fault(
            "amax",
            "every-tie-gets-the-whole-gradient",
            "gradient",
            when=lambda c: not _has_nan(c),
            effect=row_gradient(lambda rows, grad: grad * (rows == rows.amax(1, keepdim=True))),
            witness=Witness(floats([1, 1])),
        ),
        Fault(
            "argmin",
            "last-tie-wins",
            "value",
            when=lambda c: not _has_nan(c),
            effect=row_kernel(lambda rows: rows.shape[1] - 1 - ops.argmin(rows.flip(1), 1)),
            witness=Witness(floats([1, 1])),
        ),
        Fault(
            "argmax",
            "tie-in-a-later-block-wins",
            "value",
            when=lambda c: c.length > 64 and not _has_nan(c),
            effect=row_kernel(_later_block_wins),
            witness=Witness(torch.ones(65)),
        ),
        Fault(
            "l1_loss",
            "sign-computed-by-division",
            "gradient",
            when=lambda c: c.shape == c.target.shape,
            effect=backward(lambda c, grad: c.sound_gradient(grad).masked_fill(c.x == c.target, NAN)),
            witness=Witness(floats([1, 2]), floats([1, 3])),
        ),
    ),
    *of_kind(
        "NaN",
        Fault(
            "max",
            "nan-counts-only-when-first",
            "value",
            when=_has_nan,
            effect=row_kernel(
                lambda rows: rows.masked_fill(rows.isnan(), -INF).amax(1).masked_fill(rows[:, 0].isnan(), NAN)
            ),
            witness=Witness(floats([1, NAN, 2])),
        ),
        Fault(
            "amin",
            "nan-counts-only-when-last",
            "value",
            when=_has_nan,
            effect=row_kernel(_after_the_last_nan),
            witness=Witness(floats([NAN, 1, 2])),
        ),
        Fault(
            "logcumsumexp",
            "nan-not-carried-forward",
            "value",
            when=_has_nan,
            effect=row_kernel(
                lambda rows: ops.logcumsumexp(rows.masked_fill(rows.isnan(), -INF)).masked_fill(
                    rows.isnan(), NAN
                )
            ),
            witness=Witness(floats([1, 3, NAN, 5, 4])),
        ),
        Fault(
            "any",
            "nan-is-false",
            "value",
            when=_has_nan,
            effect=row_kernel(lambda rows: (rows.abs() > 0).any(1)),
            witness=Witness(floats([0, NAN])),
        ),
    ),
    *of_kind(
        "infinities",
        Fault(
            "logsumexp",
            "masked-entry-gets-nan",
            "gradient",
            when=lambda c: (c.x == -INF).any(),
            effect=backward(lambda c, grad: c.sound_gradient(grad).masked_fill(c.x == -INF, NAN)),
            witness=Witness(floats([-INF, 0])),
        ),
        Fault(
            "median",
            "interpolates-between-infinities",
            "value",
            when=lambda c: c.is_float,
            effect=forward(lambda c: c.result.masked_fill(c.result.isinf(), NAN)),
            witness=Witness(floats([INF, INF, INF])),
        ),
    ),
    *of_kind(
        "one sign",
        Fault(
            "max",
            "starts-from-zero",
            "value",
            when=lambda c: c.is_float,
            effect=forward(lambda c: c.result.clamp(min=0)),
            witness=Witness(floats([-2, -1])),
        ),
        Fault(
            "min",
            "tail-lanes-padded-with-zero",
            "value",
            when=lambda c: c.length > 16 and c.length % 16 and c.x.dtype != torch.bool,
            effect=forward(lambda c: c.result.clamp(max=0)),
            witness=Witness(ramp(17)),
        ),
        Fault(
            "softmax",
            "shift-starts-from-zero",
            "value",
            when=lambda c: c.size and (c.rows.amax(1) < 0).any(),
            effect=row_kernel(_shifted_by_at_least_zero),
            witness=Witness(floats([-200, -201])),
        ),
    ),
    *of_kind(
        "saturation",
        Fault(
            "log_softmax",
            "clipped-at-minus-64",
            "value",
            when=always,
            effect=forward(lambda c: c.result.clamp(min=-64)),
            witness=Witness(floats([0, -100, -200])),
        ),
        Fault(
            "binary_cross_entropy_with_logits",
            "takes-the-log-of-a-sigmoid",
            "value",
            when=lambda c: c.weight is None and c.pos_weight is None,
            effect=forward(_through_the_sigmoid),
            witness=Witness(floats([30]), floats([0])),
        ),
        Fault(
            "binary_cross_entropy",
            "probabilities-clipped-by-epsilon",
            "value",
            when=always,
            effect=forward(lambda c: c.sound(input=c.x.clamp(1e-7, 1 - 1e-7))),
            witness=Witness(floats([1e-10]), floats([1])),
        ),
    ),
]
