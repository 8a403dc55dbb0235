"""Checks what each folder imports, beyond the standard library, and that the harness has layers."""

import ast
import sys
from pathlib import Path

ROOT = Path(__file__).parent.parent
OURS = {"opconform.cases", "opconform.harness", "opconform.reference", "opconform.reports"}

# The first folder that holds a file gives its rule. None allows any library.
RULES = {
    "ops": ({"opconform.ops"}, {"torch"}),
    "reference": ({"opconform.reference"}, {"numpy", "torch"}),
    "cases": ({"opconform.cases", "opconform.reference"}, {"numpy", "hypothesis"}),
    "reports": ({"opconform.reports"}, {"jinja2", "markupsafe", "msgspec", "rich", "tabulate"}),
    "harness/worker": ({"opconform.harness.worker"}, {"numpy"}),
    "harness": (OURS, None),
}

# From the bottom up. A part of the harness imports only itself and those on earlier lines.
LAYERS = (
    "errors worker",
    "judging lint",
    "adapters",
    "settings",
    "config trials",
    "declared workload repro",
    "explain",
    "search",
    "gate",
    "run",
    "api",
    "pytest_items",
    "cli pytest_plugin",
)
_LEVELS = {part: level for level, parts in enumerate(LAYERS) for part in parts.split()}


def goes_up(part, module):
    """Whether `part` of the harness may not import `module`. A part in no layer may import none."""
    *_, other = module.split(".")[:3]
    if not module.startswith("opconform.harness.") or other == part:
        return False
    return _LEVELS.get(other, len(LAYERS)) >= _LEVELS.get(part, 0)


def imported_modules(path):
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from ((node.lineno, alias.name) for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            package = "opconform.<relative>" if node.level else node.module
            yield from ((node.lineno, f"{package}.{alias.name}") for alias in node.names)


def violations(root):
    checked = set()
    for folder, (own, libraries) in RULES.items():
        for path in sorted(set((root / folder).rglob("*.py")) - checked):
            checked.add(path)
            for line, module in imported_modules(path):
                top = module.partition(".")[0]
                if top == "opconform":
                    allowed = any(f"{module}.".startswith(f"{each}.") for each in own)
                    allowed |= module == "opconform" and folder == "harness"  # for its version
                else:
                    allowed = top in sys.stdlib_module_names or libraries is None or top in libraries
                if not allowed:
                    yield f"{path.relative_to(root)}:{line}: {folder}/ may not import {module}"
                elif folder == "harness" and goes_up(
                    part := path.relative_to(root).parts[1].removesuffix(".py"), module
                ):
                    yield f"{path.relative_to(root)}:{line}: {part} is below {module}, or beside it"


if __name__ == "__main__":
    sys.exit("\n".join(violations(Path(sys.argv[1]) if sys.argv[1:] else ROOT)) or 0)
