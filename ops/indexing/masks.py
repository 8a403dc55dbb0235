"""Ops that apply a mask, or make one from labels."""

import torch
from torch import Tensor

from opconform.ops import arguments
from opconform.ops.autograd import Gradients, Operator, apply
from opconform.ops.indexing.common import boolean, filling, for_summing, mover, whole_numbers
from opconform.ops.indexing.picking import pick, picker, true_places
from opconform.ops.shapes import Shape, broadcast_shape, unbroadcast


def _masked_fill_backward(grad: Tensor, wanted: object, x: Tensor, mask: Tensor, value: Tensor) -> Gradients:
    terms, filled = for_summing(grad), mask != 0
    return [unbroadcast(terms.where(~filled, 0), x.shape), None, terms.where(filled, 0).reshape(-1).sum(0)]


_MASKED_SELECT = picker("masked_select")
_MASKED_FILL = mover(
    "masked_fill",
    lambda shape, mask, value: broadcast_shape(shape, mask),
    lambda x, mask, value: torch.where(mask != 0, value, x),
    _masked_fill_backward,
    indices=("mask",),
)
_ONE_HOT = Operator(
    "one_hot",
    lambda shape, classes: (*shape, classes),
    lambda x, classes: (x.unsqueeze(-1) == torch.arange(classes, device=x.device)).to(torch.int64),
    None,
    structural=True,
)


def _common_shape(x: Tensor, mask: Tensor) -> Shape:
    try:
        return broadcast_shape(tuple(x.shape), tuple(mask.shape))
    except ValueError as error:
        raise ValueError(f"masked_select: {error}") from None


def masked_select(x: Tensor, mask: Tensor) -> Tensor:
    """The elements where the mask is true, always as a vector. x and the mask broadcast."""
    shape = _common_shape(arguments.tensor("masked_select", "x", x), boolean("masked_select", "mask", mask))
    flat_places = torch.arange(x.numel(), device=mask.device).view(x.shape).expand(shape).reshape(-1)
    return pick(_MASKED_SELECT, x, flat_places.index_select(0, true_places(mask.expand(shape))), 0, x.ndim)


def masked_fill(x: Tensor, mask: Tensor, value: Tensor | float) -> Tensor:
    """A copy of x with a number, or a 0-D tensor, where the mask is true. x and the mask broadcast."""
    op = "masked_fill"
    filler = filling(op, "value", value, arguments.tensor(op, "x", x), ())
    # As indices, so that the mask is not promoted to x's dtype.
    return apply(_MASKED_FILL, {"x": x, "mask": boolean(op, "mask", mask).to(torch.int64), "value": filler})


def one_hot(x: Tensor, num_classes: int = -1) -> Tensor:
    """For each label, an int64 row with a 1 at that place. With -1, the highest label sets the length."""
    labels = whole_numbers("one_hot", "x", x)
    classes = arguments.integer("one_hot", "num_classes", num_classes)
    if classes == -1:
        if labels.numel() == 0:
            raise ValueError("one_hot: num_classes cannot be inferred from no labels")
        classes = int(labels.max()) + 1
    elif classes < 1:
        raise ValueError(f"one_hot: num_classes must be positive or -1, got {classes}")
    outside = (labels < 0) | (labels >= classes)
    arguments.refuse_elements(outside, labels, "one_hot: each label must be in [0, num_classes)")
    return apply(_ONE_HOT, {"x": labels}, classes=classes)
