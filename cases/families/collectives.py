"""Collectives between two ranks. A case holds both ranks' tensors, and judges one result on one rank."""

from collections.abc import Callable
from dataclasses import replace

from opconform.cases import values
from opconform.cases.case import OUTPUT, Case
from opconform.cases.op import Op
from opconform.cases.recipe import Draft, Factor, Form, Named
from opconform.reference.collectives import OPERATIONS, RANKS, REFERENCES, label
from opconform.reference.dtypes import ALL_DTYPES, FLOATS, INTEGERS

# Libraries leave the result of these in the input's own storage, so it may change, and must not overlap.
IN_PLACE = ("all_reduce", "reduce", "broadcast")

_OPTIONS = {"op": tuple(OPERATIONS), "src": tuple(range(RANKS)), "dst": tuple(range(RANKS))}


def _no_such_rank(option: str) -> Callable[[Case], Case]:
    return lambda case: replace(case.with_options(**{option: RANKS}), invalid=f"a {option} that is no rank")


def _longer_lists(case: Case) -> Case:
    tensors = {f"arrays_{index}": case.first for index in range(RANKS * (RANKS + 1))}
    return replace(case, tensors=tensors, invalid="a list with more tensors than there are ranks")


def _form(name: str, parameter: str, options: tuple[str, ...]) -> Form:
    outputs = REFERENCES[name].outputs
    assert outputs is not None
    factors = [Factor(option, _OPTIONS[option]) for option in options]
    if "dst" not in options:
        factors.append(Factor(OUTPUT, tuple(outputs({}))))

    def build(draft: Draft) -> Case | None:
        if name in IN_PLACE and draft["layout"] == "expanded":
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


_NUMBERS = FLOATS + INTEGERS

OPS = [
    Op(name, "collective", REFERENCES[name], _form(name, parameter, options), dtypes)
    for name, parameter, options, dtypes in (
        ("dist_scatter", "arrays", ("src",), ALL_DTYPES),
        ("all_to_all", "arrays", (), ALL_DTYPES),
        ("all_gather", "x", (), ALL_DTYPES),
        ("all_reduce", "x", ("op",), _NUMBERS),
        ("reduce", "x", ("dst", "op"), _NUMBERS),
        ("broadcast", "x", ("src",), ALL_DTYPES),
        ("reduce_scatter", "arrays", ("op",), _NUMBERS),
    )
]
