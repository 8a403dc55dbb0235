"""The form of einsum."""

import math
from dataclasses import replace

import numpy as np

from opconform.cases import values
from opconform.cases.builders.invalid import Spoil
from opconform.cases.builders.operands import VIEWED, alike
from opconform.cases.case import Case, Tensor
from opconform.cases.recipe import Draft, Factor, Form, Named
from opconform.reference.axes import Shape
from opconform.reference.formulas.linalg.einsum import (
    ELLIPSIS,
    sums_an_ellipsis,
    sums_in_one_operand,
    terms_of,
)

_EQUATIONS = (
    *("ij,jk->ik", "ij->ji", "i,i->", "ij,kj->ki", "ij,j->i", "i,j->ij", "ij,ij->ij", "ij,ji->"),
    *("ij->", "ijk->j", "ijk->kij", "bij,bjk->bik", "ibj,kjb->kbi", "bhqd,bhkd->bhqk", "ijk,kjl->li"),
    # A letter that one operand alone sums, and a 0-D operand.
    *("ij,jk->k", "ij,k->i", "i,j->", ",ij->ji", ",->"),
    # Repeated letters.
    *("ii->i", "ii->", "iji->ji", "iii->i", "iijj->ji", "ii,ij->j", "ij,kjj->ik"),
    # Without an arrow, the letters that come once are sorted, capitals first.
    *("ij,jk", "kj,ji", "ji", "ii", "i,i", "aB", "aA,Ab->ba", "i j, j k -> k i"),
    *(
        "...ij,...jk->...ik",
        "...i,...i->...",
        "i...,...i->...",
        "i...j->j...i",
        "...ii->...i",
        "...,...->...",
    ),
    *("...ij,j->i...", "k...j,ji", "...i->i", "...i,...i->i"),
    *("ij,jk,kl->il", "bi,ij,bj->b", "i,i,i->", "ij,kl,jk->li", "...i,ij,...j->...", "i,j,k,ijk->"),
)
_MALFORMED = {
    "ij->ik": "a letter in the result that no operand has",
    "ij->ii": "a letter twice in the result",
}
# The axes that an ellipsis stands for, in the first operand that has one and in the later ones.
_ELLIPSES: dict[str, tuple[Shape, Shape]] = {
    "fewer axes later": ((2, 3), (3,)),
    "one axis": ((2,), (2,)),
    "no axes": ((), ()),
    "two axes": ((2, 2), (2, 2)),
    "fewer axes first": ((2,), (2, 2)),
    "no axes later": ((3,), ()),
    "crossed ones": ((2, 1), (1, 3)),
}
_EQUAL, _BROADCAST_FIRST, _BROADCAST_LAST = "equal", "1 in the first operand", "1 in the last operand"
_SHORT = (4, 2, 3, 2, 2)
_MOST_TERMS = 30_000
_FACTORS = values.Domain(degree=lambda length: 4)


