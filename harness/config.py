"""Settings from `[tool.opconform]` in the nearest pyproject.toml."""

import dataclasses
import os
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from opconform.harness.errors import UsageError, unknown
from opconform.harness.settings import Settings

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


def _table(path: Path) -> Any:
    try:
        if path.stat().st_size > _MOST_BYTES:
            raise ValueError(f"larger than {_MOST_BYTES >> 20} MiB")
        tool = tomllib.loads(path.read_text(encoding="utf-8-sig")).get("tool", {})
    except (OSError, ValueError, RecursionError) as error:
        raise UsageError(f"{path}: {error}") from None
    for name in tool if isinstance(tool, dict) else ():
        if name == "opconform":
            return tool[name]
        if name.lower() == "opconform":
            raise UsageError(f"{path}: [tool.{name}]; did you mean [tool.opconform]?")
    return {}


def read(folder: Path) -> dict[str, Any]:
    """The settings that are given. Paths in them are relative to the file."""
    path = next(
        (each for parent in (folder, *folder.parents) if (each := parent / "pyproject.toml").is_file()), None
    )
    if path is None:
        return {}
    table = _table(path)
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
        elif key in ("out", "baseline") or (
            key in ("target", "python") and _is_path(value, path.parent, key)
        ):
            settings[key] = os.path.relpath(path.parent / os.path.expanduser(value), folder)
    return settings


def settings_from(given: Mapping[str, Any]) -> Settings:
    """From flags and keys, less those that say where to run and write rather than what to check."""
    named = {field.name: given[field.name] for field in dataclasses.fields(Settings) if field.name in given}
    return Settings(ops=tuple(given.get("op", ())), dtypes=tuple(given.get("dtype", ())), **named)


def _is_path(value: str, base: Path, key: str) -> bool:
    """Rather than a built-in target, a module or a command."""
    return value.endswith(".py") or os.sep in value or (key == "python" and (base / value).exists())
