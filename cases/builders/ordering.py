"""The form of searchsorted, and the option `k` of the ops that pick by order."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from opconform.cases import values
from opconform.cases.builders.invalid import Spoil
from opconform.cases.builders.operands import VIEWED
from opconform.cases.case import Case, Tensor
from opconform.cases.recipe import Draft, Factor, Form, Named
from opconform.reference.axes import reduced_length
from opconform.reference.dtypes import Array

_K: dict[str, Callable[[int], int]] = {
    "1": lambda length: 1,
    "the length": lambda length: length,
    "2": lambda length: 2,
    "half": lambda length: length // 2 + 1,
    "a few": lambda length: min(length, 5),
    "a small share": lambda length: length // 12 + 1,  # where a kernel picks rather than sorts
    "0": lambda length: 0,
}


def _length(case: Case) -> int:
    return reduced_length(case.first.values.shape, case.options["axis"])


def counted_from(least: int) -> tuple[list[str], dict[str, Any]]:
    """The levels of an option `k`, which follow the length of a row, and the hints that go with them."""

    def finish(case: Case) -> Case | None:
        k = _K[case.options["k"]](_length(case))
        fits = least <= k <= _length(case) and (k == 1 or case.first.values.ndim > 0)
        return case.with_options(k=k) if fits else None

    def with_k(reason: str, k: Callable[[int], int]) -> Spoil:
        return lambda case: replace(case.with_options(k=k(_length(case))), invalid=reason)

    return [level for level in _K if level != "0" or not least], {
        "finish": finish,
        "invalid": {
            "k too high": with_k("a k above the length", lambda length: length + 1),
            "k too low": with_k(f"a k below {least}", lambda length: least - 1),
        },
        "features": lambda case: {
            "k": case.options["k"],
            "k is the length": case.options["k"] == _length(case),
        },
    }


def _queries(draft: Draft, rows: Array, shape: tuple[int, ...]) -> Array:
    """Half are elements of their row, where the two sides differ."""
    kind, special = draft["values"], draft["special"]
    fresh = values.fill(draft.random, shape, None, draft.dtype, kind, special, values.REAL)
    if not rows.size or not fresh.size:
        return fresh
    places = draft.random.integers(rows.shape[-1], size=shape)
    elements = rows[places] if rows.ndim == 1 else np.take_along_axis(rows, places, -1)
    return np.where((draft.random.random(shape) < 0.5) & np.isfinite(fresh), elements, fresh)


def _build_searchsorted(draft: Draft) -> Case:
    shape = draft.shape if draft["batched"] else draft.shape[-1:]
    added = (draft["queries"],) if draft["queries"] is not None else (1,) * draft["batched"]
    special = "none" if "nan" in draft["special"] else draft["special"]  # NaN has no place in every order
    drawn = values.fill(draft.random, shape, -1, draft.dtype, draft["values"], special, values.REAL)
    x1, sorter = draft.tensor(drawn if draft["sorter"] else np.sort(drawn)), None
    if draft["sorter"]:
        sorter = Tensor.of(np.argsort(x1.values, stable=True), "int64")
    x2 = draft.tensor(_queries(draft, x1.values, draft.shape[:-1] + added), simple=values.REAL.simple)
    return draft.case({"x1": x1, "x2": x2, "sorter": sorter}, side=draft["side"])


def _with_short_sorter(case: Case) -> Case | None:
    if "sorter" not in case.tensors or case.first.values.shape == (1,):
        return None
    return replace(case.with_tensor("sorter", [0]), invalid="a sorter of another length")


SEARCHSORTED = Form(
    (
        # The length of a further axis of x2, which otherwise has the shape of x1's rows.
        Factor("queries", (None, 1, 3, 0, 33), weights={0: 0.3}),
        Factor("side", ("left", "right")),
        Factor("sorter", (False, True), weights={False: 2}),
        Factor("batched", (False, True), {True: 2}, weights={False: 2}),
        VIEWED,
    ),
    _build_searchsorted,
    edges=("queries", "sorter"),
    named=(
        Named("a 0-D value gives a 0-D index", (3,)),
        Named("one value gives [1]", (3,), {"queries": 1}),
    ),
    invalid={
        "short sorter": _with_short_sorter,
        "0-D sequence": lambda case: (
            None if "sorter" in case.tensors else replace(case.with_tensor("x1", 1), invalid="a 0-D x1")
        ),
    },
    min_rank=1,
    depth=0.5,
)
