"""The collectives, between two ranks."""

from opconform.cases.builders.collectives import on_two_ranks
from opconform.cases.declare import NUMBERS, family
from opconform.cases.op import Op
from opconform.reference.dtypes import ALL_DTYPES
from opconform.reference.formula import Formula
from opconform.reference.formulas import collectives


def _collective(name: str, formula: Formula, dtypes: tuple[str, ...], in_place: bool = False) -> Op:
    return Op(name, formula, on_two_ranks(formula), dtypes, on_ranks=True, in_place=in_place)


OPS = family(
    "collective",
    _collective("dist_scatter", collectives.DIST_SCATTER, ALL_DTYPES),
    _collective("all_to_all", collectives.ALL_TO_ALL, ALL_DTYPES),
    _collective("all_gather", collectives.ALL_GATHER, ALL_DTYPES),
    _collective("all_reduce", collectives.ALL_REDUCE, NUMBERS, in_place=True),
    _collective("reduce", collectives.REDUCE, NUMBERS, in_place=True),
    _collective("broadcast", collectives.BROADCAST, ALL_DTYPES, in_place=True),
    _collective("reduce_scatter", collectives.REDUCE_SCATTER, NUMBERS),
)
