"""The look-up of rows in a table."""

import torch
from torch import Tensor

from opconform.ops import arguments
from opconform.ops.autograd import Gradients, apply, mover
from opconform.ops.dtypes import floating_only, for_summing
from opconform.ops.shapes import Shape


def _looked_up(weight: Tensor, index: Tensor, padding: int | None, by_frequency: bool) -> Tensor:
    # Detaching ends the view, so that the result may be changed in place.
    return weight.index_select(0, index.reshape(-1)).reshape(*index.shape, weight.shape[1]).detach()


def _backward(
    grad: Tensor, wanted: object, weight: Tensor, index: Tensor, padding: int | None, by_frequency: bool
) -> Gradients:
    places = index.reshape(-1)
    terms = for_summing(grad).reshape(len(places), weight.shape[1])
    if padding is not None:
        terms = terms.masked_fill((places == padding)[:, None], 0)
    total = terms.new_zeros(weight.shape).index_add(0, places, terms)
    if by_frequency:
        counts = places.new_zeros(len(weight)).index_add(0, places, torch.ones_like(places))
        total = total / counts.clamp_min(1)[:, None]
    return total, None


def _shape(weight: Shape, index: Shape, padding: int | None, by_frequency: bool) -> Shape:
    return (*index, weight[1])


_EMBEDDING = mover("embedding", _shape, _looked_up, _backward, floating_only, indices=("input",))


def embedding(
    input: Tensor, weight: Tensor, padding_idx: int | None = None, scale_grad_by_freq: bool = False
) -> Tensor:
    """The rows of `weight` at the indices in `input`. The options change only the gradient.

    The row at `padding_idx` gets none, and `scale_grad_by_freq` divides each row's by how often it is read.
    """
    name = _EMBEDDING.name
    index = arguments.whole_numbers(name, "input", input)
    if arguments.tensor(name, "weight", weight).ndim != 2:
        raise ValueError(f"{name}: weight must be a matrix, got shape {list(weight.shape)}")
    rows, padding = len(weight), None
    if padding_idx is not None:
        if not -rows <= arguments.integer(name, "padding_idx", padding_idx) < rows:
            raise ValueError(f"{name}: padding_idx {padding_idx} is out of range for {rows} rows")
        padding = padding_idx % rows
    arguments.refuse_elements((index < 0) | (index >= rows), index, f"{name}: input must name rows of weight")
    by_frequency = arguments.flag(name, "scale_grad_by_freq", scale_grad_by_freq)
    return apply(_EMBEDDING, {"weight": weight, "input": index}, padding=padding, by_frequency=by_frequency)
