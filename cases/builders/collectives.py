"""The form of a collective. A case holds both ranks' tensors, and judges one result on one rank."""

from collections.abc import Callable
from dataclasses import replace

from opconform.cases import values
from opconform.cases.case import OUTPUT, Case
from opconform.cases.recipe import Draft, Factor, Form, Named
from opconform.reference.formula import Formula
from opconform.reference.formulas.collectives import OPERATIONS, RANKS, label

_OPTIONS = {"op": tuple(OPERATIONS), "src": tuple(range(RANKS)), "dst": tuple(range(RANKS))}


def _no_such_rank(option: str) -> Callable[[Case], Case]:
    return lambda case: replace(case.with_options(**{option: RANKS}), invalid=f"a {option} that is no rank")


def _longer_lists(case: Case) -> Case:
    tensors = {f"arrays_{index}": case.first for index in range(RANKS * (RANKS + 1))}
    return replace(case, tensors=tensors, invalid="a list with more tensors than there are ranks")


def on_two_ranks(formula: Formula) -> Form:
    (parameter, *options), outputs = formula.parameters, formula.outputs
    assert outputs is not None
    factors = [Factor(option, _OPTIONS[option]) for option in options]
    if "dst" not in options:
        factors.append(Factor(OUTPUT, tuple(outputs({}))))

    def build(draft: Draft) -> Case | None:
        if draft.op.in_place and draft["layout"] == "expanded":
            return None
        count = RANKS * (RANKS if parameter == "arrays" else 1)
        tensors = {f"{parameter}_{i}": draft.data(draft.shape, None, values.PAIRS) for i in range(count)}
        output = label(draft["dst"]) if "dst" in options else draft[OUTPUT]
        return draft.case(tensors, **{option: draft[option] for option in options}, output=output)

    result = "a list of 0-D" if "[" in str(factors[-1].levels[0]) else "0-D"
    choice = factors[0] if "dst" in options else factors[-1]
    invalid = {option: _no_such_rank(option) for option in options if option != "op"}
    return Form(
        tuple(factors),
        build,
        edges=tuple(factor.name for factor in factors if factor.name != "op"),
        named=(
            Named(f"0-D in gives {result} on rank 0", ()),
            Named(f"0-D in gives {result} on rank 1", (), {choice.name: choice.levels[-1]}),
            Named("[1] stays [1]", (1,)),
        ),
        invalid=invalid | ({"longer lists": _longer_lists} if parameter == "arrays" else {}),
        # No backend says whether the minimum or maximum of a NaN and a number is NaN.
        specials=("none", "a zero", "-inf first", "+inf") + ("nan last",) * ("op" not in options),
        kinds=("plain", "negative", "ties", "offset", "large", "tiny"),
        depth=0.25,
    )
