"""The formula for einsum. Its torch side multiplies all out and then sums, the least accurate order."""

import functools
import operator
from collections import Counter
from collections.abc import Sequence
from typing import Any

import numpy as np

from opconform.reference.axes import Shape
from opconform.reference.dtypes import Array
from opconform.reference.formula import Formula
from opconform.reference.record import taking_list

ELLIPSIS = "..."


def terms_of(equation: str) -> tuple[list[str], str]:
    """Those of the operands, and that of the result."""
    inputs, arrow, output = equation.replace(" ", "").partition("->")
    if not arrow:
        once = (each for each, count in Counter(inputs).items() if count == 1 and each.isalpha())
        output = ELLIPSIS * (ELLIPSIS in inputs) + "".join(sorted(once))
    return inputs.split(","), output


def sums_an_ellipsis(equation: str) -> bool:
    return ELLIPSIS in equation and ELLIPSIS not in terms_of(equation)[1]


def sums_in_one_operand(equation: str) -> bool:
    terms, output = terms_of(equation)
    summed = set("".join(terms)) - set(output + ELLIPSIS)
    return any(sum(letter in term for term in terms) == 1 for letter in summed)


def has_partial_results(equation: str, shapes: Sequence[Shape]) -> bool:
    """Whether a kernel may take several steps. It may sum first where the other operand broadcasts."""
    if len(shapes) != 2:
        return len(shapes) > 2
    return sums_in_one_operand(equation) or sums_an_ellipsis(equation) or any(1 in each for each in shapes)


def _einsum(equation: str, operands: Sequence[Array]) -> Any:
    if not sums_an_ellipsis(equation):
        return np.einsum(equation, *operands)
    kept = np.einsum(equation.replace("->", f"->{ELLIPSIS}"), *operands)
    return kept.sum(tuple(range(kept.ndim - len(terms_of(equation)[1]))))


def _torch_einsum(equation: str, operands: Sequence[Any]) -> Any:
    terms, output = terms_of(equation)
    # An ellipsis becomes digits, which count its axes from the last.
    spans = [x.ndim - len(term.replace(ELLIPSIS, "")) for term, x in zip(terms, operands, strict=True)]
    digits = ["".join(map(str, range(span)))[::-1] for span in spans]
    terms = [term.replace(ELLIPSIS, own) for term, own in zip(terms, digits, strict=True)]
    output = output.replace(ELLIPSIS, max(digits, key=len))
    letters = list(dict.fromkeys(output + "".join(terms)))
    product = functools.reduce(operator.mul, map(functools.partial(_aligned, letters), terms, operands))
    return product.sum(tuple(range(len(output), len(letters)))) if len(letters) > len(output) else product


def _aligned(letters: Sequence[str], term: str, x: Any) -> Any:
    """With one axis for each of the letters."""
    for letter in letters:
        while term.count(letter) > 1:
            x = x.diagonal(0, term.index(letter), term.rindex(letter))
            term = term.replace(letter, "", 1)[::-1].replace(letter, "", 1)[::-1] + letter
        if letter not in term:
            x, term = x[..., None], term + letter
    return x.permute([term.index(letter) for letter in letters])


EINSUM = Formula(
    taking_list("operands", _einsum),
    taking_list("operands", _torch_einsum),
    differentiable=("operands",),
)
