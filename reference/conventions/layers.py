"""The conventions of the layers."""

import math

import numpy as np

from opconform.reference.axes import reduced_length
from opconform.reference.conventions.record import AS_IS, Applies, Convention, Outcome, documented, refusable
from opconform.reference.formulas.layers.rows import paired_rows
from opconform.reference.formulas.parts import p_norm
from opconform.reference.record import Arguments

_NO_KEY_LEFT = {"zeros": "zeros", "nan": "nan", "the mean of the values": "mean"}
_FROM_END = "the last query sees the last key"


def _masks_a_query(boolean: bool) -> Applies:
    def applies(arguments: Arguments, dtype: str) -> bool:
        mask = arguments["attn_mask"]
        if mask is None or (mask.dtype == bool) != boolean or not mask.size:
            return False
        return not (mask if boolean else mask > -np.inf).any(-1).all()

    return applies


def _causal_with(surplus: int) -> Applies:
    """`surplus` is the sign of the number of queries less that of keys."""
    return lambda given, _: (
        given["is_causal"] and np.sign(given["query"].shape[-2] - given["key"].shape[-2]) == surplus
    )


def _has_clamped_norm(arguments: Arguments, dtype: str) -> bool:
    first, second = (
        p_norm(rows, 2) for rows in paired_rows(arguments["x1"], arguments["x2"], arguments["axis"])
    )
    return bool(np.any(np.array([first, second, first * second]) < arguments["eps"]))


OF_ATTENTION = (
    *(
        Convention(
            f"a query with no key left by {kind} mask",
            _masks_a_query(kind == "a boolean"),
            {label: Outcome({"no_key_left": fill}) for label, fill in _NO_KEY_LEFT.items()},
        )
        for kind in ("a boolean", "an additive")
    ),
    Convention(
        "causal with fewer queries than keys",
        _causal_with(-1),
        {"the first query sees the first key": AS_IS, _FROM_END: Outcome({"from_end": True})},
        may_raise=True,
    ),
    Convention(
        "causal with more queries than keys",
        _causal_with(1),
        {"the first query sees the first key": AS_IS}
        | {
            f"{_FROM_END}, and the first give {label}": Outcome({"from_end": True, "no_key_left": fill})
            for label, fill in _NO_KEY_LEFT.items()
        },
        may_raise=True,
    ),
    refusable("no keys", lambda given, _: given["key"].shape[-2] == 0, "zeros"),
    refusable(
        "keys shared by the batch",
        lambda given, _: given["query"].shape[:-3] != given["key"].shape[:-3],
        "broadcast",
    ),
)
CLAMPED_NORM = Convention(
    "a norm below eps",
    _has_clamped_norm,
    {"each norm is clamped": AS_IS, "their product is clamped": Outcome({"clamps": "product"})},
)
ONE_PIXEL = refusable(
    "one value in a channel", lambda given, _: math.prod(given["input"].shape[2:]) == 1, "the bias"
)
ONE_IN_THE_BATCH = refusable(
    "training on one value in a channel",
    lambda given, _: given["training"] and given["input"].size == given["input"].shape[1],
    "the bias",
)
BIASED_VARIANCE = documented(
    "the batch's part in the running variance",
    lambda given, _: given["training"] and given["output"] == "running_var",
    {"biased": Outcome({"correction": 0})},
    "unbiased",
)
BLANK_PADDING = documented(
    "looking up padding_idx",
    lambda given, _: given["padding_idx"] is not None,
    {"zeros": Outcome({"blank": True})},
    "its row of the table",
)
VECTOR_WEIGHT = refusable("a 1-D weight", lambda given, _: given["weight"].ndim == 1, "no feature axis")
EMPTY_ROW = refusable(
    "the largest of an empty row",
    lambda given, _: given["p"] == np.inf and reduced_length(given["input"].shape, given["axis"]) == 0,
    "an empty result",
)
