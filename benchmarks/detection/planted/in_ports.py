"""Faults that come with porting an op to another backend or framework."""

import math

import torch

from planted.effects import INF, NAN, always, backward, floats, forward, labels, noise, ramp, widened
from planted.fault import Fault, Witness, of_kind


def _nan_as_the_largest_finite(c):
    """Right but for a row with only NaN and inf, where the stand-in wins."""
    lowest = c.sound(x=c.x.masked_fill(c.x.isnan(), torch.finfo(c.x.dtype).max))
    return torch.where(c.result.isnan(), c.result, lowest)


def _one_step_above_lower(c):
    """The element after `lower`, also where the quantile falls exactly on an element."""
    rows = c.rows.double().sort(-1).values
    last = (~rows.isnan()).sum(-1, keepdim=True).clamp(min=1) - 1
    q = torch.as_tensor(c.q, dtype=torch.float64).reshape(1, -1)
    return rows.gather(-1, ((q * last).floor().long() + 1).minimum(last)).T


def _largest_of_the_negated(c):
    """Negation leaves the lowest signed integer, or an unsigned 0, at the bottom."""
    values, indices = c.sound(x=-c.x, largest=True)
    return -values, indices


def _first_sorter_for_every_row(c):
    first = c.sorter.flatten(0, -2)[0]
    return torch.searchsorted(c.x1[..., first].contiguous(), c.x2.contiguous(), side=c.side)


def _gathered_not_scattered(c, grad):
    return grad.gather(c.axis, c.x.argsort(dim=c.axis, descending=c.descending, stable=True))


def _without_the_corners(c, grad):
    """The four borders are folded back, but not the cells that lie outside along both axes."""
    left, _, top, _ = c.pad[:4]
    rows, columns = torch.arange(grad.shape[-2]) - top, torch.arange(grad.shape[-1]) - left
    corners = ((rows < 0) | (rows >= c.shape[-2]))[:, None] & ((columns < 0) | (columns >= c.shape[-1]))
    return c.sound_gradient(grad.masked_fill(corners, 0))


def _one_axis_at_a_time(c):
    moved = c.x
    for source, destination in zip(c.source, c.destination, strict=True):
        moved = c.sound(x=moved, source=source, destination=destination)
    return moved


def _run_starts_marked_once(c):
    """A 1 is stored, not added, at the start of each run, so an empty run does not advance the source."""
    x, axis = (c.x.flatten(), 0) if c.axis is None else (c.x, c.axis)
    counts = c.repeats.long()
    marks = counts.new_zeros(int(counts.sum()) + 1)
    marks[counts.cumsum(0)] = 1
    return x.index_select(axis, marks.cumsum(0)[:-1])


def _rational_mish(c):
    x = widened(c.x)
    n = x.exp() * (x.exp() + 2)
    return x * (n / (n + 2))


def _celu_slope_of_elu(c, grad):
    x = widened(c.x)
    return grad * torch.where(x > 0, 1, c.alpha * (x / c.alpha).exp())


def _through_the_quotient(c):
    x1, x2 = widened(c.x1), widened(c.x2)
    return torch.where(x1.isfinite() & x2.isfinite(), x1 - (x1 / x2).trunc() * x2, c.result)


def _product_before_division(c):
    return (c.x1 * c.x2).abs() // torch.gcd(c.x1, c.x2).clamp(min=1)


def _are_tensors(c):
    return torch.is_tensor(c.x1) and torch.is_tensor(c.x2)


def _unmasked_sum(c, grad):
    return widened(grad).sum_to_size(c.x2.shape)


def _with_the_strides_of_the_index(c):
    """Offsets into x are worked out as if its other axes were as long as those of the index."""
    shape = list(c.index.shape)
    shape[c.axis] = c.shape[c.axis]
    return c.sound(x=c.x.flatten()[: math.prod(shape)].reshape(shape))


