"""Completes a user's declaration from its example and from trials of its reference."""

import itertools
import json
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from opconform.cases.arithmetic import Mistake
from opconform.cases.builders.filling import Filler
from opconform.cases.builders.named_lengths import plain_call
from opconform.cases.parsing import USERS_KINDS, parse
from opconform.cases.signature import BATCH, LIKE_EXAMPLE, NEAR_EXAMPLE, RETURNED, UPDATED, Result, Signature
from opconform.harness.adapters.declared import DeclaredRow
from opconform.harness.declared import example as examples
from opconform.harness.declared.reference_process import ReferenceProcess
from opconform.harness.declared.spelling import CONSTANTS, REFERENCE, Spelling, from_example
from opconform.reference.declared.call import Survey, UserCall
from opconform.reference.dtypes import ALL_DTYPES, FLOAT8, FORMATS

_OTHER_DTYPES: Mapping[str, tuple[str, ...]] = {"float64": ("float32",)} | dict.fromkeys(
    ("float32", "bfloat16", "float16"), ("float32", "bfloat16", "float16")
)
_OF_VALUES = {*USERS_KINDS, LIKE_EXAMPLE, NEAR_EXAMPLE, RETURNED} - {"bool"}


@dataclass(frozen=True)
class Declared:
    """A whole declaration, with the source of both calls. Each gives the signature's results in order."""

    signature: Signature
    function: str
    reference: str
    inferred: str = ""  # what was worked out, as a user would write it
    asked: frozenset[str] = frozenset()  # the inputs that want a gradient in the example


def _words(spec: Any) -> list[str]:
    return re.findall(r"\w+", spec) if isinstance(spec, str) else []


def _has_shape(spec: Any) -> bool:
    return not isinstance(spec, str) or spec.strip().startswith(("(", "["))


def _own_paths(survey: Survey, updated: Sequence[str]) -> tuple[list[str], list[str]]:
    """Of the results proper; and of the new values, if the reference returns those and changes no input."""
    paths = [path for path in survey.results if survey.inputs_returned.get(path) not in updated]
    if not updated or survey.changed & set(updated):
        return paths, []
    if len(survey.results) < len(updated):
        raise Mistake(f"the reference neither changes {', '.join(updated)} nor returns their new values last")
    return list(survey.results)[: -len(updated)], list(survey.results)[-len(updated) :]


def _completed(
    signature: Signature, function: Spelling, reference: Spelling, survey: Survey, seed: str
) -> Declared:
    """The updated inputs become the last results."""
    updated = signature.having(UPDATED)
    paths, new_values = _own_paths(survey, updated)
    own = [each for each in signature.results if each.name not in updated]
    own = own if len(own) > 1 or own != [Result("result")] else own[: len(paths)]
    if len(own) != len(paths) or not (paths or updated):
        raise Mistake(f'the reference returns {len(paths)} tensors, where "results" has {len(own) or 1}')
    dtypes = {each.name: each.dtype for each in signature.inputs}
    signature = replace(signature, results=(*own, *(Result(name, dtypes[name], True) for name in updated)))
    if survey.is_plain and not (updated or signature.returned):
        return Declared(signature, function.call, reference.call)
    theirs = [f"[{place}]" for place in range(len(paths))] if signature.returned else paths
    return Declared(
        signature,
        function.giving(theirs, updated, seed * bool(signature.returned)),
        reference.giving(paths + new_values, () if new_values else updated),
    )


