"""Forms of differences and integrals."""

from dataclasses import replace

from opconform.cases import values
from opconform.cases.builders.axes import OUT_OF_RANGE, SINGLE, axis_factor, focus, single_axis
from opconform.cases.builders.invalid import with_misfit
from opconform.cases.builders.operands import VIEWED
from opconform.cases.case import Case, Tensor
from opconform.cases.recipe import Draft, Factor, Form, Named
from opconform.reference.axes import reduced_length, reduced_shape

_SCALAR = "a 0-D input"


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
        "more rows": with_misfit("a prepend that does not fit", "prepend", _with_more_rows),
    },
    focus=focus,
    depth=0.5,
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
        | {"more points": with_misfit("more points than samples", "x", _longer_than_a_row)},
        focus=focus,
        depth=0.5,
        features=_integral_features,
    )
