"""Forms of the ops that take one array and an axis."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import Any

from opconform.cases import values
from opconform.cases.case import Case
from opconform.cases.recipe import Draft, Factor, Form, Named
from opconform.reference.axes import Axis, reduced_axes, reduced_length, reduced_shape

# Each way to write an axis: the least rank it needs, and the axis for a given rank.
AXES: dict[str, tuple[int, Callable[[int], Axis]]] = {
    "none": (0, lambda rank: None),
    "-1": (0, lambda rank: -1),
    "0": (0, lambda rank: 0),
    "last": (2, lambda rank: rank - 1),
    "first, negative": (2, lambda rank: -rank),
    "middle": (3, lambda rank: rank // 2),
    "middle, negative": (3, lambda rank: -2),
    "1": (4, lambda rank: 1),
    "2": (6, lambda rank: 2),
    "(-1,)": (1, lambda rank: (-1,)),
    "every axis": (2, lambda rank: tuple(range(rank))),
    "first and last": (2, lambda rank: (0, -1)),
    "last two, reversed": (3, lambda rank: (-1, rank - 2)),
    "first two": (3, lambda rank: (1, 0)),
    "()": (0, lambda rank: ()),
}
SINGLE = tuple(name for name, (_, axis) in AXES.items() if isinstance(axis(6), int))
KEEPDIMS = Factor("keepdims", (False, True))


def axis_factor(*levels: str) -> Factor:
    return Factor("axis", levels, {level: AXES[level][0] for level in levels}, weights={"none": 2, "()": 0.3})


def chosen_axis(draft: Draft) -> Axis:
    return AXES[draft["axis"]][1](len(draft.shape))


def single_axis(draft: Draft) -> int:
    """For a form whose levels are among SINGLE."""
    axis = chosen_axis(draft)
    assert isinstance(axis, int)
    return axis


def focus(choices: Mapping[str, Any], rank: int) -> int:
    return max(reduced_axes(AXES[choices["axis"]][1](rank), rank), default=rank - 1)


def bad_axis(reason: str, axis: Callable[[int], Axis], min_rank: int = 0) -> Callable[[Case], Case | None]:
    def spoil(case: Case) -> Case | None:
        rank = case.first.values.ndim
        if rank < min_rank or case.invalid:
            return None
        return replace(case.with_options(axis=axis(max(rank, 1))), invalid=reason)

    return spoil


OUT_OF_RANGE = {
    "axis too high": bad_axis("an axis out of range", lambda rank: rank),
    "axis too low": bad_axis("an axis out of range", lambda rank: -rank - 1),
}
BAD_AXES = OUT_OF_RANGE | {
    "axis twice": bad_axis("a repeated axis", lambda rank: (0, 0), 1),
    "axis twice, once negative": bad_axis("a repeated axis", lambda rank: (rank - 1, -1), 1),
}


def reduction(*options: Factor, domain: values.Domain = values.REAL, needs_elements: bool = False) -> Form:
    def build(draft: Draft) -> Case | None:
        axis = chosen_axis(draft)
        chosen = {option.name: draft[option.name] for option in (KEEPDIMS, *options)}
        chosen = {name: list(level) if isinstance(level, tuple) else level for name, level in chosen.items()}
        case = draft.case({"x": draft.data(draft.shape, axis, domain)}, axis=axis, **chosen)
        if not needs_elements or 0 not in draft.shape:
            return case
        if axis != () and reduced_length(draft.shape, axis) > 0:
            return case
        # With no result to give either, refusing and returning nothing are both fair.
        has_result = 0 not in reduced_shape(draft.shape, axis, keepdims=False)
        return replace(case, invalid="an extreme of nothing") if has_result else None

    return Form(
        (axis_factor(*AXES), KEEPDIMS, *options),
        build,
        edges=("axis", "keepdims"),
        named=(
            Named("all axes give 0-D", (2, 3)),
            Named("all axes with keepdims give ones, and the backward works", (2, 3), {"keepdims": True}),
            Named("a vector along its axis gives 0-D", (3,), {"axis": "0"}),
            Named("a 0-D input gives 0-D", ()),
        ),
        invalid=BAD_AXES,
        focus=focus,
    )


_INDEX_DTYPE = Factor("index dtype", ("int64", "int32"))
_PICKING = reduction(_INDEX_DTYPE, needs_elements=True)


def _build_index(draft: Draft) -> Case | None:
    case = _PICKING.build(draft)
    if case is None:
        return None
    options = dict(case.options)
    return replace(case, options={"dtype": options.pop(_INDEX_DTYPE.name), **options})


INDEX_OF_EXTREME = replace(
    _PICKING,
    factors=(axis_factor("none", *SINGLE), KEEPDIMS, _INDEX_DTYPE),
    build=_build_index,
    named=(
        *(
            Named(f"a 0-D input gives a 0-D {name} zero", (), {"index dtype": name})
            for name in _INDEX_DTYPE.levels
        ),
        Named("all axes give 0-D", (2, 3)),
    ),
    invalid=OUT_OF_RANGE,
)

MOMENT = reduction(Factor("correction", (0, 1, 2)))

# Binary fractions, so that every library finds the same positions however it rounds q * (n - 1).
QUANTILE = reduction(
    Factor("q", (0.5, 0.3125, 0.0, 1.0, 0.875, (0.25,), (0.75, 0.125, 0.5))),
    Factor("interpolation", ("linear", "lower", "higher", "midpoint", "nearest"), weights={"linear": 2}),
)


def _builder(domain: values.Domain) -> Callable[[Draft], Case]:
    return lambda draft: draft.case(
        {"x": draft.data(draft.shape, chosen_axis(draft), domain)}, axis=chosen_axis(draft)
    )


def scan(domain: values.Domain = values.REAL, specials: tuple[str, ...] = tuple(values.SPECIALS)) -> Form:
    return Form(
        (axis_factor(*SINGLE),),
        _builder(domain),
        edges=("axis",),
        named=(Named("one element stays 1-D", (1,)),),
        invalid=OUT_OF_RANGE,
        focus=focus,
        specials=specials,
    )


SQUEEZE = Form(
    (axis_factor(*AXES),),
    _builder(values.REAL),
    edges=("axis",),
    named=(Named("a 0-D input stays 0-D, and so does its gradient", ()), Named("ones give 0-D", (1, 1))),
    invalid=BAD_AXES,
    focus=focus,
    specials=("none", "nan last"),
)
