"""Paddle's indexing."""

from opconform.harness.adapters.framework import Given, Row, Unsupported
from opconform.harness.adapters.paddle.releases import (
    WIDE_FLOATS,
    WIDE_NUMBERS,
    CallsSince,
    DtypesSince,
    F,
    Release,
    as_of,
)
from opconform.harness.adapters.rows import (
    HALVES,
    documented_for,
    each_row,
    from_the_front_along_an_axis,
    picked,
    subscripts,
    unless,
    with_known_classes,
)


def _take(given: Given) -> str:
    if given.axis is None:
        return "paddle.take({x}, {indices})"
    if given.indices.ndim > 1:
        raise Unsupported("along an axis, documented for up to one axis of indices")
    return f"paddle.{'index_select' if given.indices.ndim else 'gather'}({{x}}, {{indices}}, axis={{axis}})"


_PUT = "paddle.put_along_axis({x}, {index}, {src}, {axis}, "
_ONE_HOT = F + "one_hot({x}, {num_classes})"
_CALLS: CallsSince = {
    (2, 6): {
        **subscripts(),
        "take": from_the_front_along_an_axis(_take),
        "gather": "paddle.take_along_axis({x}, {index}, {axis}, broadcast=False)",
        "scatter": _PUT + "broadcast=False)",
        "scatter_add": _PUT + "reduce='add', broadcast=False)",
        "masked_select": "paddle.masked_select({x}, {mask})",
        "masked_fill": "paddle.masked_fill({x}, {mask}, {value})",
        "one_hot": with_known_classes(_ONE_HOT),
    },
    (3, 3): {"take": _take, "one_hot": _ONE_HOT},
}
_DTYPES: DtypesSince = {
    (2, 6): {
        "gather scatter scatter_add": WIDE_FLOATS,
        "take": WIDE_NUMBERS,
        "masked_select masked_fill": (*WIDE_NUMBERS, *HALVES),
    },
    (3, 3): {"gather scatter scatter_add": (*WIDE_NUMBERS, *HALVES, "uint8")},
}


def calls(release: Release) -> dict[str, Row]:
    return documented_for(as_of(release, _CALLS), as_of(release, _DTYPES))


def _fluid_take(given: Given) -> str:
    if given.axis is None or given.indices.ndim != 1:
        raise Unsupported("documented for an axis and a vector of indices")
    return "fluid.layers.index_select({x}, {indices}, dim={axis})"


def _from_the_front(row: Row) -> Row:
    return unless(lambda given: given.axis < 0, "no ellipsis, and so no way to count axes from the end", row)


# Its scatter writes whole rows.
FLUID: dict[str, Row] = {
    **each_row(_from_the_front, picked(subscripts(), "getitem getitem_slice")),
    "take": _fluid_take,
    "one_hot": with_known_classes("fluid.one_hot({x}, {num_classes})"),
}
