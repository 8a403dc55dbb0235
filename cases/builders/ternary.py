"""The forms of where, clip and lerp."""

from collections.abc import Mapping
from dataclasses import replace
from typing import Any

import numpy as np

from opconform.cases.builders.binary import NAMED, Operand, Pair, case_of, of_a_pair, operand_features
from opconform.cases.builders.elements import drawn, scattered, some_places
from opconform.cases.case import Case, Tensor
from opconform.cases.recipe import Draft, Factor, Named
from opconform.cases.values import REAL
from opconform.reference.axes import Shape
from opconform.reference.dtypes import FORMATS, Array

_THIRD = Factor("third shape", ("same", "0-D", "last axis"), {"0-D": 1, "last axis": 2}, weights={"same": 2})


def _third_shape(draft: Draft, level: str) -> Shape:
    return {"0-D": (), "last axis": draft.shape[-1:]}.get(level, draft.shape)


_CHOICES = Pair()


def _build_where(draft: Draft) -> Case:
    operands = _CHOICES.draw(draft)
    share = {"positive": 1, "negative": 0}.get(draft["values"], 0.5)
    condition = draft.random.random(_third_shape(draft, draft["third shape"])) < share
    return case_of(draft, operands | {"condition": draft.tensor(condition, "bool", (1, 0))})


WHERE = replace(of_a_pair(_CHOICES), factors=(*_CHOICES.factors, _THIRD), build=_build_where, lead="x1 x2")

_BOUND_FORMS = ("scalar", "same", "0-D", "last axis", "none")
_BOUNDS = {"apart": (-1, 2), "from 0": (0, 0.5), "up to 0": (-1.5, 0), "equal": (1, 1), "negative": (-3, -1)}
_CLIP_SPECIALS = {"nan last": (np.nan,), "+inf and -inf": (np.inf, -np.inf), "a zero": (0,)}


def _bound(draft: Draft, name: str, value: float) -> Operand | None:
    """A tensor's elements lie at the value or further out, so that min never passes max."""
    if draft[name] == "none":
        return None
    if draft[name] == "scalar":
        return value
    shape = _third_shape(draft, draft[name])
    outwards = np.where(some_places(draft.random, shape), 0, draft.random.integers(3, size=shape))
    array = value + outwards * (1 if name == "max" else -1)
    return draft.tensor(np.maximum(array, 0) if draft.dtype == "uint8" else array, simple=(value,))


def _build_clip(draft: Draft) -> Case | None:
    if draft["min"] == draft["max"] == "none":
        return None
    ends: tuple[float, ...] = _BOUNDS[draft["bounds"]]
    if draft.dtype not in FORMATS:
        ends = tuple(max(int(each), 0) if draft.dtype == "uint8" else int(each) for each in ends)
    array: Array = drawn(draft.random, REAL, draft.shape, draft.dtype, draft["values"])
    pool = ends if draft["special"] == "on the bounds" else _CLIP_SPECIALS.get(draft["special"], ())
    x = draft.tensor(scattered(draft.random, array, pool, draft.dtype), simple=REAL.simple)
    return case_of(
        draft, {"x": x, "min": _bound(draft, "min", ends[0]), "max": _bound(draft, "max", ends[1])}
    )


_CLIP = of_a_pair(_CHOICES)
CLIP = replace(
    _CLIP,
    factors=(
        *(Factor(name, _BOUND_FORMS, {"0-D": 1, "last axis": 2}) for name in ("min", "max")),
        Factor("bounds", tuple(_BOUNDS), weights={"apart": 2}),
        _CHOICES.factors[-1],
    ),
    build=_build_clip,
    edges=("min",),
    named=(
        Named("a 0-D input gives 0-D", ()),
        Named("0-D bounds keep a 0-D input 0-D", (), {"min": "same", "max": "same"}),
        Named("0-D bounds keep the input's shape", (2, 3), {"min": "0-D", "max": "0-D"}),
    ),
    invalid={},
    specials=("none", "on the bounds", *_CLIP_SPECIALS),
)

# At an infinite end the usual formulas differ.
_ENDS = Pair(scalars=(), mixes=(), lacking=("+inf", "all +inf", "+inf and -inf"))
_WEIGHTS = (0, 1, 0.5, 0.25, 1.5, -1)


def _build_lerp(draft: Draft) -> Case:
    start, end = _ENDS.draw(draft).values()
    weight: Tensor | float = draft["scalar weight"]
    if draft["weight"] != "scalar":
        array = draft.random.random(_third_shape(draft, draft["weight"]))
        pool = _WEIGHTS if draft["special"] != "none" else ()
        weight = draft.tensor(scattered(draft.random, np.array(array), pool, draft.dtype), simple=(0.5, 0, 1))
    return case_of(draft, {"start": start, "end": end, "weight": weight})


def _lerp_features(case: Case) -> Mapping[str, Any]:
    weight = np.asarray(case.arguments["weight"])
    return {**operand_features(case), "a weight outside 0 to 1": bool(np.any((weight < 0) | (weight > 1)))}


LERP = replace(
    of_a_pair(_ENDS),
    factors=(
        *_ENDS.factors,
        Factor("weight", (*_THIRD.levels, "scalar"), _THIRD.min_rank),
        Factor("scalar weight", (0.25, 0.75, 0.0, 1.0, 1.5)),
    ),
    build=_build_lerp,
    features=_lerp_features,
    named=(*NAMED[:-1], Named("a Python weight keeps 0-D", (), {"weight": "scalar"})),
)
