"""The ops that resample an image."""

from opconform.harness.adapters.framework import Row

CALLS: dict[str, Row] = {}
DTYPES: dict[str, str] = {}
