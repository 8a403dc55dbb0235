"""The rules: each looks at one node and says what breaks there."""

import ast
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property

from opconform.harness.lint.flow import infer
from opconform.harness.lint.frameworks import FRAME_LIBRARIES, FRAMEWORKS, canonical
from opconform.harness.lint.guards import Guards, expects_failure, find_guards
from opconform.harness.lint.syntax import integer, last_name, path_of, without_conversions
from opconform.harness.lint.values import OTHER, ZERO_D, Kind, Value

_LOSS_NAME = re.compile(r"(?:^|_)(?:loss|cost|acc|accuracy)\d*$", re.IGNORECASE)
_PER_SAMPLE_NAME = re.compile(
    r"(?:^|_)(?:per|each|all|samples?|example|token|pixel|class|element|elementwise|unreduced|raw)_",
    re.IGNORECASE,
)
# Not every `*_shape`: that of a block or a kernel is never empty.
_SHAPE_NAME = re.compile(r"^_?(?:(?:in|input|out|output|x|var|param|tensor)_)?shape$")

_ITERATING = {
    f"builtins.{name}"
    for name in ("list", "tuple", "set", "sorted", "iter", "enumerate", "zip", "sum", "any", "all")
}
_ITERATING_ONE_ARGUMENT = {"builtins.min", "builtins.max"}
_CONCATENATING = {
    "paddle.concat",
    "paddle.fluid.layers.concat",
    "torch.cat",
    "torch.concat",
    "torch.concatenate",
    "numpy.concatenate",
}
_REDUCE = {"functools.reduce", "six.moves.reduce"}
_IDENTITIES = {"operator.mul": "1", "operator.__mul__": "1", "numpy.multiply": "1", "operator.add": "0"}


@dataclass(frozen=True)
class Problem:
    """What a rule says of one node."""

    code: str
    node: ast.expr
    message: str
    instead_of_index: str | None = None  # replaces the node's `[0]`
    extra_argument: str | None = None  # goes after the node's last argument


class Facts:
    """Everything that the rules may ask about a file."""

    def __init__(self, tree: ast.Module) -> None:
        self.nodes = list(ast.walk(tree))
        self.values = infer(tree, self.nodes)
        self._guards: dict[ast.AST, Guards] = {}

    @cached_property
    def parents(self) -> dict[ast.AST, ast.AST]:
        return {child: node for node in self.nodes for child in ast.iter_child_nodes(node)}

    @cached_property
    def reductions_are_of_tensors(self) -> bool:
        modules = {alias.name for node in self.nodes if isinstance(node, ast.Import) for alias in node.names}
        modules |= {node.module or "" for node in self.nodes if isinstance(node, ast.ImportFrom)}
        packages = {module.partition(".")[0] for module in modules}
        return bool(packages & FRAMEWORKS) and not packages & FRAME_LIBRARIES

    @cached_property
    def paths_with_members_read(self) -> set[str]:
        return {path_of(node.value) for node in self.nodes if isinstance(node, ast.Attribute)}

    def value(self, node: ast.expr) -> Value:
        return self.values.get(node, OTHER)

    def ancestors(self, node: ast.AST) -> Iterator[ast.AST]:
        while node in self.parents:
            node = self.parents[node]
            yield node

    def guards(self, node: ast.AST) -> Guards:
        scopes = ast.FunctionDef | ast.AsyncFunctionDef | ast.Module
        scope = next(outer for outer in self.ancestors(node) if isinstance(outer, scopes))
        if scope not in self._guards:
            self._guards[scope] = find_guards(scope)
        return self._guards[scope]

    def refers_to(self, node: ast.expr, accepted: set[str]) -> bool:
        value = self.value(node)
        return value.kind is Kind.IMPORTED and all(canonical(name) in accepted for name in value.names)

    def is_zero_d(self, node: ast.expr, value: Value | None = None) -> bool:
        kind = (value or self.value(node)).kind
        if kind is Kind.REDUCED and not (self.reductions_are_of_tensors or _is_named_as_loss(node)):
            return False
        return kind in ZERO_D and not self.guards(node).rank_is_tested(path_of(node), node.lineno)

    def failure_is_expected(self, node: ast.AST) -> bool:
        return any(expects_failure(self.parents.get(part, part), part) for part in self.ancestors(node))


def _is_named_as_loss(node: ast.expr) -> bool:
    name = last_name(without_conversions(node))
    return bool(_LOSS_NAME.search(name)) and not _PER_SAMPLE_NAME.search(name)


def _quote(node: ast.expr) -> str:
    text = ast.unparse(node)
    return f"`{text}`" if len(text) <= 48 else f"`{text[:45]}...`"


def _is_loss_by_name_only(array: ast.expr, facts: Facts) -> bool:
    match array:
        case ast.Call(ast.Attribute(tensor, "numpy"), []) if facts.value(tensor).kind is Kind.UNKNOWN:
            guards, path = facts.guards(array), path_of(tensor)
            doubted = path in guards.treated_as_many or guards.rank_is_tested(path, array.lineno)
            return _is_named_as_loss(tensor) and not doubted
    return False


def _needs_numpy_scalar(node: ast.Subscript, facts: Facts) -> bool:
    """`.item()` gives a Python number, which lacks `.astype()`, `.item()` and the rest."""
    match facts.parents[node]:
        case ast.Attribute():
            return True
        case ast.Assign(targets):
            return any(path_of(target) in facts.paths_with_members_read for target in targets)
    return False


