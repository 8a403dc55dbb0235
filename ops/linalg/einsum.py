"""einsum, as batched matrix products from left to right. Each gradient is another such contraction."""

import math
from collections.abc import Sequence
from typing import NamedTuple

import torch
from torch import Tensor

from opconform.ops.autograd import Gradients, Operator, apply
from opconform.ops.dtypes import numbers_only
from opconform.ops.linalg.products import matrix_product
from opconform.ops.shapes import Shape

Labels = tuple[str, ...]  # one for each axis: a letter, or for an axis of an ellipsis its place from the last


class _Labelled(NamedTuple):
    """A tensor with a different label for each axis."""

    tensor: Tensor
    labels: Labels

    def arranged(self, labels: Sequence[str]) -> Tensor:
        """Summed over the other labels."""
        summed = [axis for axis, label in enumerate(self.labels) if label not in labels]
        x = self.tensor.sum(summed).to(self.tensor.dtype) if summed else self.tensor
        left = [label for label in self.labels if label in labels]
        return x.permute([left.index(label) for label in labels])


def _labels(term: str, span: int) -> Labels:
    before, ellipsis, after = term.partition("...")
    if not all(each.isascii() and each.isalpha() for each in before + after):
        raise ValueError(f"a term is made of letters and one ellipsis at most, got {term!r}")
    return (*before, *[str(place) for place in range(span if ellipsis else 0, 0, -1)], *after)


def _parsed(equation: str, ranks: Sequence[int]) -> tuple[list[Labels], Labels]:
    inputs, arrow, result = equation.replace(" ", "").partition("->")
    texts = inputs.split(",")
    if len(texts) != len(ranks):
        raise ValueError(f"the equation has {len(texts)} terms, for {len(ranks)} operands")
    spans = [rank - len(text.replace("...", "")) for text, rank in zip(texts, ranks, strict=True)]
    terms = [_labels(text, span) for text, span in zip(texts, spans, strict=True)]
    for text, term, rank in zip(texts, terms, ranks, strict=True):
        if len(term) != rank:
            raise ValueError(f"the term {text!r} does not fit an operand of rank {rank}")
    if not arrow:
        result = "..." + "".join(
            sorted([each for each in inputs if each.isalpha() and inputs.count(each) == 1])
        )
    output = _labels(result, max(spans))
    if len(set(output)) < len(output) or not all(any(each in term for term in terms) for each in output):
        raise ValueError(f"the result's letters must differ and come from the operands, got {result!r}")
    return terms, output


def _lengths(terms: Sequence[Labels], shapes: Sequence[Shape]) -> dict[str, int]:
    """A length of 1 broadcasts between operands, but not within one."""
    lengths: dict[str, int] = {}
    for term, shape in zip(terms, shapes, strict=True):
        for label, length in zip(term, shape, strict=True):
            known = lengths.get(label, 1)
            if length != shape[term.index(label)] or (1 not in (known, length) and known != length):
                what = f"the letter {label}" if label.isalpha() else "the ellipsis"
                raise ValueError(f"the lengths of {what} differ in shapes {[list(each) for each in shapes]}")
            lengths[label] = known if length == 1 else length
    return lengths


def _einsum_shape(*shapes: Shape, equation: str) -> Shape:
    terms, output = _parsed(equation, [len(shape) for shape in shapes])
    lengths = _lengths(terms, shapes)
    return tuple([lengths[label] for label in output])


def _plain(x: Tensor, term: Labels, lengths: dict[str, int]) -> _Labelled:
    """Without the axes that broadcast, and with the diagonal of each repeated letter."""
    kept = [axis for axis, label in enumerate(term) if x.shape[axis] == lengths[label]]
    x, labels = x.reshape([x.shape[axis] for axis in kept]), [term[axis] for axis in kept]
    for label in term:
        while labels.count(label) > 1:
            pair = [axis for axis, each in enumerate(labels) if each == label][:2]
            x = x.diagonal(0, *pair)
            labels = [each for axis, each in enumerate(labels) if axis not in pair] + [label]
    return _Labelled(x, tuple(labels))


