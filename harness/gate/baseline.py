"""The baseline file: the findings that a team has accepted, and what was judged when it did."""

import json
import tempfile
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

import msgspec
from msgspec import UNSET, Struct, UnsetType

from opconform.cases.catalogue import CATALOGUE
from opconform.harness import adapters
from opconform.harness.errors import UsageError
from opconform.harness.judging import stored
from opconform.reports.condition import Condition
from opconform.reports.files import FileError, read_json, write_atomic
from opconform.reports.json_text import strict
from opconform.reports.record import Finding, StoredCase

FORMAT = 2  # adds to format 1, which reads as it is


class Entry(Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """One accepted finding."""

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
    error: float = 0  # of the stored case, relative; 0 unless it is a finite, wrong number
    unsteady: bool = False  # which cases fail, and by how much, changes from run to run


class Outcomes(Struct, omit_defaults=True, forbid_unknown_fields=True):
    """Of a list of cases. Each string of bytes is deflated, and has one byte for each case."""

    digest: str  # of the cases themselves
    untested: bytes = b""
    failing: dict[str, dict[str, bytes]] = {}  # by entry id, then by what fails


class Record(Struct, kw_only=True, omit_defaults=True, forbid_unknown_fields=True):
    """One run's cases of an op: enough to plan them again, and what became of each."""

    revision: int  # of the checks
    planned: list[str]  # dtypes
    superseded: list[str] = []  # those of them that a later record speaks for
    without: dict[str, list[str]] = {}  # the choices that the target lacked
    forward_only: bool = False
    fixed: Outcomes
    by_setting: dict[str, Outcomes] = {}  # of the cases that --higher-order or --huge added
    random: Outcomes | None = None

    @property
    def dtypes(self) -> list[str]:
        return [name for name in self.planned if name not in self.superseded]


class Judged(Struct, omit_defaults=True, forbid_unknown_fields=True):
    """What a later run must still judge."""

    dtypes: list[str] = []
    gradients: list[str] = []
    options: list[str] = []
    conventions: dict[str, str] = {}
    gaps: dict[str, str] = {}  # accepted, by name; the words are for people
    cases: list[Record] = []


class Baseline(Struct, kw_only=True, forbid_unknown_fields=True):
    """The whole file."""

    format: int
    target: str
    device: str
    mode: str
    follow: str | None = None
    workload: str | UnsetType = UNSET  # the script's name
    findings: list[Entry]
    judged: dict[str, Judged]


@dataclass(frozen=True)
class Accepted:
    """What a baseline holds about one op."""

    entries: list[Entry]
    judged: Judged | None
    is_updating: bool


def entry_for(finding: Finding, error: float) -> Entry:
    shared = {name: getattr(finding, name) for name in Entry.__struct_fields__ if hasattr(finding, name)}
    return Entry(**shared, error=float(f"{error:.3g}") if 0 < error < 1e300 else 0)


def _is_of_the_catalogue(baseline: Baseline) -> bool:
    return adapters.is_builtin(baseline.target) and not baseline.workload


def declared_in(baseline: Baseline | None) -> list[str]:
    """The ops that were the target file's own, as far as their names tell."""
    if baseline is None or _is_of_the_catalogue(baseline):
        return []
    return [name for name in baseline.judged if name not in CATALOGUE]


def read(path: Path) -> Baseline:
    baseline = read_json(path, Baseline, what="baseline", newest_format=FORMAT)
    for identifier, count in Counter(entry.id for entry in baseline.findings).items():
        if count > 1:
            raise UsageError(f"{path}: {count} entries have the id {identifier!r}; each needs its own")
    for index, entry in enumerate(baseline.findings):
        try:
            for case in (entry.case, *entry.after):
                if _is_of_the_catalogue(baseline):
                    stored.check_in_catalogue(case, entry.op)
                else:
                    stored.check_arrays(case)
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
    text = _lines(strict(msgspec.to_builtins(baseline)), 0) + "\n"
    with tempfile.TemporaryDirectory() as scratch:
        write_atomic(trial := Path(scratch, path.name), text)
        try:
            read(trial)
        except (FileError, UsageError) as error:
            cause = str(error).removeprefix(f"{trial}: ")
            raise UsageError(f"{path} is left as it was, since it could not be read again: {cause}") from None
    write_atomic(path, text)
