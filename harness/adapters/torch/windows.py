"""torch's rows for convolutions and poolings."""

from opconform.harness.adapters.framework import Row

CALLS: dict[str, Row] = {}
