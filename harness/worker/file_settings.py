"""Reads the settings of a target file, and tells them from its own variables of the same names."""

from __future__ import annotations

import ast
from typing import Any

from opconform.harness.worker.declarations import plain


def _nodes(names: dict[str, Any]) -> tuple[list[ast.stmt], list[ast.AST]]:
    """The file's statements, and all that is in them. None for functions that came from a test."""
    path = names.get("__file__") or ""
    if not (path and ("name" in names or "wrap" in names)) or path.endswith((".pyc", ".so")):
        return [], []
    with open(path, "rb") as file:
        tree = ast.parse(file.read())
    return tree.body, list(ast.walk(tree))


def _mentions(nodes: Any, name: str) -> list[ast.Name]:
    return [each for each in nodes if isinstance(each, ast.Name) and each.id == name]


def read(names: dict[str, Any]) -> dict[str, Any]:
    statements, nodes = _nodes(names)
    loops = (each.target for each in statements if isinstance(each, ast.For))
    is_looped_over = any(_mentions(ast.walk(each), "name") for each in loops)
    # A file that lists its operators may well build them with a helper called `wrap`.
    is_helper = any(isinstance(each.ctx, ast.Load) for each in _mentions(nodes, "wrap"))
    return {
        "name": names["name"] if isinstance(names.get("name"), str) and not is_looped_over else "",
        "extends": plain(names.get("extends")),
        "wraps": "wrap" in names and ("extends" in names or not is_helper),
        "gradients": names.get("gradients") is not False,
        "compiles_each_shape": plain(names.get("compiles_each_shape", False)),
    }
