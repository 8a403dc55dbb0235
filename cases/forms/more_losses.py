"""Forms of the robust, hinge, divergence and sequence losses."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from opconform.cases import values
from opconform.cases.case import Case, Tensor
from opconform.cases.forms.companions import (
    FILLED,
    FINITE,
    alike,
    following,
    leading,
    lengthened,
    signs,
    with_option,
)
from opconform.cases.forms.losses import (
    NAMED,
    REDUCTION,
    SECOND,
    class_axis,
    elementwise_loss,
    positive,
    second_operand,
)
from opconform.cases.forms.shapes import VIEWED
from opconform.cases.recipe import Draft, Factor, Form, Named, Shape
from opconform.reference.dtypes import Array
from opconform.reference.layers.ctc import has_impossible_target
from opconform.reference.scans import log_softmax

_NO_INFINITY = values.specials_without("inf")
_WEIGHT = Factor("weight", (False, True))
_MORE_LABELS = {"more labels": lengthened("target", "a target of the wrong length")}
_MORE_WEIGHTS = {"more weights": lengthened("weight", "a weight of the wrong length")}


def _chosen(draft: Draft, *names: str) -> dict[str, object]:
    return {name: draft[name] for name in (*names, "reduction")}


def _robust(width: Factor) -> Form:
    def build(draft: Draft) -> Case:
        first = draft.data(draft.shape)
        return draft.case(
            {"input": first, "target": second_operand(draft, first)}, **_chosen(draft, width.name)
        )

    return replace(elementwise_loss(build, tuple(values.SPECIALS), width, SECOND), depth=0.3)


SMOOTH_L1 = _robust(Factor("beta", (1.0, 0.375, 2.0, 0.0)))
HUBER = _robust(Factor("delta", (1.0, 0.375, 2.0)))


def _signed(*options: Factor) -> Form:
    def build(draft: Draft) -> Case:
        tensors = {"input": draft.data(draft.shape), "target": signs(draft, draft.shape)}
        return draft.case(tensors, **_chosen(draft, *(each.name for each in options)))

    form = elementwise_loss(build, tuple(values.SPECIALS), *options or (VIEWED,))
    return replace(form, factors=(REDUCTION, *options, VIEWED), edges=("reduction",), depth=0.3)


HINGE_EMBEDDING = _signed(Factor("margin", (1.0, 0.0, 2.5)))
SOFT_MARGIN = _signed()


def _distributions(draft: Draft, axis: int) -> Array:
    """Probabilities that sum to 1 along the axis."""
    shape = draft.shape or (1,)
    draws = draft.random.random(shape) + 0.05
    if draws.size:
        best = draws.max(axis, keepdims=True)
        draws *= {"dense": 1, "with zeros": draws > best / 2, "one-hot": draws == best}[draft["targets"]]
    return np.reshape(draws / draws.sum(axis, keepdims=True), draft.shape)


_TARGETS = Factor("targets", ("dense", "with zeros", "one-hot"), weights={"dense": 2})


def _build_kl_div(draft: Draft) -> Case:
    shares = _distributions(draft, -1)
    if draft["log_target"]:
        target = draft.tensor(np.log(np.maximum(shares, 1e-30)), simple=(0, -1))
        return draft.case(
            {"input": alike(draft, draft.shape), "target": target}, **_chosen(draft, "log_target")
        )
    # Libraries differ on a NaN whose share is 0, and a share of a long row may round to 0.
    first = draft.data(draft.shape) if draft["targets"] == "dense" else alike(draft, draft.shape)
    return draft.case(
        {"input": first, "target": draft.tensor(shares, simple=(1, 0.5))}, **_chosen(draft, "log_target")
    )


_KL_DIV = elementwise_loss(_build_kl_div, _NO_INFINITY, Factor("log_target", (False, True)), _TARGETS)
KL_DIV = replace(
    _KL_DIV,
    factors=(Factor("reduction", (*REDUCTION.levels, "batchmean")), *_KL_DIV.factors[1:]),
    named=(*_KL_DIV.named, Named("the batch mean is 0-D", (2, 3), {"reduction": "batchmean"})),
    depth=0.3,
)


def _per_row(
    build: Callable[[Draft], Case | None], invalid: dict[str, Callable[[Case], Case | None]], *factors: Factor
) -> Form:
    return Form(
        (REDUCTION, *factors, VIEWED),
        build,
        edges=("reduction", factors[0].name),
        named=(
            *NAMED,
            Named("one row without a batch axis gives 0-D without reduction", (3,), {"reduction": "none"}),
            Named("a batch of one gives [1] without reduction", (1, 3), {"reduction": "none"}),
        ),
        invalid=invalid,
        min_rank=1,
        specials=_NO_INFINITY,
        depth=0.3,
    )


def _build_soft_cross_entropy(draft: Draft) -> Case | None:
    axis = class_axis(len(draft.shape))
    if draft.shape[axis] == 0:
        return None
    first, shares = draft.data(draft.shape, axis), _distributions(draft, axis)
    target = (
        draft.tensor(shares) if shares.ndim > 1 else Tensor.of(shares, draft.dtype)
    )  # no view may repeat a class
    weight = positive(draft, (draft.shape[axis],)) if draft["weight"] else None
    return draft.case(
        {"input": first, "target": target, "weight": weight}, **_chosen(draft, "label_smoothing")
    )


SOFT_CROSS_ENTROPY = replace(
    _per_row(
        _build_soft_cross_entropy,
        _MORE_LABELS | _MORE_WEIGHTS,
        _WEIGHT,
        Factor("label_smoothing", (0.0, 0.125, 0.5)),
        _TARGETS,
    ),
    focus=lambda choices, rank: class_axis(rank),
)


def _rows(shape: Shape) -> Shape:
    """One row, or a matrix of them."""
    return shape if len(shape) < 3 else (math.prod(shape[:-1]), shape[-1])


def _build_multi_margin(draft: Draft) -> Case | None:
    shape = _rows(draft.shape)
    if shape[-1] == 0:
        return None
    first = draft.data(shape, -1)
    labels = np.array(draft.random.integers(shape[-1], size=shape[:-1]))
    labels.flat[1:2] = shape[-1] - 1
    target, weight = (
        draft.tensor(labels, "int64", simple=(0,)),
        positive(draft, shape[-1:]) if draft["weight"] else None,
    )
    return draft.case({"input": first, "target": target, "weight": weight}, **_chosen(draft, "p", "margin"))


MULTI_MARGIN = _per_row(
    _build_multi_margin,
    _MORE_LABELS | _MORE_WEIGHTS,
    _WEIGHT,
    Factor("p", (1, 2)),
    Factor("margin", (1.0, 0.375, 2.5)),
)


def _build_cosine_embedding(draft: Draft) -> Case:
    shape = _rows(draft.shape)
    tensors = {"input1": leading(draft, shape, -1), "input2": following(draft, shape, -1)}
    return draft.case({**tensors, "target": signs(draft, shape[:-1])}, **_chosen(draft, "margin"))


COSINE_EMBEDDING = _per_row(
    _build_cosine_embedding,
    _MORE_LABELS | {"longer rows": lengthened("input2", "rows of different lengths")},
    Factor("margin", (0.0, 0.375, -0.5)),
    FILLED,
)


def _build_triplet(draft: Draft) -> Case:
    shape = _rows(draft.shape)
    anchor, near, far = draft.data(shape, -1), alike(draft, shape, -1), alike(draft, shape, -1)
    if draft["positive"] == "the anchor":
        near = near.with_values(anchor.values)
    tensors = {"anchor": anchor, "positive": near, "negative": far}
    return draft.case(tensors, **_chosen(draft, "margin", "p", "eps", "swap"))


TRIPLET = _per_row(
    _build_triplet,
    {"longer rows": lengthened("negative", "rows of different lengths")},
    Factor("swap", (False, True)),
    Factor("margin", (1.0, 0.375, 8.0)),
    Factor("p", (2.0, 1.0, 3.0), weights={2.0: 3}),
    Factor("eps", (1e-6, 0.0, 0.125), weights={1e-6: 2}),
    Factor("positive", ("another", "the anchor"), weights={"another": 6}),
)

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
    return draft.case(tensors, blank=blank, **_chosen(draft, "zero_infinity"))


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
    _per_row(
        _build_ctc,
        {
            "more frames": _too_long("input_lengths"),
            "more labels": _too_long("target_lengths"),
            "no such blank": with_option(
                "blank", "a blank that is no class", lambda case: case.first.values.shape[-1]
            ),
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
