"""Puts off importing torch until first use so that listing the catalogue stays quick."""

import importlib
from typing import TYPE_CHECKING, Any

__all__ = ["torch"]


class _LazyModule:
    """Stands in for a module until one of its names is used."""

    def __init__(self, name: str) -> None:
        self._name = name

    def __getattr__(self, attribute: str) -> Any:
        value = getattr(importlib.import_module(self._name), attribute)
        setattr(self, attribute, value)
        return value


if TYPE_CHECKING:
    import torch
else:
    torch = _LazyModule("torch")
