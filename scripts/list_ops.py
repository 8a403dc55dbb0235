"""Prints docs/catalogue.md."""

import itertools

from opconform import ops
from opconform.cases.catalogue import CATALOGUE
from opconform.reference.dtypes import ALL_DTYPES, FLOATS, INTEGERS

KINDS = {"floats": FLOATS, "integers": INTEGERS, "bool": ("bool",)}


def dtypes_text(dtypes):
    if set(dtypes) == set(ALL_DTYPES):
        return "all"
    whole = [kind for kind, members in KINDS.items() if set(members) <= set(dtypes)]
    return ", ".join(whole + [name for name in dtypes if not any(name in KINDS[kind] for kind in whole)])


def row(op):
    summary = " ".join(getattr(ops, op.name).__doc__.partition("\n\n")[0].split()).replace("|", "\\|")
    return f"| `{op.name}{op.usage}` | {dtypes_text(op.dtypes)} | {summary} |"


def page():
    yield "# The catalogue\n"
    yield f"The {len(CATALOGUE)} ops that opconform can check."
    yield "`--op` takes an op's name, a glob or a family's name. The last column describes `opconform.ops`;"
    yield "where libraries differ, a target may follow another convention."
    yield "`python scripts/list_ops.py > docs/catalogue.md` writes this page."
    for family, members in itertools.groupby(CATALOGUE.values(), lambda op: op.family):
        yield f"\n## {family}\n\n| op | dtypes checked | result |\n|---|---|---|"
        yield from map(row, members)


if __name__ == "__main__":
    print("\n".join(page()))
