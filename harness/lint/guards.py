"""Signs that the author has already thought about a value's rank."""

import ast
from collections.abc import Iterator
from dataclasses import dataclass, field

from opconform.harness.lint.frameworks import is_reduction
from opconform.harness.lint.syntax import integer, last_name, path_of, walk_scope

_RANK_MEMBERS = {"ndim", "dim", "ndimension", "rank", "shape", "size"}
_CONTAINER_TYPES = {"list", "tuple", "dict", "Sequence", "Iterable"}
_SHAPE_ERRORS = {"IndexError", "TypeError"}
_EXPECTS_AN_ERROR = ("raises", "assertRaises", "suppress")


@dataclass
class Guards:
    """For one function, or the top level. Values are identified by `path_of`."""

    rank_tested_on: dict[str, int] = field(default_factory=dict)  # the first line that does
    truth_tested_on: dict[str, int] = field(default_factory=dict)  # only a shape's truth tells a rank
    treated_as_many: set[str] = field(default_factory=set)

    def rank_is_tested(self, path: str, by_line: int, *, is_shape: bool = False) -> bool:
        tables = [self.rank_tested_on, self.truth_tested_on] if is_shape else [self.rank_tested_on]
        return bool(path) and any(path in table and table[path] <= by_line for table in tables)


def find_guards(scope: ast.AST) -> Guards:
    guards = Guards()
    for node in walk_scope(scope):
        for test in _conditions(node):
            for path, of_rank in _examined(test):
                table = guards.rank_tested_on if of_rank else guards.truth_tested_on
                # In `a if test else b` the test guards code on earlier lines.
                line = node.lineno if isinstance(node, ast.IfExp) else test.lineno
                table[path] = min(line, table.get(path, line))
        match node:
            case ast.Call(function, arguments) if is_reduction(last_name(function)):
                receivers = [function.value] if isinstance(function, ast.Attribute) else []
                guards.treated_as_many.update(map(path_of, receivers + arguments[:1]))
            case ast.Subscript(owner, index) if integer(index) not in (0, -1):
                guards.treated_as_many.add(path_of(owner))
    return guards


def _conditions(node: ast.AST) -> list[ast.expr]:
    match node:
        case ast.If() | ast.While() | ast.IfExp() | ast.Assert():
            return [node.test]
        case ast.BoolOp():
            return node.values[:-1]
        case ast.comprehension():
            return node.ifs
    return []


def _examined(test: ast.expr) -> Iterator[tuple[str, bool]]:
    """What a condition looks at, and whether it asks for the rank (or else for truth or length)."""
    match test:
        case ast.BoolOp(_, parts):
            for part in parts:
                yield from _examined(part)
        case ast.Compare(left, operators, others) if not isinstance(operators[0], ast.Is | ast.IsNot):
            for part in [left, *others]:
                yield from _examined(part)
        case ast.UnaryOp(_, part) | ast.Call(ast.Name("len" | "list" | "tuple" | "bool"), [part]):
            yield from _examined(part)
        case ast.Call(ast.Name("isinstance"), [subject, types]):
            if any(
                isinstance(part, ast.expr) and last_name(part) in _CONTAINER_TYPES for part in ast.walk(types)
            ):
                yield path_of(subject), True
        case ast.Call(function, [subject]) if last_name(function) in ("ndim", "rank"):
            yield path_of(subject), True
        case ast.Attribute(subject, name) | ast.Call(ast.Attribute(subject, name), []) if (
            name in _RANK_MEMBERS
        ):
            yield path_of(subject), True
            yield path_of(test), False
        case _:
            yield path_of(test), False


def expects_failure(parent: ast.AST, child: ast.AST) -> bool:
    """Whether `parent` catches, or asserts, the error that a 0-D value would raise in `child`."""
    if isinstance(parent, ast.Try) and child in parent.body:
        caught = [part for handler in parent.handlers if handler.type for part in ast.walk(handler.type)]
        return any(isinstance(part, ast.Name) and part.id in _SHAPE_ERRORS for part in caught)
    if isinstance(parent, ast.With):
        managers = [item.context_expr for item in parent.items]
        return any(
            isinstance(manager, ast.Call) and last_name(manager.func).startswith(_EXPECTS_AN_ERROR)
            for manager in managers
        )
    return False
