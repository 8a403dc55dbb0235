"""The record of a fault, and the call that its condition and its effect are given."""

import functools
import inspect
import math
from collections.abc import Callable
from dataclasses import dataclass, replace

import torch

from opconform import ops


class Witness:
    """The arguments of a call that shows a fault, and optionally a call to make before it.

    `output` is the place of the result to look at, if there are several.
    """

    def __init__(self, *arguments, after=None, output=0, **options):
        self.arguments, self.options, self.after, self.output = arguments, options, after, output


@dataclass(frozen=True)
class Fault:
    op: str
    flaw: str
    checks: str  # space-separated: any of these may report it
    when: Callable
    effect: Callable
    witness: Witness
    kind: str = ""

    @property
    def name(self):
        return f"{self.op}/{self.flaw}"

    @property
    def sound(self):
        return getattr(ops, self.op)

    def plant(self):
        """The faulty op, with the sound op's signature and no memory of earlier calls."""
        signature, memory = inspect.signature(self.sound), {}
        spoils_refusals = self.checks == "accepts"

        @functools.wraps(self.sound)
        def faulty(*arguments, **options):
            bound = signature.bind(*arguments, **options)
            bound.apply_defaults()
            call = Call(self.sound, bound.arguments, memory)
            try:
                call.result = call.sound()
            except (TypeError, ValueError):
                if spoils_refusals and self.when(call):
                    return self.effect(call)
                raise
            return self.effect(call) if not spoils_refusals and self.when(call) else call.result

        return faulty


def of_kind(kind, *faults):
    return [replace(fault, kind=kind) for fault in faults]


class Call:
    """One call of an op. Its arguments are attributes, and `x` is the first tensor whatever its name."""

    def __init__(self, op, arguments, memory):
        self.op, self.arguments, self.memory = op, arguments, memory
        vars(self).update(arguments)
        self.x = next(each for each in arguments.values() if not isinstance(each, int | float | complex))
        self.shape, self.rank, self.size = self.x.shape, self.x.ndim, self.x.numel()
        self.is_float = self.x.is_floating_point()
        self.result = None  # the sound op's

    def sound(self, **changes):
        return self.op(**self.arguments | changes)

    def sound_gradient(self, cotangent, of=None, **changes):
        arguments = self.arguments | changes
        name = of or next(iter(arguments))
        with torch.enable_grad():
            leaf = arguments[name].detach().requires_grad_()
            return torch.autograd.grad(self.op(**arguments | {name: leaf}), leaf, cotangent)[0]

    @property
    def given_axes(self):
        if self.axis is None:
            return tuple(range(self.rank))
        return (self.axis,) if isinstance(self.axis, int) else tuple(self.axis)

    @property
    def axes(self):
        return sorted(axis % self.rank for axis in self.given_axes) if self.rank else []

    @property
    def length(self):
        return math.prod(self.shape[axis] for axis in self.axes)

    @property
    def row_count(self):
        return math.prod(self.shape[axis] for axis in range(self.rank) if axis not in self.axes)

    @property
    def rows(self):
        return self.as_rows(self.x)

    def as_rows(self, tensor):
        """A tensor shaped like x, as a matrix with the op's axes last."""
        return tensor.permute(self._order).reshape(self.row_count, self.length)

    def from_rows(self, rows):
        order = self._order
        permuted = rows.reshape([self.shape[axis] for axis in order])
        return permuted.permute([order.index(axis) for axis in range(self.rank)])

    @property
    def _order(self):
        return [axis for axis in range(self.rank) if axis not in self.axes] + self.axes
