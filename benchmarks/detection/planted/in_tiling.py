"""Faults in how a kernel walks memory: blocks and their tails, batches and strides."""

import math

import torch

from opconform import ops
from planted.effects import (
    INF,
    backward,
    floats,
    forward,
    in_storage_order,
    is_permuted,
    labels,
    noise,
    ramp,
    refuse,
    row_gradient,
    row_kernel,
)
from planted.fault import Fault, Witness, of_kind


def _unscaled_blocks(rows):
    """An online logsumexp that does not rescale its total when a later block raises the maximum."""
    peak, total = torch.full_like(rows[:, :1], -INF), 0
    for block in rows.split(2048, 1):
        peak = torch.maximum(peak, block.amax(1, keepdim=True))
        total = total + (block - peak).exp().sum(1)
    return peak[:, 0] + total.log()


def _leaking_carry(rows):
    totals = rows.cumsum(1)
    return totals + torch.cat([torch.zeros_like(totals[:1, -1:]), totals[:-1, -1:]])


def _whole_tiles_only(c):
    covered = c.shape[-1] // 32 * 32
    return c.sound(x=c.x[..., :covered], y=c.y[..., :covered, :])


def _batches_by_modulo(c):
    def tiled(operand):
        matrices = operand.flatten(0, -3)
        return matrices[torch.arange(math.prod(c.result.shape[:-2])) % len(matrices)]

    return c.sound(x=tiled(c.x), y=tiled(c.y))


def _last_batch_wins(c, grad):
    kept = torch.zeros_like(grad)
    kept[-1] = grad[-1]
    return c.sound_gradient(kept, "y")


