"""`opconform lint`: findings go to standard output, everything else to standard error."""

import os
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import TextIO

from opconform.harness.lint import files
from opconform.harness.lint.findings import Finding, check
from opconform.harness.lint.source import Refused, Source


@dataclass
class _Tally:
    """The counts for the closing line."""

    checked: int = 0
    remaining: int = 0
    fixable: int = 0
    fixed: int = 0
    errors: int = 0

    def error(self, place: object, reason: object) -> None:
        self.errors += 1
        _say(f"{place}: error: {reason}", sys.stderr)

    def summary(self) -> str:
        parts = [f"{_count(self.checked, 'file')} checked", _count(self.remaining, "finding")]
        if self.fixable:
            parts[-1] += f" ({self.fixable} fixable with --fix)"
        if self.fixed:
            parts.append(f"{self.fixed} fixed")
        if self.errors:
            parts.append(_count(self.errors, "error"))
        return ", ".join(parts)


def lint_paths(paths: list[Path], fix: bool) -> int:
    """Prints the findings. Returns 0 if none remain, 1 if some do, and 2 if the job could not be done."""
    tally = _Tally()
    seen: set[str] = set()
    for given in paths:
        for path in files.python_files(given, lambda error: tally.error(error.filename, error.strerror)):
            real_path = os.path.realpath(path)
            if real_path not in seen:
                seen.add(real_path)
                _lint_file(path, fix, tally)
    if not seen:
        tally.error(", ".join(map(str, paths)) or "lint", "no Python files found")
    _say(tally.summary(), sys.stderr)
    return 2 if tally.errors else 1 if tally.remaining else 0


def _lint_file(path: Path, fix: bool, tally: _Tally) -> None:
    findings: list[Finding] = []
    action = "cannot read"
    try:
        source = Source(files.read(path))
        findings = check(source)
        tally.checked += 1
        edits = {finding.edit for finding in findings if finding.edit}
        if fix and edits:
            action = "not fixed"
            content = source.edited(edits)
            remaining = check(Source(content))  # before writing, so that what is written parses
            files.replace(path, source.content, content)
            findings = remaining
            tally.fixed += len(edits)
            _say(f"{path}: fixed {len(edits)}", sys.stderr)
        else:
            tally.fixable += len(edits)
    except Refused as refusal:
        tally.error(f"{path}{refusal.position}", refusal)
    except OSError as error:
        tally.error(path, f"{action}: {error.strerror}")
    except RecursionError:
        tally.error(path, "nested too deeply")
    tally.remaining += len(findings)
    for finding in findings:
        _say(f"{path}:{finding.line}:{finding.column}: {finding.code} {finding.message}", sys.stdout)


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"


def _say(text: str, stream: TextIO) -> None:
    """One line, with control characters and what the terminal cannot encode written as escapes."""
    plain = "".join(character if character.isprintable() else ascii(character)[1:-1] for character in text)
    encoding = stream.encoding or "utf-8"
    print(plain.encode(encoding, "backslashreplace").decode(encoding), file=stream, flush=True)
