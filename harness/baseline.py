"""The baseline file: the findings that a team has accepted, and what was judged when it did."""

import json
from pathlib import Path

import msgspec
from msgspec import Struct

from opconform.cases.catalogue import CATALOGUE
from opconform.harness import adapters, stored
from opconform.harness.errors import UsageError
from opconform.reports.condition import Condition
from opconform.reports.files import read_json, write_atomic
from opconform.reports.record import Finding, StoredCase

FORMAT = 1


class Entry(Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    id: str
    reason: str  # for people to fill in
    op: str
    check: str
    symptom: str
    also: list[str] = []
    dtypes: list[str]
    summary: str
    when: str
    condition: Condition
    case: StoredCase
    conventions: dict[str, str] = {}
    after: list[StoredCase] = []
    intermittent: bool = False


class Judged(Struct, omit_defaults=True, forbid_unknown_fields=True):
    """What a later run must still judge."""

    dtypes: list[str] = []
    gradients: list[str] = []
    options: list[str] = []
    conventions: dict[str, str] = {}


class Baseline(Struct, kw_only=True, forbid_unknown_fields=True):
    format: int
    target: str
    device: str
    mode: str
    follow: str | None = None
    findings: list[Entry]
    judged: dict[str, Judged]


def entry_for(finding: Finding) -> Entry:
    return Entry(**{name: getattr(finding, name) for name in Entry.__struct_fields__})


def declared_in(baseline: Baseline | None) -> list[str]:
    """The ops that were the target file's own."""
    if baseline is None or adapters.is_builtin(baseline.target):
        return []
    return [name for name in baseline.judged if name not in CATALOGUE]


def read(path: Path) -> Baseline:
    baseline = read_json(path, Baseline, what="baseline", newest_format=FORMAT)
    for index, entry in enumerate(baseline.findings):
        if entry.op in declared_in(baseline):
            continue  # checked once the target file has said what the op is
        try:
            for case in (entry.case, *entry.after):
                stored.check(case, entry.op)
        except ValueError as error:
            raise UsageError(f"{path}: {error} - at `$.findings[{index}].case`") from None
    return baseline


def _lines(value: object, depth: int) -> str:
    """Indented down to the fields of an entry, each of which keeps to one line."""
    if depth == 3 or not value or not isinstance(value, dict | list):
        return json.dumps(value)
    if isinstance(value, dict):
        items, brackets = (
            [f"{json.dumps(key)}: {_lines(each, depth + 1)}" for key, each in value.items()],
            "{}",
        )
    else:
        items, brackets = [_lines(each, depth + 1) for each in value], "[]"
    indent = "\n" + "  " * depth
    return f"{brackets[0]}{indent}  " + f",{indent}  ".join(items) + indent + brackets[1]


def write(path: Path, baseline: Baseline) -> None:
    baseline.findings.sort(key=lambda entry: (entry.op, entry.id))
    baseline.judged = dict(sorted(baseline.judged.items()))
    write_atomic(path, _lines(msgspec.to_builtins(baseline), 0) + "\n")
