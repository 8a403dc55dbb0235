"""Paddle's collectives."""

from opconform.harness.adapters import rows
from opconform.harness.adapters.collectives import collective_rows
from opconform.harness.adapters.paddle.releases import WIDE_NUMBERS, CallsSince, DtypesSince

_COLLECTIVES = collective_rows("paddle.zeros(LIKE.shape, LIKE.dtype)", "PROD", "alltoall")
CALLS: CallsSince = {(2, 6): _COLLECTIVES}
DTYPES: DtypesSince = {
    (2, 6): dict.fromkeys(_COLLECTIVES, (*WIDE_NUMBERS, *rows.HALVES, "int8", "uint8", "bool"))
}
