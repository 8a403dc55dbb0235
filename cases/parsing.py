"""The language in which ops are declared, in the catalogue and in target files."""

import difflib
import functools
import keyword
import math
import re
from collections.abc import Collection, Mapping
from dataclasses import replace
from typing import Any

from opconform.cases import arithmetic
from opconform.cases.arithmetic import Mistake
from opconform.cases.case import Tensor
from opconform.cases.domains import DOMAINS
from opconform.cases.signature import (
    ANY_AXES,
    BATCH,
    CONTIGUOUS,
    ELEMENTWISE,
    LIKE_EXAMPLE,
    MADE,
    MOST_ELEMENTS,
    NEAR_EXAMPLE,
    ONE_AXIS,
    ONE_AXIS_OR_NONE,
    OVERWRITTEN,
    RETURNED,
    UPDATED,
    Input,
    Lengths,
    Result,
    Signature,
)
from opconform.reference.dtypes import ALL_DTYPES, FLOAT8, FLOATS

KEYS = (
    *("function", "reference", "inputs", "example", "options", "requires", "lengths", "cases", "make"),
    *("dtypes", "results", "checks_shapes", "overwrites_cotangent"),
)
USERS_KINDS = ("positive", "negative", "probability", "masked", "bool", "index")
_USERS_WORDS = (OVERWRITTEN, UPDATED, RETURNED, CONTIGUOUS, LIKE_EXAMPLE, NEAR_EXAMPLE)
# A reference that is only known by its code cannot be judged on the cases that these ask for.
_CATALOGUE_WORDS = (
    "huge",
    "nonempty",
    "nans",
    "zeros",
    "repeats",
    "broadcasts",
    "signs",
    "targets",
    "weights",
)
_MOST_LEVELS = 32
# Calls and repros are source text in which each input is a variable, next to these.
TAKEN = frozenset(
    {"np", "user", "call", "vjp", "result", "outputs", "cotangent", "expected", "observed", "ok", "attempt"}
    | {"kept", "os", "re", "sys", "torch", "paddle", "jax", "jnp", "mx", "xp", "fluid", "Tensor"}
    | {"abs", "float", "int", "isinstance", "len", "list", "print", "repr", "str", "tuple", "type", "zip"}
    | {"output", "dtypes", "input_dtype", "read"}
)


def _unknown(what: str, word: object, known: Collection[str]) -> Mistake:
    close = difflib.get_close_matches(str(word).lower(), known, n=1)
    hint = f"did you mean {close[0]!r}?" if close else f"choose from {', '.join(known)}"
    return Mistake(f"unknown {what} {word!r}; {hint}")


def _name(what: str, name: Any, taken: Collection[str] = ()) -> str:
    if not (isinstance(name, str) and name.isascii() and name.isidentifier()) or keyword.iskeyword(name):
        raise Mistake(f"{name!r} cannot name {what}; use letters, digits and underscores, as for a variable")
    if name in taken or name.startswith("_"):
        raise Mistake(f"{name!r} cannot name {what}, since the name is taken; choose another")
    return name


def _words(text: str, known: Collection[str]) -> list[str]:
    words = text.replace(",", " ").split()
    for word in words:
        if word not in known:
            raise _unknown("word", word, known)
    return words


def _at_most_one(words: list[str], group: Collection[str]) -> str | None:
    found = [word for word in words if word in group]
    if len(found) > 1:
        raise Mistake(f"{found[0]} and {found[1]} do not go together")
    return found[0] if found else None


def _shape_and_rest(spec: Any) -> tuple[str, str]:
    text, depth = spec.strip() if isinstance(spec, str) else "", 0
    for place, character in enumerate(text if text.startswith(("(", "[")) else ""):
        depth += (character in "([") - (character in ")]")
        if not depth:
            return text[1:place].strip(), text[place + 1 :]
    raise Mistake(f'{spec!r} is no shape; write one such as "(..., d)", "(d,) positive" or "()"')


