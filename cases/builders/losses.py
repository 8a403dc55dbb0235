"""Forms of the losses whose targets are labels, distributions or other rows."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from opconform.cases import values
from opconform.cases.builders.invalid import lengthened
from opconform.cases.builders.operands import FILLED, VIEWED, alike, following, leading, positive, signs
from opconform.cases.case import Case, Tensor
from opconform.cases.recipe import Draft, Factor, Form, Named
from opconform.reference.axes import Shape
from opconform.reference.dtypes import Array

REDUCTION = Factor("reduction", ("mean", "sum", "none"))
_NO_INFINITY = values.specials_without("inf")
_WEIGHT = Factor("weight", (False, True))
_MORE_LABELS = {"more labels": lengthened("target")}
_MORE_WEIGHTS = {"more weights": lengthened("weight")}
NAMED = (
    Named("the mean is 0-D", (2, 3), {"reduction": "mean"}),
    Named("the sum is 0-D", (2, 3), {"reduction": "sum"}),
)


NAMED_ELEMENTWISE = (*NAMED, Named("0-D inputs give 0-D without reduction", (), {"reduction": "none"}))


def class_axis(rank: int) -> int:
    return min(rank - 1, 1)


def label_loss(*options: Factor) -> Form:
    def build(draft: Draft) -> Case | None:
        axis = class_axis(len(draft.shape))
        classes, shape = draft.shape[axis], draft.shape[:axis] + draft.shape[axis + 1 :]
        if classes == 0:
            return None
        first = draft.data(draft.shape, axis)
        ignore_index = {"last class": classes - 1, "past the classes": classes + 2}.get(
            draft["ignore_index"], draft["ignore_index"]
        )
        labels = np.array(draft.random.integers(classes, size=shape))
        labels.flat[:1] = classes - 1 if draft.random.random() < 0.5 else labels.flat[:1]
        labels.flat[{"none": slice(0), "some": slice(1, None, 2), "all": slice(None)}[draft["ignored"]]] = (
            ignore_index
        )
        target = draft.tensor(labels, "int64", simple=(0,))
        weight = positive(draft, (classes,)) if draft["weight"] else None
        chosen = {factor.name: draft[factor.name] for factor in (*options, REDUCTION)}
        return draft.case(
            {"input": first, "target": target, "weight": weight}, ignore_index=ignore_index, **chosen
        )

    return Form(
        (
            REDUCTION,
            _WEIGHT,
            Factor("ignored", ("none", "some", "all"), {"some": 2}, weights={"all": 0.25}),
            Factor("ignore_index", (-100, 0, "last class", "past the classes", -1)),
            *options,
            VIEWED,
        ),
        build,
        edges=("reduction", "weight", "ignored"),
        named=NAMED,
        invalid=_MORE_LABELS | _MORE_WEIGHTS,
        focus=lambda choices, rank: class_axis(rank),
        min_rank=1,
        specials=values.specials_without("+inf", "all -inf"),
    )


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
            {"input": alike(draft, draft.shape), "target": target}, **draft.chosen("log_target", "reduction")
        )
    # Libraries differ on a NaN whose share is 0, and a share of a long row may round to 0.
    first = draft.data(draft.shape) if draft["targets"] == "dense" else alike(draft, draft.shape)
    return draft.case(
        {"input": first, "target": draft.tensor(shares, simple=(1, 0.5))},
        **draft.chosen("log_target", "reduction"),
    )


def per_row(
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
        {"input": first, "target": target, "weight": weight}, **draft.chosen("label_smoothing", "reduction")
    )


SOFT_CROSS_ENTROPY = replace(
    per_row(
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
    return draft.case(
        {"input": first, "target": target, "weight": weight}, **draft.chosen("p", "margin", "reduction")
    )


MULTI_MARGIN = per_row(
    _build_multi_margin,
    _MORE_LABELS | _MORE_WEIGHTS,
    _WEIGHT,
    Factor("p", (1, 2)),
    Factor("margin", (1.0, 0.375, 2.5)),
)


def _build_cosine_embedding(draft: Draft) -> Case:
    shape = _rows(draft.shape)
    tensors = {"input1": leading(draft, shape, -1), "input2": following(draft, shape, -1)}
    return draft.case({**tensors, "target": signs(draft, shape[:-1])}, **draft.chosen("margin", "reduction"))


COSINE_EMBEDDING = per_row(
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
    return draft.case(tensors, **draft.chosen("margin", "p", "eps", "swap", "reduction"))


TRIPLET = per_row(
    _build_triplet,
    {"longer rows": lengthened("negative", "rows of different lengths")},
    Factor("swap", (False, True)),
    Factor("margin", (1.0, 0.375, 8.0)),
    Factor("p", (2.0, 1.0, 3.0), weights={2.0: 3}),
    Factor("eps", (1e-6, 0.0, 0.125), weights={1e-6: 2}),
    Factor("positive", ("another", "the anchor"), weights={"another": 6}),
)


KL_DIV = Form(
    (
        Factor("reduction", (*REDUCTION.levels, "batchmean")),
        Factor("log_target", (False, True)),
        _TARGETS,
        VIEWED,
    ),
    _build_kl_div,
    edges=("reduction", "log_target"),
    named=(*NAMED_ELEMENTWISE, Named("the batch mean is 0-D", (2, 3), {"reduction": "batchmean"})),
    invalid={"longer target": lengthened("target")},
    specials=_NO_INFINITY,
    depth=0.3,
)
