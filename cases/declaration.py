"""What a target file says about an op of its own: inputs by named dimensions, options and results."""

import difflib
import keyword
import math
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from opconform.reference.dtypes import ALL_DTYPES, FLOATS, FORMATS

FAMILY = "declared"
BATCH = "..."
KEYS = ("function", "reference", "inputs", "options", "lengths", "dtypes", "results", "checks_shapes")
_KINDS = ("positive", "probability", "masked", "bool", "index")
_MOST_ELEMENTS = 100_000  # of an input, when every free length is 1
_MOST_LEVELS = 32
# Calls and repros are source text in which each input is a variable, next to these.
_TAKEN = frozenset(
    {"np", "user", "call", "vjp", "result", "outputs", "cotangent", "expected", "observed", "ok", "attempt"}
    | {"kept", "os", "re", "sys", "torch", "paddle", "jax", "jnp", "mx", "xp", "fluid", "Tensor"}
    | {"abs", "float", "int", "isinstance", "len", "list", "print", "repr", "str", "tuple", "type", "zip"}
    | {"output", "dtypes", "input_dtype", "read"}
)


class Mistake(ValueError):
    """In a declaration."""


@dataclass(frozen=True)
class Length:
    """A sum of products, such as `2*d + 1`."""

    text: str
    terms: tuple[tuple[int | str, ...], ...]

    @property
    def names(self) -> list[str]:
        return [each for term in self.terms for each in term if isinstance(each, str)]

    def value(self, lengths: Mapping[str, int]) -> int:
        return sum(math.prod(lengths[e] if isinstance(e, str) else e for e in term) for term in self.terms)


@dataclass(frozen=True)
class Input:
    name: str
    axes: tuple[Length | None, ...]  # None stands for the batch axes, which all inputs share
    kind: str = "real"
    dtype: str | None = None  # the case's, unless given
    bound: Length | None = None  # indices stay below it
    also: tuple[int, ...] = ()  # further indices, such as one to ignore
    optional: bool = False
    no_grad: bool = False

    @property
    def has_gradient(self) -> bool:
        return not self.no_grad and (self.dtype is None or self.dtype in FORMATS)

    def shape(self, batch: tuple[int, ...], lengths: Mapping[str, int]) -> tuple[int, ...]:
        return tuple(n for axis in self.axes for n in (batch if axis is None else [axis.value(lengths)]))

    def measure(self, shape: tuple[int, ...]) -> list[tuple[str, Any]] | None:
        """What `shape` says of each axis, by the axis's text; None if the rank does not fit."""
        spare = len(shape) - sum(axis is not None for axis in self.axes)
        if spare < 0 or (spare and None not in self.axes):
            return None
        rest = iter(shape)
        return [
            (BATCH, tuple(next(rest) for _ in range(spare))) if axis is None else (axis.text, next(rest))
            for axis in self.axes
        ]


@dataclass(frozen=True)
class Result:
    name: str
    dtype: str | None = None
    no_grad: bool = False


