"""Follows statements through branches, loops and handlers. A fact survives only if it holds on every path."""

import ast
from dataclasses import dataclass, field

from opconform.harness.lint.expressions import Evaluator
from opconform.harness.lint.scopes import Function, Scope, State, Summary, Survey, widen
from opconform.harness.lint.syntax import last_name, walk_scope
from opconform.harness.lint.values import (
    OTHER,
    SHAPED,
    UNKNOWN,
    Value,
    element_of,
    function_returning,
    imported,
    join_all,
)

# Each pass lets a result travel through one more call: a layer, then `forward`, then its caller.
_PASSES = 3
_TRANSPARENT_DECORATORS = {"no_grad", "to_static", "declarative", "staticmethod", "classmethod"}


def infer(tree: ast.Module, nodes: list[ast.AST]) -> dict[ast.AST, Value]:
    """What each reachable expression of the file holds."""
    rebound = frozenset(
        name for node in nodes if isinstance(node, ast.Global | ast.Nonlocal) for name in node.names
    )
    summary = Summary()
    for _ in range(_PASSES):
        survey = Survey(rebound, earlier=summary)
        _Flow(survey, Scope(None)).run(tree.body)
        while survey.waiting:
            function, enclosing = survey.waiting.popleft()
            survey.summary.results[function] = _Flow(survey, Scope(enclosing)).result_of(function)
        if survey.summary == summary:
            break
        summary = survey.summary
    return survey.values


def _pair_up(targets: list[ast.expr], parts: list[ast.expr]) -> bool:
    return len(targets) == len(parts) and not any(isinstance(node, ast.Starred) for node in targets + parts)


@dataclass
class _Loop:
    """The states in which a loop's body was left early."""

    breaks: list[State | None] = field(default_factory=list)
    continues: list[State | None] = field(default_factory=list)


