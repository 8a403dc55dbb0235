"""Settings from `[tool.opconform]` in the nearest pyproject.toml."""

import codecs
import contextlib
import dataclasses
import os
import re
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

import msgspec

from opconform.harness.errors import UsageError, unknown
from opconform.reports.files import merge_conflict

if TYPE_CHECKING:
    from opconform.harness.settings import Settings

DEFAULT_OUT = "opconform-report"
_MOST_BYTES = 1 << 20


class Config(msgspec.Struct):
    """The keys are the flags of `opconform run`."""

    target: str | None = None
    op: list[str] | str | None = None
    dtype: list[str] | str | None = None
    device: str | None = None
    mode: str | None = None
    python: str | None = None
    examples: int | None = None
    seed: int | None = None
    jobs: int | None = None
    timeout: float | None = None
    out: str | None = None
    follow: str | None = None
    baseline: str | None = None
    strict: bool | None = None
    higher_order: bool | None = None
    huge: bool | None = None
    fail_on: str | None = None
    max_cases: int | None = None
    workload: str | None = None


def _table(path: Path) -> Any:
    try:
        if path.stat().st_size > _MOST_BYTES:
            raise ValueError(f"larger than {_MOST_BYTES >> 20} MiB")
        tool = tomllib.loads(path.read_text(encoding="utf-8-sig")).get("tool", {})
    except tomllib.TOMLDecodeError as error:
        conflict = merge_conflict(path.read_bytes().removeprefix(codecs.BOM_UTF8))
        raise UsageError(f"{path} has {conflict}" if conflict else f"{path}: {error}") from None
    except (OSError, ValueError, RecursionError) as error:
        raise UsageError(f"{path}: {error}") from None
    for name in tool if isinstance(tool, dict) else ():
        if name == "opconform":
            return tool[name]
        if name.lower() == "opconform":
            raise UsageError(f"{path}: [tool.{name}]; did you mean [tool.opconform]?")
    return {}


def _nearest(folder: Path) -> Path | None:
    return next(
        (each for parent in (folder, *folder.parents) if (each := parent / "pyproject.toml").is_file()), None
    )


def out_folder(folder: Path) -> Path:
    """Where a run without --out writes. If the file is broken, where it would have, as far as can be told."""
    with contextlib.suppress(UsageError):
        return Path(read(folder).get("out", DEFAULT_OUT))
    with contextlib.suppress(OSError, ValueError, TypeError, RecursionError):
        if (path := _nearest(folder)) and path.stat().st_size <= _MOST_BYTES:
            table = path.read_text(encoding="utf-8-sig").partition("[tool.opconform]")[2].partition("\n[")[0]
            if line := re.search(r"^[ \t]*out[ \t]*=.*", table, re.MULTILINE):
                return path.parent / os.path.expanduser(str(tomllib.loads(line[0])["out"]))
    return Path(DEFAULT_OUT)


def read(folder: Path) -> dict[str, Any]:
    """The settings that are given. Paths in them are relative to the file."""
    path = _nearest(folder)
    if path is None:
        return {}
    table = _table(path)
    if isinstance(table, dict):  # a key may be spelt as its flag is
        table = {key.replace("-", "_"): value for key, value in table.items()}
    try:
        config = msgspec.convert(table, Config)
    except msgspec.ValidationError as error:
        raise UsageError(f"{path}: [tool.opconform]: {error}") from None
    for key in table:
        if key not in Config.__struct_fields__:
            raise UsageError(f"{path}: [tool.opconform]: {unknown('key', key, Config.__struct_fields__)}")
    settings = {key: getattr(config, key) for key in table}
    for key, value in settings.items():
        if key in ("op", "dtype") and isinstance(value, str):
            settings[key] = [value]
        elif key in ("out", "baseline", "workload") or (
            key in ("target", "python") and _is_path(value, path.parent, key)
        ):
            settings[key] = os.path.relpath(path.parent / os.path.expanduser(value), folder)
    return settings


def settings_from(given: Mapping[str, Any]) -> "Settings":
    """From flags and keys, less those that say where to run rather than what to check."""
    from opconform.harness.settings import Settings  # slow, and `out_folder` must not wait for it

    named = {field.name: given[field.name] for field in dataclasses.fields(Settings) if field.name in given}
    if "workload" in named:
        named.setdefault("target", "torch")
    return Settings(ops=tuple(given.get("op", ())), dtypes=tuple(given.get("dtype", ())), **named)


def _is_path(value: str, base: Path, key: str) -> bool:
    """Rather than a built-in target, a module or a command."""
    return value.endswith(".py") or os.sep in value or (key == "python" and (base / value).exists())
