"""A conformance harness for tensor operators.

The public surface is `assert_conforms`, the operators in `opconform.ops`, and the command line.
"""

# Workers import this file on Python 3.7, and pytest imports it in every project: it must stay light.
import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from opconform import ops
    from opconform.harness.api import assert_conforms

__all__ = ["__version__", "assert_conforms", "ops"]
__version__ = "0.1.0"


def __getattr__(name: str) -> Any:
    if name == "ops":
        return importlib.import_module("opconform.ops")
    if name == "assert_conforms":
        return importlib.import_module("opconform.harness.api").assert_conforms
    raise AttributeError(f"module 'opconform' has no attribute {name!r}")