def _input(name: str, spec: Any, in_catalogue: bool = False) -> Input:
    if isinstance(spec, list):
        spec = f"({', '.join(map(str, spec))})"
    shape, rest = _shape_and_rest(spec)
    is_elementwise = in_catalogue and shape == ELEMENTWISE
    texts = [BATCH] if is_elementwise else shape.removesuffix(",").split(",") if shape else []
    axes = tuple(None if text.strip() == BATCH else arithmetic.length(text) for text in texts)
    if axes.count(None) > 1:
        raise Mistake("a shape has at most one ...")
    bound, also = None, []
    if index := re.search(r"\bindex\s*\(([^()]*)\)", rest):
        limit, *also = index[1].split(",")
        rest, bound = rest.replace(index[0], "index"), arithmetic.length(limit)
    kinds, further = (DOMAINS, _CATALOGUE_WORDS) if in_catalogue else (USERS_KINDS, _USERS_WORDS)
    words = _words(rest, dict.fromkeys((*kinds, *further, "optional", "no_grad", *ALL_DTYPES)))
    kind = _at_most_one(words, kinds) or "real"
    dtype = _at_most_one(words, ALL_DTYPES) or {"index": "int64"}.get(kind)
    _at_most_one(words, (OVERWRITTEN, UPDATED, RETURNED))
    _at_most_one(words, (LIKE_EXAMPLE, NEAR_EXAMPLE, RETURNED))
    _at_most_one(words, (UPDATED, RETURNED, "optional"))
    if kind == "index" and (bound is None or not all(re.fullmatch(r"\s*-?\d{1,9}\s*", e) for e in also)):
        raise Mistake("write index(n) for integers from 0 to n - 1, or index(n, -100) to add -100")
    if kind == "index" and dtype not in ("int64", "int32"):
        raise Mistake(f"an index is int64 or int32, not {dtype}")
    if kind in ("probability", "masked", "negative") and dtype not in (None, *FLOATS):
        raise Mistake(f"{kind} and {dtype} do not go together")
    return Input(
        name,
        axes,
        kind,
        dtype,
        bound,
        tuple(map(int, also)),
        "optional" in words,
        "no_grad" in words,
        frozenset(words + [ELEMENTWISE] * is_elementwise),
    )


def _result(spec: Any) -> Result:
    name, _, rest = (
        re.sub(r"[:,\s]+", " ", spec).strip().partition(" ") if isinstance(spec, str) else (spec, 0, "")
    )
    words = _words(rest, ("no_grad", *ALL_DTYPES, *FLOAT8))
    return Result(_name("a result", name), _at_most_one(words, (*ALL_DTYPES, *FLOAT8)), "no_grad" in words)


def _option_value(value: Any) -> Any:
    if isinstance(value, list):
        return tuple(map(_option_value, value))
    if isinstance(value, dict) or value != value:
        shown = value.get("__object__", value) if isinstance(value, dict) else value
        raise Mistake(f"{shown} is no value for an option; use None, bools, numbers, strings and tuples")
    return value


def _listed(given: Any) -> list[Any]:
    if given == []:
        raise Mistake("the list is empty")
    return given if isinstance(given, list) else [given]


def _option(name: str, given: Any, in_catalogue: bool = False) -> tuple[Any, ...]:
    if in_catalogue and name == "axis" and given in (ANY_AXES, ONE_AXIS, ONE_AXIS_OR_NONE):
        return (given,)
    levels = tuple(dict.fromkeys(map(_option_value, _listed(given))))
    if len(levels) > _MOST_LEVELS:
        raise Mistake(f"list at most {_MOST_LEVELS} values")
    axes = (each for level in levels for each in (level if isinstance(level, tuple) else [level]))
    if name == "axis" and not all(each is None or isinstance(each, int) for each in axes):
        raise Mistake("an axis is None, an int or a tuple of ints")
    return levels


def _are_lengths(values: Collection[Any]) -> bool:
    return all(type(each) is int and each >= 0 for each in values)


