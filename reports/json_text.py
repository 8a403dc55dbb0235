"""report.json: strict, and laid out for reading."""

import json
import math
from typing import Any

import msgspec

from opconform.reports.record import Report

_LINE_WIDTH = 100


def render_json(report: Report) -> str:
    return _laid_out(strict(msgspec.to_builtins(report)), "") + "\n"


def strict(value: Any) -> Any:
    """Spell out what strict JSON cannot hold: non-finite numbers and lone surrogates."""
    if isinstance(value, dict):
        return {strict(key): strict(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [strict(item) for item in value]
    if isinstance(value, str):
        return value.encode(errors="backslashreplace").decode()
    return str(value) if isinstance(value, float) and not math.isfinite(value) else value


def _laid_out(value: Any, indent: str) -> str:
    """Only long objects, and lists of objects, take more than one line."""
    line = json.dumps(value, ensure_ascii=False)
    if len(line) <= _LINE_WIDTH:
        return line
    inner = indent + "  "
    if isinstance(value, dict):
        items = (f"{inner}{json.dumps(str(key))}: {_laid_out(item, inner)}" for key, item in value.items())
        return "{\n" + ",\n".join(items) + f"\n{indent}}}"
    if isinstance(value, list) and isinstance(value[0], dict):
        return "[\n" + ",\n".join(inner + _laid_out(item, inner) for item in value) + f"\n{indent}]"
    return line