def _lengths(draft: Draft, terms: list[str], output: str) -> dict[str, int]:
    """By letter. The recipe's last length goes to one that is summed, or to one that is kept."""
    letters = [each for each in dict.fromkeys("".join(terms)) if each.isalpha()]
    letters.sort(key=lambda each: (each in output) == (draft["along"] == "a summed letter"))
    drawn = (*draft.shape[::-1], *_SHORT)
    lengths = dict(zip(letters, drawn[:1] * 9 if draft["lengths"] == _EQUAL else drawn, strict=False))
    most = _MOST_TERMS * draft.room // (6 if ELLIPSIS in "".join(terms) else 1)
    while max(math.prod(lengths.get(n, 1) or 1 for n in each) for each in (letters, *terms)) > most:
        longest = max(lengths.values())
        lengths = {letter: n if n < longest else (n + 1) // 2 for letter, n in lengths.items()}
    return lengths


def _shapes(draft: Draft, terms: list[str], output: str) -> list[Shape]:
    lengths, shapes = _lengths(draft, terms, output), []
    narrowed = {_BROADCAST_FIRST: 0, _BROADCAST_LAST: len(terms) - 1}.get(draft["lengths"])
    for place, term in enumerate(terms):
        others = "".join(terms[:place] + terms[place + 1 :])
        shared = [each for each in term if each in others and lengths.get(each)] * (place == narrowed)
        own = lengths | dict.fromkeys(shared[-1:], 1)
        before, ellipsis, after = term.partition(ELLIPSIS)
        middle = _ELLIPSES[draft["ellipsis"]][ELLIPSIS in "".join(terms[:place])] if ellipsis else ()
        shapes.append((*(own[each] for each in before), *middle, *(own[each] for each in after)))
    return shapes


def _build(draft: Draft) -> Case:
    equation = draft["equation"]
    first, *others = shapes = _shapes(draft, *terms_of(equation))
    # Whether a NaN survives a sum of nothing depends on the order of the steps.
    lead = alike if any(0 in shape for shape in shapes) else Draft.data
    tensors = [lead(draft, first, -1 if first else None, _FACTORS)]
    tensors += [alike(draft, shape, None, _FACTORS) for shape in others]
    case = draft.case({f"operands_{place}": each for place, each in enumerate(tensors)}, equation=equation)
    return replace(case, invalid=_MALFORMED.get(equation, ""))


def _features(case: Case) -> dict[str, bool | int | float | str]:
    equation = case.options["equation"]
    terms, shapes = terms_of(equation)[0], [each.values.shape for each in case.tensors.values()]
    letters = [term.replace(ELLIPSIS, "") for term in terms]
    named = {
        pair
        for term, shape in zip(terms, shapes, strict=True)
        for before, _, after in [term.partition(ELLIPSIS)]
        for pair in (*zip(before, shape, strict=False), *zip(after[::-1], shape[::-1], strict=False))
    }
    spans = {
        len(shape) - len(own) for term, own, shape in zip(terms, letters, shapes, strict=True) if own != term
    }
    return {
        "operands": len(terms),
        "a repeated letter in an operand": any(len(set(each)) < len(each) for each in letters),
        "a letter that only one operand sums": sums_in_one_operand(equation),
        "a letter of length 1 that broadcasts": len(named) > len(dict(named)),
        "a capital letter": equation != equation.lower(),
        "an arrow": "->" in equation,
        "an ellipsis": ELLIPSIS in equation,
        "an ellipsis that is summed": sums_an_ellipsis(equation),
        "a difference in the ranks of ellipses": len(spans) > 1,
    }


def _instead(reason: str, equation: str, *shapes: Shape) -> Spoil:
    """A call of its own, with operands of ones."""

    def spoil(case: Case) -> Case:
        ones = {f"operands_{n}": Tensor.of(np.ones(shape), case.dtype) for n, shape in enumerate(shapes)}
        return replace(case, tensors=ones, options={"equation": equation}, invalid=reason)

    return spoil


EINSUM = Form(
    (
        Factor(
            "equation",
            (*_EQUATIONS, *_MALFORMED),
            weights=dict.fromkeys(_MALFORMED, 0.1),
            degenerate=frozenset(_MALFORMED),
        ),
        Factor("lengths", ("any", _EQUAL, _BROADCAST_FIRST, _BROADCAST_LAST), weights={"any": 2}),
        Factor("along", ("a summed letter", "a kept letter")),
        Factor("ellipsis", tuple(_ELLIPSES)),
        VIEWED,
    ),
    _build,
    edges=("lengths", "along"),
    named=(
        Named("two vectors give 0-D, and their gradients stay 1-D", (3,), {"equation": "i,i->"}),
        Named("0-D inputs give 0-D", (), {"equation": ",->"}),
    ),
    invalid={
        "longer": _instead("lengths of one letter that differ", "ij,jk->ik", (2, 3), (4, 2)),
        "other batch": _instead("ellipses that do not broadcast", "...i,...i->...", (2, 3), (4, 3)),
        "another axis": _instead("more axes than letters", "ij,jk->ik", (2, 3, 1), (3, 2)),
        "an axis less": _instead("fewer axes than letters", "ij,jk->ik", (3,), (3, 2)),
        "oblong": _instead("a diagonal of unequal axes", "ii->i", (2, 3)),
        "too few": _instead("fewer operands than terms", "ij,jk->ik", (2, 3)),
        "too many": _instead("more operands than terms", "ij->ji", (2, 3), (3, 2)),
    },
    # No infinity: it gives NaN or not, as the steps are ordered.
    specials=("none", "a zero", "two zeros", "nan first", "nan last"),
    rare=tuple({"equation": "...ij,...jk->...ik", "ellipsis": level} for level in _ELLIPSES),
    features=_features,
)