def _lengths(name: str, given: Any) -> tuple[int, ...]:
    if not _are_lengths(_listed(given)):
        raise Mistake("write a list or range of whole numbers, such as [64, 128]")
    return tuple(sorted(set(_listed(given)), key=lambda length: length or math.inf))  # the simplest first


def _table(entry: Mapping[str, Any], key: str, parse: Any) -> dict[str, Any]:
    table, parsed = entry.get(key, {}), {}
    if not isinstance(table, dict) or "__object__" in table:
        raise Mistake(f"{key!r} must be a dict")
    for name, given in table.items():
        try:
            parsed[_name("it", name, () if key == "lengths" else TAKEN)] = parse(name, given)
        except Mistake as mistake:
            raise Mistake(f"{key}[{name!r}]: {mistake}") from None
    return parsed


def _list(entry: Mapping[str, Any], key: str, parse: Any) -> tuple[Any, ...]:
    try:
        return tuple(map(parse, _listed(entry[key]))) if key in entry else ()
    except Mistake as mistake:
        raise Mistake(f"{key}: {mistake}") from None


def _dtype(given: Any) -> str:
    """By name, or as a framework's own object."""
    text = given.get("__object__", "") if isinstance(given, dict) else str(given)
    name = re.sub(r"^.*\.|\W+$", "", text)
    if name not in FLOATS:
        raise _unknown("float dtype", name, FLOATS)
    return name


def _check_fit(signature: Signature) -> None:
    inputs, names = signature.inputs, [each.name for each in signature.inputs]
    if all(each.optional or RETURNED in each.words for each in inputs):
        raise Mistake('"inputs" needs an input that the function always gets')
    if sorted(inputs, key=lambda each: each.optional) != list(inputs):
        raise Mistake("optional inputs come after the others")
    for name in (*names, *signature.options):
        if name in names and name in signature.options:
            raise Mistake(f"{name!r} is both an input and an option")
        if f"{name}_0" in (*names, *signature.options):
            raise Mistake(f"{name + '_0'!r} cannot stand next to {name!r}; choose another name")
    if len(set(signature.labels)) < len(signature.labels):
        raise Mistake("two results have one name")
    for name in signature.lengths:
        if name not in signature.dimensions:
            raise Mistake(f"lengths: {_unknown('dimension', name, signature.dimensions)}")
    for name in signature.requires.names if signature.requires else ():
        if name not in signature.named_lengths and not _are_lengths(signature.options.get(name, [None])):
            raise Mistake(f"requires: {name!r} is neither a length nor an option of whole numbers")
    longest = dict.fromkeys(signature.dimensions, 1)
    for name, levels in (*signature.options.items(), *signature.lengths.items()):
        if name in signature.named_lengths:
            if not _are_lengths(levels):
                raise Mistake(f"the option {name!r} is used as a length, so it takes whole numbers")
            longest[name] = max(levels) if name in signature.options else levels[0]
    _check_sizes(signature, longest)


def _check_sizes(signature: Signature, lengths: Lengths) -> None:
    for each in signature.inputs:
        if (size := math.prod(each.shape(lengths.get(BATCH, ()), lengths))) > MOST_ELEMENTS:
            raise Mistake(f"{each.name} would have {size:,} elements; at most {MOST_ELEMENTS:,} are tried")


def _case(signature: Signature, usual: Lengths, given: Any) -> Lengths:
    """What it does not name is as in `usual`."""
    if not isinstance(given, dict) or "__object__" in given:
        raise Mistake('write a dict of lengths for each, such as [{"n": 2, "v": 128256}]')
    for name, value in given.items():
        if name in signature.options:
            if _option_value(value) not in signature.options[name]:
                raise Mistake(f"{value!r} is not among the values of the option {name!r}")
        elif name not in signature.dimensions:
            raise _unknown("dimension", name, [*signature.dimensions, *signature.options])
        elif not _are_lengths([value]):
            raise Mistake(f"{name} must be a whole number, not {value!r}")
    lengths = {**usual, **{name: _option_value(value) for name, value in given.items()}}
    if not (signature.has_shapes(lengths) and signature.is_met(lengths)):
        raise Mistake(f"{given} gives a negative length, or does not meet the requirement")
    _check_sizes(signature, lengths)
    return lengths


