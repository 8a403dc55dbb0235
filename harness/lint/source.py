"""A Python file as bytes, text and tree, and the way back from tree to bytes."""

import ast
import io
import re
import tokenize
import warnings
from bisect import bisect_right
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property

MAX_DEPTH = 200

_LINE_END = re.compile(r"\r\n|\r|\n")  # str.splitlines also splits at form feeds, which Python does not
_TOO_DEEP = f"nested too deeply (the limit is {MAX_DEPTH} levels)"


class Refused(Exception):
    """A file that cannot be checked, or cannot be fixed."""

    def __init__(self, reason: str, line: int | None = None, column: int | None = None) -> None:
        super().__init__(reason)
        self.position = f":{line}:{column or 1}" if line else ""


@dataclass(frozen=True, order=True)
class Edit:
    """A replacement for one span of the source."""

    start: int
    end: int
    replacement: str


def parse(text: str) -> ast.Module:
    try:
        with warnings.catch_warnings(action="ignore"):  # old code is full of invalid escapes
            return ast.parse(text)
    except SyntaxError as error:
        raise Refused(f"cannot parse: {error.msg}", error.lineno, error.offset) from None
    except ValueError as error:
        raise Refused(f"cannot parse: {error}") from None
    except (RecursionError, MemoryError):  # how the parser reports its own limits
        raise Refused(_TOO_DEEP) from None


def _check_depth(tree: ast.AST) -> None:
    level = [tree]
    for _ in range(MAX_DEPTH):
        level = [child for node in level for child in ast.iter_child_nodes(node)]
    if level:
        raise Refused(_TOO_DEEP)


class Source:
    """Offsets count characters of `text`, which keeps the file's own line ends."""

    def __init__(self, content: bytes) -> None:
        self.content = content
        try:
            self.encoding, _ = tokenize.detect_encoding(iter(content.splitlines(keepends=True)).__next__)
            self.text = content.decode(self.encoding)
        except (SyntaxError, UnicodeError, LookupError) as error:
            raise Refused(f"cannot decode: {error}; save it as UTF-8, or declare its encoding") from None
        self._lines = _LINE_END.split(self.text)
        self.tree = parse("\n".join(self._lines))
        _check_depth(self.tree)

    @cached_property
    def _line_starts(self) -> list[int]:
        return [0, *(match.end() for match in _LINE_END.finditer(self.text))]

    @cached_property
    def comments(self) -> dict[int, str]:
        tokens = tokenize.generate_tokens(io.StringIO("\n".join(self._lines)).readline)
        try:
            return {token.start[0]: token.string for token in tokens if token.type == tokenize.COMMENT}
        except (tokenize.TokenError, SyntaxError) as error:
            raise Refused(f"cannot parse: {error.args[0]}") from None

    def _offset(self, line: int, utf8_column: int) -> int:
        line = min(line, len(self._lines))
        text = self._lines[line - 1]
        column = utf8_column if text.isascii() else len(text.encode()[:utf8_column].decode(errors="ignore"))
        return self._line_starts[line - 1] + column

    def span(self, node: ast.expr) -> tuple[int, int]:
        start = self._offset(node.lineno, node.col_offset)
        return start, self._offset(node.end_lineno or node.lineno, node.end_col_offset or 0)

    def line_and_column(self, offset: int) -> tuple[int, int]:
        line = bisect_right(self._line_starts, offset)
        return line, offset - self._line_starts[line - 1] + 1

    def edited(self, edits: Iterable[Edit]) -> bytes:
        if self.text.encode(self.encoding, errors="replace") != self.content:
            raise Refused(f"not fixed: writing it as {self.encoding} would change other bytes")
        pieces, position = [], 0
        for edit in sorted(edits):
            pieces += [self.text[position : edit.start], edit.replacement]
            position = edit.end
        return "".join([*pieces, self.text[position:]]).encode(self.encoding)
