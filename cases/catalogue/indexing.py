"""The ops that read or write by an index or a mask."""

from opconform.cases.builders import indexing as forms
from opconform.cases.builders import masks, scattering, updating
from opconform.cases.declare import NUMBERS, family
from opconform.cases.op import Op
from opconform.reference.conventions.indexing import INTEGER_MEAN, NEGATIVE_INDEX, ONE_HOT_DTYPE
from opconform.reference.conventions.reductions import SCALAR_AXIS
from opconform.reference.dtypes import ALL_DTYPES
from opconform.reference.formulas import indexing
from opconform.reference.formulas.updating import INDEX_ADD, INDEX_PUT, SCATTER_REDUCE

OPS = family(
    "indexing",
    Op("getitem", indexing.GETITEM, forms.GETITEM, ALL_DTYPES),
    Op("getitem_slice", indexing.GETITEM_SLICE, forms.GETITEM_SLICE, ALL_DTYPES),
    Op("getitem_tensor", indexing.GETITEM_TENSOR, forms.GETITEM_TENSOR, ALL_DTYPES),
    Op("take", indexing.TAKE, forms.TAKE, ALL_DTYPES, conventions=[NEGATIVE_INDEX]),
    Op("gather", indexing.GATHER, scattering.GATHER, ALL_DTYPES, conventions=[SCALAR_AXIS]),
    Op("scatter", indexing.SCATTER, scattering.SCATTER, ALL_DTYPES, conventions=[SCALAR_AXIS]),
    Op("scatter_add", indexing.SCATTER_ADD, scattering.SCATTER_ADD, NUMBERS, conventions=[SCALAR_AXIS]),
    Op(
        "scatter_reduce",
        SCATTER_REDUCE,
        scattering.SCATTER_REDUCE,
        NUMBERS,
        conventions=[SCALAR_AXIS, INTEGER_MEAN],
    ),
    Op("index_add", INDEX_ADD, updating.INDEX_ADD, NUMBERS, conventions=[SCALAR_AXIS]),
    Op("index_put", INDEX_PUT, updating.INDEX_PUT, ALL_DTYPES),
    Op("masked_select", indexing.MASKED_SELECT, masks.MASKED_SELECT, ALL_DTYPES),
    Op("masked_fill", indexing.MASKED_FILL, masks.MASKED_FILL, ALL_DTYPES),
    Op("one_hot", indexing.ONE_HOT, masks.ONE_HOT, ("int64", "int32"), conventions=[ONE_HOT_DTYPE]),
)
