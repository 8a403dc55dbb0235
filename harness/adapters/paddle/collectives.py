"""Paddle's collectives."""

from opconform.harness.adapters.collectives import collective_rows
from opconform.harness.adapters.framework import Row
from opconform.harness.adapters.paddle.releases import WIDE_NUMBERS, Release
from opconform.harness.adapters.rows import HALVES, documented_for

FLUID: dict[str, Row] = {}


def calls(release: Release) -> dict[str, Row]:
    rows = collective_rows("paddle.zeros(LIKE.shape, LIKE.dtype)", "PROD", "alltoall")
    return documented_for(rows, dict.fromkeys(rows, (*WIDE_NUMBERS, *HALVES, "int8", "uint8", "bool")))
