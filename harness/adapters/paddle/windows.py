"""Convolutions and poolings."""

from opconform.harness.adapters.framework import Row

CALLS: dict[str, Row] = {}
DTYPES: dict[str, str] = {}
