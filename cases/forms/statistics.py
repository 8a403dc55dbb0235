"""Forms of the reductions that skip NaN, of norms, and of differences and integrals."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np

from opconform.cases import values
from opconform.cases.case import Case, Tensor
from opconform.cases.forms.axes import OUT_OF_RANGE, SINGLE, axis_factor, focus, reduction, single_axis
from opconform.cases.forms.patterns import NANS, ZEROS
from opconform.cases.forms.shapes import VIEWED
from opconform.cases.recipe import Draft, Factor, Form, Named
from opconform.reference.axes import as_rows, reduced_length, reduced_shape

DEPTH = 0.5
_SCALAR = "a 0-D input"


def _nan_features(case: Case) -> dict[str, bool]:
    missing = np.isnan(as_rows(case.first.values, case.options["axis"]))
    return {"a row of NaN": bool(missing.size and missing.all(1).any())}


def skipping_nan(form: Form) -> Form:
    named = (*form.named, Named("a 0-D NaN gives 0-D", (), {"special": "nan first"}))
    return NANS.added_to(replace(form, named=named, features=_nan_features, depth=DEPTH))


RANGE = replace(reduction(needs_elements=True), depth=DEPTH)
COUNT = ZEROS.added_to(replace(reduction(), depth=DEPTH))

_NORM = reduction(Factor("ord", (2, 1, math.inf, -math.inf, 0, 3, 0.5, -1), weights={2: 2, 0: 0.5}))
NORM = replace(_NORM, named=(*_NORM.named, Named("a 0-D input along axis -1 gives 0-D", (), {"axis": "-1"})))

# How many elements `prepend` and `append` add.
_ADDED = {"none": (0, 0), "prepend": (1, 0), "append": (0, 1), "both": (2, 3)}


def _build_diff(draft: Draft) -> Case | None:
    axis, shape = single_axis(draft), draft.shape
    if draft["n"] == 0 and (not shape or draft["added"] != "none"):
        return None  # libraries return the input before they look at anything else

    def part(length: int) -> Tensor | None:
        if not length or not shape:
            return None
        return draft.data(tuple(length if i == axis % len(shape) else n for i, n in enumerate(shape)), axis)

    x, (before, after) = draft.data(shape, axis), _ADDED[draft["added"]]
    case = draft.case({"x": x, "prepend": part(before), "append": part(after)}, axis=axis, n=draft["n"])
    return case if shape else replace(case, invalid=_SCALAR)


def _with_ones(
    name: str, reason: str, shape: Callable[[Case], tuple[int, ...] | None]
) -> Callable[[Case], Case | None]:
    """Gives an optional input a shape that does not fit."""

    def spoil(case: Case) -> Case | None:
        wrong = shape(case)
        if wrong is None:
            return None
        tensors = {**case.tensors, name: Tensor.of(np.ones(wrong), case.dtype)}
        options = {key: value for key, value in case.options.items() if key != name}
        return replace(case, tensors=tensors, options=options, invalid=reason)

    return spoil


def _diff_features(case: Case) -> dict[str, bool]:
    shape, axis = case.first.values.shape, case.options["axis"]
    length = sum(tensor.values.shape[axis] for tensor in case.tensors.values())
    return {"an empty result": length <= case.options["n"] or 0 in reduced_shape(shape, axis, False)}


def _integral_features(case: Case) -> dict[str, bool]:
    y = case.first.values
    return {"no interval": y.size == 0 or reduced_length(y.shape, case.options["axis"]) == 1}


def _with_more_rows(case: Case) -> tuple[int, ...] | None:
    shape = list(case.first.values.shape)
    if len(shape) < 2 or case.options["n"] == 0:
        return None
    shape[(case.options["axis"] + 1) % len(shape)] += 1
    return tuple(shape)


def _longer_than_a_row(case: Case) -> tuple[int, ...] | None:
    """Not for fewer than three samples: a single interval would broadcast."""
    length = reduced_length(case.first.values.shape, case.options["axis"])
    return (length + 2,) if length > 2 else None


DIFF = Form(
    (
        axis_factor(*SINGLE),
        Factor("n", (1, 2, 0, 3, 5), weights={1: 2, 0: 0.3}),
        Factor("added", tuple(_ADDED)),
        VIEWED,
    ),
    _build_diff,
    edges=("axis", "added"),
    named=(Named("two elements give [1]", (2,)), Named("one element gives [0]", (1,))),
    invalid=OUT_OF_RANGE
    | {
        "negative n": lambda case: replace(case.with_options(n=-1), invalid=case.invalid or "a negative n"),
        "more rows": _with_ones("prepend", "a prepend that does not fit", _with_more_rows),
    },
    focus=focus,
    depth=DEPTH,
    features=_diff_features,
)


def integral(running: bool) -> Form:
    def build(draft: Draft) -> Case | None:
        axis, shape, spacing = single_axis(draft), draft.shape, draft["spacing"]
        y, x = draft.data(shape, axis), None
        if isinstance(spacing, str):
            # In no order, so that the widths have both signs and stay well above the points' rounding.
            points = draft.random.standard_normal(shape if spacing == "points for each row" else shape[axis])
            x = draft.tensor(points, simple=values.REAL.simple)
        case = draft.case({"y": y, "x": x}, dx=spacing if x is None else 1.0, axis=axis)
        return replace(case, invalid=_SCALAR) if running and not shape else case

    spacings = (1.0, "points", 0.375, "points for each row", -2.0)
    return Form(
        (axis_factor(*SINGLE), Factor("spacing", spacings, {"points": 1, "points for each row": 2}), VIEWED),
        build,
        edges=("axis", "spacing"),
        named=(Named("two samples give [1]", (2,)) if running else Named("a vector gives 0-D", (3,)),),
        invalid=OUT_OF_RANGE
        | {"more points": _with_ones("x", "more points than samples", _longer_than_a_row)},
        focus=focus,
        depth=DEPTH,
        features=_integral_features,
    )
