"""A target file that offers the faults named in PLANTED_FAULTS, at most one per op."""

import os

from planted import FAULTS

framework = "torch"
_NAMES = os.environ["PLANTED_FAULTS"].split()
operators = {fault.op: fault.plant() for fault in FAULTS if fault.name in _NAMES}
