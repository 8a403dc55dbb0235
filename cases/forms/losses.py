"""Forms of the losses."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from opconform.cases import values
from opconform.cases.case import Case, Tensor
from opconform.cases.forms.shapes import VIEWED
from opconform.cases.recipe import Draft, Factor, Form, Named, Shape

REDUCTION = Factor("reduction", ("mean", "sum", "none"))
_TARGETS = Factor("targets", ("hard", "soft"))
NAMED = (
    Named("the mean is 0-D", (2, 3), {"reduction": "mean"}),
    Named("the sum is 0-D", (2, 3), {"reduction": "sum"}),
)
NAMED_ELEMENTWISE = (*NAMED, Named("0-D inputs give 0-D without reduction", (), {"reduction": "none"}))

# The shape of a further operand, given the first one's.
_SHAPES: dict[str, Callable[[Shape], Shape]] = {
    "same": lambda shape: shape,
    "last axis": lambda shape: shape[-1:],
    "one column": lambda shape: (*shape[:-1], 1),
    "0-D": lambda shape: (),
    "larger": lambda shape: (2, *shape) if len(shape) < 6 else shape,
}
_MIN_RANKS = {"last axis": 2, "one column": 1, "0-D": 1}
SECOND = Factor("second shape", tuple(_SHAPES), _MIN_RANKS, weights={"same": 6})


def _weight_factor(name: str, *shapes: str) -> Factor:
    return Factor(name, ("none", *shapes), _MIN_RANKS)


def positive(draft: Draft, shape: Shape) -> Tensor:
    return draft.tensor(draft.random.uniform(0.25, 3, shape), simple=(1, 2))


def _weight(draft: Draft, name: str) -> Tensor | None:
    return None if draft[name] == "none" else positive(draft, _SHAPES[draft[name]](draft.shape))


def _binary_target(draft: Draft) -> Tensor:
    soft = draft.random.random(draft.shape)
    return draft.tensor(soft if draft["targets"] == "soft" else np.rint(soft), simple=(1, 0, 0.5))


def second_operand(draft: Draft, first: Tensor) -> Tensor:
    """Equal to the first in places when ties are wanted, since that is where these losses have a kink."""
    shape = _SHAPES[draft["second shape"]](draft.shape)
    special = "none" if draft["special"] in values.NON_FINITE else draft["special"]
    array = values.fill(draft.random, shape, None, draft.dtype, draft["values"], special, values.REAL)
    if shape == draft.shape and "twice" in special:
        array = np.where(draft.random.random(shape) < 0.5, first.values, array)
    return draft.tensor(array, simple=values.REAL.simple)


def longer(name: str) -> Callable[[Case], Case | None]:
    def spoil(case: Case) -> Case | None:
        shape = case.tensors[name].values.shape if name in case.tensors else ()
        if not shape or shape[-1] < 2:
            return None
        return replace(
            case.with_tensor(name, np.ones((*shape[:-1], shape[-1] + 1))),
            invalid=f"a {name} of the wrong length",
        )

    return spoil


def elementwise_loss(build: Callable[[Draft], Case], specials: tuple[str, ...], *factors: Factor) -> Form:
    return Form(
        (REDUCTION, *factors, VIEWED),
        build,
        edges=("reduction", factors[0].name),
        named=NAMED_ELEMENTWISE,
        invalid={"longer target": longer("target")},
        specials=specials,
    )


def _build_distance(draft: Draft) -> Case:
    first = draft.data(draft.shape)
    return draft.case({"input": first, "target": second_operand(draft, first)}, reduction=draft["reduction"])


def _build_margin_ranking(draft: Draft) -> Case:
    first = draft.data(draft.shape)
    second = second_operand(draft, first)
    signs = draft.tensor(draft.random.choice([-1, 1], draft.shape), simple=(1, -1))
    tensors = {"input1": first, "input2": second, "target": signs}
    return draft.case(tensors, margin=draft["margin"], reduction=draft["reduction"])


def _build_bce(draft: Draft) -> Case:
    first = draft.data(draft.shape, domain=values.PROBABILITIES)
    tensors = {"input": first, "target": _binary_target(draft), "weight": _weight(draft, "weight")}
    return draft.case(tensors, reduction=draft["reduction"])


def _build_bce_with_logits(draft: Draft) -> Case:
    tensors = {"input": draft.data(draft.shape), "target": _binary_target(draft)}
    weights = {name: _weight(draft, name) for name in ("weight", "pos_weight")}
    return draft.case(tensors | weights, reduction=draft["reduction"])


def _build_focal(draft: Draft) -> Case:
    tensors = {"input": draft.data(draft.shape), "target": _binary_target(draft)}
    normalizer = {"normalizer": _weight(draft, "normalizer")}
    return draft.case(tensors | normalizer, **{name: draft[name] for name in ("alpha", "gamma", "reduction")})


_FINITE_OR_NAN = values.specials_without("inf")
_WEIGHT = _weight_factor("weight", "same", "last axis")

DISTANCE = elementwise_loss(_build_distance, tuple(values.SPECIALS), SECOND)
MARGIN_RANKING = elementwise_loss(
    _build_margin_ranking, tuple(values.SPECIALS), Factor("margin", (0.0, 0.5, 1.0)), SECOND
)
BCE = elementwise_loss(_build_bce, values.specials_without("nan", "inf"), _WEIGHT, _TARGETS)
BCE_WITH_LOGITS = elementwise_loss(
    _build_bce_with_logits,
    _FINITE_OR_NAN,
    _WEIGHT,
    _weight_factor("pos_weight", "same", "last axis"),
    _TARGETS,
)
_FOCAL = elementwise_loss(
    _build_focal,
    _FINITE_OR_NAN,
    Factor("normalizer", ("none", "0-D")),
    Factor("alpha", (0.25, 0.5, 0.875)),
    Factor("gamma", (2.0, 0.0, 1.0, 1.5, 3.0)),
    _TARGETS,
)
FOCAL = replace(_FOCAL, factors=(Factor("reduction", ("sum", "mean", "none")), *_FOCAL.factors[1:]))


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
            Factor("weight", (False, True)),
            Factor("ignored", ("none", "some", "all"), {"some": 2}, weights={"all": 0.25}),
            Factor("ignore_index", (-100, 0, "last class", "past the classes", -1)),
            *options,
            VIEWED,
        ),
        build,
        edges=("reduction", "weight", "ignored"),
        named=NAMED,
        invalid={"more labels": longer("target"), "more weights": longer("weight")},
        focus=lambda choices, rank: class_axis(rank),
        min_rank=1,
        specials=values.specials_without("+inf", "all -inf"),
    )
