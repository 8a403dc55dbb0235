"""Faults that need a form of axis, several options at once, ignored labels or other conjunctions."""

import torch

from planted.effects import backward, floats, forward, labels, noise, ramp, refuse, row_kernel
from planted.fault import Fault, Witness, of_kind


def _unweighted_smoothing(c):
    hard, uniform = c.sound(label_smoothing=0.0), c.sound(weight=None, label_smoothing=1.0)
    return torch.lerp(hard, uniform, c.label_smoothing)


def _has_ignored(c):
    return (c.target == c.ignore_index).any()


def _ignores_a_class(c):
    return 0 <= c.ignore_index < c.shape[min(1, c.rank - 1)] and _has_ignored(c)


def _smoothing_everywhere(c, grad):
    hard = c.sound_gradient(grad, label_smoothing=0.0)
    uniform = c.sound_gradient(
        grad, target=torch.zeros_like(c.target), ignore_index=-100, label_smoothing=1.0
    )
    return torch.lerp(hard, uniform, c.label_smoothing)


FAULTS = [
    *of_kind(
        "axis forms",
        Fault(
            "var",
            "separated-axes-not-gathered",
            "value",
            when=lambda c: len(c.axes) >= 2 and c.axes[-1] - c.axes[0] >= len(c.axes),
            effect=forward(lambda c: c.sound(x=c.x.reshape(c.row_count, c.length), axis=1)),
            witness=Witness(noise(2, 3, 2), axis=(0, 2)),
        ),
        Fault(
            "squeeze",
            "negative-axes-in-a-tuple-ignored",
            "shape",
            when=lambda c: isinstance(c.axis, tuple | list),
            effect=lambda c: c.sound(axis=tuple(axis for axis in c.axis if axis >= 0)),
            witness=Witness(ramp(1, 2, 1), axis=(0, -1)),
        ),
        Fault(
            "logcumsumexp",
            "negative-axis-means-last",
            "value gradient",
            when=lambda c: c.axis < -1,
            effect=lambda c: c.sound(axis=-1),
            witness=Witness(noise(2, 3), axis=-2),
        ),
        Fault(
            "mean",
            "unsorted-axes-miscounted",
            "value",
            when=lambda c: c.size and [axis % c.rank for axis in c.given_axes if c.rank] != c.axes,
            effect=forward(lambda c: c.result * c.shape[c.given_axes[-1]]),
            witness=Witness(ramp(2, 3), axis=(1, 0)),
        ),
    ),
    *of_kind(
        "options together",
        Fault(
            "cross_entropy",
            "smoothing-ignores-weights",
            "value",
            when=lambda c: c.weight is not None and c.label_smoothing > 0,
            effect=forward(_unweighted_smoothing),
            witness=Witness(noise(2, 3), labels([0, 2]), weight=ramp(3), label_smoothing=0.2),
        ),
        Fault(
            "quantile",
            "midpoint-is-linear-for-a-list",
            "value gradient",
            when=lambda c: c.interpolation == "midpoint" and isinstance(c.q, list),
            effect=lambda c: c.sound(interpolation="linear"),
            witness=Witness(ramp(2), [0.1, 0.7], interpolation="midpoint"),
        ),
        Fault(
            "sigmoid_focal_loss",
            "mean-forgets-the-normalizer",
            "value",
            when=lambda c: c.normalizer is not None and c.reduction == "mean",
            effect=forward(lambda c: c.sound(normalizer=None)),
            witness=Witness(noise(3), torch.ones(3), normalizer=floats([4]), reduction="mean"),
        ),
        Fault(
            "binary_cross_entropy_with_logits",
            "backward-takes-one-weight-only",
            "gradient",
            when=lambda c: c.weight is not None and c.pos_weight is not None,
            effect=backward(lambda c, grad: c.sound_gradient(grad, pos_weight=None)),
            witness=Witness(noise(3), torch.ones(3), weight=ramp(3), pos_weight=ramp(3)),
        ),
    ),
    *of_kind(
        "ignored labels",
        Fault(
            "cross_entropy",
            "mean-counts-ignored-rows",
            "value",
            when=lambda c: c.reduction == "mean" and c.weight is None and _has_ignored(c),
            effect=forward(lambda c: c.result * (c.target != c.ignore_index).double().mean()),
            witness=Witness(torch.zeros(2, 2), labels([0, -100])),
        ),
        Fault(
            "nll_loss",
            "backward-counts-an-ignored-class",
            "gradient",
            when=_ignores_a_class,
            effect=backward(lambda c, grad: c.sound_gradient(grad, ignore_index=-100)),
            witness=Witness(noise(2, 3), labels([0, 1]), ignore_index=1),
        ),
        Fault(
            "nll_loss",
            "range-checked-before-ignoring",
            "raises",
            when=lambda c: c.ignore_index >= 0 and _has_ignored(c) and not _ignores_a_class(c),
            effect=refuse("a label exceeds the number of classes"),
            witness=Witness(noise(2, 3), labels([0, 255]), ignore_index=255),
        ),
    ),
    *of_kind(
        "conjunctions",
        Fault(
            "cumprod",
            "lone-zero-has-no-gradient",
            "gradient",
            when=lambda c: c.length == 1,
            effect=backward(lambda c, grad: grad * (c.x != 0)),
            witness=Witness(floats([[0], [2]])),
        ),
        Fault(
            "mean",
            "float64-pairs-drop-an-odd-element",
            "value",
            when=lambda c: c.x.dtype == torch.float64 and c.length > 64 and c.length % 2,
            effect=row_kernel(lambda rows: rows[:, :-1].sum(1) / rows.shape[1]),
            witness=Witness(ramp(65, dtype=torch.float64)),
        ),
        Fault(
            "std",
            "strided-bfloat16-path-forgets-the-correction",
            "value",
            when=lambda c: (
                c.x.dtype == torch.bfloat16 and not c.x.is_contiguous() and c.keepdims and c.correction
            ),
            effect=forward(lambda c: c.sound(correction=0)),
            witness=Witness(ramp(2, 3, dtype=torch.bfloat16).T, axis=1, keepdims=True, correction=1),
        ),
        Fault(
            "cross_entropy",
            "spatial-backward-smooths-ignored-pixels",
            "gradient",
            when=lambda c: c.rank >= 3 and c.label_smoothing > 0 and c.reduction == "sum" and _has_ignored(c),
            effect=backward(_smoothing_everywhere),
            witness=Witness(noise(1, 3, 2), labels([[0, -100]]), label_smoothing=0.2, reduction="sum"),
        ),
    ),
]