def _as_written(row: DeclaredRow, signature: Signature, process: ReferenceProcess, seed: str) -> Declared:
    inputs = [f"{{{each.name}}}" for each in signature.inputs]
    options = {name: f"{{{name}}}" for name in signature.options}
    passed = [each for each in inputs if each[1:-1] not in signature.returned]
    function = Spelling(
        f"{row.entry_source}['function']",
        passed + [options[name] for name in row.options_by_position],
        {name: text for name, text in options.items() if name not in row.options_by_position},
    )
    reference = Spelling(REFERENCE, inputs, options)
    if not signature.having(UPDATED, RETURNED):
        return Declared(signature, function.call, reference.call)
    plainest = {name: levels[0] for name, levels in signature.options.items()}
    for start in (3, 4, 16, 1):
        lengths = dict(zip(signature.dimensions, itertools.count(start, start % 2), strict=False))
        if call := plain_call(Filler(signature, process.make), lengths, plainest, ()):
            arrays = {each.name: call.arguments[each.name] for each in signature.inputs}
            survey = process.survey(reference.with_inputs(arrays), UserCall(arrays, call.dtypes, plainest))
            return _completed(signature, function, reference, survey, seed)
    raise Mistake('no trial call is allowed; list lengths that it takes under "lengths"')


class _Inference:
    """Fills in what an entry with an example leaves unsaid."""

    def __init__(self, row: DeclaredRow, process: ReferenceProcess) -> None:
        self._row, self._process, operator = row, process, row.operator
        self._said: Mapping[str, Any] = row.entry.get("inputs", {})
        count = sum(len(each.get("tensors", ())) for each in operator["example"])
        shaped = [name for name, spec in self._said.items() if _has_shape(spec)]
        if 0 < len(shaped) < count:
            raise Mistake(
                f'under "inputs", give the shapes of all {count} tensors of the example, or of none'
            )
        names = (
            examples.positional_names(operator[role]["parameters"]) for role in ("reference", "function")
        )
        usable = (
            each
            for each in names
            if len(each) >= sum(not isinstance(x["key"], str) for x in operator["example"])
        )
        self._example = example = examples.read(operator["example"], next(usable, []), shaped[:count])
        examples.add_state(example, operator["function"], operator["reference"])
        for name in self._said:
            if name not in example.tensors:
                raise Mistake(f"inputs: the example has no tensor {name!r}, but {', '.join(example.tensors)}")
        self._floats = [name for name, each in example.tensors.items() if each.dtype in FORMATS]
        self._options = {name: [value] for name, value in example.options.items()}
        for name, levels in row.entry.get("options", {}).items():
            self._options[name] = self._options.get(name, []) + (
                levels if isinstance(levels, list) else [levels]
            )

    def declared(self, dtypes: Collection[str], seed: str) -> Declared:
        row, example, source = self._row, self._example, self._row.entry_source
        is_module = {role: "state" in row.operator[role] for role in ("function", "reference")}
        returned = [name for name, spec in self._said.items() if RETURNED in _words(spec)]
        function = from_example(
            example,
            f"{source}['function']",
            f"{source}['example']",
            is_module["function"],
            self._options,
            returned,
        )
        reference = from_example(example, REFERENCE, CONSTANTS, is_module["reference"], self._options)
        ordered = sorted(example.tensors, key=lambda name: name not in self._floats)
        call = UserCall(
            {name: each.values for name, each in example.tensors.items()},
            {name: example.tensors[name].dtype for name in ordered},
            {name: _as_tuples(levels[0]) for name, levels in self._options.items()},
            differentiable=tuple(name for name in self._floats if name not in example.buffers),
        )
        survey = self._process.survey(reference.with_inputs(example.tensors), call)
        inputs = self._inputs(survey)
        updated = [name for name, spec in inputs.items() if UPDATED in _words(spec)]
        entry = {"inputs": inputs, "options": self._options, "dtypes": self._dtypes(dtypes)}
        entry["results"] = self._results(survey, _own_paths(survey, updated)[0])
        entry = {key: value for key, value in entry.items() if value and value != ["result"]}
        entry |= {key: row.entry[key] for key in ("dtypes", "results") if key in row.entry}
        signature = parse(row.name, {**row.entry, **entry}, example.tensors)
        declared = _completed(signature, function, reference, survey, seed)
        return replace(declared, inferred=_text(entry, signature), asked=frozenset(example.wanting))

    def _inputs(self, survey: Survey) -> dict[str, Any]:
        example = self._example
        found = self._process.infer(
            example, survey.scatters, any(map(_has_shape, self._said.values())), self._options
        )
        asks = any(name in example.wanting for name in example.tensors if name not in example.state)
        specs = {}
        for name, (shape, values) in found.items():
            said, dtype = self._said.get(name, ""), example.tensors[name].dtype
            words = [values] * (
                not _OF_VALUES.intersection(_words(said)) and name not in self._row.entry.get("make", {})
            )
            is_named = dtype == "int64" and "index" in _words(" ".join([*words, str(said)]))
            words += [dtype] * (
                not (is_named or self._follows_the_case(name) or set(_words(said)) & set(ALL_DTYPES))
            )
            words += [UPDATED] * (name in survey.changed & example.buffers and UPDATED not in _words(said))
            is_table = values == LIKE_EXAMPLE and name not in self._floats[:1]
            is_unasked = not (asks or is_table or name in example.state)
            has_gradient = name in survey.reached and (name in example.wanting or is_unasked)
            words += ["no_grad"] * (
                name in self._floats
                and not has_gradient
                and not {UPDATED, "no_grad"} & {*words, *_words(said)}
            )
            specs[name] = (
                said if said != "" and _has_shape(said) else " ".join(filter(None, [shape, *words, said]))
            )
        return specs

    def _follows_the_case(self, name: str) -> bool:
        """A 0-D tensor beside larger ones is a setting, such as a step count, whose dtype is its own."""
        tensor, first = self._example.tensors[name], self._example.tensors[next(iter(self._floats), name)]
        return (
            name in self._floats
            and tensor.dtype == first.dtype
            and bool(tensor.values.ndim or not first.values.ndim)
        )

    def _dtypes(self, asked_for: Collection[str]) -> list[str]:
        tensors = [self._example.tensors[name] for name in self._floats]
        own = list(dict.fromkeys(each.dtype for each in tensors if each.values.ndim or each is tensors[0]))
        others = _OTHER_DTYPES[own[0]] if len(own) == 1 else ()
        return list(
            dict.fromkeys((*own[:1], *others, *(each for each in asked_for if each in FORMATS and own)))
        )

    def _results(self, survey: Survey, paths: Sequence[str]) -> list[str]:
        def spec(path: str) -> str:
            name = "_".join(re.findall(r"[A-Za-z0-9]+", path)) if len(paths) > 1 else ""
            name, dtype = name if name[:1].isalpha() else f"result{name}", survey.results[path]
            is_own = dtype in FLOAT8 or (dtype in FORMATS and not self._floats)
            return name + f" {dtype}" * is_own + " no_grad" * (dtype in FLOAT8)

        return list(map(spec, paths))


