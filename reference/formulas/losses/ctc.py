"""Formulas for connectionist temporal classification."""

from typing import Any

import numpy as np

from opconform.reference.dtypes import Array
from opconform.reference.formula import Formula
from opconform.reference.formulas.parts import reduced, require, with_gradient
from opconform.reference.formulas.scans.running import log_softmax
from opconform.reference.lazy import torch
from opconform.reference.record import Arguments


def _sequences(targets: Array, lengths: Array) -> list[Array]:
    """Padded rows, or one sequence after another."""
    if targets.ndim == 2:
        require(lengths.max() <= targets.shape[1], "target lengths that fit")
        return [row[:length] for row, length in zip(targets, lengths, strict=True)]
    require(lengths.sum() <= targets.size, "target lengths that fit")
    return np.split(targets, np.cumsum(lengths))[:-1]


def _surprisal(frames: Array, labels: Array, blank: int) -> float:
    states = np.full(2 * len(labels) + 1, blank)
    states[1::2] = labels
    skips = np.where(states != np.r_[blank, blank, states][:-2], 0, -np.inf)
    reached = np.full(len(states) + 2, -np.inf)  # two unreachable states come first
    reached[2] = 0
    for emission in frames[:, states]:
        reached[2:] = np.logaddexp(np.logaddexp(reached[2:], reached[1:-1]), reached[:-2] + skips) + emission
    return -float(np.logaddexp(reached[-1], reached[-2]))


def _ctc_loss(
    log_probs: Array,
    targets: Array,
    input_lengths: Array,
    target_lengths: Array,
    blank: int = 0,
    reduction: str = "mean",
    zero_infinity: bool = False,
    *,
    normalizes: bool = False,
) -> Any:
    require(input_lengths.shape == target_lengths.shape == log_probs.shape[1:-1], "lengths for each sequence")
    require(input_lengths.max() <= len(log_probs), "input lengths that fit")
    require(0 <= blank < log_probs.shape[-1], "a blank among the classes")
    frames = (log_softmax(log_probs) if normalizes else log_probs).reshape(
        len(log_probs), -1, log_probs.shape[-1]
    )
    sequences = enumerate(_sequences(targets, np.ravel(target_lengths)))
    losses = np.array(
        [_surprisal(frames[: input_lengths.flat[i], i], labels, blank) for i, labels in sequences]
    )
    losses = np.where(zero_infinity & (losses == np.inf), 0, losses).reshape(target_lengths.shape)
    return per_label(losses, target_lengths, reduction)


def has_impossible_target(arguments: Arguments) -> bool:
    """Each label takes a frame, and so does the blank between two equal ones."""
    sequences = _sequences(arguments["targets"], np.ravel(arguments["target_lengths"]))
    needed = [len(labels) + np.sum(np.diff(labels) == 0) for labels in sequences]
    return bool(np.any(needed > np.ravel(arguments["input_lengths"])))


def _torch_ctc_loss(
    log_probs: Any,
    targets: Any,
    input_lengths: Any,
    target_lengths: Any,
    blank: int,
    reduction: str,
    zero_infinity: bool,
    normalizes: bool = False,
) -> Any:
    """torch's own kernel, whose gradient is the probability minus the share of the paths.

    The probability is taken out again, so the formula is right to first order only.
    """
    logs = log_probs.log_softmax(-1) if normalizes else log_probs
    sequences = (targets, input_lengths, target_lengths, blank, "none")
    frames = torch.arange(len(logs)).reshape(-1, *[1] * (logs.ndim - 1))
    chances = torch.where(frames < input_lengths[..., None], logs.detach().exp(), 0.0)
    possible = ~torch.nn.functional.ctc_loss(logs.detach(), *sequences).isinf()
    losses = torch.nn.functional.ctc_loss(logs, *sequences, zero_infinity)
    losses = losses - torch.where(possible, with_gradient(chances, logs).sum((0, -1)), 0.0)
    return per_label(losses, target_lengths, reduction)


def per_label(losses: Any, target_lengths: Any, reduction: str) -> Any:
    return reduced(losses / target_lengths.clip(1) if reduction == "mean" else losses, reduction)


CTC_LOSS = Formula(_ctc_loss, _torch_ctc_loss, differentiable=("log_probs",), along=lambda _: 0)