class _Flow(Evaluator):
    """Walks the statements of one scope."""

    def __init__(self, survey: Survey, scope: Scope) -> None:
        super().__init__(survey, scope)
        self.loops: list[_Loop] = []
        self.loop_heads: dict[ast.stmt, State] = {}
        self.returned: dict[ast.stmt, Value] = {}

    def result_of(self, function: Function) -> Value:
        for parameter in ast.walk(function.args):
            if isinstance(parameter, ast.arg):
                self.bind(parameter.arg, UNKNOWN)
        if isinstance(function, ast.Lambda):
            return self.evaluate(function.body)
        self.run(function.body)
        if not self.returned or isinstance(function, ast.AsyncFunctionDef):
            return UNKNOWN
        if any(isinstance(node, ast.Yield | ast.YieldFrom) for node in walk_scope(function)):
            return UNKNOWN
        return join_all(self.returned.values())

    def run(self, block: list[ast.stmt]) -> bool:
        """Whether the end of the block can be reached."""
        for statement in block:  # noqa: SIM110 (a generator would cost a stack frame for each level)
            if not self._statement(statement):
                return False
        return True

    def _branch(self, start: State | None, block: list[ast.stmt]) -> State | None:
        """The state after the block; None stands for a place that is never reached."""
        if start is None:
            return None
        self.state = dict(start)
        return self.state if self.run(block) else None

    def _merge(self, states: list[State | None]) -> State | None:
        reached = [state for state in states if state is not None]
        if not reached:
            return None
        merged = dict(reached[0])
        for state in reached[1:]:
            self.survey.spend(len(state) // 8)
            for name, value in state.items():
                if merged.get(name) is not value:
                    widen(merged, name, value)
        return merged

    def _go_on_from(self, states: list[State | None]) -> bool:
        merged = self._merge(states)
        self.state = merged or {}
        return merged is not None

    def _statement(self, node: ast.stmt) -> bool:
        self.survey.spend(1 + len(self.state) // 256)
        match node:
            case ast.Assign([ast.Tuple(targets)], ast.Tuple(parts)) if _pair_up(targets, parts):
                # Directly, because a sequence forgets the lists inside it: `losses, scores = [], []`.
                for target, value in zip(targets, [self.evaluate(part) for part in parts], strict=True):
                    self.assign(target, value)
            case ast.Assign(targets, assigned):
                value = self.evaluate(assigned)
                for target in targets:
                    self.assign(target, value)
            case ast.AnnAssign(target, _, assigned) if assigned is not None:
                self.assign(target, self.evaluate(assigned))
            case ast.AugAssign(target, operator, operand):
                self.assign(target, self.arithmetic(self.evaluate(target), operator, self.evaluate(operand)))
            case ast.Delete(targets):
                for target in targets:
                    self.assign(target, SHAPED)
            case ast.Import() | ast.ImportFrom():
                self._import(node)
            case ast.FunctionDef() | ast.AsyncFunctionDef():
                self._define_function(node)
            case ast.ClassDef():
                self._define_class(node)
            case ast.If(test, body, otherwise):
                self.evaluate(test)
                start = self.state
                return self._go_on_from([self._branch(start, body), self._branch(start, otherwise)])
            case ast.For() | ast.AsyncFor() | ast.While():
                return self._loop(node)
            case ast.Try() | ast.TryStar():
                return self._try(node)
            case ast.Match():
                return self._match(node)
            case ast.With(items, body) | ast.AsyncWith(items, body):
                for item in items:
                    self.evaluate(item.context_expr)
                    if item.optional_vars:
                        self.assign(item.optional_vars, UNKNOWN)
                self.run(body)  # the manager may swallow what the body raises
            case ast.Break() | ast.Continue():
                if self.loops:
                    loop = self.loops[-1]
                    (loop.breaks if isinstance(node, ast.Break) else loop.continues).append(dict(self.state))
                return False
            case ast.Return(result) if result is not None:
                self.returned[node] = self.evaluate(result)
                return False
            case _:
                self.evaluate_children(node)
                return not isinstance(node, ast.Return | ast.Raise)
        return True

    def _import(self, node: ast.Import | ast.ImportFrom) -> None:
        for alias in node.names:
            if isinstance(node, ast.ImportFrom):
                origin = f"{'.' * node.level}{node.module or ''}.{alias.name}"
                self.bind(alias.asname or alias.name, imported(origin))
            else:
                package = alias.name.partition(".")[0]
                self.bind(alias.asname or package, imported(alias.name if alias.asname else package))

    def _define_function(self, node: ast.FunctionDef | ast.AsyncFunctionDef) -> None:
        self.evaluate_children(node.args)
        self.survey.defer(node, self.closure)
        decorators = {
            last_name(item.func if isinstance(item, ast.Call) else item) for item in node.decorator_list
        }
        result = self.survey.earlier.results.get(node, UNKNOWN)
        self.bind(node.name, function_returning(result) if decorators <= _TRANSPARENT_DECORATORS else UNKNOWN)

    def _define_class(self, node: ast.ClassDef) -> None:
        body = _Flow(self.survey, Scope(self.scope))
        body.closure = self.closure
        body.run(node.body)
        for name, value in body.scope.ever.items():
            widen(self.survey.summary.attributes, name, value)
        instance = body.state.get("__call__") or body.state.get("forward") or UNKNOWN
        self.bind(node.name, function_returning(instance))

    def _loop(self, node: ast.For | ast.AsyncFor | ast.While) -> bool:
        item = UNKNOWN if isinstance(node, ast.While) else element_of(self.evaluate(node.iter))
        # Starting where the last visit settled keeps nested loops from taking exponential time.
        head = self._merge([self.state, self.loop_heads.get(node)]) or {}
        while True:
            self.state = dict(head)
            if isinstance(node, ast.While):
                self.evaluate(node.test)
                finished = None if isinstance(node.test, ast.Constant) and node.test.value else self.state
            else:
                self.assign(node.target, item)
                finished = head
            self.loops.append(_Loop())
            end = self._branch(self.state, node.body)
            loop = self.loops.pop()
            widened = self._merge([head, end, *loop.continues]) or {}
            if widened == head:
                break
            head = widened
        self.loop_heads[node] = head
        return self._go_on_from([self._branch(finished, node.orelse), *loop.breaks])

    def _anywhere_since(self, start: State, mark: int) -> State:
        """The state after an exception, which may come between any two bindings."""
        state = dict(start)
        self.survey.spend(len(self.bindings) - mark)
        for name, value in self.bindings[mark:]:
            widen(state, name, value)
        return state

    def _try(self, node: ast.Try | ast.TryStar) -> bool:
        start, mark = self.state, len(self.bindings)
        after_body = self._branch(start, node.body)
        interrupted = self._anywhere_since(start, mark)
        ends = [self._branch(after_body, node.orelse)]
        for handler in node.handlers:
            ends.append(
                self._branch(interrupted | ({handler.name: OTHER} if handler.name else {}), handler.body)
            )
        if not node.finalbody:
            return self._go_on_from(ends)
        cleanup_start, cleanup_mark = self._anywhere_since(start, mark), len(self.bindings)
        if self._branch(cleanup_start, node.finalbody) is None:
            return False
        # A break, a continue or the normal end all pass through the cleanup.
        pending = [*self.loops[-1].breaks, *self.loops[-1].continues] if self.loops else []
        for state in [*ends, *pending]:
            if state is not None:
                state.update(self._anywhere_since(state, cleanup_mark))
        return self._go_on_from(ends)

    def _match(self, node: ast.Match) -> bool:
        self.evaluate(node.subject)
        start = self.state
        ends: list[State | None] = [start]
        for case in node.cases:
            self.state = dict(start)
            for pattern in ast.walk(case.pattern):
                if captured := getattr(pattern, "name", None) or getattr(pattern, "rest", None):
                    self.bind(captured, SHAPED)
            if case.guard:
                self.evaluate(case.guard)
            ends.append(self._branch(self.state, case.body))
        return self._go_on_from(ends)