def _indexing(node: ast.AST, facts: Facts) -> Problem | None:
    if not isinstance(node, ast.Subscript):
        return None
    owner, value, index = node.value, facts.value(node.value), integer(node.slice)
    first = index in (0, -1)
    if value.kind is Kind.SHAPE:
        if not first or not facts.is_zero_d(owner, value.inner) or _shape_is_tested(owner, facts):
            return None
        return Problem("ZD004", node, f"{_quote(owner)} is empty, as the value is 0-D; it has one element")
    if first and isinstance(node.ctx, ast.Load):
        if value.kind is Kind.ARRAY and facts.is_zero_d(owner):
            fix = ".item()" if value.certain and not _needs_numpy_scalar(node, facts) else f".flat[{index}]"
            return Problem("ZD001", node, f"{_quote(owner)} is 0-D and cannot be indexed; use {fix}", fix)
        if _is_loss_by_name_only(owner, facts):
            # A row of a per-sample loss is indexed again; one element would not do for that.
            fix = f".flat[{index}]"
            message = f"{_quote(owner)} is 0-D if it is reduced, as its name suggests; use {fix}"
            return (
                None
                if isinstance(facts.parents[node], ast.Subscript)
                else Problem("ZD001", node, message, fix)
            )
    if (first or isinstance(node.slice, ast.Slice)) and facts.is_zero_d(owner):
        return Problem("ZD002", node, f"{_quote(owner)} is 0-D and cannot be indexed; use the value itself")
    return None


def _shape_is_tested(shape: ast.expr, facts: Facts) -> bool:
    guards, line = facts.guards(shape), shape.end_lineno or shape.lineno
    inside_copy = shape.args[0] if isinstance(shape, ast.Call) and shape.args else shape
    return guards.rank_is_tested(path_of(inside_copy), line, is_shape=True) or any(
        guards.rank_is_tested(tensor, line) for tensor in facts.value(shape).names
    )


def _length(node: ast.AST, facts: Facts) -> Problem | None:
    match node:
        case ast.Call(function, [value]) if facts.refers_to(function, {"builtins.len"}) and facts.is_zero_d(
            value
        ):
            return Problem("ZD003", node, f"{_quote(value)} is 0-D and has no len(); it has one element")
    return None


def _iterated(node: ast.AST, facts: Facts) -> list[ast.expr]:
    match node:
        case ast.For() | ast.comprehension():
            return [node.iter]
        case ast.Starred() | ast.YieldFrom() | ast.Assign([ast.Tuple() | ast.List()]):
            return [node.value]
        case ast.Call(function, arguments) if facts.refers_to(function, _ITERATING):
            return arguments if facts.refers_to(function, {"builtins.zip"}) else arguments[:1]
        case ast.Call(function, [only]) if facts.refers_to(function, _ITERATING_ONE_ARGUMENT):
            return [only]
        case ast.Call(ast.Attribute(_, "extend"), [only]):
            return [only]
    return []


def _iteration(node: ast.AST, facts: Facts) -> Problem | None:
    for value in _iterated(node, facts):
        if facts.is_zero_d(value):
            return Problem(
                "ZD005", value, f"{_quote(value)} is 0-D and cannot be iterated; reshape it to [1]"
            )
    return None


def _concatenation(node: ast.AST, facts: Facts) -> Problem | None:
    if not isinstance(node, ast.Call) or not facts.refers_to(node.func, _CONCATENATING):
        return None
    by_keyword = [option.value for option in node.keywords if option.arg in ("x", "input", "tensors")]
    for parts in node.args[:1] + by_keyword:
        held = facts.value(parts)
        if held.kind is not Kind.SEQUENCE or held.inner is None:
            continue
        if isinstance(parts, ast.List | ast.Tuple):
            zero_d = any(facts.is_zero_d(part) for part in parts.elts)
        else:
            zero_d = facts.is_zero_d(parts, held.inner)
        if zero_d:
            return Problem(
                "ZD006", node, f"{_quote(parts)} holds 0-D values; reshape each to [1] to concatenate"
            )
    return None


def _identity_of(function: ast.expr, facts: Facts) -> str | None:
    match function:
        case ast.Lambda(ast.arguments(args=[a, b]), ast.BinOp(ast.Name(left), operator, ast.Name(right))):
            if {a.arg, b.arg} == {left, right}:
                return {ast.Mult: "1", ast.Add: "0"}.get(type(operator))
    return next((start for name, start in _IDENTITIES.items() if facts.refers_to(function, {name})), None)


def _reduce_over_shape(node: ast.AST, facts: Facts) -> Problem | None:
    match node:
        case ast.Call(callee, [function, shape], []) if facts.refers_to(callee, _REDUCE):
            kind = facts.value(shape).kind
            is_shape = kind is Kind.SHAPE or (kind is Kind.UNKNOWN and _SHAPE_NAME.search(last_name(shape)))
            if is_shape and not _shape_is_tested(shape, facts):
                start = _identity_of(function, facts)
                message = f"reduce() over {_quote(shape)} raises for a 0-D tensor; give an initial value"
                return Problem("ZD007", node, message, extra_argument=start)
    return None


_RULES: tuple[Callable[[ast.AST, Facts], Problem | None], ...] = (
    _indexing,
    _length,
    _iteration,
    _concatenation,
    _reduce_over_shape,
)
_INSPECTED = ast.Call | ast.Subscript | ast.For | ast.comprehension | ast.Starred | ast.YieldFrom | ast.Assign


def find_problems(facts: Facts) -> Iterator[Problem]:
    for node in facts.nodes:
        if isinstance(node, _INSPECTED):
            for rule in _RULES:
                problem = rule(node, facts)
                if problem and not facts.failure_is_expected(problem.node):
                    yield problem
