"""Forms of the ops that sort, pick by order and search."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from opconform.cases import values
from opconform.cases.case import OUTPUT, Case, Tensor
from opconform.cases.forms.axes import KEEPDIMS, OUT_OF_RANGE, SINGLE, axis_factor, focus, single_axis
from opconform.cases.forms.patterns import REPEATS, ZEROS
from opconform.cases.forms.shapes import VIEWED
from opconform.cases.forms.statistics import DEPTH
from opconform.cases.recipe import Draft, Factor, Form, Named
from opconform.reference.axes import reduced_length, reduced_shape
from opconform.reference.dtypes import Array
from opconform.reference.statistics.ordering import PAIR
from opconform.reference.statistics.searching import UNIQUE_OUTPUTS

_VALUES_OR_INDICES = Factor(OUTPUT, PAIR)
_K: dict[str, Callable[[int], int]] = {
    "1": lambda length: 1,
    "the length": lambda length: length,
    "2": lambda length: 2,
    "half": lambda length: length // 2 + 1,
    "a few": lambda length: min(length, 5),
    "a small share": lambda length: length // 12 + 1,  # where a kernel picks rather than sorts
    "0": lambda length: 0,
}


def _along_axis(
    *options: Factor, named: tuple[Named, ...], finish: Callable[[Case], Case | None] = lambda case: case
) -> Form:
    def build(draft: Draft) -> Case | None:
        axis = single_axis(draft)
        chosen = {option.name: draft[option.name] for option in options}
        return finish(draft.case({"x": draft.data(draft.shape, axis)}, axis=axis, **chosen))

    edges = ("axis", *(option.name for option in options if option in (_VALUES_OR_INDICES, KEEPDIMS)))
    form = Form((axis_factor(*SINGLE), *options), build, edges, named, OUT_OF_RANGE, focus, depth=DEPTH)
    return REPEATS.added_to(form)


def _length(case: Case) -> int:
    return reduced_length(case.first.values.shape, case.options["axis"])


def _with_k(*options: Factor, least: int, named: tuple[Named, ...]) -> Form:
    def finish(case: Case) -> Case | None:
        k = _K[case.options["k"]](_length(case))
        fits = least <= k <= _length(case) and (k == 1 or case.first.values.ndim > 0)
        return case.with_options(k=k) if fits else None

    def spoiled(reason: str, k: Callable[[int], int]) -> Callable[[Case], Case | None]:
        return lambda case: replace(case.with_options(k=k(_length(case))), invalid=reason)

    k = Factor("k", tuple(level for level in _K if level != "0" or not least), weights={"0": 0.3})
    bad_k = {
        "k too high": spoiled("a k above the length", lambda length: length + 1),
        "k too low": spoiled(f"a k below {least}", lambda length: least - 1),
    }
    return replace(
        _along_axis(k, *options, _VALUES_OR_INDICES, named=named, finish=finish),
        invalid=OUT_OF_RANGE | bad_k,
        features=lambda case: {"k": case.options["k"], "k is the length": case.options["k"] == _length(case)},
    )


def _needing_elements(case: Case) -> Case | None:
    if _length(case) > 0:
        return case
    # With no result to give either, refusing and returning nothing are both fair.
    has_result = 0 not in reduced_shape(case.first.values.shape, case.options["axis"], keepdims=False)
    return replace(case, invalid="a mode of nothing") if has_result else None


_KEEPS_SHAPE = (Named("a 0-D input gives 0-D", ()), Named("one element stays 1-D", (1,)))
_DROPS_AXIS = (
    Named("a vector gives a 0-D value", (3,)),
    Named("a vector gives a 0-D index", (3,), {OUTPUT: "indices"}),
    Named("a 0-D input gives 0-D", ()),
)

SORT = _along_axis(Factor("descending", (False, True)), Factor("stable", (True, False)), named=_KEEPS_SHAPE)
RUNNING_EXTREME = _along_axis(_VALUES_OR_INDICES, named=_KEEPS_SHAPE)
TOPK = _with_k(
    Factor("largest", (True, False)),
    Factor("sorted", (True, False), weights={True: 2}),
    least=0,
    named=(Named("a 0-D input gives 0-D", ()), Named("the top one of a vector is [1]", (3,))),
)
KTHVALUE = _with_k(KEEPDIMS, least=1, named=_DROPS_AXIS)
MODE = replace(
    _along_axis(KEEPDIMS, _VALUES_OR_INDICES, named=_DROPS_AXIS, finish=_needing_elements),
    specials=values.specials_without("nan"),  # no library says whether NaNs count as one value
)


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
    depth=DEPTH,
)


def _of_whole_array(*options: Factor, named: tuple[Named, ...]) -> Form:
    def build(draft: Draft) -> Case:
        return draft.case({"x": draft.data(draft.shape)}, **{each.name: draft[each.name] for each in options})

    return Form(options, build, tuple(each.name for each in options), named, depth=DEPTH)


UNIQUE = REPEATS.added_to(
    _of_whole_array(
        Factor(OUTPUT, UNIQUE_OUTPUTS),
        named=(
            Named("a 0-D input gives [1]", ()),
            Named("a 0-D input gives counts of [1]", (), {OUTPUT: "counts"}),
        ),
    )
)
NONZERO = ZEROS.added_to(
    _of_whole_array(
        Factor(OUTPUT, tuple(range(6)), {axis: axis + 1 for axis in range(1, 6)}),
        named=(Named("one element gives [1]", (1,)),),
    )
)
ARGWHERE = ZEROS.added_to(
    _of_whole_array(
        named=(
            Named("a 0-D input gives [1, 0]", ()),
            Named("a 0-D zero gives [0, 0]", (), {"special": "a zero"}),
        )
    )
)
