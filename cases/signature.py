"""The language in which ops are declared, in the catalogue and in target files: inputs, options, results."""

import difflib
import functools
import keyword
import math
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from opconform.cases import arithmetic
from opconform.cases.arithmetic import Expression, Mistake
from opconform.cases.domains import DOMAINS
from opconform.reference.dtypes import ALL_DTYPES, FLOATS, FORMATS

FAMILY = "declared"
BATCH = "..."
ELEMENTWISE = "*"
KEYS = (
    "function",
    "reference",
    "inputs",
    "options",
    "requires",
    "lengths",
    "dtypes",
    "results",
    "checks_shapes",
)
# In place of a list, for an axis that follows the rank.
ANY_AXES, ONE_AXIS, ONE_AXIS_OR_NONE = "any axes", "one axis", "one axis or None"
_USERS_KINDS = ("positive", "negative", "probability", "masked", "bool", "index")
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
_MOST_ELEMENTS = 100_000  # of an input, when every free length is 1
_MOST_LEVELS = 32
# Calls and repros are source text in which each input is a variable, next to these.
_TAKEN = frozenset(
    {"np", "user", "call", "vjp", "result", "outputs", "cotangent", "expected", "observed", "ok", "attempt"}
    | {"kept", "os", "re", "sys", "torch", "paddle", "jax", "jnp", "mx", "xp", "fluid", "Tensor"}
    | {"abs", "float", "int", "isinstance", "len", "list", "print", "repr", "str", "tuple", "type", "zip"}
    | {"output", "dtypes", "input_dtype", "read"}
)


@dataclass(frozen=True)
class Input:
    """One tensor of a call."""

    name: str
    axes: tuple[Expression | None, ...]  # None stands for the batch axes, which all inputs share
    kind: str = "real"
    dtype: str | None = None  # the case's, unless given
    bound: Expression | None = None  # indices stay below it
    also: tuple[int, ...] = ()  # further indices, such as one to ignore
    optional: bool = False
    no_grad: bool = False
    words: frozenset[str] = frozenset()  # all of them, with ELEMENTWISE for the shape (*)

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
    """One tensor that a call returns."""

    name: str
    dtype: str | None = None
    no_grad: bool = False


@dataclass(frozen=True)
class Signature:
    """Which calls of an op are valid."""

    name: str
    inputs: tuple[Input, ...]
    options: Mapping[str, tuple[Any, ...]] = field(default_factory=dict)
    lengths: Mapping[str, tuple[int, ...]] = field(default_factory=dict)  # the only ones allowed
    dtypes: tuple[str, ...] = FLOATS
    results: tuple[Result, ...] = (Result("result"),)
    checks_shapes: bool = False
    requires: Expression | None = None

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

    def has_shapes(self, lengths: Mapping[str, Any]) -> bool:
        sizes = (size for each in self.inputs for size in (*each.axes, each.bound) if size is not None)
        return all(size.value(lengths) >= 0 for size in sizes)

    def is_met(self, lengths: Mapping[str, Any]) -> bool:
        return self.requires is None or self.requires.value(lengths) == 1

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
    kinds, further = (DOMAINS, _CATALOGUE_WORDS) if in_catalogue else (_USERS_KINDS, ())
    words = _words(rest, dict.fromkeys((*kinds, *further, "optional", "no_grad", *ALL_DTYPES)))
    kind = _at_most_one(words, kinds) or "real"
    dtype = _at_most_one(words, ALL_DTYPES) or {"index": "int64"}.get(kind)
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


def _check_fit(signature: Signature) -> None:
    inputs, names = signature.inputs, [each.name for each in signature.inputs]
    if not any(each.dtype is None and not each.optional for each in inputs):
        raise Mistake('"inputs" needs a float input that is not optional and has no dtype of its own')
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
    for each in inputs:
        if (size := math.prod(each.shape((), longest))) > _MOST_ELEMENTS:
            raise Mistake(f"{each.name} has at least {size} elements; at most {_MOST_ELEMENTS} are tried")


def parse(name: str, entry: Mapping[str, Any]) -> Signature:
    """A user's dict, as plain data where any other object is `{"__object__": its text}`. Raises Mistake."""
    for key in entry:
        if key not in KEYS:
            raise _unknown("key", key, KEYS)
    for key in KEYS[:3]:
        if key not in entry:
            raise Mistake(f"the key {key!r} is missing")
    if not isinstance(entry.get("checks_shapes", False), bool):
        raise Mistake("'checks_shapes' is True or False")
    dtypes = _list(entry, "dtypes", _dtype) or FLOATS
    return signature_of(name, entry, tuple(each for each in FLOATS if each in dtypes), in_catalogue=False)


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
