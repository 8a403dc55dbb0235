"""Paddle's indexing."""

from functools import partial

from opconform.harness.adapters import rows
from opconform.harness.adapters.framework import Given, Unsupported
from opconform.harness.adapters.paddle.releases import WIDE_FLOATS, WIDE_NUMBERS, CallsSince, DtypesSince, F
from opconform.harness.adapters.rows import each_row, picked, unless


def _take(given: Given) -> str:
    if given.axis is None:
        return "paddle.take({x}, {indices})"
    if given.indices.ndim > 1:
        raise Unsupported("along an axis, documented for up to one axis of indices")
    return f"paddle.{'index_select' if given.indices.ndim else 'gather'}({{x}}, {{indices}}, axis={{axis}})"


_PUT = "paddle.put_along_axis({x}, {index}, {src}, {axis}, "
_INDEX_ADD = "paddle.index_add({x}, {index}, {axis}, {source}"
_ONE_HOT = F + "one_hot({x}, {num_classes})"


def _scatter_reduce(given: Given) -> str:
    reduce = {"sum": "add", "prod": "multiply"}.get(given.reduce, given.reduce)
    return _PUT + f"reduce={reduce!r}, include_self={{include_self}}, broadcast=False)"


def _fluid_take(given: Given) -> str:
    if given.axis is None or given.indices.ndim != 1:
        raise Unsupported("documented for an axis and a vector of indices")
    return "fluid.layers.index_select({x}, {indices}, dim={axis})"


_from_the_front = partial(
    unless, lambda given: given.axis < 0, "no ellipsis, and so no way to count axes from the end"
)

CALLS: CallsSince = {
    # Its scatter writes whole rows.
    (1, 8): {
        **each_row(_from_the_front, picked(rows.subscripts(), "getitem getitem_slice")),
        "take": _fluid_take,
        "one_hot": rows.with_known_classes("fluid.one_hot({x}, {num_classes})"),
    },
    (2, 6): {
        **rows.subscripts(),
        "take": rows.from_the_front_along_an_axis(_take),
        "gather": "paddle.take_along_axis({x}, {index}, {axis}, broadcast=False)",
        "scatter": _PUT + "broadcast=False)",
        "scatter_add": _PUT + "reduce='add', broadcast=False)",
        "scatter_reduce": _scatter_reduce,
        "index_add": _INDEX_ADD + ")",
        "index_put": "paddle.index_put({x}, {indices}, {values}, accumulate={accumulate})",
        "masked_select": "paddle.masked_select({x}, {mask})",
        "masked_fill": "paddle.masked_fill({x}, {mask}, {value})",
        "one_hot": rows.with_known_classes(_ONE_HOT),
    },
    (3, 3): {"take": _take, "one_hot": _ONE_HOT, "index_add": _INDEX_ADD + ", alpha={alpha})"},
}
DTYPES: DtypesSince = {
    (2, 6): {
        "gather scatter scatter_add scatter_reduce": WIDE_FLOATS,
        "index_add": (*WIDE_NUMBERS, "float16"),
        "index_put": (*WIDE_NUMBERS, "float16", "bool"),
        "take": WIDE_NUMBERS,
        "masked_select masked_fill": (*WIDE_NUMBERS, *rows.HALVES),
    },
    (3, 3): {"gather scatter scatter_add scatter_reduce": (*WIDE_NUMBERS, *rows.HALVES, "uint8")},
}