def _wrapped_by_the_first_axis(c):
    wrapped = torch.where(c.indices < 0, c.indices.long() + c.shape[0], c.indices.long())
    return c.sound(indices=wrapped.clamp(0, c.shape[c.axis] - 1))


def _smallest_singular_value_from_the_gram_matrix(c):
    x = widened(c.x)
    gram = x.mT @ x if c.shape[-2] >= c.shape[-1] else x @ x.mT
    if not gram.isfinite().all():
        return c.result
    return torch.linalg.eigvalsh(gram)[..., 0].clamp(min=0).sqrt()


def _batch_axes_of_other_reversed(c):
    """`other.T` reverses every axis, where only the last had to come first."""
    return c.sound(other=c.other.permute(*reversed(range(c.other.ndim - 1)), -1))


def _is_channels_last(x):
    return x.ndim > 2 and not x.is_contiguous() and x.movedim(1, -1).is_contiguous()


def _channels_last_read_as_contiguous(c):
    return c.sound(input=c.x.movedim(1, -1).reshape(c.shape))


def _eps_added_to_the_norm(c):
    x = widened(c.x)
    return x / (torch.linalg.vector_norm(x, c.p, c.axis, keepdim=True) + c.eps)


FAULTS = [
    *of_kind(
        "ports: statistics",
        Fault(
            "nanmin",
            "nan-replaced-by-the-largest-finite",
            "value",
            when=lambda c: c.is_float,
            effect=forward(_nan_as_the_largest_finite),
            witness=Witness(floats([NAN, INF])),
        ),
        Fault(
            "nanquantile",
            "higher-is-always-lower-plus-one",
            "value",
            when=lambda c: c.interpolation == "higher" and c.size > 0,
            effect=forward(_one_step_above_lower),
            witness=Witness(floats([1, NAN, 2, 3]), 0.5, interpolation="higher"),
        ),
    ),
    *of_kind(
        "ports: order",
        Fault(
            "topk",
            "smallest-by-negating-integers",
            "value",
            when=lambda c: not c.largest and not c.is_float and c.x.dtype != torch.bool,
            effect=_largest_of_the_negated,
            witness=Witness(torch.tensor([5, -128, 3], dtype=torch.int8), 1, largest=False),
        ),
        Fault(
            "searchsorted",
            "first-row-of-the-sorter-serves-all",
            "value",
            when=lambda c: c.sorter is not None and c.rank > 1 and c.size > 0 and c.x.dtype != torch.bool,
            effect=_first_sorter_for_every_row,
            witness=Witness(
                floats([[1, 2, 3], [3, 2, 1]]), floats([[1.5], [1.5]]), "left", labels([[0, 1, 2], [2, 1, 0]])
            ),
        ),
        Fault(
            "sort",
            "backward-gathers-by-the-permutation",
            "gradient",
            when=lambda c: c.is_float and c.rank > 0,
            effect=backward(_gathered_not_scattered),
            witness=Witness(floats([2, 3, 1])),
        ),
    ),
    *of_kind(
        "ports: structure",
        Fault(
            "pad",
            "reflect-backward-skips-the-corners",
            "gradient",
            when=lambda c: c.mode == "reflect" and len(c.pad) >= 4,
            effect=backward(_without_the_corners),
            witness=Witness(ramp(1, 3, 3), (1, 1, 1, 1), mode="reflect"),
        ),
        Fault(
            "moveaxis",
            "several-axes-moved-one-at-a-time",
            "shape value gradient",
            when=lambda c: isinstance(c.source, tuple | list) and len(c.source) > 1,
            effect=_one_axis_at_a_time,
            witness=Witness(ramp(2, 3, 4), (0, 1), (2, 0)),
        ),
        Fault(
            "repeat",
            "count-of-zero-does-not-advance",
            "value",
            when=lambda c: torch.is_tensor(c.repeats) and c.repeats.numel() > 1,
            effect=forward(_run_starts_marked_once),
            witness=Witness(ramp(3), labels([1, 0, 2])),
        ),
    ),
    *of_kind(
        "ports: unary",
        Fault(
            "deg2rad",
            "float64-uses-a-float32-constant",
            "value",
            when=lambda c: c.x.dtype == torch.float64,
            effect=forward(lambda c: c.x * floats(math.pi / 180).item()),
            witness=Witness(floats([180], torch.float64)),
        ),
        Fault(
            "acosh",
            "squares-a-large-x",
            "value",
            when=lambda c: c.is_float,
            effect=forward(lambda c: c.result.masked_fill((c.x > 1) & widened(c.x).square().isinf(), INF)),
            witness=Witness(floats([1e20])),
        ),
        Fault(
            "lgamma",
            "reflection-takes-the-log-of-a-negative-sine",
            "value",
            when=always,
            effect=forward(lambda c: c.result.masked_fill((c.x < 0) & (c.x.double() % 2 > 1), NAN)),
            witness=Witness(floats([-0.5, -1.5])),
        ),
    ),
    *of_kind(
        "ports: activation",
        Fault(
            "mish",
            "rational-form-has-no-cutoff",
            "value",
            when=always,
            effect=forward(_rational_mish),
            witness=Witness(floats([1, 50])),
        ),
        Fault(
            "celu",
            "backward-keeps-the-factor-alpha-of-elu",
            "gradient",
            when=lambda c: c.alpha != 1,
            effect=backward(_celu_slope_of_elu),
            witness=Witness(floats([-1, 1]), alpha=2.0),
        ),
    ),
    *of_kind(
        "ports: binary",
        Fault(
            "atan2",
            "negative-zero-counts-as-above-the-axis",
            "value",
            when=_are_tensors,
            effect=forward(lambda c: torch.where((c.x1 == 0) & (c.x2 < 0), c.result.abs(), c.result)),
            witness=Witness(floats([-0.0]), floats([-1])),
        ),
        Fault(
            "fmod",
            "subtracts-the-rounded-multiple",
            "value",
            when=lambda c: _are_tensors(c) and c.result.is_floating_point(),
            effect=forward(_through_the_quotient),
            witness=Witness(floats([1e9]), floats([7])),
        ),
        Fault(
            "lcm",
            "multiplies-before-dividing",
            "value",
            when=_are_tensors,
            effect=forward(_product_before_division),
            witness=Witness(labels([60000]).int(), labels([90000]).int()),
        ),
    ),
    *of_kind(
        "ports: bitwise",
        Fault(
            "bitwise_left_shift",
            "int64-halves-shifted-without-a-carry",
            "value",
            when=lambda c: _are_tensors(c) and c.result.dtype == torch.int64,
            effect=lambda c: torch.where(
                c.x2 < 32,
                c.sound(x1=c.x1.long() & ~0xFFFFFFFF) | (c.sound(x1=c.x1.long() & 0xFFFFFFFF) & 0xFFFFFFFF),
                c.result,
            ),
            witness=Witness(labels([1 << 30]), labels([4])),
        ),
        Fault(
            "bitwise_invert",
            "bool-inverted-as-a-byte",
            "value",
            when=lambda c: c.x.dtype == torch.bool,
            effect=lambda c: ~c.x.to(torch.uint8) != 0,
            witness=Witness(torch.tensor([True, False])),
        ),
    ),
    *of_kind(
        "ports: comparison",
        Fault(
            "equal",
            "tests-the-difference-for-zero",
            "value",
            when=lambda c: _are_tensors(c) and c.is_float and c.x1.dtype == c.x2.dtype,
            effect=lambda c: c.x1 - c.x2 == 0,
            witness=Witness(floats([INF, 1]), floats([INF, 1])),
        ),
        Fault(
            "isclose",
            "equal-nan-accepts-one-nan",
            "value",
            when=lambda c: _are_tensors(c) and c.equal_nan,
            effect=lambda c: c.result | c.x1.isnan() | c.x2.isnan(),
            witness=Witness(floats([NAN]), floats([1]), equal_nan=True),
        ),
    ),
    *of_kind(
        "ports: ternary",
        Fault(
            "clip",
            "nan-becomes-the-lower-bound",
            "value",
            when=lambda c: c.is_float and c.min is not None,
            effect=forward(lambda c: c.sound(x=c.x.masked_fill(c.x.isnan(), -INF))),
            witness=Witness(floats([NAN, 0.5]), 0.0, 1.0),
        ),
        Fault(
            "where",
            "broadcast-x2-gradient-not-masked",
            "gradient",
            when=lambda c: _are_tensors(c) and c.x2.numel() < c.result.numel(),
            effect=backward(_unmasked_sum, of="x2"),
            witness=Witness(torch.tensor([True, False]), ramp(2), floats([5])),
        ),
    ),
    *of_kind(
        "ports: indexing",
        Fault(
            "gather",
            "smaller-index-lends-its-strides",
            "value",
            when=lambda c: c.rank > 1 and c.result.numel() > 0,
            effect=forward(_with_the_strides_of_the_index),
            witness=Witness(ramp(3, 3), 0, labels([[2, 1]])),
        ),
        Fault(
            "take",
            "negative-index-wraps-by-the-first-axis",
            "value",
            when=lambda c: c.axis is not None and c.rank > 1 and c.size > 0 and torch.is_tensor(c.indices),
            effect=forward(_wrapped_by_the_first_axis),
            witness=Witness(ramp(2, 4), labels([-1]), axis=1),
        ),
    ),
    *of_kind(
        "ports: linalg",
        Fault(
            "matrix_norm",
            "smallest-singular-value-through-the-gram-matrix",
            "value",
            when=lambda c: c.ord == -2 and c.size > 0,
            effect=forward(_smallest_singular_value_from_the_gram_matrix),
            witness=Witness(floats([[100, 100], [0, 0.01]]), ord=-2),
        ),
        Fault(
            "inner",
            "transpose-reverses-the-batch-axes",
            "shape value gradient",
            when=lambda c: c.rank > 0 and c.other.ndim > 2,
            effect=_batch_axes_of_other_reversed,
            witness=Witness(ramp(2), ramp(2, 3, 2)),
        ),
    ),
    *of_kind(
        "ports: loss",
        Fault(
            "multi_margin_loss",
            "weight-squared-with-the-hinge",
            "value",
            when=lambda c: c.p == 2 and c.weight is not None,
            effect=forward(lambda c: c.sound(weight=c.weight.square())),
            witness=Witness(floats([[0, 1, 2]]), labels([1]), p=2, weight=ramp(3)),
        ),
        Fault(
            "cosine_embedding_loss",
            "backward-hinges-at-zero-not-the-margin",
            "gradient",
            when=lambda c: c.margin != 0,
            effect=backward(lambda c, grad: c.sound_gradient(grad, margin=0.0)),
            witness=Witness(floats([[1, 0]]), floats([[1, 3]]), labels([-1]), margin=0.5),
        ),
    ),
    *of_kind(
        "ports: layer",
        Fault(
            "group_norm",
            "channels-last-read-as-contiguous",
            "value",
            when=lambda c: _is_channels_last(c.x),
            effect=forward(_channels_last_read_as_contiguous),
            witness=Witness(noise(1, 2, 3, 4).permute(0, 3, 1, 2), 2),
        ),
        Fault(
            "normalize",
            "eps-added-to-the-norm",
            "value",
            when=lambda c: c.size > 0 and c.rank > 0,
            effect=forward(_eps_added_to_the_norm),
            witness=Witness(floats([[3, 4]]), eps=0.1),
        ),
    ),
]
