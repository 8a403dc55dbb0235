"""Faults planted in sound ops."""

import importlib
import pkgutil

FAULTS = [
    fault
    for module in pkgutil.iter_modules(__path__)
    if module.name.startswith("in_")
    for fault in importlib.import_module(f"planted.{module.name}").FAULTS
]
