"""The conventions of the layers, of linear algebra and of the later losses."""

from collections.abc import Callable
from typing import Any

import numpy as np

from opconform.reference.axes import reduced_length
from opconform.reference.conventions.record import AS_IS, Convention, Outcome
from opconform.reference.dtypes import INTEGERS
from opconform.reference.layers.ctc import has_impossible_target
from opconform.reference.layers.parts import p_norm
from opconform.reference.layers.rows import paired_rows
from opconform.reference.record import Arguments

_ATTENTION = ("scaled_dot_product_attention",)
_NO_KEY_LEFT = {"zeros": "zeros", "nan": "nan", "the mean of the values": "mean"}
_BROADCASTING = ("smooth_l1_loss", "huber_loss", "cosine_similarity", "dist")
_FROM_END = "the last query sees the last key"

Applies = Callable[[Arguments, str], bool]


def _arrays(arguments: Arguments) -> list[Any]:
    return [each for each in arguments.values() if isinstance(each, np.ndarray)]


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


def _of_empty_matrix(ord: object) -> Applies:
    """Where there is no column, no row or no singular value to take the largest or the sum of."""
    axes = (-1,) if ord == 1 else (-2,) if ord == np.inf else (-2, -1)
    return lambda given, _: given["ord"] == ord and any(given["x"].shape[axis] == 0 for axis in axes)


def _refusable(topic: str, ops: tuple[str, ...], applies: Applies, outcome: str) -> Convention:
    return Convention(topic, ops, applies, {outcome: AS_IS}, may_raise=True)


def _trace_dtypes(dtype: str) -> Convention:
    results = ("int64", "int32", dtype, *(("uint64", "uint32") if dtype == "uint8" else ()))
    return Convention(
        f"result dtype for {dtype}",
        ("trace",),
        lambda _, actual: actual == dtype,
        {name if name.endswith("64") else f"{name}, which wraps": Outcome(dtype=name) for name in results},
    )


CONVENTIONS = (
    *(
        Convention(
            f"a query with no key left by {kind} mask",
            _ATTENTION,
            _masks_a_query(kind == "a boolean"),
            {label: Outcome({"no_key_left": fill}) for label, fill in _NO_KEY_LEFT.items()},
        )
        for kind in ("a boolean", "an additive")
    ),
    Convention(
        "causal with fewer queries than keys",
        _ATTENTION,
        _causal_with(-1),
        {"the first query sees the first key": AS_IS, _FROM_END: Outcome({"from_end": True})},
        may_raise=True,
    ),
    Convention(
        "causal with more queries than keys",
        _ATTENTION,
        _causal_with(1),
        {"the first query sees the first key": AS_IS}
        | {
            f"{_FROM_END}, and the first give {label}": Outcome({"from_end": True, "no_key_left": fill})
            for label, fill in _NO_KEY_LEFT.items()
        },
        may_raise=True,
    ),
    _refusable("no keys", _ATTENTION, lambda given, _: given["key"].shape[-2] == 0, "zeros"),
    _refusable(
        "keys shared by the batch",
        _ATTENTION,
        lambda given, _: given["query"].shape[:-3] != given["key"].shape[:-3],
        "broadcast",
    ),
    Convention(
        "a norm below eps",
        ("cosine_similarity",),
        _has_clamped_norm,
        {"each norm is clamped": AS_IS, "their product is clamped": Outcome({"clamps": "product"})},
    ),
    _refusable(
        "axis 0 or -1 of a 0-D input",
        ("cosine_similarity", "normalize"),
        lambda given, _: all(each.ndim == 0 for each in _arrays(given)),
        "0-D",
    ),
    _refusable(
        "operands of different shapes",
        _BROADCASTING,
        lambda given, _: len({x.shape for x in _arrays(given)}) > len({x.ndim for x in _arrays(given)}) == 1,
        "broadcast",
    ),
    _refusable(
        "operands of different ranks",
        _BROADCASTING,
        lambda given, _: len({x.ndim for x in _arrays(given)}) > 1,
        "broadcast",
    ),
    _refusable("a 1-D weight", ("linear",), lambda given, _: given["weight"].ndim == 1, "no feature axis"),
    *(
        _refusable(f"ord={ord} of an empty matrix", ("matrix_norm",), _of_empty_matrix(ord), "0")
        for ord in (1, 2, np.inf, "nuc")
    ),
    _refusable(
        "the largest of no differences",
        ("dist",),
        lambda given, _: given["p"] == np.inf and given["input"].size == 0,
        "0",
    ),
    _refusable(
        "the largest of an empty row",
        ("normalize",),
        lambda given, _: given["p"] == np.inf and reduced_length(given["input"].shape, given["axis"]) == 0,
        "an empty result",
    ),
    *map(_trace_dtypes, INTEGERS),
    Convention(
        "eps",
        ("triplet_margin_loss",),
        lambda given, _: given["eps"] != 0,
        {"added to each difference": AS_IS, "added to the sum of powers": Outcome({"eps_in_sum": True})},
    ),
    Convention(
        "a target that no path spells",
        ("ctc_loss",),
        lambda given, _: not given["zero_infinity"] and has_impossible_target(given),
        {"inf": AS_IS, "0": Outcome({"zero_infinity": True})},
    ),
    Convention(
        "the gradient of log_probs",
        ("ctc_loss",),
        lambda *_: True,
        {"the derivative": AS_IS, "that of logits, as if through log_softmax": Outcome({"normalizes": True})},
    ),
)
