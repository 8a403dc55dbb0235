"""The losses."""

from typing import Any

from opconform.cases import values
from opconform.cases.builders import losses as forms
from opconform.cases.builders.ctc import CTC
from opconform.cases.builders.invalid import lengthened
from opconform.cases.declare import declare, family
from opconform.cases.op import Op
from opconform.cases.recipe import Factor
from opconform.reference.allowances import losses as allow
from opconform.reference.allowances.kinds import in_float32
from opconform.reference.allowances.layers import norm_overflows
from opconform.reference.conventions.losses import (
    BROADCASTING,
    CERTAINTY,
    NO_LABEL,
    OF_CTC,
    PLACE_OF_EPS,
    SMOOTHED_WEIGHTS,
    WEIGHT_AND_POWER,
)
from opconform.reference.formula import Formula
from opconform.reference.formulas.losses import classes, ctc, elementwise, rows

_PAIR = {"input": "(...)", "target": "(...) broadcasts"}
_LABELLED = {"input": "(...)", "target": "(...) targets"}
_SIGNED = {"input": "(...)", "target": "(...) signs"}
_WEIGHTS = "(...) weights optional"
_NO_INFINITY = values.specials_without("inf")
_BRIEFLY: dict[str, Any] = {"edges": ("reduction",), "depth": 0.3}


def _loss(
    name: str, formula: Formula, inputs: dict[str, str], options: dict[str, Any] | None = None, **further: Any
) -> Op:
    """Of inputs that are compared element by element."""
    options = {"reduction": list(forms.REDUCTION.levels), **(options or {})}
    invalid = {"longer target": lengthened("target")}
    return declare(name, formula, inputs, options, named=forms.NAMED_ELEMENTWISE, invalid=invalid, **further)


def _robust(name: str, formula: Formula, width: dict[str, Any]) -> Op:
    return _loss(
        name,
        formula,
        _PAIR,
        width,
        allow=[allow.written_with_a_minimum(formula)],
        conventions=BROADCASTING,
        depth=0.3,
    )


OPS = family(
    "loss",
    _loss("l1_loss", elementwise.L1_LOSS, _PAIR, conventions=BROADCASTING),
    _loss("mse_loss", elementwise.MSE_LOSS, _PAIR, conventions=BROADCASTING),
    _loss(
        "binary_cross_entropy",
        elementwise.BINARY_CROSS_ENTROPY,
        _LABELLED | {"input": "(...) probability", "weight": _WEIGHTS},
        conventions=CERTAINTY,
        specials=values.specials_without("nan", "inf"),
    ),
    _loss(
        "binary_cross_entropy_with_logits",
        elementwise.BINARY_CROSS_ENTROPY_WITH_LOGITS,
        _LABELLED | {"weight": _WEIGHTS, "pos_weight": _WEIGHTS},
        specials=_NO_INFINITY,
    ),
    _loss(
        "margin_ranking_loss",
        elementwise.MARGIN_RANKING_LOSS,
        {"input1": "(...)", "input2": "(...) broadcasts", "target": "(...) signs"},
        {"margin": [0.0, 0.5, 1.0]},
        conventions=BROADCASTING,
    ),
    Op("nll_loss", classes.NLL_LOSS, forms.label_loss(), conventions=NO_LABEL),
    Op(
        "cross_entropy",
        classes.CROSS_ENTROPY,
        forms.label_loss(Factor("label_smoothing", (0.0, 0.125, 0.5))),
        allow=[allow.backward_from_logs(classes.CROSS_ENTROPY)],
        conventions=[*NO_LABEL, SMOOTHED_WEIGHTS],
    ),
    _loss(
        "sigmoid_focal_loss",
        elementwise.SIGMOID_FOCAL_LOSS,
        _LABELLED | {"normalizer": "() weights optional"},
        {
            "reduction": ["sum", "mean", "none"],
            "alpha": [0.25, 0.5, 0.875],
            "gamma": [2.0, 0.0, 1.0, 1.5, 3.0],
        },
        specials=_NO_INFINITY,
    ),
    Op(
        "soft_cross_entropy",
        classes.SOFT_CROSS_ENTROPY,
        forms.SOFT_CROSS_ENTROPY,
        allow=[allow.backward_from_logs(classes.SOFT_CROSS_ENTROPY)],
    ),
    Op("kl_div", elementwise.KL_DIV, forms.KL_DIV),
    _robust("smooth_l1_loss", elementwise.SMOOTH_L1_LOSS, {"beta": [1.0, 0.375, 2.0, 0.0]}),
    _robust("huber_loss", elementwise.HUBER_LOSS, {"delta": [1.0, 0.375, 2.0]}),
    _loss(
        "hinge_embedding_loss",
        elementwise.HINGE_EMBEDDING_LOSS,
        _SIGNED,
        {"margin": [1.0, 0.0, 2.5]},
        **_BRIEFLY,
    ),
    _loss("soft_margin_loss", elementwise.SOFT_MARGIN_LOSS, _SIGNED, **_BRIEFLY),
    Op(
        "multi_margin_loss",
        classes.MULTI_MARGIN_LOSS,
        forms.MULTI_MARGIN,
        allow=[allow.LABEL_TAKEN_OFF],
        conventions=[WEIGHT_AND_POWER],
    ),
    Op(
        "cosine_embedding_loss",
        rows.COSINE_EMBEDDING_LOSS,
        forms.COSINE_EMBEDDING,
        allow=[*allow.ANY_GUARD, norm_overflows("input1", "input2")],
    ),
    Op(
        "triplet_margin_loss",
        rows.TRIPLET_MARGIN_LOSS,
        forms.TRIPLET,
        allow=[in_float32("eps"), norm_overflows("anchor", "positive", "negative")],
        conventions=[PLACE_OF_EPS],
    ),
    Op("ctc_loss", ctc.CTC_LOSS, CTC, allow=[allow.CTC_SUMS], conventions=OF_CTC),
)
