"""The ops that change a shape, or join, cut, repeat, reorder or cast elements; and those that make them."""

from typing import Any

from opconform.cases.builders import casting, copying, creation, joining, reshaping
from opconform.cases.declare import NUMBERS, declare, family
from opconform.cases.op import Op
from opconform.cases.recipe import Named
from opconform.reference.conventions.reductions import NO_AXIS, OF_AXES, SCALAR_AXIS
from opconform.reference.conventions.structure import (
    DEFAULT_FLOAT,
    DEFAULT_INTEGER,
    LENGTH_DTYPE,
    LONG_AXIS,
    MIXED_DTYPES,
    NEGATIVE_AXIS,
    ONE_SHIFT,
    REPEATED_SCALAR,
    STOP_BEHIND,
)
from opconform.reference.dtypes import ALL_DTYPES
from opconform.reference.formulas import structure
from opconform.reference.formulas.creation import ARANGE, LINSPACE

_METADATA: dict[str, Any] = {
    "inputs": {"x": "(...)"},
    "dtypes": ALL_DTYPES,
    "conventions": [LENGTH_DTYPE],
    "is_metadata": True,
    "edges": ("dtype",),
    "specials": ("none",),
}

OPS = family(
    "structure",
    declare(
        "squeeze",
        structure.SQUEEZE,
        {"x": "(...)"},
        {"axis": "any axes"},
        dtypes=ALL_DTYPES,
        conventions=[*OF_AXES, LONG_AXIS],
        drops_axes=True,
        named=(Named("a 0-D input stays 0-D, and so does its gradient", ()), Named("ones give 0-D", (1, 1))),
        specials=("none", "nan last"),
    ),
    declare("shape", structure.SHAPE, named=(Named("a 0-D input gives an empty vector", ()),), **_METADATA),
    declare("numel", structure.NUMEL, named=(Named("a 0-D input gives 1", ()),), **_METADATA),
    Op("reshape_log_det", structure.RESHAPE_LOG_DET, reshaping.RESHAPE_LOG_DET),
    Op("reshape", structure.RESHAPE, reshaping.RESHAPE, ALL_DTYPES),
    Op("flatten", structure.FLATTEN, reshaping.FLATTEN, ALL_DTYPES),
    Op("expand_dims", structure.EXPAND_DIMS, reshaping.EXPAND_DIMS, ALL_DTYPES),
    Op("atleast_1d", structure.ATLEAST_1D, reshaping.ATLEAST_1D, ALL_DTYPES),
    Op("broadcast_to", structure.BROADCAST_TO, reshaping.BROADCAST_TO, ALL_DTYPES),
    Op(
        "permute_dims",
        structure.PERMUTE_DIMS,
        reshaping.PERMUTE_DIMS,
        ALL_DTYPES,
        conventions=[NEGATIVE_AXIS],
    ),
    Op("moveaxis", structure.MOVEAXIS, reshaping.MOVEAXIS, ALL_DTYPES),
    Op("stack", structure.STACK, joining.STACK, ALL_DTYPES, conventions=[MIXED_DTYPES]),
    Op("unstack", structure.UNSTACK, joining.UNSTACK, ALL_DTYPES),
    Op("concat", structure.CONCAT, joining.CONCAT, ALL_DTYPES, conventions=[MIXED_DTYPES]),
    Op("split", structure.SPLIT, joining.SPLIT, ALL_DTYPES),
    Op("flip", structure.FLIP, copying.FLIP, ALL_DTYPES, conventions=[SCALAR_AXIS, NO_AXIS]),
    Op("roll", structure.ROLL, copying.ROLL, ALL_DTYPES, conventions=[SCALAR_AXIS, ONE_SHIFT]),
    Op("tile", structure.TILE, copying.TILE, ALL_DTYPES),
    Op("repeat", structure.REPEAT, copying.REPEAT, ALL_DTYPES, conventions=[REPEATED_SCALAR]),
    Op("pad", structure.PAD, copying.PAD, ALL_DTYPES),
    Op("diagonal", structure.DIAGONAL, reshaping.DIAGONAL, ALL_DTYPES),
    Op("tril", structure.TRIL, reshaping.TRIANGLE, ALL_DTYPES),
    Op("triu", structure.TRIU, reshaping.TRIANGLE, ALL_DTYPES),
    Op("astype", structure.ASTYPE, casting.ASTYPE, ALL_DTYPES),
)
OPS += family(
    "creation",
    Op("arange", ARANGE, creation.ARANGE, NUMBERS, conventions=[DEFAULT_INTEGER, DEFAULT_FLOAT, STOP_BEHIND]),
    Op("linspace", LINSPACE, creation.LINSPACE, conventions=[DEFAULT_FLOAT]),
)
