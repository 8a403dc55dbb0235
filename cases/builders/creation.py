"""Forms of the ops that make a vector from numbers alone. It has as many elements as the recipe's shape.

No element is beyond its dtype, and no count hangs on the rounding of a fraction, as in arange(1, 1.3, 0.1).
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from opconform.cases.builders.invalid import spoiled
from opconform.cases.builders.moving import given_or_not
from opconform.cases.case import Case
from opconform.cases.recipe import Draft, Factor, Form, Named
from opconform.reference.dtypes import FORMATS, represent

_INFERRED = Factor("inferred dtype", (False, True), weights={False: 3})
_USUAL: dict[str, Any] = {"has_input": False, "kinds": ("plain",), "specials": ("none",), "depth": 0.3}
# Too many digits for a detour through a narrower dtype.
_FAR = {
    "float64": 2**30 + 1,
    "int64": 2**62 + 1,
    "int32": 2**30 + 1,
    "int16": 2**14 + 1,
    "int8": 65,
    "uint8": 129,
}
_STARTS: dict[str, Callable[[int, str], float]] = {
    "0": lambda drawn, dtype: 0,
    "positive": lambda drawn, dtype: drawn,
    "negative": lambda drawn, dtype: -drawn,
    "a half": lambda drawn, dtype: drawn - 5.5,
    "a tenth": lambda drawn, dtype: drawn / 10 if drawn != 5 else 1.1,
    "far": lambda drawn, dtype: _FAR.get(dtype, 1000) + 2 * drawn,
}
_START = Factor("start", tuple(_STARTS), floats_only=frozenset({"a half", "a tenth"}), weights={"0": 2})


def _start(draft: Draft) -> float:
    return _STARTS[draft["start"]](int(draft.random.integers(1, 10)), draft.dtype)


def _dtype(draft: Draft) -> str | None:
    """It is left to the target only where the case's is one that it may pick."""
    return None if draft[_INFERRED.name] and draft.dtype in ("float32", "int64") else draft.dtype


def _fits(dtype: str, *numbers: float) -> bool:
    if dtype in FORMATS:
        return max(map(abs, numbers)) <= FORMATS[dtype].largest
    return np.iinfo(dtype).min <= min(numbers) and max(numbers) <= np.iinfo(dtype).max


def _stop(draft: Draft, start: float, step: float, count: int) -> float:
    """On a step only if float32 holds all three, or they are integers."""
    level, stop = draft["stop"], start + count * step
    if level == "behind the start":
        return start - 2 * step
    if draft.dtype not in FORMATS:
        short = {"just past a step": abs(step) - 1, "just short of a step": min(abs(step) - 1, 1)}.get(
            level, 0
        )
        return stop - (short if step > 0 else -short) * bool(count)
    is_exact = not (start % 0.125 or step % 0.125)
    if not count or (is_exact and level in ("on a step", "left out")):
        return stop
    return round(stop - step * (0.75 if level == "just past a step" else 0.25), 6)


def _build_arange(draft: Draft) -> Case | None:
    count, step, dtype = math.prod(draft.shape), draft["step"], _dtype(draft)
    start = 0 if draft["stop"] == "left out" else _start(draft)
    stop = _stop(draft, start, step, count)
    if not _fits(draft.dtype, start, stop):
        return None
    if isinstance(start, float) or isinstance(step, float):  # then that alone makes the default dtype a float
        stop = int(stop) if stop % 1 == 0 else stop
    elif dtype is None and draft.dtype in FORMATS:
        stop = float(stop)
    bounds = {"start": stop, "stop": None} if draft["stop"] == "left out" else {"start": start, "stop": stop}
    shape = (count * (draft["stop"] != "behind the start"),)
    return draft.case_without_input(shape, **bounds, step=step, dtype=dtype)


def _features(case: Case, *numbers: str) -> dict[str, Any]:
    given = np.array([case.options[name] or 0 for name in numbers], np.float64)
    return {
        **given_or_not(case, "start", "stop", "dtype"),
        "a fraction": bool((given % 1 != 0).any()),
        "a number that float32 lacks": bool((represent(given, "float32") != given).any()),
    }


def _arange_features(case: Case) -> dict[str, Any]:
    start, stop, step = (case.options[name] for name in ("start", "stop", "step"))
    span = start if stop is None else stop - start
    return _features(case, "start", "stop", "step") | {
        "a negative step": step < 0,
        "a stop between two steps": span % step != 0,
        "a stop behind the start": span * step < 0,
    }


_FRACTIONS = (0.5, 0.1, -0.3, -0.25)
ARANGE = Form(
    (
        _START,
        Factor("step", (1, 3, -1, -3, *_FRACTIONS), floats_only=frozenset(_FRACTIONS), weights={1: 2}),
        Factor(
            "stop",
            ("on a step", "just past a step", "just short of a step", "left out", "behind the start"),
            weights={"behind the start": 0.3},
            degenerate=frozenset({"behind the start"}),
        ),
        _INFERRED,
    ),
    _build_arange,
    edges=("stop",),
    named=(Named("one element gives [1]", (1,)), Named("a start at the stop gives [0]", (0,))),
    invalid={"step 0": spoiled("a step of 0", lambda shape: {"step": 0})},
    rare=(
        *({"start": "far", "step": step} for step in (1, -1)),
        *({"start": "negative", "step": step, "stop": "just past a step"} for step in (3, -3, 0.1, -0.3)),
        {"start": "a half", "stop": "just short of a step", _INFERRED.name: True},
        {"step": 0.5, _INFERRED.name: True},
    ),
    features=_arange_features,
    **_USUAL,
)

_STOPS: dict[str, Callable[[float], float]] = {
    "higher": lambda start: start + 5,
    "lower": lambda start: start - 7,
    "a fraction higher": lambda start: round(start + 0.7, 6),
    "the start": lambda start: start,
    "near 0": lambda start: 0.001,
    "far": lambda start: start + 30_000,
}


def _build_linspace(draft: Draft) -> Case:
    start, num = _start(draft), math.prod(draft.shape)
    stop, endpoint = _STOPS[draft["stop"]](start), draft["endpoint"]
    return draft.case_without_input(
        (num,), start=start, stop=stop, num=num, dtype=_dtype(draft), endpoint=endpoint
    )


def _linspace_features(case: Case) -> dict[str, Any]:
    start, stop = case.options["start"], case.options["stop"]
    found = {"a stop below the start": stop < start, "a stop equal to the start": stop == start}
    return _features(case, "start", "stop") | given_or_not(case, "num") | found


LINSPACE = Form(
    (_START, Factor("stop", tuple(_STOPS)), Factor("endpoint", (True, False)), _INFERRED),
    _build_linspace,
    edges=("start", "endpoint"),
    named=(Named("one point gives [1], and is the start", (1,)), Named("no points give [0]", (0,))),
    invalid={"negative num": spoiled("a negative number of points", lambda shape: {"num": -1})},
    rare=tuple({"start": "far", "stop": stop} for stop in ("near 0", "a fraction higher", "the start")),
    features=_linspace_features,
    **_USUAL,
)
