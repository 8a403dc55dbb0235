"""How a declared op's function is called, and whether it and its reference can be."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from opconform.cases.arithmetic import Mistake
from opconform.cases.parsing import check_keys, parse
from opconform.cases.signature import FAMILY, Signature
from opconform.harness.adapters.framework import Given
from opconform.harness.errors import UsageError

Parameters = list[list[Any]]  # each one's name and kind, and whether it has a default


@dataclass(frozen=True)
class DeclaredRow:
    """An adapter's row, which also carries what the target's worker sent."""

    name: str
    operator: Mapping[str, Any]
    signature: Signature | None = None  # unless it follows from an example
    options_by_position: Sequence[str] = ()  # for the function

    @property
    def entry(self) -> Mapping[str, Any]:
        entry: Mapping[str, Any] = self.operator["declaration"]
        return entry

    @property
    def entry_source(self) -> str:
        return f"user['operators'][{self.name!r}]"

    def __call__(self, given: Given) -> str:
        return given.own_call


def _options_by_position(signature: Signature, role: str, parameters: Parameters | None) -> list[str]:
    """Those that cannot go by keyword, in order. Raises Mistake if the call would not fit the parameters."""
    if parameters is None:
        return []
    inputs = [x.name for x in signature.inputs if role == "reference" or x.name not in signature.returned]
    kinds = {name: kind for name, kind, _ in parameters}
    positional = [name for name, kind in kinds.items() if kind.startswith("POSITIONAL")]
    shown = f"the {role} takes ({', '.join(kinds)})"
    if len(positional) < len(inputs) and "VAR_POSITIONAL" not in kinds.values():
        raise Mistake(f"{shown}, but would get {', '.join(inputs)} by position")
    for theirs, ours in zip(positional, inputs, strict=False):
        if theirs != ours and theirs in (*inputs, *signature.options):
            raise Mistake(f"{shown}, but would get {ours} as its {theirs}; list the inputs in its order")
    for name, kind, has_default in parameters:
        if not (
            has_default or kind.startswith("VAR_") or name in (*positional[: len(inputs)], *signature.options)
        ):
            raise Mistake(f"the {role} needs {name!r}, which is neither among the inputs nor the options")
    for name in signature.options:
        if name not in kinds and "VAR_KEYWORD" not in kinds.values():
            raise Mistake(f"{shown}, and so not the option {name!r}")
    fixed = [name for name in positional[len(inputs) :] if kinds[name] == "POSITIONAL_ONLY"]
    options = [name for name in fixed if name in signature.options]
    if options != fixed[: len(options)] or (options and role == "reference"):
        raise Mistake(
            f"the {role} cannot be given {options[-1]!r}; wrap it in a function that takes it by keyword"
        )
    return options


def declared_row(name: str, operator: Mapping[str, Any]) -> DeclaredRow:
    """From the worker's description of one entry of `operators`. Raises UsageError."""
    try:
        if name == FAMILY:
            raise Mistake("that is the name of all declared ops together; choose another")
        entry, has_example = operator["declaration"], operator["example"] is not None
        check_keys(entry)
        signature = None if has_example else parse(name, entry)
        for role in ("function", "reference"):
            if not operator[role]["callable"]:
                raise Mistake(f"the {role} cannot be called")
        positional: list[str] = []
        if signature is not None:
            _options_by_position(signature, "reference", operator["reference"]["parameters"])
            positional = _options_by_position(signature, "function", operator["function"]["parameters"])
        if "problem" in operator["sent"]:
            raise Mistake(f"the reference cannot be sent to opconform: {operator['sent']['problem']}")
    except Mistake as mistake:
        raise UsageError(f"operators[{name!r}]: {mistake}") from None
    return DeclaredRow(name, operator, signature, positional)
