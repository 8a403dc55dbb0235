"""Slow imports, put off until first use so that listing the catalogue stays quick."""

import importlib
from typing import TYPE_CHECKING, Any

__all__ = ["special", "torch"]


class _LazyModule:
    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        value = getattr(importlib.import_module(self._name), attribute)
        setattr(self, attribute, value)
        return value


if TYPE_CHECKING:
    import torch
    from scipy import special
else:
    torch = _LazyModule("torch")
    special = _LazyModule("scipy.special")
