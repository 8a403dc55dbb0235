"""A conformance harness for tensor operators."""

__version__ = "0.1.0"
