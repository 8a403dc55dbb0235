"""The arithmetic of a signature: lengths such as `2*d + 1`, and requirements such as `k <= n`."""

import ast
import re
from collections.abc import Mapping
from dataclasses import dataclass
from types import CodeType
from typing import Any

_MOST_CHARACTERS = 200
_ARITHMETIC = (
    ast.Expression,
    ast.BinOp,
    ast.Add,
    ast.Sub,
    ast.Mult,
    ast.FloorDiv,
    ast.Mod,
    ast.Name,
    ast.Load,
)
_LOGIC = (ast.Compare, ast.Eq, ast.NotEq, ast.Lt, ast.LtE, ast.Gt, ast.GtE, ast.BoolOp, ast.And, ast.Or)


class Mistake(ValueError):
    """In a declaration."""


@dataclass(frozen=True)
class Expression:
    """Of whole numbers, and of the names of lengths and options."""

    text: str
    names: tuple[str, ...]
    code: CodeType

    def value(self, lengths: Mapping[str, Any]) -> int:
        """-1, which is no length and meets no requirement, after a division by zero."""
        try:
            return int(
                eval(self.code, {"__builtins__": {}}, {f"_{name}": lengths[name] for name in self.names})
            )
        except ZeroDivisionError:
            return -1


def _parsed(text: str, keywords: tuple[str, ...], nodes: tuple[type, ...]) -> Expression | None:
    names = tuple(name for name in re.findall(r"\b[a-zA-Z]\w*", text, re.ASCII) if name not in keywords)

    def escaped(word: re.Match[str]) -> str:
        """A length may be called `in`."""
        return str(int(word[0])) if word[0].isdigit() else "_" * (word[0] in names) + word[0]

    if len(text) > _MOST_CHARACTERS or not re.fullmatch(
        r"(\b(\d{1,9}|[a-zA-Z]\w*)\b|[-+*/%()<>=! ])+", text, re.ASCII
    ):
        return None
    try:
        tree = ast.parse(re.sub(r"\w+", escaped, text), mode="eval")
    except SyntaxError:
        return None
    is_plain = all(isinstance(node, (*nodes, ast.Constant)) for node in ast.walk(tree))
    return Expression(text, names, compile(tree, "<signature>", "eval")) if is_plain else None


def length(text: str) -> Expression:
    text = re.sub(r"\s*([-+*/%()])\s*", r"\1", text.strip())
    if parsed := _parsed(text, (), _ARITHMETIC):
        return parsed
    raise Mistake(f"{text!r} is no length; write a name, a number, or arithmetic such as 2*d+1 or (n-k)//2")


def requirement(text: Any) -> Expression:
    parsed = (
        _parsed(" ".join(text.split()), ("and", "or"), _ARITHMETIC + _LOGIC)
        if isinstance(text, str)
        else None
    )
    if parsed is None or not re.search("[<>=]", parsed.text):
        raise Mistake(f"requires: {text!r} is no requirement; write one such as 'k <= n and d % 2 == 0'")
    return parsed