@dataclass(frozen=True)
class Declaration:
    name: str
    inputs: tuple[Input, ...]
    options: Mapping[str, tuple[Any, ...]] = field(default_factory=dict)
    lengths: Mapping[str, tuple[int, ...]] = field(default_factory=dict)  # the only ones allowed
    dtypes: tuple[str, ...] = FLOATS
    results: tuple[Result, ...] = (Result("result"),)
    checks_shapes: bool = False

    @property
    def named_lengths(self) -> list[str]:
        sizes = (size for each in self.inputs for size in (*each.axes, each.bound) if size is not None)
        return list(dict.fromkeys(name for size in sizes for name in size.names))

    @property
    def dimensions(self) -> list[str]:
        """The named lengths that no option sets."""
        return [name for name in self.named_lengths if name not in self.options]

    @property
    def lead(self) -> Input:
        """The input whose dtype is the case's."""
        return next(each for each in self.inputs if each.dtype is None and not each.optional)

    @property
    def labels(self) -> tuple[str, ...]:
        """Empty if the op returns one tensor."""
        return tuple(each.name for each in self.results) if len(self.results) > 1 else ()

    def result(self, label: str | None) -> Result:
        return self.results[self.labels.index(label) if label else 0]

    def measure(self, shapes: Mapping[str, tuple[int, ...]]) -> dict[str, Any] | None:
        """The length of each axis by its text; None if the shapes are not as declared."""
        found: dict[str, Any] = {}
        for each in (each for each in self.inputs if each.name in shapes):
            measured = each.measure(shapes[each.name])
            if measured is None or any(found.setdefault(text, n) != n for text, n in measured):
                return None
        fixed = all(int(text) == n for text, n in found.items() if text.isdigit())
        listed = all(found[name] in each for name, each in self.lengths.items() if name in found)
        return found if fixed and listed else None

    def allows(self, shapes: Mapping[str, tuple[int, ...]], options: Mapping[str, Any]) -> bool:
        listed = all(options.get(name) in levels for name, levels in self.options.items())
        return (
            listed and options.get("output") in (self.labels or [None]) and self.measure(shapes) is not None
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


def _length(text: str) -> Length:
    text = re.sub(r"\s*([*+])\s*", r"\1", text.strip())
    if not re.fullmatch(r"(\d{1,9}|[a-zA-Z]\w*)([*+](\d{1,9}|[a-zA-Z]\w*))*", text, re.ASCII):
        raise Mistake(f"{text!r} is no length; write a name, a number, or sums and products such as 2*d+1")
    terms = (tuple(int(e) if e.isdigit() else e for e in term.split("*")) for term in text.split("+"))
    return Length(text, tuple(terms))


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


def _input(name: str, spec: Any) -> Input:
    if isinstance(spec, list):
        spec = f"({', '.join(map(str, spec))})"
    match = re.fullmatch(r"\s*[(\[]([^()\[\]]*)[)\]](.*)", spec, re.DOTALL) if isinstance(spec, str) else None
    if match is None:
        raise Mistake(f'{spec!r} is no shape; write one such as "(..., d)", "(d,) positive" or "()"')
    texts = match[1].strip().removesuffix(",").split(",") if match[1].strip() else []
    axes = tuple(None if text.strip() == BATCH else _length(text) for text in texts)
    if axes.count(None) > 1:
        raise Mistake("a shape has at most one ...")
    rest, bound, also = match[2], None, []
    if index := re.search(r"\bindex\s*\(([^()]*)\)", rest):
        limit, *also = index[1].split(",")
        rest, bound = rest.replace(index[0], "index"), _length(limit)
    words = _words(rest, dict.fromkeys((*_KINDS, "optional", "no_grad", *ALL_DTYPES)))
    kind = _at_most_one(words, _KINDS) or "real"
    dtype = _at_most_one(words, ALL_DTYPES) or {"index": "int64"}.get(kind)
    if kind == "index" and (bound is None or not all(re.fullmatch(r"\s*-?\d{1,9}\s*", e) for e in also)):
        raise Mistake("write index(n) for integers from 0 to n - 1, or index(n, -100) to add -100")
    if kind == "index" and dtype not in ("int64", "int32"):
        raise Mistake(f"an index is int64 or int32, not {dtype}")
    if kind in ("probability", "masked") and dtype not in (None, *FLOATS):
        raise Mistake(f"{kind} and {dtype} do not go together")
    return Input(
        name, axes, kind, dtype, bound, tuple(map(int, also)), "optional" in words, "no_grad" in words
    )


def _result(spec: Any) -> Result:
    name, _, rest = (
        re.sub(r"[:,\s]+", " ", spec).strip().partition(" ") if isinstance(spec, str) else (spec, 0, "")
    )
    words = _words(rest, ("no_grad", *ALL_DTYPES))
    return Result(_name("a result", name), _at_most_one(words, ALL_DTYPES), "no_grad" in words)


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


def _option(name: str, given: Any) -> tuple[Any, ...]:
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
            parsed[_name("it", name, () if key == "lengths" else _TAKEN)] = parse(name, given)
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


def _check_fit(declaration: Declaration) -> None:
    inputs, names = declaration.inputs, [each.name for each in declaration.inputs]
    if not any(each.dtype is None and not each.optional for each in inputs):
        raise Mistake('"inputs" needs a float input that is not optional and has no dtype of its own')
    if sorted(inputs, key=lambda each: each.optional) != list(inputs):
        raise Mistake("optional inputs come after the others")
    for name in (*names, *declaration.options):
        if name in names and name in declaration.options:
            raise Mistake(f"{name!r} is both an input and an option")
        if f"{name}_0" in (*names, *declaration.options):
            raise Mistake(f"{name + '_0'!r} cannot stand next to {name!r}; choose another name")
    if len(set(declaration.labels)) < len(declaration.labels):
        raise Mistake("two results have one name")
    for name in declaration.lengths:
        if name not in declaration.dimensions:
            raise Mistake(f"lengths: {_unknown('dimension', name, declaration.dimensions)}")
    longest = dict.fromkeys(declaration.dimensions, 1)
    for name, levels in (*declaration.options.items(), *declaration.lengths.items()):
        if name in declaration.named_lengths:
            if not _are_lengths(levels):
                raise Mistake(f"the option {name!r} is used as a length, so it takes whole numbers")
            longest[name] = max(levels) if name in declaration.options else levels[0]
    for each in inputs:
        if (size := math.prod(each.shape((), longest))) > _MOST_ELEMENTS:
            raise Mistake(f"{each.name} has at least {size} elements; at most {_MOST_ELEMENTS} are tried")


def parse(name: str, entry: Mapping[str, Any]) -> Declaration:
    """From plain data, in which any other object is `{"__object__": its text}`. Raises Mistake."""
    for key in entry:
        if key not in KEYS:
            raise _unknown("key", key, KEYS)
    for key in KEYS[:3]:
        if key not in entry:
            raise Mistake(f"the key {key!r} is missing")
    if not isinstance(entry.get("checks_shapes", False), bool):
        raise Mistake("'checks_shapes' is True or False")
    dtypes = _list(entry, "dtypes", _dtype) or FLOATS
    declaration = Declaration(
        _name("an op", name),
        tuple(_table(entry, "inputs", _input).values()),
        _table(entry, "options", _option),
        _table(entry, "lengths", _lengths),
        tuple(each for each in FLOATS if each in dtypes),
        _list(entry, "results", _result) or Declaration.results,
        entry.get("checks_shapes", False),
    )
    _check_fit(declaration)
    return declaration
