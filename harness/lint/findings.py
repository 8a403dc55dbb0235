"""Places each problem in the text, applies `# noqa`, and works out the edit that fixes it."""

import ast
import re
from dataclasses import dataclass, field

from opconform.harness.lint.rules import Facts, Problem, find_problems
from opconform.harness.lint.source import Edit, Refused, Source, parse

_NOQA = re.compile(r"#\s*noqa\b(?:\s*:\s*(?P<codes>[A-Z]+\d+(?:[\s,]+[A-Z]+\d+)*))?", re.IGNORECASE)
# A comment inside the brackets does not match, so it is never lost.
_FINAL_INDEX = re.compile(r"\[[ \t]*(?:0|-1)[ \t]*\]\Z")


@dataclass(frozen=True, order=True)
class Finding:
    """A problem at its place in the file."""

    line: int
    column: int
    code: str
    message: str
    edit: Edit | None = field(compare=False)


def check(source: Source) -> list[Finding]:
    facts = Facts(source.tree)
    findings = []
    for problem in find_problems(facts):
        strings = [outer for outer in facts.ancestors(problem.node) if isinstance(outer, ast.JoinedStr)]
        # A comment cannot stand inside a string, so the whole string counts as the finding's lines.
        extent = strings[-1] if strings else problem.node
        if _is_silenced(problem.code, extent, source):
            continue
        span = _span_in_string(problem.node, strings[-1], source) if strings else source.span(problem.node)
        edit = _edit(problem, span, source) if span and not _is_echoed(problem.node, strings) else None
        line, column = source.line_and_column((span or source.span(extent))[0])
        findings.append(Finding(line, column, problem.code, problem.message, edit))
    return sorted(findings)


def _is_silenced(code: str, extent: ast.expr, source: Source) -> bool:
    for line in range(extent.lineno, (extent.end_lineno or extent.lineno) + 1):
        for match in _NOQA.finditer(source.comments.get(line, "")):
            if match["codes"] is None or code in re.split(r"[\s,]+", match["codes"].upper()):
                return True
    return False


def _spells(text: str, node: ast.expr) -> bool:
    try:
        return ast.unparse(parse(f"({text})")) == ast.unparse(node)
    except Refused:
        return False


def _span_in_string(node: ast.expr, string: ast.JoinedStr, source: Source) -> tuple[int, int] | None:
    """Python 3.11 misplaces expressions in an f-string that has several lines or repeats a field."""
    start, end = source.span(string)
    spelling = ast.unparse(node)
    twins = [part for part in _in_order(string) if type(part) is type(node) and ast.unparse(part) == spelling]
    pattern = re.compile(r"(?<![\w.])" + re.escape(spelling).replace("'", "['\"]"))
    matches = list(pattern.finditer(source.text, start, end))
    if len(matches) == len(twins):
        return matches[twins.index(node)].span()
    start, end = source.span(node)
    return (start, end) if len(twins) == 1 and _spells(source.text[start:end], node) else None


def _in_order(node: ast.AST) -> list[ast.AST]:
    return [node, *(part for child in ast.iter_child_nodes(node) for part in _in_order(child))]


def _is_echoed(node: ast.expr, strings: list[ast.JoinedStr]) -> bool:
    """`f"{x[0]=}"` prints its own source, so an edit would change the label."""
    spelling = ast.unparse(node).replace(" ", "")
    labels = (part.value for string in strings for part in string.values if isinstance(part, ast.Constant))
    return any(spelling in str(label).replace(" ", "").replace('"', "'") for label in labels)


def _edit(problem: Problem, span: tuple[int, int], source: Source) -> Edit | None:
    start, end = span
    if problem.instead_of_index and (index := _FINAL_INDEX.search(source.text, start, end)):
        return Edit(*index.span(), problem.instead_of_index)
    if problem.extra_argument and isinstance(problem.node, ast.Call):
        call, text = problem.node, source.text[start:end]
        extended = ast.Call(call.func, [*call.args, ast.Constant(int(problem.extra_argument))], [])
        addition = f", {problem.extra_argument}"
        # Straight after the last argument, unless that stands in parentheses of its own.
        for position in (source.span(call.args[-1])[1] - start, len(text[:-1].rstrip().removesuffix(","))):
            if _spells(text[:position] + addition + text[position:], extended):
                return Edit(start + position, start + position, addition)
    return None