def _class_weights_by_division(c):
    spread = c.pos_weight.repeat_interleave(c.size // c.pos_weight.numel())
    return c.sound(pos_weight=spread.reshape(c.shape))


FAULTS = [
    *of_kind(
        "block tails",
        Fault(
            "sum",
            "tail-after-1024-dropped",
            "value",
            when=lambda c: c.length > 1024 and c.length % 1024,
            effect=row_kernel(lambda rows: rows[:, : rows.shape[1] // 1024 * 1024].sum(1)),
            witness=Witness(ramp(2, 1025), axis=1),
        ),
        Fault(
            "amax",
            "lone-tail-element-skipped",
            "value",
            when=lambda c: c.length > 128 and c.length % 128 == 1,
            effect=row_kernel(lambda rows: rows[:, :-1].amax(1)),
            witness=Witness(ramp(129)),
        ),
        Fault(
            "softmax",
            "normalizer-stops-at-4096",
            "value",
            when=lambda c: c.length > 4096,
            effect=row_kernel(lambda rows: rows.softmax(1) / rows.softmax(1)[:, :4096].sum(1, keepdim=True)),
            witness=Witness(ramp(2, 4097)),
        ),
        Fault(
            "cumsum",
            "carry-leaks-into-the-next-row",
            "value",
            when=lambda c: c.length > 256 and c.row_count > 1,
            effect=row_kernel(_leaking_carry),
            witness=Witness(ramp(2, 257)),
        ),
        Fault(
            "argmax",
            "tree-over-a-middle-axis-needs-a-power-of-two",
            "value",
            when=lambda c: c.length > 32 and len(c.axes) == 1 and 0 < c.axes[0] < c.rank - 1,
            effect=row_kernel(lambda rows: ops.argmax(rows[:, : 1 << (rows.shape[1].bit_length() - 1)], 1)),
            witness=Witness(ramp(3, 101, 5), axis=1),
        ),
        Fault(
            "matmul",
            "inner-tail-dropped",
            "value",
            when=lambda c: c.shape[-1] > 32 and c.rank >= 2 and c.y.ndim >= 2,
            effect=forward(_whole_tiles_only),
            witness=Witness(noise(2, 33), noise(33, 2)),
        ),
        Fault(
            "log_softmax",
            "backward-skips-a-full-last-block",
            "gradient",
            when=lambda c: c.length % 512 == 0,
            effect=row_gradient(
                lambda rows, grad: grad - rows.softmax(1) * grad[:, :-512].sum(1, keepdim=True)
            ),
            witness=Witness(noise(2, 512)),
        ),
        Fault(
            "logsumexp",
            "running-total-not-rescaled",
            "value",
            when=lambda c: c.length > 2048 and c.is_float and c.x.isfinite().all(),
            effect=row_kernel(_unscaled_blocks),
            witness=Witness(ramp(2049)),
        ),
        Fault(
            "softmax",
            "masked-row-depends-on-length",
            "value",
            when=lambda c: c.length >= 128,
            effect=row_kernel(
                lambda rows: rows.softmax(1).masked_fill((rows == -INF).all(1, keepdim=True), 0)
            ),
            witness=Witness(torch.full((128,), -INF)),
        ),
    ),
    *of_kind(
        "broadcasting",
        Fault(
            "matmul",
            "batches-indexed-by-modulo",
            "value",
            when=lambda c: min(c.rank, c.y.ndim) >= 3 and c.rank != c.y.ndim and c.size and c.y.numel(),
            effect=forward(_batches_by_modulo),
            witness=Witness(noise(2, 1, 2, 2), noise(3, 2, 2)),
        ),
        Fault(
            "matmul",
            "shared-operand-keeps-the-last-batch",
            "gradient",
            when=lambda c: c.rank == c.y.ndim >= 3 and c.y.shape[0] == 1 < c.shape[0],
            effect=backward(_last_batch_wins, of="y"),
            witness=Witness(noise(2, 2, 2), noise(1, 2, 2)),
        ),
        Fault(
            "matmul",
            "vector-gradient-is-a-column",
            "gradient",
            when=lambda c: c.y.ndim == 1 and c.rank >= 2,
            effect=backward(lambda c, grad: c.sound_gradient(grad, "y")[:, None], of="y"),
            witness=Witness(noise(2, 3), noise(3)),
        ),
        Fault(
            "mse_loss",
            "mean-counts-before-broadcasting",
            "value gradient",
            when=lambda c: c.reduction == "mean" and c.size and c.target.numel() > c.size,
            effect=lambda c: (
                c.result.double() * torch.broadcast_tensors(c.x, c.target)[0].numel() / c.size
            ).to(c.result.dtype),
            witness=Witness(ramp(2, 1), noise(2, 3)),
        ),
        Fault(
            "binary_cross_entropy_with_logits",
            "class-weights-indexed-by-division",
            "value",
            when=lambda c: (
                c.pos_weight is not None and c.pos_weight.ndim == 1 and 1 < c.pos_weight.numel() < c.size
            ),
            effect=forward(_class_weights_by_division),
            witness=Witness(noise(2, 3), torch.ones(2, 3), pos_weight=ramp(3)),
        ),
    ),
    *of_kind(
        "views",
        Fault(
            "amin",
            "transpose-read-as-contiguous",
            "value",
            when=lambda c: is_permuted(c.x),
            effect=forward(lambda c: c.sound(x=in_storage_order(c.x))),
            witness=Witness(ramp(2, 3).T, axis=0),
        ),
        Fault(
            "nll_loss",
            "backward-refuses-a-permuted-image",
            "gradient",
            when=lambda c: c.rank == 4 and is_permuted(c.x),
            effect=backward(refuse("grad_input must be contiguous")),
            witness=Witness(noise(2, 2, 1, 2).transpose(0, 3), labels([[[0, 1]], [[1, 0]]])),
        ),
        Fault(
            "prod",
            "expanded-axis-counted-once",
            "value",
            when=lambda c: len(c.axes) == 1 and c.x.stride(c.axes[0]) == 0 and c.length > 1,
            effect=row_kernel(lambda rows: rows[:, 0]),
            witness=Witness(floats([2]).expand(3), axis=0),
        ),
        Fault(
            "l1_loss",
            "target-offset-ignored",
            "value",
            when=lambda c: c.target.storage_offset() > 0,
            effect=forward(
                lambda c: c.sound(target=c.target.as_strided(c.target.shape, c.target.stride(), 0))
            ),
            witness=Witness(torch.zeros(3), ramp(4)[1:]),
        ),
    ),
]
