"""How the catalogue declares an op: in the language of signatures, from which its form follows."""

from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from typing import Any

from opconform.cases.builders.binary import binary
from opconform.cases.builders.filling import Filler
from opconform.cases.builders.named_lengths import Costs, named_lengths
from opconform.cases.builders.one_shape import one_shape
from opconform.cases.builders.unary import unary
from opconform.cases.builders.windows import windows
from opconform.cases.op import Op
from opconform.cases.parsing import signature_of
from opconform.cases.recipe import Form
from opconform.cases.signature import ELEMENTWISE, Signature
from opconform.reference.dtypes import FLOATS, INTEGERS
from opconform.reference.formula import Formula

NUMBERS = FLOATS + INTEGERS
OFF_OR_ON = [False, True]


def declare(
    name: str,
    formula: Formula,
    inputs: Mapping[str, str],
    options: Mapping[str, Any] | None = None,
    *,
    dtypes: tuple[str, ...] = FLOATS,
    results: Sequence[str] = ("result",),
    **further: Any,
) -> Op:
    """`further` are fields of Op, such as `allow` and `conventions`, or else hints to the op's builder."""
    entry = {"inputs": inputs, "options": options or {}, "results": list(results)}
    signature = signature_of(name, entry, dtypes, in_catalogue=True)
    own = {each.name: further.pop(each.name) for each in fields(Op) if each.name in further}
    return Op(name, formula, _form(signature, further), dtypes, signature=signature, **own)


def _form(signature: Signature, hints: dict[str, Any]) -> Form:
    if "axes" in hints:
        return windows(signature, **hints)
    if ELEMENTWISE in signature.lead.words:
        return unary(signature, **hints) if len(signature.inputs) == 1 else binary(signature, **hints)
    if not signature.named_lengths:
        return one_shape(signature, **hints)
    return replace(named_lengths(Filler(signature), Costs(), lambda case: True), **hints)


def family(name: str, *ops: Op) -> list[Op]:
    """`name` is what --op and reports call them."""
    return [replace(op, family=name) for op in ops]
