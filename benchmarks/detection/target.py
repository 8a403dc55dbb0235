"""A target file that offers the faults named in PLANTED_FAULTS, at most one per op."""

import os
from dataclasses import replace

from planted import FAULTS
from planted.effects import refuse

framework = "torch"
_NAMES = os.environ["PLANTED_FAULTS"].split()
_FAULTS = [fault for fault in FAULTS if fault.name in _NAMES]
if os.environ.get("PLANTED_TRIGGERS"):  # each then only tells whether a call meets its trigger
    _FAULTS = [replace(fault, effect=refuse("triggered")) for fault in _FAULTS]
operators = {fault.op: fault.plant() for fault in _FAULTS}
