"""Small questions about syntax trees."""

import ast
from collections.abc import Iterator

# Methods that leave the shape alone, so a test of the result is a test of the receiver.
_CONVERSIONS = {"numpy", "cpu", "detach", "clone"}


def integer(node: ast.expr) -> int | None:
    match node:
        case ast.Constant(value) if type(value) is int:
            return value
        case ast.UnaryOp(ast.USub(), ast.Constant(value)) if type(value) is int:
            return -value
    return None


def without_conversions(node: ast.expr) -> ast.expr:
    """`loss` for `loss.detach().cpu().numpy()`."""
    while True:
        match node:
            case ast.Call(ast.Attribute(receiver, method)) if method in _CONVERSIONS:
                node = receiver
            case ast.Attribute(receiver, "data"):
                node = receiver
            case _:
                return node


def path_of(node: ast.expr) -> str:
    """A spelling that identifies a variable, attribute or item; empty for anything else."""
    match without_conversions(node):
        case ast.Name(name):
            return name
        case ast.Attribute(owner, name):
            return f"{path_of(owner)}.{name}"
        case ast.Subscript(owner, ast.Constant(str(key)) | ast.Name(key)):
            return f"{path_of(owner)}[{key}]"
        case ast.Subscript(owner, index):
            return f"{path_of(owner)}[{integer(index)}]"
    return ""


def last_name(node: ast.expr | None) -> str:
    """`loss` for `loss`, `self.loss` and `outputs["loss"]`."""
    match node:
        case ast.Name(name) | ast.Attribute(_, name) | ast.Subscript(_, ast.Constant(str(name))):
            return name
    return ""


def walk_scope(scope: ast.AST) -> Iterator[ast.AST]:
    """The nodes of a function or module, without the bodies of functions inside it."""
    waiting = list(ast.iter_child_nodes(scope))
    while waiting:
        node = waiting.pop()
        yield node
        if not isinstance(node, ast.FunctionDef | ast.AsyncFunctionDef):
            waiting.extend(ast.iter_child_nodes(node))
