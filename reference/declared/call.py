"""What the harness and the process that runs users' references say to each other. Needs no torch."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from opconform.reference.dtypes import Array

# The ATen ops that write by index, so that a repeated index has no one right result.
SCATTERS = ("index_put", "_index_put_impl", "index_copy", "scatter", "put", "max_unpool2d", "max_unpool3d")


class Unusable(Exception):
    """The reference cannot serve. The text goes on from "the reference"."""


@dataclass(frozen=True, eq=False)
class UserCall:
    """One call of a user's reference."""

    arrays: Mapping[str, Array | None]  # in the order of the parameters; floats as float64
    dtypes: Mapping[str, str]  # the first is the case's
    options: Mapping[str, Any]
    result: int = 0  # which of several
    differentiable: tuple[str, ...] = ()
    cotangent: Array | None = None
    tied: tuple[str, ...] = ()  # these three as in a `Call`, but the results by their places
    joined: tuple[int, ...] = ()
    tangents: Mapping[str, Array] = field(default_factory=dict)

    def tying(self, inputs: Mapping[str, Any]) -> dict[str, Any]:
        return {name: inputs[self.tied[0] if name in self.tied else name] for name in inputs}

    @property
    def dtype(self) -> str:
        return next(iter(self.dtypes.values()))

    @property
    def floats(self) -> dict[str, Array]:
        return {name: x for name, x in self.arrays.items() if x is not None and x.dtype.kind == "f"}


@dataclass(frozen=True)
class Facts:
    """Of one result, under one choice of options."""

    dtype: str | None  # None for a float
    depends_on: tuple[str, ...]  # the inputs that its gradient reaches
    steps: int
    most_elements: int
    sees_strides: bool  # through as_strided, or since a generator fills memory in order


@dataclass(frozen=True)
class Survey:
    """What one whole call of a reference shows, before anything has been declared of its results."""

    results: Mapping[str, str]  # each tensor's dtype by its path in what is returned, such as "[1][0]"
    is_plain: bool  # that is one tensor or a flat sequence of them
    inputs_returned: Mapping[str, str]  # by path, where a result is an input itself
    changed: frozenset[str]  # the inputs that it writes to
    reached: frozenset[str]  # those that get a gradient
    scatters: bool  # it writes by index, so that a repeated index has no one right result
