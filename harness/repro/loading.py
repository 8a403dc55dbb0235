"""The lines with which a repro loads a target file, by relative paths only."""

import keyword
import os
import re
import sys
from pathlib import Path

from opconform.cases.case import Case
from opconform.harness import adapters
from opconform.harness.trials.target import Target

_OPERATORS = "user['operators']"


def with_short_names(code: str, case: Case) -> str:
    is_alone = code.count("user[") == code.count(_OPERATORS) and "operators" not in case.tensors
    return code.replace(_OPERATORS, "operators") if is_alone else code


def search_path(folder: str, out: str | None) -> str:
    """From where opconform ran, for a script that is pasted; and from the script's own place."""
    folder = os.path.realpath(folder)
    from_here = os.path.relpath(folder)
    places = [repr("." if from_here.startswith("../..") else from_here)]
    if out is not None:
        places.append(
            f"sys.path[0] + {'/' + os.path.relpath(folder, os.path.realpath(Path(out, 'repro')))!r}"
        )
    return f"import sys; sys.path[:0] = [{', '.join(places)}]"


def _is_free(name: str) -> bool:
    """Whether `import name` would find the target file, and hide nothing else."""
    is_taken = name in sys.stdlib_module_names or name in (*adapters.MODULES, "opconform")
    return name.isidentifier() and not (keyword.iskeyword(name) or is_taken)


def lines(target: Target, code: str) -> list[str]:
    kind, source, out = target.source["kind"], target.source["source"], target.settings.out
    if kind == "pickle":  # its findings are printed, and their scripts never written
        return []
    if kind == "builtin":
        return [search_path(folder, out) for folder in target.source["path"]]
    needs_all = re.search(r"(?<![\w.])user\[", code) is not None
    needs_operators = re.search(r"(?<![\w.])operators\[", code) is not None
    path = Path(source)
    found = [search_path(str(path.parent) if kind == "file" else os.getcwd(), out)]
    if kind == "module" or (path.suffix == ".py" and _is_free(path.stem)):
        module = source if kind == "module" else path.stem
        if needs_all:
            return [*found, f"import {module} as user; user = vars(user)"]
        return [
            *found,
            f"from {module} import operators" if needs_operators else f"import {module}  # its set-up",
        ]
    search = f"next(filter(os.path.isfile, (os.path.join(each, {path.name!r}) for each in sys.path)))"
    found += ["import os, runpy", f"user = runpy.run_path({search})"]
    return found + [f"operators = {_OPERATORS}"] * (needs_operators and not needs_all)
