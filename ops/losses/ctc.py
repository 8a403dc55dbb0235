"""Connectionist temporal classification.

A path runs through states: the labels, with a blank before, between and after them. At each frame it
stays, steps to the next state, or skips a blank between two different labels.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import torch
from torch import Tensor

from opconform.ops import arguments
from opconform.ops.autograd import Gradients, Operator
from opconform.ops.dtypes import floating_only
from opconform.ops.losses.terms import apply_loss, reduced, spread
from opconform.ops.shapes import Shape


class _Lattice(NamedTuple):
    """The states of a batch of targets, and the steps that a path may take through them."""

    classes: Tensor  # [batch, states]
    emissions: Tensor  # [frames, batch, states]
    skips: Tensor  # [batch, states]: 0 where a skip may end, else -inf
    ends: Tensor  # [batch, states]: 0 where a path may end, else -inf
    running: Tensor  # [frames, batch, 1]: whether the frame is part of the input


def _shape_rule(
    log_probs: Shape, targets: Shape, *lengths: Shape, reduction: str, blank: int, **options: Any
) -> Shape:
    if len(log_probs) not in (2, 3):
        raise ValueError(f"log_probs must be (T, N, C) or (T, C), got shape {list(log_probs)}")
    batch = log_probs[1:-1]
    if not targets or targets[:-1] not in ((), batch):
        raise ValueError(f"targets of shape {list(targets)} do not fit log_probs of shape {list(log_probs)}")
    for name, shape in zip(("input_lengths", "target_lengths"), lengths, strict=True):
        if shape != batch:
            raise ValueError(
                f"{name} has shape {list(shape)}, log_probs {list(log_probs)} needs {list(batch)}"
            )
    if not 0 <= blank < log_probs[-1]:
        raise ValueError(f"blank must be one of the {log_probs[-1]} classes, got {blank}")
    return batch if reduction == "none" else ()


def _labels(targets: Tensor, lengths: Tensor, classes: int, blank: int) -> Tensor:
    """One row for each sequence, padded with blanks. 1-D targets hold one sequence after another."""
    room = targets.shape[-1]
    places = torch.arange(room, device=targets.device)
    stops = lengths.cumsum(0) if targets.ndim == 1 else lengths
    message = "ctc_loss: target_lengths must be non-negative and fit the targets"
    arguments.refuse_elements((lengths < 0) | (stops > room), lengths, message)
    if targets.ndim == 1:
        targets = targets[((stops - lengths).unsqueeze(-1) + places).clamp_max(room - 1)]
    used = places < lengths.unsqueeze(-1)
    invalid = used & ((targets < 0) | (targets >= classes) | (targets == blank))
    arguments.refuse_elements(invalid, targets, "ctc_loss: targets must be classes other than blank")
    return torch.where(used, targets, blank)


def _shifted(states: Tensor, steps: int, fill: float = -math.inf) -> Tensor:
    """Towards later states, or earlier ones if `steps` is negative."""
    padding = states.new_full((states.shape[0], abs(steps)), fill)
    if steps > 0:
        return torch.cat([padding, states], -1)[:, : states.shape[1]]
    return torch.cat([states, padding], -1)[:, -steps:]


def _log_of(allowed: Tensor, like: Tensor) -> Tensor:
    return like.new_zeros(allowed.shape).masked_fill(~allowed, -math.inf)


def _lattice(
    log_probs: Tensor, targets: Tensor, input_lengths: Tensor, target_lengths: Tensor, blank: int
) -> _Lattice:
    log_probs = log_probs if log_probs.ndim == 3 else log_probs.unsqueeze(1)
    frames, batch, class_count = log_probs.shape
    input_lengths, target_lengths = input_lengths.reshape(batch, 1), target_lengths.reshape(batch)
    message = "ctc_loss: input_lengths must be non-negative and fit log_probs"
    arguments.refuse_elements((input_lengths < 0) | (input_lengths > frames), input_lengths, message)
    labels = _labels(targets, target_lengths, class_count, blank)
    pairs = torch.stack([torch.full_like(labels, blank), labels], -1).flatten(1)
    classes = torch.cat([pairs, labels.new_full((batch, 1), blank)], -1)
    to_go = 2 * target_lengths.unsqueeze(-1) - torch.arange(classes.shape[1], device=classes.device)
    return _Lattice(
        classes,
        log_probs.gather(-1, classes.expand(frames, -1, -1)),
        _log_of((classes != blank) & (classes != _shifted(classes, 2, blank)), log_probs),
        _log_of((to_go == 0) | (to_go == 1), log_probs),
        torch.arange(frames, device=classes.device).reshape(frames, 1, 1) < input_lengths,
    )


def _arrivals(lattice: _Lattice) -> tuple[list[Tensor], Tensor]:
    """The log-probability of being in each state after each frame, and that of all whole paths."""
    states = torch.arange(lattice.ends.shape[1], device=lattice.ends.device)
    reached = _log_of((states == 0).expand(lattice.ends.shape), lattice.ends)
    history = []
    for emission, running in zip(lattice.emissions.unbind(0), lattice.running.unbind(0), strict=True):
        entering = reached.logaddexp(_shifted(reached, 1)).logaddexp(_shifted(reached, 2) + lattice.skips)
        reached = torch.where(running, entering + emission, reached)
        history.append(reached)
    finished = reached.masked_fill(lattice.ends < 0, -math.inf)
    peak = finished.amax(-1, keepdim=True).clamp_min(torch.finfo(finished.dtype).min)
    return history, peak + (finished - peak).exp().sum(-1, keepdim=True).log()


def _per_label(values: Tensor, target_lengths: Tensor, reduction: str) -> Tensor:
    return values / target_lengths.clamp_min(1) if reduction == "mean" else values


def _forward(*inputs: Tensor, reduction: str, blank: int, zero_infinity: bool) -> Tensor:
    log_probs, targets, input_lengths, target_lengths = inputs
    total = _arrivals(_lattice(log_probs, targets, input_lengths, target_lengths, blank))[1]
    losses = -total.reshape(target_lengths.shape)
    if zero_infinity:
        losses = losses.masked_fill(losses == math.inf, 0)
    return reduced(_per_label(losses, target_lengths, reduction), reduction)


def _backward(
    grad: Tensor, wanted: Sequence[bool], *inputs: Tensor, reduction: str, blank: int, zero_infinity: bool
) -> Gradients:
    log_probs, targets, input_lengths, target_lengths = inputs
    lattice = _lattice(log_probs, targets, input_lengths, target_lengths, blank)
    history, total = _arrivals(lattice)
    if not history:
        return torch.zeros_like(log_probs), None, None, None
    ahead, visits = lattice.ends, []
    for frame in reversed(range(len(history))):
        visits.append(history[frame] + ahead)
        onward = ahead + lattice.emissions[frame]
        leaving = onward.logaddexp(_shifted(onward, -1)).logaddexp(_shifted(onward + lattice.skips, -2))
        ahead = torch.where(lattice.running[frame], leaving, ahead)
    # Normalized frame by frame, so that the rounding of a large total cancels.
    logs = torch.stack(visits[::-1])
    shares = (logs - logs.amax(-1, keepdim=True)).exp()
    counted = lattice.running & (total != -math.inf) if zero_infinity else lattice.running
    shares = torch.where(counted, shares / shares.sum(-1, keepdim=True), 0)
    by_class = shares.new_zeros((*shares.shape[:2], log_probs.shape[-1]))
    by_class = by_class.scatter_add(-1, lattice.classes.expand(shares.shape), shares)
    grad = _per_label(spread(grad, target_lengths.shape, reduction), target_lengths, reduction)
    return -grad.unsqueeze(-1) * by_class.reshape(log_probs.shape), None, None, None


_CTC = Operator(
    "ctc_loss",
    _shape_rule,
    _forward,
    _backward,
    floating_only,
    indices=("targets", "input_lengths", "target_lengths"),
    first_order_only=True,
)


def ctc_loss(
    log_probs: Tensor,
    targets: Tensor,
    input_lengths: Tensor,
    target_lengths: Tensor,
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
) -> Tensor:
    """Minus the log-probability of all alignments. The mean first divides each by its target length."""
    lengths = {"input_lengths": input_lengths, "target_lengths": target_lengths}
    return apply_loss(
        _CTC,
        {"log_probs": log_probs, "targets": targets, **lengths},
        reduction,
        blank=arguments.integer("ctc_loss", "blank", blank),
        zero_infinity=arguments.flag("ctc_loss", "zero_infinity", zero_infinity),
    )
