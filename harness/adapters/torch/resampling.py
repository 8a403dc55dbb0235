"""torch's rows for ops that resample an image."""

from opconform.harness.adapters.framework import Row

CALLS: dict[str, Row] = {}
