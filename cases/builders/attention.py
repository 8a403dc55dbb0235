"""The form of attention. A recipe's shape is that of the scores: any batch axes, queries and keys."""

import math
from collections.abc import Callable

import numpy as np

from opconform.cases import values
from opconform.cases.builders.invalid import lengthened
from opconform.cases.builders.operands import VIEWED, alike, ordinary
from opconform.cases.case import Case, Tensor
from opconform.cases.recipe import Draft, Factor, Form, Named
from opconform.reference.axes import Shape
from opconform.reference.dtypes import Array

_MOST_SCORES = 4500  # but for one long square
_MOST_ELEMENTS = 9000  # of the queries, keys or values
_LONGEST_SQUARE = 129
_MASK_SHAPES: dict[str, Callable[[Shape], Shape]] = {
    "queries by keys": lambda scores: scores[-2:],
    "full": lambda scores: scores,
    "one per sequence": lambda scores: (*scores[:-2][:1], *[1] * len(scores[1:-2]), 1, scores[-1]),
    "shared by the heads": lambda scores: (*scores[:-3], 1, *scores[-2:])[-len(scores) :],
}
# Which keys each row of a mask allows. Whole blocks at either end are what a tiled kernel trips over.
_PATTERNS: dict[str, Callable[[Array, Array], Array]] = {
    "scattered": lambda places, draws: (draws < 0.6) | (draws == draws.min(-1, keepdims=True)),
    "padded on the right": lambda places, draws: places <= draws[..., :1] * (places.size - 1),
    "padded on the left": lambda places, draws: places >= np.sqrt(draws[..., :1]) * (places.size - 1),
    "a query without keys": lambda places, draws: (draws < 0.6) & (draws[..., :1] > draws[..., :1].min()),
}


def _scores_shape(draft: Draft) -> Shape:
    *batch, queries, keys = (1, *draft.shape) if len(draft.shape) == 1 else draft.shape
    if draft["batch axes"] == "batch and heads":
        batch = [math.prod(batch[:-1]), math.prod(batch[-1:])]
    if draft["queries"] == "as many as keys":
        queries = keys = keys if keys <= _LONGEST_SQUARE or draft.real else 32 + keys % 2
    while not draft.real and math.prod(batch) * queries * keys > _MOST_SCORES and max(batch, default=1) > 1:
        batch[batch.index(max(batch))] = (max(batch) + 1) // 2
    return (*batch, queries, keys)


def _mask(draft: Draft, scores: Shape) -> Tensor | None:
    if draft["mask"] in ("none", "causal"):
        return None
    shape = _MASK_SHAPES[draft["mask shape"]](scores)
    draws = draft.random.random(shape)
    allowed = _PATTERNS[draft["mask pattern"]](np.arange(shape[-1]), draws) if draws.size else draws > 0
    if draft["mask"] == "boolean":
        return draft.tensor(allowed, "bool", simple=(1,))
    bias = 2 * draft.random.standard_normal(shape)
    return draft.tensor(bias if draft["mask"] == "bias" else np.where(allowed, bias, -np.inf), simple=(0, 1))


def _build(draft: Draft) -> Case | None:
    *shared, queries, keys = _scores_shape(draft)
    batch, sharing = list(shared), draft["keys"]
    grouped = sharing in ("grouped", "one head")
    if sharing != "own" and (len(batch) < 1 + (not grouped) or 0 in batch):
        return None
    if sharing == "grouped":
        batch[-1], shared[-1] = 4 if batch[-1] < 3 else 6, 2
    elif sharing == "one head":
        batch[-1], shared[-1] = max(batch[-1], 2), 1
    elif sharing == "one for the batch":
        batch[0], shared[0] = max(batch[0], 2), 1
    if math.prod(batch) * queries * keys > _LONGEST_SQUARE**2 * draft.room:
        return None
    width = draft["features"]
    while width > 2 and not draft.real and math.prod(batch) * max(queries, keys) * width > _MOST_ELEMENTS:
        width //= 2
    shapes = {
        "query": (*batch, queries, width),
        "key": (*shared, keys, width),
        "value": (*shared, keys, width + (draft["value features"] == "one more")),
    }
    # What a NaN behind a mask does is up to the kernel, so only a query with every key holds one.
    lead = draft.data if draft["mask"] in ("none", "bias") else lambda shape, axis: alike(draft, shape, axis)
    tensors = {
        name: ordinary(draft, shape)
        if draft["filled"] not in (name, "all")
        else lead(shape, -1)
        if name == "query"
        else alike(draft, shape, -1)
        for name, shape in shapes.items()
    }
    return draft.case(
        {**tensors, "attn_mask": _mask(draft, (*batch, queries, keys))},
        is_causal=draft["mask"] == "causal",
        scale=draft["scale"],
        enable_gqa=grouped,
    )


def _features(case: Case) -> dict[str, bool | int | float | str]:
    query, key, value = (case.tensors[name].values for name in ("query", "key", "value"))
    mask = case.tensors.get("attn_mask")
    allowed = np.ones(1, bool) if mask is None else mask.values > (0 if mask.dtype == "bool" else -np.inf)
    with np.errstate(all="ignore"):
        score = np.nan_to_num(np.abs(query)).max(initial=0) * np.abs(key).max(initial=0)
    return {
        "queries": query.shape[-2],
        "keys": key.shape[-2],
        "as many queries as keys": query.shape[-2] == key.shape[-2],
        "values as wide as keys": value.shape[-1] == key.shape[-1],
        "a boolean mask": mask is not None and mask.dtype == "bool",
        "a query without keys": not allowed.any(-1).all(),
        "a masked first key": not allowed[..., :1].all(),
        "large scores": bool(score > 100),
    }


ATTENTION = Form(
    (
        Factor(
            "mask", ("none", "causal", "boolean", "additive", "bias"), weights={"causal": 1.5, "bias": 0.5}
        ),
        Factor("queries", ("as many as keys", "any number")),
        Factor("batch axes", ("batch and heads", "any"), weights={"batch and heads": 3}),
        Factor(
            "keys",
            ("own", "grouped", "one head", "one for the batch"),
            weights={"own": 5, "one for the batch": 0.5},
        ),
        Factor("scale", (None, 1.0, 0.375), weights={None: 2}),
        Factor("features", (4, 1, 3, 16, 64), weights={1: 0.5}),
        Factor("value features", ("same", "one more"), weights={"same": 3}),
        Factor("mask shape", tuple(_MASK_SHAPES)),
        Factor("mask pattern", tuple(_PATTERNS)),
        Factor("filled", ("query", "key", "value", "all")),
        VIEWED,
    ),
    _build,
    edges=("mask", "queries"),
    named=(Named("one query and one key keep their axes", (1, 1), {"features": 1}),),
    invalid={
        "wider keys": lengthened("key", "keys of another width than the queries"),
        "more values": lengthened("value", "more values than keys", -2),
    },
    min_rank=1,
    specials=values.specials_without("inf"),
    depth=0.6,
    features=_features,
)
