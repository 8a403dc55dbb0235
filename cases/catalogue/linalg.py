"""Products of vectors and matrices, determinants and norms."""

import math
from typing import Any

from opconform.cases import values
from opconform.cases.builders import linalg as forms
from opconform.cases.builders.invalid import lengthened
from opconform.cases.builders.matmul import MATMUL
from opconform.cases.declare import NUMBERS, declare, family
from opconform.cases.op import Op
from opconform.cases.recipe import Named
from opconform.reference.allowances.linalg import DET_BY_ELIMINATION, REFLECTIONS, SLOGDET_BY_ELIMINATION
from opconform.reference.conventions.linalg import EMPTY_MATRIX, NO_DIFFERENCES, TRACE_DTYPES
from opconform.reference.conventions.losses import BROADCASTING
from opconform.reference.formulas.linalg import contractions, determinants, norms

_VECTORS: dict[str, Any] = {"dtypes": NUMBERS, "specials": tuple(values.SPECIALS), "depth": 0.25}

OPS = family(
    "linalg",
    Op("matmul", contractions.MATMUL, MATMUL, NUMBERS),
    declare(
        "dot",
        contractions.DOT,
        {"input": "(n,) pairs", "other": "(n,) pairs"},
        named=(forms.TWO_VECTORS, Named("vectors of one element give 0-D", (1,))),
        invalid={"longer": lengthened("other", forms.DIFFER)},
        **_VECTORS,
    ),
    Op("vecdot", contractions.VECDOT, forms.VECDOT, NUMBERS),
    Op("inner", contractions.INNER, forms.INNER, NUMBERS),
    declare(
        "outer",
        contractions.OUTER,
        {"x1": "(m,) pairs", "x2": "(n,) pairs"},
        named=(Named("vectors of one element give [1, 1]", (1, 1)),),
        **_VECTORS,
    ),
    Op("tensordot", contractions.TENSORDOT, forms.TENSORDOT, NUMBERS),
    Op("trace", contractions.TRACE, forms.TRACE, NUMBERS, conventions=TRACE_DTYPES),
    Op("det", determinants.DET, forms.DET, allow=DET_BY_ELIMINATION),
    Op("slogdet", determinants.SLOGDET, forms.SLOGDET, allow=SLOGDET_BY_ELIMINATION),
    Op("matrix_norm", norms.MATRIX_NORM, forms.MATRIX_NORM, allow=[REFLECTIONS], conventions=EMPTY_MATRIX),
    declare(
        "dist",
        norms.DIST,
        {"input": "(...)", "other": "(...) broadcasts"},
        {"p": [2.0, 1.0, 3.0, 1.5, math.inf, -math.inf]},
        conventions=[*BROADCASTING, NO_DIFFERENCES],
        weights={"p": {2.0: 3}},
        finish=lambda case: None if case.options["p"] < 0 and not case.first.values.size else case,
        edges=("p",),
        named=(Named("the distance is 0-D", (2, 3)), Named("0-D inputs give 0-D", ())),
        invalid={"longer": lengthened("other", "shapes that do not broadcast")},
        depth=0.25,
    ),
)