def _contracted(operands: Sequence[_Labelled], wanted: Labels, lengths: dict[str, int]) -> _Labelled:
    """It may still have labels that are not wanted."""

    def matrices(x: _Labelled, *groups: list[str]) -> Tensor:
        flat = x.arranged([label for group in groups for label in group])
        return flat.reshape([math.prod([lengths[label] for label in group]) for group in groups])

    left = operands[0]
    for place, right in enumerate(operands[1:], 2):
        needed = [*wanted, *[label for later in operands[place:] for label in later.labels]]
        batch = [each for each in left.labels if each in right.labels and each in needed]
        inner = [each for each in left.labels if each in right.labels and each not in needed]
        rows = [each for each in left.labels if each not in right.labels and each in needed]
        columns = [each for each in right.labels if each not in left.labels and each in needed]
        product = matrix_product(matrices(left, batch, rows, inner), matrices(right, batch, inner, columns))
        labels = (*batch, *rows, *columns)
        left = _Labelled(product.reshape([lengths[label] for label in labels]), labels)
    return left


def _prepared(
    operands: Sequence[Tensor], equation: str
) -> tuple[list[_Labelled], list[Labels], Labels, dict[str, int]]:
    terms, output = _parsed(equation, [x.ndim for x in operands])
    lengths = _lengths(terms, [tuple(x.shape) for x in operands])
    return [_plain(x, term, lengths) for x, term in zip(operands, terms, strict=True)], terms, output, lengths


def _einsum(*operands: Tensor, equation: str) -> Tensor:
    plain, _, output, lengths = _prepared(operands, equation)
    result = _contracted(plain, output, lengths).arranged(output)
    return result.clone() if len(operands) == 1 else result


def _spread(gradient: _Labelled, own: Labels, term: Labels, shape: Shape) -> Tensor:
    """The inverse of `_plain`. The gradient is the same all along a label that the operand alone has."""
    present = [label for label in own if label in gradient.labels]
    firsts = [label in present and term.index(label) == axis for axis, label in enumerate(term)]
    x = gradient.arranged([label for label, is_first in zip(term, firsts, strict=True) if is_first])
    x = x.reshape([length if is_first else 1 for length, is_first in zip(shape, firsts, strict=True)])

    def places(axis: int) -> Tensor:
        return torch.arange(shape[axis], device=x.device).reshape(shape[axis], *[1] * (len(shape) - axis - 1))

    for axis, label in enumerate(term):
        if term.index(label) != axis:
            x = torch.where(places(axis) == places(term.index(label)), x, 0)
    return x.expand(shape).clone()


def _einsum_backward(grad: Tensor, wanted: Sequence[bool], *operands: Tensor, equation: str) -> Gradients:
    plain, terms, output, lengths = _prepared(operands, equation)

    def gradient(place: int) -> Tensor:
        own, others = plain[place].labels, [_Labelled(grad, output), *plain[:place], *plain[place + 1 :]]
        return _spread(_contracted(others, own, lengths), own, terms[place], operands[place].shape)

    return [gradient(place) if is_wanted else None for place, is_wanted in enumerate(wanted)]


_EINSUM = Operator("einsum", _einsum_shape, _einsum, _einsum_backward, numbers_only)


def einsum(equation: str, operands: Sequence[Tensor]) -> Tensor:
    """A sum of products in Einstein's notation. Lengths of 1 broadcast, and an ellipsis may be summed."""
    if not isinstance(equation, str):
        raise TypeError(f"einsum: equation must be a string, got {type(equation).__name__}")
    if not isinstance(operands, (tuple, list)) or not operands:
        raise TypeError("einsum: operands must be a non-empty list or tuple of tensors")
    inputs: dict[str, Tensor | None] = {f"operands[{place}]": x for place, x in enumerate(operands)}
    return apply(_EINSUM, inputs, equation=equation)
