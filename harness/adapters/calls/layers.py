from opconform.harness.adapters.framework import Row

CALLS: dict[str, dict[str, Row]] = {}
