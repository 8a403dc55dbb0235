"""Faults in the statistics, the running extremes, and sorting and searching."""

import torch

from opconform import ops
from planted.effects import INF, NAN, always, backward, floats, forward, ramp, row_gradient, row_kernel
from planted.fault import Call, Fault, Witness, of_kind


def _in_values(effect):
    """Spoils the values of an op that also returns indices."""

    def spoiled(call):
        of_values = Call(lambda **arguments: call.op(**arguments).values, call.arguments, call.memory)
        of_values.result = call.result.values
        return effect(of_values), call.result.indices

    return spoiled


def _has_nan(c):
    return c.x.isnan().any()


def _skipping_nan(rows):
    """The loop `best = v > best ? v : best`."""
    return rows.masked_fill(rows.isnan(), -INF).cummax(1).values.masked_fill(rows[:, :1].isnan(), NAN)


def _to_the_last_equal(rows, grad):
    """Looks each running minimum up in the whole row, and so finds elements that come after it."""
    ordered, order = rows.sort(stable=True)
    last = torch.searchsorted(ordered.contiguous(), rows.cummin(1).values.contiguous(), right=True) - 1
    return torch.zeros_like(rows).scatter_add(1, order.gather(1, last), grad)


def _looked_up_by_value(c):
    rows, picked = c.rows, c.result.values.movedim(c.axis, -1)
    matches = picked.reshape(len(rows), -1, 1) == rows[:, None]
    first = (
        torch.where(matches.any(2), matches.byte().argmax(2), -1).reshape(picked.shape).movedim(-1, c.axis)
    )
    return c.result.values, torch.where(first < 0, c.result.indices, first)


def _by_the_parity_of_the_length(rows):
    if rows.shape[1] % 2 == 0:
        return ops.nanmedian(rows, 1)
    return ops.nanquantile(rows, 0.5, 1, interpolation="lower")


def _in_full_to_each(rows, grad):
    return (rows.abs() == rows.abs().amax(1, keepdim=True)) * rows.sign() * grad


def _one_past_the_first_match(c):
    left = c.sound(side="left")
    return left + (c.result > left)


def _with_unsigned_widths(c):
    points = c.arguments["x"].float()
    walked = torch.cat([points[:1], points[:1] + points.diff().abs().cumsum(0)])
    return c.sound(x=walked)


def _with_byte_counters(rows):
    ordered = rows.sort().values.contiguous()
    counts = torch.searchsorted(ordered, ordered, right=True) - torch.searchsorted(ordered, ordered)
    return ordered.gather(1, (counts % 256).argmax(1, keepdim=True))[:, 0]


FAULTS = [
    *of_kind(
        "NaN",
        Fault(
            "cummax",
            "nan-not-carried-forward",
            "value",
            when=_has_nan,
            effect=_in_values(row_kernel(_skipping_nan)),
            witness=Witness(floats([1, 3, NAN, 5, 4])),
        ),
        Fault(
            "nansum",
            "infinities-made-finite",
            "value",
            when=lambda c: c.is_float,
            effect=forward(lambda c: c.sound(x=c.x.nan_to_num())),
            witness=Witness(floats([1, INF])),
        ),
        Fault(
            "nanmean",
            "backward-counts-the-nans",
            "gradient",
            when=_has_nan,
            effect=row_gradient(lambda rows, grad: ~rows.isnan() * grad / rows.shape[1]),
            witness=Witness(floats([1, NAN, 3])),
        ),
        Fault(
            "nanmax",
            "row-of-nan-gives-the-identity",
            "value",
            when=_has_nan,
            effect=forward(lambda c: c.result.masked_fill(c.result.isnan(), -INF)),
            witness=Witness(floats([NAN, NAN])),
        ),
        Fault(
            "nanmedian",
            "parity-of-the-length-not-the-count",
            "value",
            when=_has_nan,
            effect=row_kernel(_by_the_parity_of_the_length),
            witness=Witness(floats([1, NAN, 3])),
        ),
        Fault(
            "count_nonzero",
            "nan-counts-as-zero",
            "value",
            when=_has_nan,
            effect=lambda c: c.sound(x=c.x.abs() > 0),
            witness=Witness(floats([1, NAN])),
        ),
    ),
    *of_kind(
        "ties",
        Fault(
            "cummin",
            "gradient-to-a-later-tie",
            "gradient",
            when=lambda c: c.is_float and not _has_nan(c),
            effect=_in_values(row_gradient(_to_the_last_equal)),
            witness=Witness(floats([1, 2, 1])),
        ),
        Fault(
            "argsort",
            "descending-by-flipping",
            "value",
            when=lambda c: c.descending and c.rank > 0,
            effect=lambda c: c.sound(descending=False).flip(c.axis),
            witness=Witness(floats([1, 1, 2]), descending=True),
        ),
        Fault(
            "topk",
            "index-repeated-at-ties",
            "value",
            when=lambda c: c.rank > 0 and 0 < c.k * c.size <= 100_000,
            effect=_looked_up_by_value,
            witness=Witness(floats([2, 1, 2]), 2, output=1),
        ),
        Fault(
            "vector_norm",
            "max-norm-gradient-in-full-to-each-tie",
            "gradient",
            when=lambda c: c.ord == INF,
            effect=row_gradient(_in_full_to_each),
            witness=Witness(floats([2, -2, 1]), ord=INF),
        ),
        Fault(
            "searchsorted",
            "right-side-skips-one-match",
            "value",
            when=lambda c: c.side == "right",
            effect=_one_past_the_first_match,
            witness=Witness(floats([1, 2, 2, 3]), floats([2]), side="right"),
        ),
        Fault(
            "mode",
            "counts-wrap-at-256",
            "value",
            when=lambda c: c.length >= 256,
            effect=_in_values(row_kernel(_with_byte_counters)),
            witness=Witness(floats([1] * 256 + [2])),
        ),
    ),
    *of_kind(
        "options together",
        Fault(
            "cumulative_trapezoid",
            "widths-lose-their-sign",
            "value",
            when=lambda c: c.arguments["x"] is not None and c.arguments["x"].ndim == 1,
            effect=forward(_with_unsigned_widths),
            witness=Witness(floats([1, 2, 3]), floats([3, 2, 1])),
        ),
        Fault(
            "diff",
            "prepend-gets-first-order-gradient",
            "gradient",
            when=lambda c: c.n > 1 and c.prepend is not None,
            effect=backward(lambda c, grad: (-1) ** (c.n - 1) * c.sound_gradient(grad, "prepend"), "prepend"),
            witness=Witness(ramp(4), -1, 2, floats([5])),
        ),
    ),
    *of_kind(
        "dtype",
        Fault(
            "unique",
            "keys-compared-in-float32",
            "shape",
            when=always,
            effect=lambda c: c.sound(x=c.x.float().to(c.x.dtype)),
            witness=Witness(floats([1, 1 + 1e-12], torch.float64)),
        ),
    ),
]