def _as_tuples(value: Any) -> Any:
    return tuple(map(_as_tuples, value)) if isinstance(value, list) else value


def _text(entry: Mapping[str, Any], signature: Signature) -> str:
    """A dict in Python's syntax, with a line for each key."""

    def literal(value: Any) -> str:
        if isinstance(value, dict):
            return "{" + ", ".join(f"{literal(key)}: {literal(each)}" for key, each in value.items()) + "}"
        if isinstance(value, list):
            return f"[{', '.join(map(literal, value))}]"
        return json.dumps(value) if isinstance(value, str) else re.sub(r"\binf\b", "1e999", repr(value))

    sizes = {name: n for name, n in signature.cases[0].items() if name not in (BATCH, *signature.options)}
    options = {name: list(levels) for name, levels in signature.options.items()}
    dtypes = list(signature.dtypes) * ("dtypes" in entry)
    shown = {**entry, "options": options, "dtypes": dtypes, "cases": [sizes] * bool(sizes)}
    return (
        "{\n"
        + "".join(f"    {literal(key)}: {literal(value)},\n" for key, value in shown.items() if value)
        + "}"
    )


def declare(row: DeclaredRow, process: ReferenceProcess, dtypes: Collection[str], seed: str) -> Declared:
    """`dtypes` are those that the user has asked for, and `seed` seeds the framework. Raises Mistake."""
    if row.signature is not None:
        return _as_written(row, row.signature, process, seed)
    return _Inference(row, process).declared(dtypes, seed)
