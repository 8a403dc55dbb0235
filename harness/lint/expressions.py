"""Works out what each expression holds, given what the names hold."""

import ast
import builtins

from opconform.harness.lint import frameworks
from opconform.harness.lint.scopes import Scope, State, Survey, widen
from opconform.harness.lint.syntax import integer, path_of
from opconform.harness.lint.values import (
    NUMBER,
    OTHER,
    SHAPED,
    UNKNOWN,
    Kind,
    Value,
    broadcast,
    element_of,
    function_returning,
    imported,
    join,
    join_all,
    sequence,
    uncertain,
)

Comprehension = ast.ListComp | ast.SetComp | ast.GeneratorExp | ast.DictComp

# Names that keep their meaning when they arrive through `import *`, or from Python 2.
_UNBOUND = {name: imported(f"builtins.{name}") for name in dir(builtins)} | {
    "paddle": imported("paddle"),
    "fluid": imported("paddle.fluid"),
    "torch": imported("torch"),
    "reduce": imported("functools.reduce"),
}
_NUMBER_BUILTINS = {"builtins.len", "builtins.float", "builtins.int"}
_COPYING_BUILTINS = {"builtins.list", "builtins.tuple"}


class Evaluator:
    """Walks the expressions of one scope."""

    def __init__(self, survey: Survey, scope: Scope) -> None:
        self.survey = survey
        self.scope = scope
        self.closure = scope  # what a function defined here sees; a class body is not part of it
        self.state: State = {}
        self.bindings: list[tuple[str, Value]] = []

    def bind(self, name: str, value: Value) -> None:
        self.state[name] = value
        self.bindings.append((name, value))
        widen(self.scope.ever, name, value)

    def look_up(self, name: str) -> Value:
        value = self.state.get(name) or self.scope.find(name) or _UNBOUND.get(name, UNKNOWN)
        if name in self.survey.rebound_elsewhere and value.kind is not Kind.IMPORTED:
            return SHAPED
        return value

    def assign(self, target: ast.expr, value: Value) -> None:
        match target:
            case ast.Name(name):
                self.bind(name, value)
            case ast.Starred(rest):
                self.assign(rest, OTHER)
            case ast.Tuple(parts) | ast.List(parts):
                items = value.items or ()
                if len(items) != len(parts) or any(isinstance(part, ast.Starred) for part in parts):
                    items = (SHAPED if value.items else element_of(value),) * len(parts)
                for part, item in zip(parts, items, strict=True):
                    self.assign(part, item)
            case ast.Attribute(owner, name):
                self.evaluate(owner)
                widen(self.survey.summary.attributes, name, value)
                if name in ("shape", "data"):
                    self._forget(owner)
            case ast.Subscript(owner, index):
                self.evaluate(index)
                if self.evaluate(owner).kind in (Kind.SEQUENCE, Kind.SHAPE):
                    self._forget(owner)

    def _forget(self, changed: ast.expr) -> None:
        if isinstance(changed, ast.Name):
            self.bind(changed.id, SHAPED)

    def evaluate(self, node: ast.expr) -> Value:
        self.survey.spend(1)
        value = self.survey.values[node] = self._value_of(node)
        return value

    def _value_of(self, node: ast.expr) -> Value:
        match node:
            case ast.Name(name):
                return self.look_up(name)
            case ast.Constant(constant):
                return NUMBER if constant is None or isinstance(constant, int | float) else OTHER
            case ast.Attribute():
                return self._attribute(node)
            case ast.Call():
                return self._call(node)
            case ast.Subscript():
                return self._subscript(node)
            case ast.BinOp(left, operator, right):
                return self.arithmetic(self.evaluate(left), operator, self.evaluate(right))
            case ast.UnaryOp(ast.USub() | ast.UAdd() | ast.Invert(), operand):
                return broadcast([self.evaluate(operand)])
            case ast.Compare(left, [ast.Lt() | ast.LtE() | ast.Gt() | ast.GtE() | ast.Eq() | ast.NotEq()]):
                return broadcast([self.evaluate(left), self.evaluate(node.comparators[0])])
            case ast.IfExp(test, body, otherwise):
                self.evaluate(test)
                return join(self.evaluate(body), self.evaluate(otherwise))
            case ast.BoolOp(_, operands):
                return join_all([self.evaluate(operand) for operand in operands])
            case ast.NamedExpr(ast.Name(name), assigned):
                # It may sit in an operand that is skipped, so the old value may survive.
                value = self.evaluate(assigned)
                self.bind(name, join(self.state.get(name, value), value))
                return value
            case ast.List(parts) | ast.Tuple(parts):
                exact = not any(isinstance(part, ast.Starred) for part in parts)
                return sequence([self.evaluate(part) for part in parts], exact=exact)
            case ast.ListComp() | ast.SetComp() | ast.GeneratorExp() | ast.DictComp():
                return self._comprehension(node)
            case ast.Lambda():
                self.survey.defer(node, self.closure)
                return function_returning(self.survey.earlier.results.get(node, UNKNOWN))
        self.evaluate_children(node)
        return UNKNOWN if isinstance(node, ast.Await | ast.Yield) else OTHER

    def evaluate_children(self, node: ast.AST) -> None:
        for child in ast.iter_child_nodes(node):
            if isinstance(child, ast.expr):
                self.evaluate(child)

    @staticmethod
    def arithmetic(left: Value, operator: ast.operator, right: Value) -> Value:
        if left.kind is right.kind is Kind.SEQUENCE:
            return sequence([left.inner or right.inner or UNKNOWN], exact=False)
        return broadcast([left, right, SHAPED] if isinstance(operator, ast.MatMult) else [left, right])

    def _attribute(self, node: ast.Attribute) -> Value:
        owner = self.evaluate(node.value)
        if owner.kind is Kind.IMPORTED:
            return imported(*(f"{name}.{node.attr}" for name in owner.names))
        if node.attr == "shape":
            return _shape_of(node.value, owner)
        if isinstance(node.value, ast.Name) and node.value.id == "self":
            return self.survey.earlier.attribute_of_self(node.attr)
        return frameworks.attribute_result(owner, node.attr)

    def _subscript(self, node: ast.Subscript) -> Value:
        owner = self.evaluate(node.value)
        self.evaluate(node.slice)
        index = integer(node.slice)
        if owner.items and index is not None and -len(owner.items) <= index < len(owner.items):
            return owner.items[index]
        if index is None and (owner.kind is not Kind.UNKNOWN or _keeps_axes(node.slice)):
            return owner if owner.kind in (Kind.TENSOR, Kind.OTHER) else SHAPED
        return element_of(owner)

    def _comprehension(self, node: Comprehension) -> Value:
        self.survey.spend(len(self.state) // 16)
        inside = Evaluator(self.survey, Scope(self.scope))
        inside.state = dict(self.state)
        for clause in node.generators:
            inside.assign(clause.target, element_of(inside.evaluate(clause.iter)))
            for condition in clause.ifs:
                inside.evaluate(condition)
        inside.evaluate_children(node)
        for part in ast.walk(node):
            if isinstance(part, ast.NamedExpr):  # binds outside the comprehension
                self._forget(part.target)
        if isinstance(node, ast.DictComp):
            return OTHER
        return sequence([self.survey.values[node.elt]], exact=False)

    def _call(self, node: ast.Call) -> Value:
        callee = self.evaluate(node.func)
        arguments = [self.evaluate(part) for part in [*node.args, *(item.value for item in node.keywords)]]
        if callee.kind is Kind.IMPORTED:
            return join_all(_imported_result(name, node, arguments) for name in sorted(callee.names))
        if callee.kind is Kind.FUNCTION:
            result = callee.inner or UNKNOWN
            return _unless_unreduced(node, UNKNOWN if result.kind is Kind.NUMBER else result)
        if isinstance(node.func, ast.Attribute):
            return self._method(node, node.func, arguments)
        return _unless_unreduced(node, UNKNOWN if callee.kind is Kind.UNKNOWN else SHAPED)

    def _method(self, call: ast.Call, method: ast.Attribute, arguments: list[Value]) -> Value:
        receiver, name = self.survey.values[method.value], method.attr
        if receiver.kind is Kind.SEQUENCE and name == "append" and isinstance(method.value, ast.Name):
            self.bind(method.value.id, sequence([receiver.inner or UNKNOWN, *arguments], exact=False))
        elif receiver.kind in (Kind.SEQUENCE, Kind.SHAPE) or name == "resize" or _is_in_place(name):
            self._forget(method.value)
        if name == "size" and not arguments:
            return _shape_of(method.value, receiver)
        options = {option.arg: self.survey.values[option.value] for option in call.keywords}
        if name == "run" and "fetch_list" in options:
            return SHAPED if "return_numpy" in options else _fetched(options["fetch_list"])
        if receiver.kind is Kind.FUNCTION:  # a layer defined in this file
            return _unless_unreduced(call, UNKNOWN)
        result = frameworks.method_result(receiver, name, call, arguments)
        return _unless_unreduced(call, result) if result == UNKNOWN else result


def _is_in_place(method: str) -> bool:
    return method.endswith("_") and not method.endswith("__")


def _keeps_axes(index: ast.expr) -> bool:
    return isinstance(index, ast.Slice | ast.Tuple | ast.List) or (
        isinstance(index, ast.Constant) and index.value is None
    )


def _shape_of(node: ast.expr, owner: Value) -> Value:
    if owner.kind in (Kind.OTHER, Kind.SHAPE, Kind.SEQUENCE, Kind.FUNCTION):
        return OTHER
    return Value(Kind.SHAPE, names=frozenset({path_of(node)}), inner=owner)


def _fetched(fetch_list: Value) -> Value:
    """What a static-graph executor returns. On several devices each result has one element for each."""
    if fetch_list.items is None:
        return OTHER
    arrays = (Value(Kind.ARRAY) if item.kind is Kind.SCALAR else OTHER for item in fetch_list.items)
    return sequence(map(uncertain, arrays))


def _unless_unreduced(call: ast.Call, result: Value) -> Value:
    """`reduction="none"` and the like, given to somebody's own function or layer, outrank other evidence."""
    unreduced = any(isinstance(part, ast.Constant) and part.value == "none" for part in call.args)
    return SHAPED if unreduced or frameworks.options_keep_axes(call) else result


def _imported_result(name: str, call: ast.Call, arguments: list[Value]) -> Value:
    if name in _NUMBER_BUILTINS:
        return NUMBER
    if name in _COPYING_BUILTINS:
        if not arguments:
            return sequence([])
        return arguments[0] if arguments[0].kind in (Kind.SHAPE, Kind.SEQUENCE) else OTHER
    if name == "builtins.sum" and len(arguments) == 1 and arguments[0].items:
        return broadcast(arguments[0].items)
    if name == "builtins.range":
        return OTHER
    if name.startswith("builtins."):
        return SHAPED
    return frameworks.function_result(name, call, arguments) or _unless_unreduced(call, UNKNOWN)
