"""The cases at a user's own sizes: the example itself, and calls as large as it or as those under "cases"."""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import replace
from typing import Any

from opconform.cases.case import OUTPUT, Case, Manner, Tensor
from opconform.cases.fixed import switched
from opconform.cases.op import MANNER, VARIANT, Op
from opconform.cases.recipe import EXAMPLE, OWN_SIZE, REAL, Draft, Factor, Named, Recipe

THE_EXAMPLE = "the example"
_MOST_ELEMENTS = 20_000_000  # in all the cases of one size, beyond one for each result


def _variations(op: Op, factors: Sequence[Factor], size: Named) -> Iterator[Recipe]:
    """The most telling first."""
    dtypes, _, _, _, *others = factors
    options = [each for each in others if each.name.startswith(("option ", "with "))]
    own = {"dtype": dtypes.levels[0], **size.choices, REAL.name: OWN_SIZE}
    changes: list[dict[str, Any]] = [{"dtype": each} for each in dtypes.levels[1:]]
    changes += [{"layout": "transposed"}, {**switched(options, 1), **own}, {"values": "saturated"}]
    changes += [{MANNER.name: Manner.FROZEN, VARIANT.name: number} for number in (1, 2)]
    yield from (op.recipe(size.shape, own | change) for change in changes)
    for change, (axis, length) in itertools.product((1, -1), enumerate(size.shape) if op.example else ()):
        yield op.recipe((*size.shape[:axis], max(length + change, 1), *size.shape[axis + 1 :]), own)


def real_recipes(op: Op, factors: Sequence[Factor]) -> Iterator[Recipe]:
    labels = [level for each in factors if each.name == OUTPUT for level in each.levels] or [None]
    for size in op.form.real:
        for level, label in itertools.product(dict.fromkeys((size.choices[REAL.name], OWN_SIZE)), labels):
            choices = {"dtype": factors[0].levels[0], **size.choices, REAL.name: level, OUTPUT: label}
            yield op.recipe(size.shape, choices)
        case = op.build(op.recipe(size.shape, {**size.choices, REAL.name: OWN_SIZE}))
        yield from itertools.islice(
            _variations(op, factors, size), _MOST_ELEMENTS // (case.elements + 1) if case else 0
        )


def with_example(op: Op, tensors: Mapping[str, Tensor], options: Mapping[str, Any]) -> Op:
    """A catalogue op, and one call of it that a user has given."""
    ordered = dict(sorted(tensors.items(), key=lambda each: each[0] not in op.form.lead.split()))
    first = next(iter(ordered.values()))
    given = {name: value for name, value in {**op.defaults, **options}.items() if name not in tensors}

    def build(draft: Draft) -> Case | None:
        if draft.real != EXAMPLE:
            return op.form.build(draft)
        case = Case(draft.op, ordered, given)
        for label in op.reference.labels(case.arguments)[:1]:
            case = case.with_options(**{OUTPUT: label})
        return case if (draft.shape, draft.dtype) == (first.values.shape, first.dtype) else None

    example = Named(THE_EXAMPLE, first.values.shape, {REAL.name: EXAMPLE, "dtype": first.dtype})
    return replace(op, form=replace(op.form, build=build, named=(example, *op.form.named)), example=ordered)
