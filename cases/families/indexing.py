"""The ops that move elements: changes of shape, joins and cuts, and indexing."""

from opconform.cases.forms import copying, indexing, joining, masks, reshaping, scattering
from opconform.cases.op import Op
from opconform.cases.recipe import Form
from opconform.reference.dtypes import ALL_DTYPES, FLOATS, INTEGERS
from opconform.reference.indexing import indices, shapes

_REFERENCES = shapes.REFERENCES | indices.REFERENCES
_DTYPES = {"scatter_add": FLOATS + INTEGERS, "one_hot": ("int64", "int32")}

_FAMILIES: dict[str, dict[str, Form]] = {
    "structure": {
        "reshape": reshaping.RESHAPE,
        "flatten": reshaping.FLATTEN,
        "expand_dims": reshaping.EXPAND_DIMS,
        "atleast_1d": reshaping.ATLEAST_1D,
        "broadcast_to": reshaping.BROADCAST_TO,
        "permute_dims": reshaping.PERMUTE_DIMS,
        "moveaxis": reshaping.MOVEAXIS,
        "stack": joining.STACK,
        "unstack": joining.UNSTACK,
        "concat": joining.CONCAT,
        "split": joining.SPLIT,
        "flip": copying.FLIP,
        "roll": copying.ROLL,
        "tile": copying.TILE,
        "repeat": copying.REPEAT,
        "pad": copying.PAD,
        "diagonal": reshaping.DIAGONAL,
        "tril": reshaping.TRIANGLE,
        "triu": reshaping.TRIANGLE,
    },
    "indexing": {
        "getitem": indexing.GETITEM,
        "getitem_slice": indexing.GETITEM_SLICE,
        "getitem_tensor": indexing.GETITEM_TENSOR,
        "take": indexing.TAKE,
        "gather": scattering.GATHER,
        "scatter": scattering.SCATTER,
        "scatter_add": scattering.SCATTER_ADD,
        "masked_select": masks.MASKED_SELECT,
        "masked_fill": masks.MASKED_FILL,
        "one_hot": masks.ONE_HOT,
    },
}

OPS = [
    Op(name, family, _REFERENCES[name], form, _DTYPES.get(name, ALL_DTYPES))
    for family, forms in _FAMILIES.items()
    for name, form in forms.items()
]
