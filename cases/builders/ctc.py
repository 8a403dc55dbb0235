"""The form of connectionist temporal classification."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from opconform.cases.builders.invalid import spoiled
from opconform.cases.builders.losses import per_row
from opconform.cases.builders.operands import FINITE
from opconform.cases.case import Case, Tensor
from opconform.cases.recipe import Draft, Factor
from opconform.reference.formulas.losses.ctc import has_impossible_target
from opconform.reference.formulas.scans.running import log_softmax

_MOST_SEQUENCES = 4


def _build_ctc(draft: Draft) -> Case | None:
    """A recipe's last length gives the frames, scaled down if it is long; the others give the batch."""
    if 0 in draft.shape:
        return None
    length, classes, random = draft.shape[-1], draft["classes"], draft.random
    frames = length if length < 10 else 2 * length.bit_length() + length % 2
    batch = (min(math.prod(draft.shape[:-1]), _MOST_SEQUENCES),) if len(draft.shape) > 1 else ()
    logits = draft.data((frames, *batch, classes), -1)
    blank = {"first": 0, "last": classes - 1}[draft["blank"]]
    width = {"half the frames": (frames + 1) // 2, "one": 1, "every frame": frames}[draft["labels"]]
    labels = random.integers(classes - 1, size=(*batch, width)) + (blank == 0)
    lengths = [np.full(batch, frames), np.full(batch, width)]
    if draft["lengths"] != "full":
        lengths = [random.integers((most + 1) // 2, most, batch, endpoint=True) for most in (frames, width)]
    if draft["lengths"] == "an empty target":
        lengths[1] = np.where(np.arange(math.prod(batch)).reshape(batch) == 0, 0, lengths[1])
    if draft["targets"] == "concatenated" or not batch:
        labels = labels[np.arange(width) < np.expand_dims(lengths[1], -1)]
    tensors = {
        # Without stand-ins for shrinking, since any other number would spoil the distribution.
        "log_probs": replace(logits.with_values(log_softmax(logits.values)), simple=()),
        "targets": draft.tensor(labels, "int64"),
        "input_lengths": Tensor.of(lengths[0], "int64"),
        "target_lengths": Tensor.of(lengths[1], "int64"),
    }
    return draft.case(tensors, blank=blank, **draft.chosen("zero_infinity", "reduction"))


def _ctc_features(case: Case) -> dict[str, bool | int | float | str]:
    log_probs, targets, frames, labels = (tensor.values for tensor in case.tensors.values())
    return {
        "classes": log_probs.shape[-1],
        "an empty target": bool((labels == 0).any()),
        "a repeated label": bool((np.diff(targets) == 0).any()),
        "padded frames": bool((frames < len(log_probs)).any()),
        "a target that no path spells": has_impossible_target(case.arguments),
    }


def _too_long(name: str) -> Callable[[Case], Case | None]:
    return lambda case: replace(
        case.with_tensor(name, case.tensors[name].values + 20), invalid=f"{name} beyond the data"
    )


CTC = replace(
    per_row(
        _build_ctc,
        {
            "more frames": _too_long("input_lengths"),
            "more labels": _too_long("target_lengths"),
            "no such blank": spoiled("a blank that is no class", lambda shape: {"blank": shape[-1]}),
        },
        Factor("zero_infinity", (False, True)),
        Factor("lengths", ("full", "mixed", "an empty target"), weights={"mixed": 2}),
        Factor("labels", ("half the frames", "one", "every frame"), weights={"half the frames": 3}),
        Factor("classes", (3, 2, 5, 33)),
        Factor("blank", ("first", "last")),
        Factor("targets", ("padded", "concatenated"), weights={"padded": 3}),
    ),
    specials=FINITE[:2],
    kinds=("plain", "ties", "constant", "saturated", "tiny"),
    depth=0.3,
    features=_ctc_features,
)