def _with_real_sizes(signature: Signature, entry: Mapping[str, Any]) -> Signature:
    options = {name: levels[0] for name, levels in signature.options.items()}
    usual = {name: signature.lengths.get(name, [2])[0] for name in signature.dimensions} | options
    usual[BATCH] = (2,) * any(None in each.axes for each in signature.inputs)
    if signature.example:
        shapes = {name: each.values.shape for name, each in signature.example.items()}
        if (solved := signature.solve(shapes, options)) is None:
            shown = ", ".join(f"{name} {list(shape)}" for name, shape in shapes.items())
            raise Mistake(f'the example ({shown}) does not fit the shapes under "inputs"')
        for each in signature.inputs:  # a bound that is the length of no axis
            if each.bound and each.bound.text in set(usual) - set(solved) and each.name in shapes:
                usual[each.bound.text] = int(signature.example[each.name].values.max(initial=0)) + 1
        usual |= solved
        if not signature.is_met(usual):
            raise Mistake('the example does not meet "requires"')
    cases = _list(entry, "cases", functools.partial(_case, signature, usual))
    return replace(signature, cases=(usual,) * bool(signature.example) + cases)


def check_keys(entry: Mapping[str, Any]) -> None:
    for key in entry:
        if key not in KEYS:
            raise _unknown("key", key, KEYS)
    for key in KEYS[: 2 if "example" in entry else 3]:
        if key not in entry:
            raise Mistake(
                f"the key {key!r} is missing" + ", or an 'example' in its place" * (key == "inputs")
            )
    for key in ("checks_shapes", "overwrites_cotangent"):
        if not isinstance(entry.get(key, False), bool):
            raise Mistake(f"{key!r} is True or False")
    for key in ("inputs", "options", "make"):
        if not isinstance(entry.get(key, {}), dict) or "__object__" in entry.get(key, {}):
            raise Mistake(f"{key!r} must be a dict")


def parse(name: str, entry: Mapping[str, Any], example: Mapping[str, Tensor] | None = None) -> Signature:
    """A user's dict, as plain data where any other object is `{"__object__": its text}`. Raises Mistake."""
    check_keys(entry)
    dtypes = tuple(dict.fromkeys(_list(entry, "dtypes", _dtype))) or FLOATS
    signature = signature_of(name, entry, dtypes if example else tuple(filter(dtypes.count, FLOATS)), False)
    names, made = [each.name for each in signature.inputs], entry.get("make", {})
    for each in made:
        if each not in names:
            raise Mistake(f"make: {_unknown('input', each, names)}")
    for each in signature.having(LIKE_EXAMPLE, NEAR_EXAMPLE):
        if each not in (example or {}):
            raise Mistake(f"inputs[{each!r}] follows the example, but there is none")
    signature = replace(
        signature,
        inputs=tuple(replace(x, words=x.words | {MADE}) if x.name in made else x for x in signature.inputs),
        dtypes=(signature.lead.dtype,) if signature.lead.dtype else signature.dtypes,
        overwrites_cotangent=entry.get("overwrites_cotangent", False),
        example=example or {},
    )
    return _with_real_sizes(signature, entry)


def signature_of(
    name: str, entry: Mapping[str, Any], dtypes: tuple[str, ...], in_catalogue: bool
) -> Signature:
    signature = Signature(
        _name("an op", name),
        tuple(_table(entry, "inputs", functools.partial(_input, in_catalogue=in_catalogue)).values()),
        _table(entry, "options", functools.partial(_option, in_catalogue=in_catalogue)),
        _table(entry, "lengths", _lengths),
        dtypes,
        _list(entry, "results", _result) or Signature.results,
        entry.get("checks_shapes", False),
        arithmetic.requirement(entry["requires"]) if "requires" in entry else None,
    )
    _check_fit(signature)
    return signature
