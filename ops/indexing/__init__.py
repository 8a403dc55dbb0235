"""Ops that move elements without arithmetic: changes of shape, joins and cuts, and indexing."""

from opconform.ops.indexing.copying import flip, pad, repeat, roll, tile
from opconform.ops.indexing.joining import concat, split, stack, unstack
from opconform.ops.indexing.masks import masked_fill, masked_select, one_hot
from opconform.ops.indexing.matrices import diagonal, tril, triu
from opconform.ops.indexing.picking import getitem, getitem_slice, getitem_tensor, take
from opconform.ops.indexing.scattering import gather, scatter, scatter_add
from opconform.ops.indexing.views import (
    atleast_1d,
    broadcast_to,
    expand_dims,
    flatten,
    moveaxis,
    permute_dims,
    reshape,
)

__all__ = [
    "atleast_1d",
    "broadcast_to",
    "concat",
    "diagonal",
    "expand_dims",
    "flatten",
    "flip",
    "gather",
    "getitem",
    "getitem_slice",
    "getitem_tensor",
    "masked_fill",
    "masked_select",
    "moveaxis",
    "one_hot",
    "pad",
    "permute_dims",
    "repeat",
    "reshape",
    "roll",
    "scatter",
    "scatter_add",
    "split",
    "stack",
    "take",
    "tile",
    "tril",
    "triu",
    "unstack",
]
