"""What a whole file is known to hold: names by scope, attributes, and the results of its functions."""

import ast
from collections import deque
from dataclasses import dataclass, field

from opconform.harness.lint.source import Refused
from opconform.harness.lint.values import UNKNOWN, Kind, Value, join, uncertain

MAX_STEPS = 2_000_000

Function = ast.FunctionDef | ast.AsyncFunctionDef | ast.Lambda
State = dict[str, Value]


def widen(state: State, name: str, value: Value) -> None:
    state[name] = join(state[name], value) if name in state else value


@dataclass
class Scope:
    """The names of one module, class or function."""

    parent: "Scope | None"
    # A nested function may run at any time, so it sees the join of everything a name ever holds.
    ever: State = field(default_factory=dict)

    def find(self, name: str) -> Value | None:
        if name in self.ever:
            value = self.ever[name]
            # A list may be changed from anywhere.
            return UNKNOWN if value.kind is Kind.SEQUENCE else value
        return self.parent.find(name) if self.parent else None


@dataclass
class Summary:
    """What the functions of a file return, and what its attributes hold."""

    results: dict[ast.AST, Value] = field(default_factory=dict)
    # Keyed by name alone, so that an override in any class of the file counts.
    attributes: State = field(default_factory=dict)

    def attribute_of_self(self, name: str) -> Value:
        value = self.attributes.get(name, UNKNOWN)
        # Code in other files may set it too.
        return UNKNOWN if value.kind in (Kind.NUMBER, Kind.SEQUENCE) else uncertain(value)


@dataclass
class Survey:
    """One pass over a file. It reads the summary of the pass before."""

    rebound_elsewhere: frozenset[str]
    earlier: Summary
    summary: Summary = field(default_factory=Summary)
    # A loop's body is visited until nothing changes; the last visit holds for every iteration.
    values: dict[ast.AST, Value] = field(default_factory=dict)
    waiting: deque[tuple[Function, Scope]] = field(default_factory=deque)
    seen: set[Function] = field(default_factory=set)
    steps: int = 0

    def defer(self, function: Function, scope: Scope) -> None:
        if function not in self.seen:
            self.seen.add(function)
            self.waiting.append((function, scope))

    def spend(self, steps: int) -> None:
        self.steps += steps
        if self.steps > MAX_STEPS:
            raise Refused(f"too many branches and names to follow (the limit is {MAX_STEPS:,} steps)")
