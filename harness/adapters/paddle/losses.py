"""Paddle's losses."""

from functools import partial

from opconform.harness.adapters import rows
from opconform.harness.adapters.framework import Given, Row, Unsupported
from opconform.harness.adapters.paddle.releases import WIDE_FLOATS, CallsSince, DtypesSince, F
from opconform.harness.adapters.rows import each_row, named, unless


def _batched(row: Row, least_rank: int) -> Row:
    return unless(lambda given: given.input.ndim < least_rank, "documented for a batch only", row)


def _same_shapes(row: Row) -> Row:
    reason = "documented for operands of one shape"
    return _batched(unless(lambda given: given.input.shape != given.target.shape, reason, row), 1)


def _cross_entropy(given: Given) -> str:
    class_axis = ", axis=1" if given.input.ndim > 2 else ""
    return (
        F + "cross_entropy({input}, {target}, {weight}, ignore_index={ignore_index}, "
        "label_smoothing={label_smoothing}, reduction={reduction}" + class_axis + ")"
    )


def _soft_cross_entropy(given: Given) -> str:
    if given.reduction == "none":
        raise Unsupported("documents a class axis of length 1 without reduction")
    return (
        F + "cross_entropy({input}, {target}, soft_label=True, label_smoothing={label_smoothing}, "
        f"reduction={{reduction}}{', axis=1' * (given.input.ndim > 2)})"
    )


def _ctc(has_zero_infinity: bool) -> Row:
    def choose(given: Given) -> str:
        if given.log_probs.ndim != 3 or given.targets.ndim != 2:
            raise Unsupported("documented for a batch of padded labels only")
        zeroing = ", zero_infinity=True" if has_zero_infinity and given.zero_infinity else ""
        return (
            F + "ctc_loss({log_probs}, {targets}.astype('int32'), {input_lengths}, {target_lengths}, "
            f"blank={{blank}}, reduction={{reduction}}{zeroing})"
        )

    return choose


def _smooth_l1(given: Given) -> str:
    if given.beta == 0:
        raise Unsupported("documents that a delta of 0 is ignored")
    width = "" if given.beta == 1 else ", delta={beta}, is_huber=False"
    return F + f"smooth_l1_loss({{input}}, {{target}}, reduction={{reduction}}{width})"


_unreduced = partial(unless, lambda given: given.reduction != "none", "no reduction")


def _are_unreduced_columns(given: Given) -> bool:
    return bool(
        given.reduction == "none"
        and given.input.shape[1:] == (1,)
        and given.input.shape == given.target.shape
    )


CALLS: CallsSince = {
    # softmax_with_cross_entropy and sigmoid_focal_loss take other labels than the catalogue's ops do.
    (1, 8): {
        "l1_loss": _batched("fluid.dygraph.L1Loss(reduction={reduction})({input}, {target})", 1),
        "mse_loss": "fluid.dygraph.MSELoss(reduction={reduction})({input}, {target})",
        "binary_cross_entropy": _batched(
            "fluid.dygraph.BCELoss({weight}, reduction={reduction})({input}, {target})", 1
        ),
        "binary_cross_entropy_with_logits": unless(
            lambda given: given.input.ndim != 2,
            "documented for rank 2 only",
            _unreduced("fluid.layers.sigmoid_cross_entropy_with_logits({input}, {target})"),
        ),
        "margin_ranking_loss": _unreduced(
            "fluid.layers.margin_rank_loss({target}, {input1}, {input2}, margin={margin})"
        ),
        "nll_loss": _batched(
            "fluid.dygraph.NLLLoss({weight}, reduction={reduction}, ignore_index={ignore_index})"
            "({input}, {target})",
            2,
        ),
        "kl_div": _same_shapes("fluid.layers.kldiv_loss({input}, {target}, reduction={reduction})"),
        "huber_loss": unless(
            lambda given: not _are_unreduced_columns(given),
            "documented for columns of one length, and no reduction",
            "fluid.layers.huber_loss({input}, {target}, delta={delta})",
        ),
    },
    (2, 6): {
        **rows.plain_losses(F, "l1_loss mse_loss binary_cross_entropy binary_cross_entropy_with_logits"),
        **rows.plain_losses(
            F, "margin_ranking_loss sigmoid_focal_loss hinge_embedding_loss soft_margin_loss"
        ),
        "nll_loss": _batched(rows.loss(F, "nll_loss"), 2),
        "cross_entropy": _batched(_cross_entropy, 2),
        "soft_cross_entropy": _batched(_soft_cross_entropy, 2),
        **each_row(
            _same_shapes, named(F + "$({input}, {target}, reduction={reduction})", "kl_div smooth_l1_loss")
        ),
        "huber_loss": _same_shapes(
            F + "smooth_l1_loss({input}, {target}, reduction={reduction}, delta={delta})"
        ),
        "multi_margin_loss": _batched(rows.loss(F, "multi_margin_loss"), 2),
        "cosine_embedding_loss": unless(
            lambda given: given.target.ndim == 0,
            "documented for a 1-D label",
            rows.loss(F, "cosine_embedding_loss"),
        ),
        "triplet_margin_loss": unless(
            lambda given: given.anchor.ndim < 2,
            "documented for a batch only",
            F + "triplet_margin_loss({anchor}, {positive}, {negative}, margin={margin}, p={p}, "
            "epsilon={eps}, swap={swap}, reduction={reduction})",
        ),
        "ctc_loss": _ctc(has_zero_infinity=False),
    },
    (3, 0): {
        "kl_div": _same_shapes(
            F + "kl_div({input}, {target}, reduction={reduction}, log_target={log_target})"
        )
    },
    (3, 3): {"smooth_l1_loss": _same_shapes(_smooth_l1), "ctc_loss": _ctc(has_zero_infinity=True)},
}
DTYPES: DtypesSince = {
    (1, 8): {
        "nll_loss binary_cross_entropy binary_cross_entropy_with_logits kl_div": WIDE_FLOATS,
        "mse_loss margin_ranking_loss huber_loss": ("float32",),
    },
    (2, 6): dict.fromkeys(CALLS[2, 6], WIDE_FLOATS) | {"binary_cross_entropy": (*WIDE_FLOATS, "float16")},
}
