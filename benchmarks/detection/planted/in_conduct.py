"""Faults in how an op behaves: cotangents misread, mutation, invalid calls, state, devices, crashes."""

import torch

from opconform import ops
from planted.effects import always, backward, floats, forward, labels, noise, ramp, row_gradient, segfault
from planted.fault import Fault, Witness, of_kind


def _sort_in_place(c):
    c.x.data.copy_(c.x.sort(-1).values)
    return c.result


def _gradient_in_the_logits(c, grad):
    return c.x.data.copy_(c.sound_gradient(grad)).clone()


def _zero_the_ignored_labels(c):
    c.target.data.masked_fill_(c.target == c.ignore_index, 0)
    return c.result


def _truncated_product(c):
    inner = min(c.shape[-1], c.y.shape[-2])
    return c.sound(x=c.x[..., :inner], y=c.y[..., :inner, :])


def _divisor_cached_by_shape(c):
    return c.result * (c.length / c.memory.setdefault((c.shape, c.x.dtype), c.length))


def _plan_of_the_previous_call(c):
    """Length 1 compiles to a broadcast, and that plan is taken to fit an empty input too."""
    previous, c.memory["shape"] = c.memory.get("shape"), c.shape
    return c.result.new_zeros(1) if (previous, c.shape) == ((1,), (0,)) else c.result


def _accumulator_never_cleared(c, grad):
    gradient = c.sound_gradient(grad)
    key = (c.shape, c.x.dtype)
    stale, c.memory[key] = c.memory.get(key, 0), gradient.nan_to_num(0, 0, 0)
    return gradient + stale


FAULTS = [
    *of_kind(
        "cotangents",
        Fault(
            "cumsum",
            "backward-does-not-scan",
            "gradient",
            when=always,
            effect=row_gradient(lambda rows, grad: grad * torch.arange(rows.shape[1], 0, -1)),
            witness=Witness(ramp(3)),
        ),
        Fault(
            "margin_ranking_loss",
            "reduced-loss-ignores-the-cotangent",
            "gradient",
            when=lambda c: c.reduction != "none",
            effect=backward(lambda c, grad: c.sound_gradient(torch.ones_like(grad), "input2"), of="input2"),
            witness=Witness(floats([1]), floats([2]), floats([1])),
        ),
        Fault(
            "median",
            "every-row-gets-the-first-cotangent",
            "gradient",
            when=lambda c: c.row_count > 1,
            effect=backward(lambda c, grad: c.sound_gradient(grad.flatten()[0].expand_as(grad))),
            witness=Witness(ramp(2, 3), axis=1),
        ),
    ),
    *of_kind(
        "mutation",
        Fault(
            "median",
            "sorts-its-input",
            "mutation",
            when=lambda c: c.axes == [c.rank - 1] and c.x.is_contiguous(),
            effect=forward(_sort_in_place),
            witness=Witness(floats([3, 1, 2]), axis=0),
        ),
        Fault(
            "cross_entropy",
            "backward-reuses-the-logits",
            "mutation",
            when=lambda c: c.rank == 2 and c.x.is_contiguous() and c.weight is None,
            effect=backward(_gradient_in_the_logits),
            witness=Witness(noise(2, 3), labels([0, 1])),
        ),
        Fault(
            "nll_loss",
            "ignored-labels-overwritten",
            "mutation",
            when=lambda c: c.target.is_contiguous(),
            effect=forward(_zero_the_ignored_labels),
            witness=Witness(noise(2, 3), labels([1, -100])),
        ),
    ),
    *of_kind(
        "invalid calls",
        Fault(
            "logcumsumexp",
            "axis-below-range-wraps",
            "accepts",
            when=lambda c: c.rank and isinstance(c.axis, int) and c.axis < -c.rank,
            effect=lambda c: c.sound(axis=c.axis % c.rank),
            witness=Witness(ramp(2, 3), axis=-3),
        ),
        Fault(
            "var",
            "repeats-sought-before-normalizing",
            "accepts",
            when=lambda c: (
                c.rank
                and len(set(c.given_axes)) == len(c.given_axes)
                and all(-c.rank <= axis < c.rank for axis in c.given_axes)
            ),
            effect=lambda c: c.sound(axis=tuple(set(c.axes))),
            witness=Witness(ramp(2, 3), axis=(1, -1)),
        ),
        Fault(
            "amax",
            "maximum-of-nothing",
            "accepts",
            when=lambda c: c.size == 0,
            effect=lambda c: ops.sum(c.x, c.axis, c.keepdims).to(c.x.dtype),
            witness=Witness(ramp(0, 3), axis=0),
        ),
        Fault(
            "matmul",
            "inner-lengths-not-compared",
            "accepts",
            when=lambda c: c.rank >= 2 and c.y.ndim >= 2,
            effect=_truncated_product,
            witness=Witness(ramp(2, 3), ramp(4, 2)),
        ),
    ),
    *of_kind(
        "earlier calls",
        Fault(
            "mean",
            "divisor-cached-by-shape",
            "value",
            when=lambda c: c.size > 0,
            effect=forward(_divisor_cached_by_shape),
            witness=Witness(ramp(2, 3), axis=1, after=Witness(ramp(2, 3), axis=0)),
        ),
        Fault(
            "log_softmax",
            "plan-for-length-1-reused-when-empty",
            "shape",
            when=always,
            effect=_plan_of_the_previous_call,
            witness=Witness(ramp(0), after=Witness(ramp(1))),
        ),
        Fault(
            "binary_cross_entropy",
            "gradient-buffer-not-cleared",
            "gradient",
            when=lambda c: c.weight is not None,
            effect=backward(_accumulator_never_cleared),
            witness=Witness(
                floats([0.3]), floats([1]), ramp(1), after=Witness(floats([0.6]), floats([1]), ramp(1))
            ),
        ),
    ),
    *of_kind(
        "devices",
        Fault(
            "reshape_log_det",
            "zeros-made-on-another-device",
            "device",
            when=lambda c: not c.in_event_shape,
            effect=lambda c: c.result.to("meta"),
            witness=Witness(ramp(2), (), (1,)),
        ),
        Fault(
            "prod",
            "empty-shortcut-stays-on-meta",
            "device",
            when=lambda c: c.size == 0,
            effect=lambda c: c.result.to("meta"),
            witness=Witness(ramp(2, 0), axis=1),
        ),
    ),
    *of_kind(
        "crashes",
        Fault(
            "cumsum",
            "scalar-kills-the-process",
            "crash",
            when=lambda c: c.rank == 0,
            effect=segfault,
            witness=Witness(floats(1)),
        ),
        Fault(
            "l1_loss",
            "empty-backward-kills-the-process",
            "crash",
            when=lambda c: c.size == 0,
            effect=backward(segfault),
            witness=Witness(ramp(0), ramp(0)),
        ),
    ),
]
