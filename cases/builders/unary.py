"""The form of an elementwise op of one tensor."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np

from opconform.cases.builders.elements import drawn, kinds_for, nudged, scattered, without
from opconform.cases.case import Case
from opconform.cases.domains import DOMAINS
from opconform.cases.recipe import Draft, Factor, Form, Named
from opconform.cases.signature import Signature
from opconform.cases.values import Domain
from opconform.reference.dtypes import FORMATS, represent

Kinks = Callable[..., Sequence[float]]  # from the op's options

_NON_FINITE = {
    "nan last": (np.nan,),
    "+inf": (np.inf,),
    "-inf last": (-np.inf,),
    "+inf and -inf": (np.inf, -np.inf),
}
NEGATIVE_INFINITY = ("-inf last", "+inf and -inf")
INFINITIES = ("+inf", *NEGATIVE_INFINITY)
_NAMED = (Named("a 0-D input gives 0-D", ()), Named("shape [1] stays [1]", (1,)))


def unary(
    signature: Signature,
    *,
    domain: Domain | None = None,
    kinks: Kinks | Sequence[float] = (),
    kinds: tuple[str, ...] = (),
    lacking: tuple[str, ...] = (),
) -> Form:
    """`kinks` are hit exactly and missed by one place. `lacking` are kinds and specials to leave out."""
    (lead,) = signature.inputs
    numbers = domain or DOMAINS[lead.kind]
    options = tuple(Factor(name, levels) for name, levels in signature.options.items())

    def kinks_under(chosen: Mapping[str, Any]) -> tuple[float, ...]:
        return tuple(kinks(**chosen) if callable(kinks) else kinks)

    def build(draft: Draft) -> Case:
        chosen = draft.chosen(*signature.options)
        random, dtype, special = draft.random, draft.dtype, draft["special"]
        turns = kinks_under(chosen)
        pools: dict[str, Sequence[float]] = {
            "a zero": (0,),
            "landmarks": numbers.landmarks,
            "beyond the domain": numbers.beyond,
            "kinks": turns,
            **_NON_FINITE,
        }
        if special == "beside the kinks" and dtype in FORMATS:
            pools[special] = nudged(random, represent(turns * 4, dtype), dtype).tolist()
        array = drawn(random, numbers, draft.shape, dtype, draft["values"])
        array = scattered(random, array, pools.get(special, ()), dtype)
        return draft.case({lead.name: draft.tensor(array, simple=numbers.simple)}, **chosen)

    def features(case: Case) -> Mapping[str, Any]:
        x = case.first.values
        found = {
            "a value between -0.001 and 0.001 other than 0": bool(np.any((x != 0) & (np.abs(x) < 1e-3))),
            "a value of 1 or -1": bool(np.any(np.abs(x) == 1)),
        }
        if kinks:
            turns = kinks_under(case.options)
            found["a value at a kink or jump"] = bool(np.isin(x, turns).any())
            if len(turns) == 2:
                found["a value outside the kinks"] = bool(np.any((x < min(turns)) | (x > max(turns))))
        if numbers.beyond:
            found["a value at a pole or outside the domain"] = bool(np.isin(x, numbers.beyond).any())
        return found

    specials = (
        *("none", "a zero", "landmarks"),
        *(("kinks", "beside the kinks") if kinks else ()),
        *(("beyond the domain",) if numbers.beyond else ()),
        *without(tuple(_NON_FINITE), *lacking),
    )
    return Form(
        options,
        build,
        edges=(),
        named=_NAMED,
        specials=specials,
        kinds=kinds or kinds_for(lead, lacking),
        depth=0.3 if options else 0.25,
        features=features,
    )
